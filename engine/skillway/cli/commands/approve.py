from __future__ import annotations

import argparse
from functools import partial

from skillway.cli.foreground import run_interactively
from skillway.cli.options import RUN_OPTIONS, Argument, Flag
from skillway.engine import Engine

ARGUMENTS = [
    Argument("run", metavar="RUN"),
    Argument("step", metavar="STEP"),
    Flag("--deny", help="say no"),
    *RUN_OPTIONS,
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    approve = partial(engine.approve, arguments.run, arguments.step, deny=arguments.deny)
    return run_interactively(approve, arguments, engine)
