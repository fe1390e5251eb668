from __future__ import annotations

import argparse
from collections.abc import Iterator

from skillway.cli.options import Argument, parse_non_negative_int
from skillway.cli.output import print_note, print_records
from skillway.engine import Engine
from skillway.observability.audit import ACTIONS
from skillway.storage.audit import AuditEntry

ARGUMENTS = [
    Argument("--who", metavar="ID", help="only what this caller or person did"),
    Argument("--action", choices=ACTIONS, help="only this kind of entry"),
    Argument("--what", metavar="NAME", help="only this skill or workflow"),
    Argument("--run", help="only this run"),
    Argument("--since", metavar="DURATION", help="only within, say, 2h"),
    Argument(
        "--limit", type=parse_non_negative_int, metavar="N", help="default: 50, or 1000 with --json"
    ),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    limit = (1000 if arguments.json else 50) if arguments.limit is None else arguments.limit
    filters = {name: getattr(arguments, name) for name in ("who", "action", "what", "since")}
    entries = engine.audit(run_id=arguments.run, limit=limit + 1, **filters)
    rows = _format_rows(entries[:limit])
    print_records(entries[:limit], rows, arguments.json, "There are no such entries.")
    if len(entries) > limit and arguments.limit is None:
        print_note(f"These are the newest {limit}; --limit shows more.")


def _format_rows(entries: list[AuditEntry]) -> Iterator[tuple[str, ...]]:
    yield "WHEN", "WHO", "ACTION", "WHAT", "OUTCOME", "TOOK", "RUN AND STEP"
    for entry in entries:
        time, who = entry.time[:19].replace("T", " "), " ".join((entry.who or "-").split())
        duration = "-" if entry.seconds is None else f"{entry.seconds:.3f}s"
        location = " ".join(filter(None, [entry.run_id, entry.step]))
        yield time, who, entry.action, entry.what or "-", entry.outcome, duration, location
