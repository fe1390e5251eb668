"""One module per command, defining `run_command`, which returns the exit code or None for 0.

A module may also define `ARGUMENTS`, `ARGUMENT_GROUPS`, `EPILOG` and `prepare_project`.
"""
