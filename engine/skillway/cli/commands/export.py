from __future__ import annotations

import argparse

from skillway.cli.options import TARGET, Argument, Flag
from skillway.cli.output import print_json, print_note, print_result
from skillway.engine import Engine

ARGUMENTS = [
    TARGET,
    Argument(
        "directory",
        nargs="?",
        default=".agents/skills",
        metavar="DIR",
        help="where to put the skill's folder (default: .agents/skills)",
    ),
    Flag(
        "--link", help="have the skill run the workflow in this project, instead of holding a copy"
    ),
    Flag("--replace", help="write over an earlier export"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    exported = engine.export(
        arguments.target, arguments.directory, link=arguments.link, replace=arguments.replace
    )
    if arguments.json:
        print_json(exported.to_dict())
        return
    print_result(exported.folder)
    if file_count := sum(path.startswith("skills/") for path in exported.files):
        print_note(f"It holds all of the project's skills/ folder (files: {file_count:,}).")
    if exported.needs:
        print_note("The copy needs these, or export it with --link to use the project's:", "yellow")
        for requirement in exported.needs:
            print_note(f"  {requirement}", "yellow")
