from __future__ import annotations

import argparse

from skillway.cli.options import Argument
from skillway.cli.output import print_records
from skillway.common.errors import UsageError, suggest_name
from skillway.engine import Engine

ARGUMENTS = [
    Argument("query", metavar="WORD", nargs="+", help="what you want done"),
    Argument("--limit", type=int, default=5, metavar="N", help="default: 5"),
    Argument("--domain", help="only those of this domain"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    if arguments.limit < 1:
        raise UsageError("--limit must be at least 1", "USAGE")
    if domain := arguments.domain:
        domains = sorted({item.domain.casefold() for item in engine.catalogue()} - {""})
        if domain.casefold() not in domains:
            raise UsageError(f'there is no domain "{domain}"{suggest_name(domain, domains)}')
    matches = engine.find(" ".join(arguments.query), arguments.limit, domain=domain)
    rows = ((match.name, match.kind, match.description.partition("\n")[0]) for match in matches)
    empty_note = 'Nothing matches. "skillway list" shows all that there is.'
    print_records(matches, rows, arguments.json, empty_note)
