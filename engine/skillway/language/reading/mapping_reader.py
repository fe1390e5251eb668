"""Read typed fields from a YAML mapping. An invalid field is reported and treated as absent."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from skillway.authoring.signature import find_name_error
from skillway.common.durations import parse_duration
from skillway.common.errors import find_closest_name, suggest_name
from skillway.common.values import describe_value
from skillway.language.document import MappingNode, Node, ScalarNode, SequenceNode, node_to_value
from skillway.language.findings import FindingCollector, SourceLocation

T = TypeVar("T")

#: For each key, its equivalents in other workflow languages.
_KEY_SYNONYMS = {
    "needs": ("depends", "depends_on", "after", "requires"),
    "with": ("args", "arguments", "params", "parameters", "inputs", "input"),
    "skill": ("uses", "run", "call", "tool", "workflow", "action"),
    "if": ("when", "condition"),
    "foreach": ("for", "each", "loop"),
    "retry": ("retries",),
    "fallback": ("on_error", "on_failure", "catch"),
    "attempts": ("max", "times", "count", "max_attempts"),
    "errors": ("on", "codes"),
}

_SYNTAX_EXAMPLES = {
    "a workflow": "steps: {my_step: {skill: NAME}}",
    '"steps"': "steps: {my_step: {skill: NAME}}, with each step under its id",
    "a fallback branch": '"- skill: NAME", "- value: …", "- last_good: 7d" or "- skip: true"',
    '"undo"': "undo: {skill: NAME, with: {…}}",
    '"repeat"': "repeat: {until: …, max: 10} or, to count, foreach: ${{ range(3) }}",
}


class MappingReader:
    def __init__(
        self, node: Node, label: str, keys: Collection[str] | None, findings: FindingCollector
    ) -> None:
        """`label` names the mapping in messages. If `keys` is None, any key is allowed."""
        self.location = node.location
        self.findings = findings
        self.values: dict[str, Node] = {}
        self.key_locations: dict[str, SourceLocation] = {}
        #: Keys whose absence is not reported, because it follows from an earlier error.
        self.suppressed_keys: set[str] = set()
        self.is_invalid = not isinstance(node, MappingNode)
        if not isinstance(node, MappingNode):
            actual = describe_value(node_to_value(node))
            message = f'{label} must be a mapping of "key: value", not {actual}'
            if label in _SYNTAX_EXAMPLES:
                message += f"; write it as {_SYNTAX_EXAMPLES[label]}"
            findings.add_error(node.location, "wrong-type", message)
            self.suppressed_keys = set(keys or ())
            return
        self.values, self.key_locations = dict(node.values), dict(node.key_locations)
        for key in node.values:
            if keys is not None and key not in keys:
                self._report_unknown_key(key, label, keys)

    def _report_unknown_key(self, key: str, label: str, keys: Collection[str]) -> None:
        canonical_keys = (
            name for name, synonyms in _KEY_SYNONYMS.items() if key in synonyms and name in keys
        )
        # Next to `skill`, a key with no close match is more likely a misplaced argument.
        may_be_argument = "skill" in self.values and "with" in keys
        closest = next(canonical_keys, None) or find_closest_name(
            key, keys, 0.8 if may_be_argument else 0.6
        )
        hint = f'; did you mean "{closest}"?' if closest else suggest_name(key, keys)
        if key in ("description", "name", "id") and "skill" in keys and not closest:
            hint = '; use a "#" comment, or put an argument under "with"'
            closest = "with"
        elif not closest and may_be_argument:
            hint = '; a skill\'s arguments go under "with"'
            closest = "with"
        self.report_error(key, "unknown-key", f'{label} has no key "{key}"{hint}')
        del self.values[key]
        self.suppressed_keys.add(closest or key)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def report_error(self, key: str, code: str, message: str) -> None:
        self.findings.add_error(self.key_locations.get(key, self.location), code, message)

    def require_key(self, key: str, message: str) -> bool:
        if key not in self.values and key not in self.suppressed_keys:
            self.report_error(key, "missing-key", message)
        return key in self.values

    def parse_field(self, key: str, parse: Callable[[Any], T]) -> T | None:
        """Return `parse` applied to the value of `key`. A ValueError is reported as a finding."""
        if (node := self.values.get(key)) is None:
            return None
        try:
            if isinstance(node, ScalarNode) and "${{" in node.text:
                raise ValueError("write a fixed value, not an expression")
            return parse(node_to_value(node))
        except ValueError as error:
            self.findings.add_error(node.location, "wrong-value", f'"{key}": {error}')
            return None

    def read_duration(self, key: str) -> float | None:
        return self.parse_field(key, parse_duration)

    def read_timeout(self) -> float | None:
        seconds = self.read_duration("timeout")
        if seconds == 0:
            self.report_error("timeout", "wrong-value", '"timeout" must be more than 0')
        return seconds

    def read_count(self, key: str, maximum: int) -> int | None:
        def parse_count(value: Any) -> int:
            if type(value) is not int or not 1 <= value <= maximum:
                raise ValueError(
                    f"write an integer from 1 to {maximum:,}, not {describe_value(value)}"
                )
            return value

        return self.parse_field(key, parse_count)

    def read_string(self, key: str) -> str | None:
        node = self.values.get(key)
        if node is not None and (not isinstance(node, ScalarNode) or node.value is None):
            message = f'"{key}" must be text, not {describe_value(node_to_value(node))}'
            self.findings.add_error(node.location, "wrong-type", message)
            return None
        return node.text if node else None

    def read_identifier(self, key: str) -> str | None:
        name = self.read_string(key)
        if name is not None and (message := find_name_error(name)):
            self.findings.add_error(self.values[key].location, "invalid-name", message)
        return name

    def read_list(self, key: str) -> list[Node]:
        """Return the items of `key`. A non-list value is treated as a one-item list."""
        node = self.values.get(key)
        if node is None or (isinstance(node, ScalarNode) and node.value is None):
            return []
        return node.items if isinstance(node, SequenceNode) else [node]

    def read_strings(self, key: str) -> dict[str, SourceLocation]:
        locations = {}
        for item in self.read_list(key):
            if isinstance(item, ScalarNode):
                locations[item.text] = item.location
            else:
                message = f'"{key}" must be a list of strings; quote an item that contains ": "'
                self.findings.add_error(item.location, "wrong-type", message)
        return locations

    def read_section(self, key: str, keys: Collection[str] | None) -> MappingReader:
        return MappingReader(self.values[key], f'"{key}"', keys, self.findings)

    def read_mapping(self, key: str) -> MappingReader:
        """Return a reader for an optional mapping with arbitrary keys."""
        node = self.values.get(key)
        if node is None or (isinstance(node, ScalarNode) and node.value is None):
            node = MappingNode(self.key_locations.get(key, self.location), {}, {})
        return MappingReader(node, f'"{key}"', None, self.findings)
