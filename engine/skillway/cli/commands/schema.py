from __future__ import annotations

import argparse
import json

from skillway.cli.options import Argument, Flag
from skillway.cli.output import print_json, print_note, write_file
from skillway.engine import Engine
from skillway.language.editor_schemas import KINDS

SCHEMA_DIR = ".schemas"

ARGUMENTS = [
    Argument("kind", nargs="?", choices=KINDS, default="workflows", help="default: workflows"),
    Flag("--write", help=f"refresh all three in {SCHEMA_DIR}/, where init points"),
]


def write_schemas(engine: Engine) -> list[str]:
    names = {kind: f"{SCHEMA_DIR}/{kind}.json" for kind in KINDS}
    for kind, name in names.items():
        write_file(engine.directory / name, json.dumps(engine.schema(kind)) + "\n")
    return list(names.values())


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    if not arguments.write:
        print_json(engine.schema(arguments.kind))
    elif arguments.json:
        print_json({"written": write_schemas(engine)})
    else:
        print_note(f"Wrote {', '.join(write_schemas(engine))}.")
