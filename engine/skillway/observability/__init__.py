"""Audit, statistics, tracing, metrics and diagrams: consumers of run events."""
