from __future__ import annotations

import argparse
from typing import Any

from skillway.cli.options import Argument, Flag, parse_non_negative_int, resolve_run_id
from skillway.cli.output import (
    print_json,
    print_note,
    print_records,
    print_result,
    write_file,
)
from skillway.cli.summary import print_status
from skillway.cli.timeline import format_event, format_event_key, summarize_value
from skillway.common.errors import UsageError
from skillway.common.formatting import format_count
from skillway.engine import Engine
from skillway.registry.discovery import format_path
from skillway.storage.audit import format_timestamp

ARGUMENTS = [
    Argument("action", nargs="?", metavar="list | show | export | prune", default="list"),
    Argument("run", nargs="?", metavar="RUN", help='the run to show or export, or "last"'),
    Flag("--save", help="add an exported case to NAME.test.yaml"),
]
ARGUMENT_GROUPS = {
    "listing": [
        Argument("--name", help="only runs of this workflow or skill"),
        Argument("--status", help="only runs with this status"),
        Argument("--caller", metavar="ID", help="only runs that this caller started"),
        Argument("--since", metavar="DURATION", help="only runs that started within, say, 2h"),
        Argument(
            "--limit",
            type=parse_non_negative_int,
            metavar="N",
            help="default: 20, or 1000 with --json",
        ),
    ],
    "pruning": [
        Argument("--older-than", metavar="DURATION", help="default: 30d, or any age with --keep"),
        Argument("--keep", type=parse_non_negative_int, metavar="N", help="keep the newest N runs"),
    ],
}


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    is_valid = arguments.action in ("list", "show", "export", "prune")
    if not is_valid or (arguments.action in ("show", "export")) != (arguments.run is not None):
        usage = '"skillway runs", "runs show RUN", "runs export RUN" or "runs prune"'
        raise UsageError(f"write {usage}", "USAGE")
    arguments.run = arguments.run and resolve_run_id(arguments.run, engine)
    filters = {name: getattr(arguments, name) for name in ("name", "status", "caller", "since")}
    if arguments.action == "show":
        _show_run(arguments, engine)
    elif arguments.action == "export":
        _export_run(arguments, engine)
    elif arguments.action == "list":
        _list_runs(arguments, engine, filters)
    elif any(filters.values()):
        raise UsageError('"prune" takes only --older-than and --keep', "USAGE")
    else:
        min_age = arguments.older_than or ("30d" if arguments.keep is None else 0)
        removed = engine.prune(min_age, keep=arguments.keep or 0)
        if arguments.json:
            print_json({"removed": removed})
        else:
            print_result(f"Removed {format_count(len(removed), 'ended run')}.")


def _list_runs(arguments: argparse.Namespace, engine: Engine, filters: dict[str, Any]) -> None:
    limit = (1000 if arguments.json else 20) if arguments.limit is None else arguments.limit
    results = engine.runs(limit=limit + 1, **filters)
    rows = [("RUN", "NAME", "STATUS", "CONFIDENCE", "STARTED")] + [
        (run.run_id, run.name, run.status, run.tag, run.started_at[:19].replace("T", " "))
        for run in results[:limit]
    ]
    print_records(results[:limit], rows, arguments.json, "There are no such runs.")
    if len(results) > limit and arguments.limit is None:
        print_note(f"These are the newest {limit}; --limit shows more.")


def _show_run(arguments: argparse.Namespace, engine: Engine) -> None:
    result = engine.result(arguments.run)
    if arguments.json:
        print_json(result.to_dict() | {"timeline": list(engine.timeline(arguments.run))})
        return
    print_result(f"{result.name}, started {result.started_at}", "bold")
    for event in engine.read_events(arguments.run):
        if lines := format_event(event):
            time = format_timestamp(event.time)[11:23]
            print_result(f"{time}  {format_event_key(event.key)}  {lines[0]}")
            for line in lines[1:]:
                print_result(f"{'':16}{line}", "dim")
    steps = ", ".join(f"{name} {step.status}" for name, step in result.steps.items())
    print_result(f"steps: {steps or 'none'}")
    if (outputs := result.load_outputs()) is not None:
        print_result(f"outputs: {summarize_value(outputs)}")
    print_status(result, arguments)


def _export_run(arguments: argparse.Namespace, engine: Engine) -> None:
    exported = engine.export_case(arguments.run)
    if arguments.save:
        write_file(exported.file, exported.format_appendix(), "a")
        print_note(f"Added the case to {format_path(exported.file, engine.directory)}.")
    if arguments.json:
        print_json([exported.case])
    elif not arguments.save:
        print_result(exported.yaml, end="")
    for failure in exported.problems:
        print_note(f"The exported case fails: {failure}", "yellow")
    masking_note = "Secrets and the personal details that could be recognised are masked."
    print_note(f"{masking_note} Read it before you share it.", "dim")
