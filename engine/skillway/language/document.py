"""Parse YAML into nodes with source locations, using the language's rules for plain scalars.

Nodes are built from parser events, so that nesting and alias expansion are bounded before they
can exhaust the stack or memory.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import yaml

from skillway.language.findings import FindingCollector, Source, SourceLocation
from skillway.language.yaml_errors import check_comment, report_syntax_error

MAX_DEPTH = 100
MAX_NODES = 500_000
MAX_CHARACTERS = 16 * 2**20
_MAX_RECOVERIES = 20

_NUMBER_PATTERN = re.compile(r"-?(0|[1-9][0-9]{0,999}|(?=\.))(\.[0-9]+)?(?<=[0-9])")
_KEYWORD_VALUES = {"true": True, "false": False, "null": None, "~": None, "": None}


@dataclass(slots=True)
class ScalarNode:
    location: SourceLocation
    text: str
    value: Any


@dataclass(slots=True)
class SequenceNode:
    location: SourceLocation
    items: list[Node]


@dataclass(slots=True)
class MappingNode:
    location: SourceLocation
    values: dict[str, Node]
    key_locations: dict[str, SourceLocation]


Node: TypeAlias = ScalarNode | SequenceNode | MappingNode


def node_to_value(node: Node) -> Any:
    if isinstance(node, ScalarNode):
        return node.value
    if isinstance(node, SequenceNode):
        return [node_to_value(item) for item in node.items]
    return {key: node_to_value(value) for key, value in node.values.items()}


def locate_path(node: Node, path: Sequence[str | int]) -> SourceLocation:
    """Return the location of the value at `path`, or of its deepest existing ancestor."""
    for key in path:
        if isinstance(node, MappingNode) and key in node.values:
            node = node.values[str(key)]
        elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.items):
            node = node.items[key]
    return node.location


def parse_document(source: Source, findings: FindingCollector) -> Node | None:
    """Return the root node of the file's single document, or None if it cannot be parsed."""
    lines: list[str] | None = None
    for _ in range(_MAX_RECOVERIES):
        try:
            text = source.text if lines is None else "\n".join(lines)
            return _Composer(source, text, findings).compose_document()
        except _ParseAborted as aborted:
            findings.add_error(*aborted.args)
            break
        except yaml.YAMLError as error:
            # Error recovery: reparse with the line fixed, so that one pass reports later errors.
            lines = lines or list(source.lines)
            if not report_syntax_error(error, source, lines, findings):
                break
    return None


def _resolve_scalar(text: str) -> Any:
    if len(text) <= 5 and text.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text.lower()]
    if (number := _NUMBER_PATTERN.fullmatch(text)) and not number[2]:
        return int(text)
    return float(text) if number and len(text) < 300 else text


class _ParseAborted(Exception):
    """An unrecoverable error. Its arguments are the location, code and message to report."""


class _Composer:
    def __init__(self, source: Source, text: str, findings: FindingCollector) -> None:
        self._source = source
        self._findings = findings
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        #: By anchor name: the node, and the node count, character count and depth an alias adds.
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._node_count = self._char_count = self._max_depth = 0
        self._has_comments = "#" in text

    def compose_document(self) -> Node:
        root: Node | None = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._compose_node(next(self._events), 0)
                if root is None:
                    root = node
                elif node_to_value(node) is not None:
                    message = (
                        'only one YAML document is allowed; remove this "---" or split the file'
                    )
                    self._findings.add_error(self._locate_event(event), "yaml-syntax", message)
        return root or ScalarNode(self._source.locate(0, 0), "", None)

    def _locate_event(self, event: Any) -> SourceLocation:
        start, end = event.start_mark, event.end_mark
        width = end.column - start.column if end.line == start.line else 1
        return SourceLocation(self._source, start.line, start.column, end.line, width)

    def _track_size(
        self, location: SourceLocation, node_count: int, char_count: int, depth: int
    ) -> None:
        self._node_count += node_count
        self._char_count += char_count
        self._max_depth = max(self._max_depth, depth)
        if depth > MAX_DEPTH:
            message = f"the file is nested more than {MAX_DEPTH} levels deep"
            raise _ParseAborted(location, "too-large", message)
        if self._node_count > MAX_NODES or self._char_count > MAX_CHARACTERS:
            message = (
                f"with its aliases expanded, the file has more than {MAX_NODES:,} values or "
                f"{MAX_CHARACTERS // 2**20} MB of text; keep data in a file of its own"
            )
            raise _ParseAborted(location, "too-large", message)

    def _compose_node(self, event: Any, depth: int) -> Node:
        location = self._locate_event(event)
        if type(event) is yaml.AliasEvent:
            return self._resolve_alias(str(event.anchor), location, depth)
        if event.anchor is None:
            return self._compose_content(event, location, depth)
        node_count, char_count, max_depth = self._node_count, self._char_count, self._max_depth
        self._max_depth = depth
        node = self._compose_content(event, location, depth)
        added_nodes, added_chars = self._node_count - node_count, self._char_count - char_count
        self._anchors[event.anchor] = (node, added_nodes, added_chars, self._max_depth - depth)
        self._max_depth = max(max_depth, self._max_depth)
        return node

    def _resolve_alias(self, name: str, location: SourceLocation, depth: int) -> Node:
        if name not in self._anchors:
            message = f'no anchor "&{name}" is defined above; quote text that starts with "*"'
            raise _ParseAborted(location, "yaml-syntax", message)
        node, node_count, char_count, height = self._anchors[name]
        self._track_size(location, node_count, char_count, depth + height)
        return node

    def _compose_content(self, event: Any, location: SourceLocation, depth: int) -> Node:
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            message = 'tags are not supported; quote text that starts with "!", or write "not"'
            self._findings.add_error(location, "yaml-syntax", message)
        if type(event) is yaml.ScalarEvent:
            self._track_size(location, 1, len(event.value), depth)
            if event.style or event.tag:
                return ScalarNode(location, event.value, event.value)
            if self._has_comments:
                end: Any = event.end_mark
                check_comment(event.value, location, end.column, self._findings)
            return ScalarNode(location, event.value, _resolve_scalar(event.value))
        self._track_size(location, 1, 0, depth)
        if type(event) is yaml.MappingStartEvent:
            return self._compose_mapping(location, depth + 1)
        items = []
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            items.append(self._compose_node(event, depth + 1))
        return SequenceNode(location, items)

    def _compose_mapping(self, location: SourceLocation, depth: int) -> Node:
        mapping = MappingNode(location, {}, {})
        merged: list[Node] = []
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key = self._compose_node(event, depth)
            value = self._compose_node(next(self._events), depth)
            if not isinstance(key, ScalarNode):
                message = 'a key must be text; for an expression write "${{ … }}", with the "$"'
                self._findings.add_error(location, "yaml-syntax", message)
            elif key.text == "<<" and not getattr(event, "style", None):
                merged += value.items if isinstance(value, SequenceNode) else [value]
            elif key.text in mapping.values:
                first_line = mapping.key_locations[key.text].line + 1
                message = f'"{key.text}" is already given on line {first_line}; keep one of them'
                self._findings.add_error(key.location, "duplicate-key", message)
            else:
                mapping.values[key.text], mapping.key_locations[key.text] = value, key.location
        for merged_node in merged:
            if not isinstance(merged_node, MappingNode):
                self._findings.add_error(
                    merged_node.location, "yaml-syntax", '"<<" merges only mappings'
                )
                continue
            for name, value in merged_node.values.items():
                mapping.values.setdefault(name, value)
                mapping.key_locations.setdefault(name, merged_node.key_locations[name])
        return mapping
