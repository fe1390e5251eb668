from __future__ import annotations

import argparse
import json
from collections.abc import Collection

from skillway.cli.options import TARGET
from skillway.cli.output import print_json, print_result, print_table
from skillway.common.schemas import Schema, as_schema, format_type, inline_references
from skillway.engine import Engine

ARGUMENTS = [TARGET]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    signature = engine.signature(arguments.target)
    if arguments.json:
        print_json(signature.to_dict())
        return
    title = f"{signature.name} {signature.version} ({signature.kind}, effect: {signature.effect})"
    print_result(title, "bold")
    if signature.description:
        print_result(signature.description)
    _print_fields("Inputs", signature.parameters, signature.input_schema.get("required", ()))
    outputs = inline_references(signature.output_schema)
    _print_fields("Outputs", outputs.get("properties") or {"(whole)": outputs}, ())
    print_result("")
    for heading, texts in {
        "Use when": signature.use_when,
        "Avoid when": signature.avoid_when,
        "Aliases": signature.aliases,
        "Its own errors": signature.errors,
        "Needs": (*signature.env, *signature.requires.values()),
        "Permissions": signature.permissions,
    }.items():
        if texts:
            print_result(f"{heading}: {'; '.join(texts)}")


def _print_fields(heading: str, fields: dict[str, Schema], required: Collection[str]) -> None:
    print_result(f"\n{heading}:" if fields else f"\n{heading}: none", "bold")
    rows = []
    for name, field in fields.items():
        schema = as_schema(field)
        note = "required" if name in required else ""
        if not note and heading == "Inputs" and "default" in schema:
            note = f"= {json.dumps(schema['default'], ensure_ascii=False)}"
            note = note if len(note) <= 30 else note[:29] + "…"
        description = " ".join(schema.get("description", "").split())
        rows.append((name, format_type(schema), note, description))
    print_table(rows, indent="  ")
