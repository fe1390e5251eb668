from __future__ import annotations

import argparse

from skillway.cli.drill_table import print_drill
from skillway.cli.options import TARGET
from skillway.cli.output import print_json
from skillway.engine import Engine

ARGUMENTS = [TARGET]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    rows = engine.drill(arguments.target)
    if arguments.json:
        print_json([row.to_dict() for row in rows])
    else:
        print_drill(engine.signature(arguments.target), rows)
