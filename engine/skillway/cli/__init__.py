"""The command-line interface: a thin layer over `Engine` and `Agent`."""
