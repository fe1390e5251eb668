from __future__ import annotations

import argparse
from pathlib import Path

from skillway.cli.options import Argument, resolve_run_id
from skillway.cli.output import print_json, print_result, write_file
from skillway.engine import Engine

_FORMAT_BY_SUFFIX = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid"}
_STATES_BY_COLOUR = {
    "green": ("full",),
    "yellow": ("high", "medium", "low"),
    "red": ("failed", "cancelled"),
    "cyan": ("running", "waiting", "interrupted"),
    "dim": ("skipped", "not_run"),
}

ARGUMENTS = [
    Argument("target", nargs="?", metavar="NAME_OR_FILE"),
    Argument("--run", help='draw this run, or the "last", coloured by confidence'),
    Argument(
        "--format",
        choices=("text", "mermaid", "svg"),
        help="default: text, or by the file's suffix",
    ),
    Argument("-o", "--output", metavar="FILE", type=Path, help="write it to a file"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    run_id = arguments.run and resolve_run_id(arguments.run, engine)
    diagram, path = engine.graph(arguments.target, run=run_id), arguments.output
    suffix = path.suffix.lower() if path else ""
    output_format = arguments.format or _FORMAT_BY_SUFFIX.get(suffix, "text")
    render = {"text": diagram.text, "mermaid": diagram.mermaid, "svg": diagram.svg}[output_format]
    if path:
        write_file(path, render() + "\n")
    if arguments.json:
        print_json(diagram.to_dict() | ({output_format: render()} if arguments.format else {}))
    elif not path and output_format != "text":
        print_result(render())
    elif not path:
        for line, state in diagram.render_lines():
            colours = (colour for colour, states in _STATES_BY_COLOUR.items() if state in states)
            print_result(line, next(colours, None))
