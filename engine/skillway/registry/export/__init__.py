"""Exports a workflow as an Agent Skills directory, which tells another agent how to run it."""
