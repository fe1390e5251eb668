"""Parse a workflow's metadata, which the catalogue needs before the workflow is checked."""

from __future__ import annotations

import re
from pathlib import PurePath
from typing import Any

from skillway.authoring.signature import DEFAULT_VERSION, VERSION_PATTERN, find_name_error
from skillway.language.document import Node, node_to_value
from skillway.language.findings import FindingCollector, Source
from skillway.language.reading.mapping_reader import MappingReader

_LIST_KEYS = ("use_when", "avoid_when", "aliases", "permissions")
_METADATA_KEYS = ("name", "version", "description", "domain", "examples", *_LIST_KEYS)
WORKFLOW_KEYS = (*_METADATA_KEYS, "inputs", "steps", "outputs", "finally", "timeout", "fallback")


def read_top_level(node: Node, findings: FindingCollector) -> MappingReader:
    return MappingReader(node, "a workflow", WORKFLOW_KEYS, findings)


def get_default_name(source: Source) -> str:
    return re.sub(r"\W+", "_", PurePath(source.name).stem)


def read_metadata(reader: MappingReader, source: Source) -> dict[str, Any]:
    """Return the `Signature` fields that the workflow declares explicitly."""
    name = reader.read_identifier("name")
    if name is None and (error_message := find_name_error(get_default_name(source))):
        message = f"the file's name {error_message}, as the file's name or as \"name:\""
        reader.report_error("name", "invalid-name", message)
    version = reader.read_string("version") or DEFAULT_VERSION
    if not VERSION_PATTERN.fullmatch(version):
        reader.report_error(
            "version", "wrong-value", f'a version looks like 1.2.0, not "{version}"'
        )
        version = DEFAULT_VERSION
    return {
        "name": name or get_default_name(source),
        "version": version,
        "description": (reader.read_string("description") or "").strip(),
        "domain": reader.read_string("domain") or "",
        "examples": tuple(map(node_to_value, reader.read_list("examples"))),
    } | {key: tuple(reader.read_strings(key)) for key in _LIST_KEYS}
