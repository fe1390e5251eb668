from __future__ import annotations

import argparse
from functools import partial

from skillway.cli.foreground import run_interactively
from skillway.cli.inputs import parse_json
from skillway.cli.options import RUN_OPTIONS, RUN_OR_LAST, RepeatedOption, resolve_run_id
from skillway.engine import Engine

ARGUMENTS = [
    RUN_OR_LAST,
    RepeatedOption(
        "--done",
        metavar="STEP[=JSON]",
        help="a call of unknown outcome did happen, with this output",
    ),
    RepeatedOption("--failed", metavar="STEP", help="it did not happen"),
    RepeatedOption("--repeat", metavar="STEP", help="make it again"),
    *RUN_OPTIONS,
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    run_id = resolve_run_id(arguments.run, engine)
    done = {
        step: parse_json(output, f'the output of "{step}"') if separator else None
        for step, separator, output in (pair.partition("=") for pair in arguments.done)
    }
    decisions = {"done": done, "failed": arguments.failed, "repeat": arguments.repeat}
    return run_interactively(partial(engine.resume, run_id, **decisions), arguments, engine)
