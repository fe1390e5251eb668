from __future__ import annotations

import argparse
from pathlib import Path

from skillway.agent.agent import Agent
from skillway.agent.evaluation import select_new_items
from skillway.agent.history import truncate_json
from skillway.agent.replay import Exchange, ReplayedCall
from skillway.cli.commands.ask import MAX_VALUE_WIDTH
from skillway.cli.options import Argument
from skillway.cli.output import (
    print_json,
    print_note,
    print_records,
    print_result,
    write_file,
)
from skillway.common.errors import UsageError
from skillway.common.formatting import format_count
from skillway.engine import Engine
from skillway.language.yaml_writer import to_yaml
from skillway.models.model import minify_json

ARGUMENTS = [
    Argument("action", nargs="?", choices=("list", "replay", "export"), default="list"),
    Argument("id", nargs="?", metavar="ID", help="the conversation to replay or export"),
    Argument("--to", metavar="FILE", help="add the exported requests to this file"),
    Argument("--limit", type=int, default=20, metavar="N", help="default: 20"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    if arguments.action == "export":
        _export_requests(arguments, Agent(engine))
    elif (arguments.action == "replay") != (arguments.id is not None):
        raise UsageError('to replay one, write "skillway conversations replay ID"', "USAGE")
    elif arguments.action == "list":
        _list_conversations(arguments, Agent(engine))
    elif arguments.json:
        print_json([exchange.to_dict() for exchange in Agent(engine).replay(arguments.id)])
    else:
        for exchange in Agent(engine).replay(arguments.id):
            _print_exchange(exchange)


def _list_conversations(arguments: argparse.Namespace, agent: Agent) -> None:
    summaries = agent.list_conversations(arguments.limit)
    rows = [("ID", "CALLER", "STARTED", "FIRST REQUEST")]
    for summary in summaries:
        request = " ".join((summary.first_request or "").split())[:80]
        rows.append((summary.id, summary.caller, summary.started_at[:19], request))
    print_records(summaries, rows, arguments.json, "There are no conversations.")


def _export_requests(arguments: argparse.Namespace, agent: Agent) -> None:
    items = agent.export_wrong_choices(arguments.id)
    if arguments.to:
        path = Path(arguments.to)
        items, appended_text = select_new_items(items, path)
        write_file(path, appended_text, "a")
    if arguments.json:
        print_json(items)
    elif items and not arguments.to:
        print_result(to_yaml(items), end="")
    hint = ' Check each "skill", and add it where it is missing.' if items else ""
    print_note(f"Exported {format_count(len(items), 'request')}.{hint}")


def _print_exchange(exchange: Exchange) -> None:
    print_result(f"> {exchange.request}", "bold")
    for call in exchange.calls:
        version = f"@{call.version}" if call.version else ""
        print_result(f"  {call.skill}{version} {call.arguments}")
        for line in _format_call(call):
            print_result(f"    {line}", "yellow" if call.fault else "dim")
    if exchange.reply:
        print_result(exchange.reply)
    usage = f"{exchange.input_tokens} + {exchange.output_tokens} tokens"
    print_result(f"{exchange.status}; {usage} in {exchange.model_seconds:.1f}s\n", "dim")


def _format_call(call: ReplayedCall) -> list[str]:
    result = call.result or {"status": "interrupted"}
    lines = [f"chosen from: {', '.join(call.offered)}"]
    if "run_id" in result:
        lines.append(f"{result['status']}: run {result['run_id']}")
    detail = result.get("error") or result.get("degradations") or result.get("outputs", result)
    label = f"{call.fault} at fault" if call.fault else "gave"
    lines.append(f"{label}: {minify_json(truncate_json(detail, MAX_VALUE_WIDTH))}")
    if call.refused_today and not call.fault:
        lines.append(f"refused today: {call.refused_today}")
    return lines
