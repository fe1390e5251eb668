from __future__ import annotations

import argparse
from contextlib import suppress
from functools import partial

from skillway.cli.foreground import run_interactively
from skillway.cli.inputs import INPUT_ARGUMENTS, read_inputs
from skillway.cli.options import (
    CALLER_OPTIONS,
    RUN_OPTIONS,
    TARGET,
    Argument,
    Flag,
    RepeatedOption,
    parse_caller,
)
from skillway.cli.output import print_json, print_note, print_result
from skillway.common.errors import UsageError
from skillway.engine import Engine, RunOptions

ARGUMENTS = [
    TARGET,
    *INPUT_ARGUMENTS,
    *RUN_OPTIONS,
    *CALLER_OPTIONS,
    Flag("--dry-run", help="check arguments, permissions, secrets and dependencies; call no skill"),
    RepeatedOption(
        "--fail",
        metavar="STEP[=CODE]",
        help="make a step's own body fail, or as STEP~1 its first branch (default: UNAVAILABLE)",
    ),
    Argument("--run-id", metavar="ID", help="if a run has this id, report it and start nothing"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    caller = parse_caller(arguments, engine)
    inputs = read_inputs(arguments, engine.signature(arguments.target, caller))
    faults = (fault.partition("=") for fault in arguments.fail)
    options = RunOptions(
        accept=arguments.accept,
        caller=caller,
        run_id=arguments.run_id,
        fail={step: code or "UNAVAILABLE" for step, _, code in faults},
    )
    if arguments.run_id:
        with suppress(UsageError):
            name = engine.result(arguments.run_id).name
            print_note(f'Run {arguments.run_id} of "{name}" exists already; nothing is started.')
    if not arguments.json:
        for finding in engine.check(arguments.target):
            if finding.code != "breaking-change":
                print_note(str(finding), "yellow")
    if not arguments.dry_run:
        run = partial(engine.run, arguments.target, inputs, **options)
        return run_interactively(run, arguments, engine)
    result = engine.dry_run(arguments.target, inputs, **options)
    if arguments.json:
        print_json(result.to_dict())
        return 0
    for note in result.notes:
        print_result(f"warning: {note}", "yellow")
    print_result(f"{result.name} is ready to run. No skill was called.")
    return 0
