from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from skillway.cli.commands.schema import SCHEMA_DIR, write_schemas
from skillway.cli.options import Argument
from skillway.cli.output import print_json, print_result, write_file
from skillway.cli.summary import format_command
from skillway.common.errors import UsageError
from skillway.engine import Engine

_TEMPLATE_DIR = Path(__file__).parents[1] / "starter"

ARGUMENTS = [Argument("directory", nargs="?", metavar="DIR", help="default: the project's folder")]


def prepare_project(arguments: argparse.Namespace) -> None:
    arguments.project = arguments.directory or arguments.project
    try:
        Path(arguments.project or ".").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot create {arguments.project}: {error.strerror}") from None


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    """Copy the starter templates into the project, skipping files that exist."""
    written = []
    for template in sorted(_TEMPLATE_DIR.rglob("*.template")):
        name = str(template.relative_to(_TEMPLATE_DIR).with_suffix("")).replace("dot-", ".")
        target = engine.directory / name
        if not target.exists():
            write_file(target, template.read_text(encoding="utf-8"))
            written.append(name)
    if not (engine.directory / SCHEMA_DIR).exists():
        written += write_schemas(engine)
    if arguments.json:
        print_json({"project": str(engine.directory), "written": written})
        return
    summary = f"Wrote {', '.join(written)}." if written else "The project has its files already."
    print_result(summary)
    run_example = partial(format_command, arguments, "run", "hello")
    print_result(f"Run the example:   {run_example()}")
    print_result(f"Watch it degrade:  {run_example('--fail', 'greeting')}")
    print_result(f"Run its tests:     {format_command(arguments, 'test')}")
