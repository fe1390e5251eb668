"""Write skill-reference.md from the built-in skills: python docs/generate_skill_reference.py"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from skillway import Engine, Signature
from skillway.common.schemas import Schema, as_schema, format_type, inline_references

OUTPUT_PATH = Path(__file__).with_name("skill-reference.md")
INTRODUCTION = """\
# Skill reference

Every built-in skill and bundled workflow. `skillway show NAME` prints one, your own included.
Parameters in **bold** are required. This page is written by `docs/generate_skill_reference.py`.
"""


def render_reference() -> str:
    with TemporaryDirectory() as empty_project, Engine(empty_project, durable=False) as engine:
        catalogue = engine.catalogue()
    by_domain = defaultdict(list)
    for signature in sorted(
        catalogue, key=lambda signature: (signature.domain, signature.kind, signature.name)
    ):
        by_domain[signature.domain or "other"].append(signature)

    lines = [INTRODUCTION, "| Domain | Skills | Workflows |", "|---|---|---|"]
    for domain, signatures in by_domain.items():
        lines.append(
            _render_row(
                domain, _render_links(signatures, "skill"), _render_links(signatures, "workflow")
            )
        )
    for domain, signatures in by_domain.items():
        lines += ["", f"## Domain: {domain}"]
        for signature in signatures:
            lines += ["", "\n\n".join(_render_paragraphs(signature))]
    return "\n".join(lines) + "\n"


def _render_links(signatures: list[Signature], kind: str) -> str:
    return ", ".join(
        f"[{signature.name}](#{signature.name})"
        for signature in signatures
        if signature.kind == kind
    )


def _render_paragraphs(signature: Signature) -> Iterator[str]:
    yield f"### {signature.name}"
    yield _escape_markdown(signature.description)
    if signature.parameters:
        required = signature.input_schema.get("required", ())
        rows = [
            _render_parameter(name, schema, name in required)
            for name, schema in signature.parameters.items()
        ]
        yield "\n".join(["| Parameter | Type | Default | Meaning |", "|---|---|---|---|", *rows])
    details = {
        "Returns": _render_outputs(inline_references(signature.output_schema)),
        "Effect": f"`{signature.effect}`"
        + (" (a workflow)" if signature.kind == "workflow" else ""),
        "Errors": ", ".join(f"`{code}`" for code in signature.errors),
        "Needs": ", ".join(
            f"`{requirement}`"
            for requirement in dict.fromkeys([*signature.env, *signature.requires.values()])
        ),
        "Avoid when": " · ".join(map(_escape_markdown, signature.avoid_when)),
    }
    yield "\n".join(f"- {label}: {detail}" for label, detail in details.items() if detail)


def _render_parameter(name: str, schema: Schema, is_required: bool) -> str:
    default = schema.get("default")
    return _render_row(
        f"**{name}**" if is_required else name,
        _format_type(schema).removesuffix(" / null"),
        "" if default is None else f"`{json.dumps(default, ensure_ascii=False)}`",
        _escape_markdown(schema.get("description", "")),
    )


def _render_outputs(schema: Schema) -> str:
    fields = schema.get("properties", {})
    field_list = ", ".join(
        f"`{name}` ({_format_type(as_schema(field))})" for name, field in fields.items()
    )
    return field_list or _format_type(schema)


def _format_type(schema: Schema) -> str:
    return format_type(schema).replace(" | ", " / ")


def _escape_markdown(text: str) -> str:
    """Collapse `text` to one line and escape its Markdown emphasis and HTML characters."""
    return re.sub(r"([*<\\])", r"\\\1", " ".join(text.split()))


def _render_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), encoding="utf-8")
