from __future__ import annotations

import argparse

from skillway.cli.options import CALLER_OPTIONS, Argument, parse_caller
from skillway.cli.output import print_json, print_note, print_table
from skillway.engine import Engine

ARGUMENTS = [Argument("--domain", help="only those of this domain"), *CALLER_OPTIONS]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    catalogue = engine.catalogue(parse_caller(arguments, engine))
    signatures = [item for item in catalogue if arguments.domain in (None, item.domain)]
    if arguments.json:
        print_json([signature.to_dict() for signature in signatures])
    else:
        rows = [
            (s.name, s.kind, s.effect, s.domain, s.description.partition("\n")[0])
            for s in signatures
        ]
        print_table([("NAME", "KIND", "EFFECT", "DOMAIN", "DESCRIPTION"), *rows])
    findings_by_file = {item.file: item for item in reversed(engine.list_load_errors())}
    for finding in reversed(findings_by_file.values()):
        print_note(f"not listed: {finding}", "yellow")
    if disabled := [name for names in engine.list_disabled().values() for name in names]:
        print_note(f"disabled, and not listed: {', '.join(disabled)}", "yellow")
