"""Execution without a durable store: `durable=False`, test cases and drills."""
