"""Renders SKILL.md."""

from __future__ import annotations

import json
import re
import shlex
import unicodedata
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from skillway.authoring.signature import Signature
from skillway.common.schemas import (
    Schema,
    as_schema,
    format_type,
    get_allowed_types,
    inline_references,
)
from skillway.registry.tools import build_tool_description

#: Identifies a directory that a later export may replace.
EXPORT_MARKER = "exported-by: skillway"
SCHEMAS_FILE = "references/schemas.json"
_MAX_NAME_LENGTH = 64
_MAX_DESCRIPTION_LENGTH = 1024
_MAX_FIELDS = 60
_EFFECT_DESCRIPTIONS = {
    "read": "It changes nothing outside its own files.",
    "idempotent": "It makes a change, which is safe to repeat.",
    "once": (
        "It makes a change that must not be repeated, such as sending a message. Get the user's "
        "yes before you run it, and never run it again to see whether it works."
    ),
}
_RESULT_SECTION = """\
It prints one JSON object. Look at the exit status before you use anything in it.

| Exit status | `status` | What to do |
|---|---|---|
| 0 | `ok` | Use `outputs`. If `confidence` is below 1, they are an estimate: pass on `notes`. |
| 3 | `degraded` | `outputs` rest on a fallback or on partial data. Give the user `tag` and the \
`note` of each of `degradations` with the answer, and never call it complete. |
| 4 | `waiting` | It has not finished. Show the user `waiting` and the commands on stderr. The \
decision is theirs: do not approve or resume it yourself, and do not start it again. |
| 1 | `failed`, `cancelled` | There are no outputs. Report `error` and `cleanup_errors`. |
| 2 | | Nothing ran. `error.message` says what to repair. |"""


def slugify_name(name: str) -> str:
    """Keep lower-case ASCII letters, digits and single hyphens, which every agent accepts."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    slug = "-".join(re.findall(r"[a-z0-9]+", ascii_name.lower()))
    if slug and name.isascii() and len(slug) <= _MAX_NAME_LENGTH:
        return slug
    prefix = slug[: _MAX_NAME_LENGTH - 9].strip("-") or "workflow"
    return f"{prefix}-{sha256(name.encode()).hexdigest()[:8]}"


def render_skill_file(
    signature: Signature, target: str, project: str | None, requirements: Sequence[str]
) -> str:
    """`target` is the name to run. If `project` is None, the skill's directory is the project."""
    sections = [
        _render_front_matter(signature),
        f"# {signature.name}",
        f"{_escape_line(signature.description)} {_EFFECT_DESCRIPTIONS[signature.effect]}".strip(),
        "## Run it",
        _render_command(signature, target, project),
        "Give the inputs as JSON, and files by their absolute paths. Add `--dry-run` to check "
        "them without running anything. Run the workflow; do not carry out its steps yourself.",
    ]
    if project is None:
        sections.append("First set `SKILL_DIR` to the absolute path of this file's folder.")
    if requirements:
        sections += ["It needs these, with paths starting at that folder:"]
        sections += ["\n".join(f"- {_escape_line(requirement)}" for requirement in requirements)]
    outputs = inline_references(signature.output_schema)
    sections += [
        "## Inputs",
        _render_fields(signature.parameters, signature.input_schema.get("required", ())) or "None.",
        "## Outputs",
        _render_fields(outputs.get("properties", {}), None)
        or f"One value: {format_type(outputs)}.",
        f"The full schemas are in [{SCHEMAS_FILE}]({SCHEMAS_FILE}).",
        "## Read the result",
        _RESULT_SECTION,
    ]
    if requests := [e.get("request") if isinstance(e, dict) else e for e in signature.examples]:
        bullets = (f"- {_escape_line(str(request))}" for request in requests[:10] if request)
        sections += ["## Requests that it serves", "\n".join(bullets)]
    return "\n\n".join(sections) + "\n"


def _render_front_matter(signature: Signature) -> str:
    name = signature.name
    description = build_tool_description(signature) or f"Run the {name.replace('_', ' ')} workflow."
    if len(description) > _MAX_DESCRIPTION_LENGTH:
        description = description[: _MAX_DESCRIPTION_LENGTH - 1] + "…"
    return f"""---
name: {_quote_yaml(slugify_name(name))}
description: {_quote_yaml(description)}
compatibility: Needs a shell with the skillway command (Python 3.11 or later).
metadata:
  {EXPORT_MARKER}
  workflow: {_quote_yaml(name)}
  version: {_quote_yaml(signature.version)}
  effect: {signature.effect}
---"""


def _quote_yaml(text: str) -> str:
    import yaml

    scalar: str = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30)
    # The reference parser ends the front matter at three hyphens, even inside a value.
    return scalar.strip().replace("---", r"\x2d" * 3)


def _render_command(signature: Signature, target: str, project: str | None) -> str:
    directory = shlex.quote(project) if project else '"${SKILL_DIR:?}"'
    examples = (
        e["arguments"] for e in signature.examples if isinstance(e, dict) and "arguments" in e
    )
    required = signature.input_schema.get("required", ())
    sample = {name: _get_sample_value(signature.parameters.get(name, {})) for name in required}
    # The quoted here-document prevents the shell from expanding the user's text.
    command = f"skillway run {shlex.quote(target)} --project {directory} --json --inputs -"
    inputs = json.dumps(next(examples, sample), ensure_ascii=False)
    return f"```sh\n{command} <<'JSON'\n{inputs}\nJSON\n```"


def _get_sample_value(schema: Schema) -> Any:
    if values := schema.get("examples") or schema.get("enum"):
        return values[0]
    placeholders = {"integer": 1, "number": 1.5, "boolean": True, "array": [], "object": {}}
    return placeholders.get((get_allowed_types(schema) or ["string"])[0], "…")


def _render_fields(fields: dict[str, Any], required: Sequence[str] | None) -> str:
    rows = []
    for name, field in list(fields.items())[:_MAX_FIELDS]:
        schema = as_schema(field)
        notes = [format_type(schema)]
        if required is not None and name in required:
            notes.append("required")
        elif required is not None and "default" in schema:
            notes.append(f"default {json.dumps(schema['default'], ensure_ascii=False)[:200]}")
        description = f": {schema['description']}" if schema.get("description") else ""
        rows.append(_escape_line(f"- `{name}` ({', '.join(notes)}){description}"))
    if len(fields) > _MAX_FIELDS:
        rows.append(f"- and {len(fields) - _MAX_FIELDS} more")
    return "\n".join(rows)


def _escape_line(text: str) -> str:
    """Collapse and escape `text`, so that it cannot start a Markdown heading or block."""
    return re.sub(r"^(?=[#`~<>])", r"\\", " ".join(text.split()))
