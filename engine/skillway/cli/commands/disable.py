from __future__ import annotations

import argparse

from skillway.cli.options import Argument
from skillway.cli.output import print_json, print_result
from skillway.engine import Engine

ARGUMENTS = [
    Argument("name", nargs="?", metavar="NAME", help="a skill or a workflow"),
    Argument("--domain", help="all of this domain"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    engine.disable(arguments.name, domain=arguments.domain)
    print_disabled(arguments, engine)


def print_disabled(arguments: argparse.Namespace, engine: Engine) -> None:
    disabled = engine.list_disabled()
    if arguments.json:
        print_json(disabled)
    else:
        labels = [*disabled["names"], *(f"the domain {domain}" for domain in disabled["domains"])]
        print_result(f"Disabled now: {', '.join(labels) or 'nothing'}.")
