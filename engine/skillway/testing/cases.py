"""Finding and parsing test case files."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from skillway.common.confidence import parse_confidence
from skillway.language.document import MappingNode, Node, ScalarNode, SequenceNode, parse_document
from skillway.language.findings import FindingCollector, Source, WorkflowError
from skillway.language.reading.mapping_reader import MappingReader
from skillway.language.reading.metadata import get_default_name
from skillway.registry.discovery import CASE_SUFFIXES, list_files
from skillway.runs.result import RESULT_FIELDS

CASE_KEYS = ("name", "inputs", "mock", "fail", "degrade", "started_at", "expect")


@dataclass
class TestCase:
    """Values remain YAML nodes until the schemas needed to parse them are resolved."""

    name: str
    line: int
    inputs: MappingNode
    mock: dict[str, Node]
    fail: dict[str, str]
    #: The confidence that each mocked call reports, by step path.
    degrade: dict[str, float]
    started_at: str | None
    expect: MappingNode


@dataclass
class TestCaseFile:
    path: Path
    #: The skill or workflow name, or the workflow file, that the cases run.
    target: str | Path

    @classmethod
    def from_path(cls, path: Path) -> TestCaseFile:
        stem = path.stem.removesuffix(".test")
        workflow_paths = (path.with_name(stem + suffix) for suffix in (".yaml", ".yml"))
        name = get_default_name(Source(f"{stem}.yaml", ""))
        return cls(path, next(filter(Path.is_file, workflow_paths), name))


def find_case_files(directory: Path) -> list[TestCaseFile]:
    return [TestCaseFile.from_path(Path(path)) for path in list_files(directory, *CASE_SUFFIXES)]


def read_cases(source: Source) -> list[TestCase]:
    """Raises WorkflowError with all the errors in `source`."""
    findings = FindingCollector()
    node = parse_document(source, findings)
    if node is not None and not (isinstance(node, SequenceNode) and node.items):
        message = 'the file must be a list of cases, each starting with "- name:"'
        findings.add_error(node.location, "wrong-type", message)
    nodes = node.items if isinstance(node, SequenceNode) else []
    readers = (MappingReader(item, "a case", CASE_KEYS, findings) for item in nodes)
    cases = [_read_case(reader, number) for number, reader in enumerate(readers, 1)]
    if findings.has_errors:
        raise WorkflowError(findings.get_sorted(), "INVALID_CASES")
    return cases


def _read_case(reader: MappingReader, number: int) -> TestCase:
    inputs, fail, degrade = (reader.read_mapping(key) for key in ("inputs", "fail", "degrade"))
    expect = reader.read_mapping("expect")
    if expect.values:
        expect = reader.read_section("expect", RESULT_FIELDS)
    else:
        expect.values = {"status": ScalarNode(reader.location, "ok", "ok")}
    return TestCase(
        reader.read_string("name") or f"case {number}",
        reader.location.line + 1,
        MappingNode(inputs.location, inputs.values, inputs.key_locations),
        reader.read_mapping("mock").values,
        {step: fail.read_string(step) or "" for step in fail.values},
        {step: degrade.parse_field(step, parse_confidence) or 0.0 for step in degrade.values},
        reader.parse_field("started_at", _parse_timestamp),
        MappingNode(expect.location, expect.values, expect.key_locations),
    )


def _parse_timestamp(value: Any) -> str:
    try:
        timestamp = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(
            "write an ISO 8601 date or time, such as 2027-03-01T09:00:00+01:00"
        ) from None
    return (timestamp if timestamp.tzinfo else timestamp.astimezone()).isoformat(timespec="seconds")
