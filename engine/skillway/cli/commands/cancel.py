from __future__ import annotations

import argparse
from functools import partial

from skillway.cli.foreground import run_with_progress
from skillway.cli.options import Argument
from skillway.cli.output import print_note
from skillway.cli.summary import report_result
from skillway.common.status import ENDED
from skillway.engine import Engine

ARGUMENTS = [Argument("run", metavar="RUN")]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    if engine.result(arguments.run).status in ENDED:
        print_note("The run had ended already; nothing is cancelled.")
    result = run_with_progress(partial(engine.cancel, arguments.run), arguments, engine)
    return report_result(result, arguments)
