"""Text summary and exit code of a run result."""

from __future__ import annotations

import argparse
import json
import shlex
from typing import Any

from skillway.cli.output import print_json, print_note, print_result, print_table
from skillway.cli.table_handles import format_table_size, is_table_handle
from skillway.common.status import SUCCEEDED
from skillway.runs.result import Result
from skillway.storage.records import PendingDecision

STATUS_COLOURS = {
    "ok": "green",
    "degraded": "yellow",
    "failed": "red",
    "cancelled": "red",
    "waiting": "cyan",
}
_MAX_LISTED_WAITS = 20


def get_exit_code(result: Result) -> int:
    return 0 if result.accepted else {"degraded": 3, "waiting": 4}.get(result.status, 1)


def format_command(arguments: argparse.Namespace, *argv: str) -> str:
    """Return the shell-quoted `skillway` command for `argv`, with the current `--project`."""
    project = ["--project", arguments.project] if arguments.project else []
    return shlex.join(["skillway", *argv, *project])


def report_result(result: Result, arguments: argparse.Namespace) -> int:
    """Print the outputs to stdout, then the status to stderr. Return the exit code."""
    if arguments.json:
        print_json(result.to_dict())
    elif result.status in SUCCEEDED:
        _print_outputs(result.to_dict()["outputs"])
    if not arguments.json or result.status == "waiting":
        print_status(result, arguments)
    return get_exit_code(result)


def _format_value(value: Any, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def _print_outputs(outputs: Any) -> None:
    if isinstance(outputs, dict):
        for name, value in outputs.items():
            if is_table_handle(value):
                _print_preview(name, value)
                continue
            text = _format_value(value)
            print_result(f"{name}: {text if len(text) <= 100 else _format_value(value, 2)}")
    elif outputs is not None:
        print_result(_format_value(outputs, 2))


def _print_preview(name: str, table: dict[str, Any]) -> None:
    columns, rows = table["columns"], table["preview"]
    heading = f"{name}: {format_table_size(table)}"
    if len(rows) < table["row_count"]:
        heading += f", the first {len(rows)} shown; table_write saves them all"
    print_result(heading)
    cells = ([" ".join(_format_value(row.get(key)).split()) for key in columns] for row in rows)
    print_table([columns, *cells], indent="  ")


def print_status(result: Result, arguments: argparse.Namespace) -> None:
    colour = STATUS_COLOURS.get(result.status)
    status = result.status if result.status == "ok" else result.status.upper()
    print_note(f"{status}: {result.name}, run {result.run_id}", colour)
    for line in result.notice:
        print_note(f"  {line}", "yellow")
    if result.error:
        print_note(f"  {result.error}", colour)
        for note in result.notes:
            print_note(f"  {note}")
    for error in result.cleanup_errors:
        print_note(f"  Clean-up failed too: {error}", "red")
    for wait in result.waiting[:_MAX_LISTED_WAITS]:
        print_wait(wait)
        for label, argv in _get_resume_commands(result.run_id, wait).items():
            print_note(f"    {label:<20}{format_command(arguments, *argv)}")
    if unlisted := result.waiting[_MAX_LISTED_WAITS:]:
        print_note(f"  {len(unlisted)} more steps wait; --json lists them all.")
    if result.status == "failed" and any(step.status == "ok" for step in result.steps.values()):
        print_note(f"  After fixing it: {format_command(arguments, 'rerun', result.run_id)}")
    if result.status == "interrupted":
        print_note(f"  To continue it: {format_command(arguments, 'resume', result.run_id)}")


def print_wait(wait: PendingDecision) -> None:
    print_note(f"  {wait.step}: {wait.text}", "bold")
    if wait.skill or wait.arguments:
        print_note(f"    {wait.skill or 'reads'} {_format_value(wait.arguments)}")
    for degradation in wait.degradations:
        if degradation["confidence"] < 1:
            print_note(f"    Its input is degraded: {degradation['note']}", "yellow")


def _get_resume_commands(run_id: str, wait: PendingDecision) -> dict[str, list[str]]:
    if wait.reason == "approval":
        approve = ["approve", run_id, wait.step]
        return {"yes:": approve, "no:": [*approve, "--deny"]}
    done = f"{wait.step}=OUTPUT_AS_JSON" if wait.needs_output else wait.step
    return {
        "it happened:": ["resume", run_id, "--done", done],
        "it did not happen:": ["resume", run_id, "--failed", wait.step],
        "do it again:": ["resume", run_id, "--repeat", wait.step],
    }
