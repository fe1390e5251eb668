from __future__ import annotations

import argparse

from skillway.cli.commands import disable
from skillway.engine import Engine

ARGUMENTS = disable.ARGUMENTS


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    engine.enable(arguments.name, domain=arguments.domain)
    disable.print_disabled(arguments, engine)
