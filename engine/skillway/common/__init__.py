"""Errors, values, schemas, durations and formatting, shared by every layer."""
