"""Registers the tools of the configured MCP servers as skills.

Only `connection` and `transports` import the SDK, so that using a cached tool list is cheap.
"""
