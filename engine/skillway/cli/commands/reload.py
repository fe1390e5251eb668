from __future__ import annotations

import argparse

from skillway.cli.output import print_json, print_result
from skillway.engine import Engine
from skillway.language.findings import WorkflowError

EPILOG = "Runs in progress keep the skills that they started with."


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    # Fail here, since running engines would keep their old skills and only log the error.
    if broken := [finding for finding in engine.check() if finding.code == "broken-file"]:
        raise WorkflowError(broken, "INVALID_SKILL")
    engine.reload()
    if arguments.json:
        print_json({"reloaded": True})
    else:
        print_result("Each running engine reads the project again before its next run.")
