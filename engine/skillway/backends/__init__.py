"""The implementations of `runs.backend.Backend`."""
