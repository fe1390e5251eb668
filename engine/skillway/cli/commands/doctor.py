from __future__ import annotations

import argparse

from skillway.cli.output import print_json, print_result
from skillway.common.formatting import format_count
from skillway.engine import Engine

_COLOURS = {"ok": "green", "note": None, "problem": "red"}

EPILOG = "It exits 1 if something that the project needs is missing or unhealthy."


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    checks = sorted(engine.doctor(), key=lambda check: list(_COLOURS).index(check.status))
    failure_count = sum(check.status == "problem" for check in checks)
    if arguments.json:
        print_json([check.to_dict() for check in checks])
    else:
        for check in checks:
            line = f"{check.status:<8} {check.subject}: {check.message}"
            print_result(line, _COLOURS[check.status])
        total = format_count(failure_count, "problem") if failure_count else "no problems"
        print_result(f"Found {total}.", "bold")
    return 1 if failure_count else 0
