from __future__ import annotations

import argparse
from functools import partial

from skillway.cli.foreground import run_interactively
from skillway.cli.inputs import INPUT_ARGUMENTS, read_inputs
from skillway.cli.options import RUN_OPTIONS, RUN_OR_LAST, Argument, resolve_run_id
from skillway.engine import Engine

ARGUMENTS = [
    RUN_OR_LAST,
    *INPUT_ARGUMENTS,
    Argument(
        "--from",
        dest="from_step",
        metavar="STEP",
        help="run this step again, and all that depends on it",
    ),
    *RUN_OPTIONS,
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    run_id = resolve_run_id(arguments.run, engine)
    overrides = None
    if arguments.pairs or arguments.inputs:
        overrides = read_inputs(arguments, engine.signature(engine.get_target(run_id)))
    rerun = partial(engine.rerun, run_id, overrides, from_step=arguments.from_step)
    return run_interactively(rerun, arguments, engine)
