"""Write commands.md from the command line's parsers: python docs/generate_command_reference.py"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

from skillway.cli.main import COMMAND_GROUPS, COMMANDS, load_command

OUTPUT_PATH = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Command reference

`skillway help COMMAND` prints the same. [Running](running.md#the-command-line) has the exit
statuses. This page is written by `docs/generate_command_reference.py`.
"""

Row = tuple[str, str]


def render_reference() -> str:
    actions = {name: load_command(name)[1]._actions for name in COMMANDS}
    rows = {name: [_build_row(action) for action in actions[name]] for name in COMMANDS}
    common_rows = [row for row in rows["run"] if all(row in rows[name] for name in COMMANDS)]

    lines = [INTRODUCTION, "| For | Commands |", "|---|---|"]
    for title, group in COMMAND_GROUPS.items():
        lines.append(f"| {title} | {', '.join(f'[{name}](#{name})' for name in group)} |")
    lines += _render_table("Every command takes", common_rows)
    for name, summary in COMMANDS.items():
        positionals = [
            _format_usage(action) for action in actions[name] if not action.option_strings
        ]
        usage = " ".join(["skillway", name, *positionals])
        lines += ["", f"## {name}", "", f"`{usage}`: {summary}."]
        lines += _render_table(
            "Argument", [row for row in rows[name] if row[1] and row not in common_rows]
        )
    return "\n".join(lines) + "\n"


def _format_metavar(action: argparse.Action) -> str:
    if action.metavar:
        return str(action.metavar)
    return " | ".join(action.choices) if action.choices else action.dest.upper()


def _format_usage(action: argparse.Action) -> str:
    return {"?": "[{}]", "*": "[{} …]", "+": "{} …"}.get(action.nargs, "{}").format(
        _format_metavar(action)
    )


def _build_row(action: argparse.Action) -> Row:
    value = (
        ""
        if action.nargs == 0
        else (_format_usage if action.option_strings else _format_metavar)(action)
    )
    return f"{', '.join(action.option_strings)} {value}".strip(), (action.help or "") % vars(action)


def _render_table(heading: str, rows: list[Row]) -> Iterator[str]:
    if rows:
        yield from ["", f"| {heading} | Meaning |", "|---|---|"]
    for argument, help_text in rows:
        cells = f"`{argument}`", re.sub(r"([*<~])", r"\\\1", help_text)
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), encoding="utf-8")
