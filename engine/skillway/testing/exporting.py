"""A stored run as a test case, in which each of its calls is a mock or a fault."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillway.common.errors import UsageError
from skillway.common.values import JsonObject, map_strings
from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import (
    CallFailed,
    CallSucceeded,
    Decision,
    LastGoodLoaded,
    RequestResult,
    Verdict,
)
from skillway.language.findings import MAX_FILE_BYTES, Source
from skillway.language.yaml_writer import to_yaml
from skillway.registry.project import Target
from skillway.runs.events import Event, ResultEvent
from skillway.runs.result import Result
from skillway.settings.model import Settings
from skillway.storage.records import RunRecord
from skillway.testing.cases import read_cases
from skillway.testing.pseudonyms import Pseudonymizer
from skillway.testing.report import find_mismatches
from skillway.testing.runner import TestRunner

_DECISION_ERRORS = {
    Verdict.DENY: "APPROVAL_DENIED",
    Verdict.EXPIRE: "APPROVAL_DENIED",
    Verdict.FAILED: "NOT_DONE",
}


@dataclass(frozen=True)
class ExportedCase:
    #: One item of a list of cases.
    case: JsonObject
    #: How the case fails when it is run now. Empty if it passes.
    problems: list[str]
    #: The case file of its workflow.
    file: Path

    def format_appendix(self) -> str:
        """Raises UsageError if the file is not a list to which text can be added."""
        if not self.file.exists():
            return self.yaml
        content = Source.read(self.file, self.file.name).text
        addition = "\n" * (1 if content.endswith("\n") else 2) + self.yaml
        read_cases(Source(self.file.name, content + addition))
        return addition

    @property
    def yaml(self) -> str:
        return _format_case(self.case)


def _format_case(case: JsonObject) -> str:
    text = to_yaml([case])
    if len(text.encode()) > MAX_FILE_BYTES:
        limit = f"{MAX_FILE_BYTES // 2**20} MB"
        raise UsageError(
            f"the case would be over {limit}; export a run with fewer items", "TOO_LARGE"
        )
    return text


def export_case(
    runner: TestRunner, run: RunRecord, target: Target, result: Result, events: Iterable[Event]
) -> ExportedCase:
    """Expected outputs that depend on a pseudonymized value would differ, and are omitted."""
    if result.status in ("running", "interrupted", "cancelled"):
        raise UsageError(f"run {run.id} is {result.status}; export one that has its own result")
    file = runner.get_case_file_path(target, run.name)
    case = _build_case(run, result, events, runner.project.settings)
    (parsed,) = read_cases(Source("case", _format_case(case)))
    try:
        signature = runner.project.get_signature(target, runner.caller)
        actual, mismatches = runner.run_case(target, signature, parsed, set())
    except UsageError as error:
        return ExportedCase(case, [error.message], file)
    if mismatches and all(mismatch.startswith("outputs") for mismatch in mismatches):
        expected, outputs, mismatches = case["expect"].pop("outputs"), actual.load_outputs(), []
        if isinstance(expected, dict) and isinstance(outputs, dict):
            names = [k for k, v in expected.items() if not any(find_mismatches({k: v}, outputs))]
            case["expect"]["outputs"] = {name: expected[name] for name in names}
    return ExportedCase(case, mismatches, file)


def _build_case(
    run: RunRecord, result: Result, events: Iterable[Event], settings: Settings
) -> JsonObject:
    request, outputs, mask_secrets = run.request, result.load_outputs(), settings.secrets.mask_data
    sections: dict[str, JsonObject] = {"mock": {}, "fail": dict(request.faults), "degrade": {}}
    for selector, overrides in _collect_overrides(events).items():
        for section, value in mask_secrets(overrides).items():
            sections[section][str(selector)] = value
    values = {name: request.inputs.values[name] for name in request.given}
    inputs = mask_secrets(request.inputs.mask_placeholders(values))
    # Only the mocks' values are searched, since a step id is not a field name.
    pseudonyms = Pseudonymizer(inputs, list(sections["mock"].values()), outputs)

    def anonymize_value(value: Any) -> Any:
        prefix, home = f"{settings.directory}/", str(Path.home())
        portable = map_strings(value, lambda text: text.replace(prefix, "").replace(home, "~"))
        return pseudonyms.mask_value(portable)

    sections["mock"] = {key: anonymize_value(value) for key, value in sections["mock"].items()}
    expect: JsonObject = {"status": result.status, "tag": result.tag}
    if result.error:
        expect["error"] = {"code": result.error.code, "step": result.error.step}
    if outputs is not None:
        expect["outputs"] = anonymize_value(outputs)
    name, started_at = f"{result.status} run of {request.started_at[:10]}", request.started_at
    case = {"name": name, "started_at": started_at, "inputs": anonymize_value(inputs)}
    return {key: value for key, value in (case | sections | {"expect": expect}).items() if value}


def _collect_overrides(events: Iterable[Event]) -> dict[StepKey, JsonObject]:
    """For each selector, its values under `mock`, `fail` and `degrade`."""
    attempts: dict[StepKey, dict[StepKey, JsonObject]] = defaultdict(dict)
    for event in events:
        if isinstance(event, ResultEvent) and (values := _to_overrides(event.result)) is not None:
            selector = event.key.to_selector()
            attempts[selector.identity][selector] = values
    overrides = {}
    for identity, by_attempt in attempts.items():
        first, *others = by_attempt.values()
        if all(other == first for other in others):
            overrides[identity] = first
        else:
            overrides |= {key.with_first_attempts(by_attempt): v for key, v in by_attempt.items()}
    return overrides


def _to_overrides(result: RequestResult) -> JsonObject | None:
    match result:
        case LastGoodLoaded(value) if value:
            return {"mock": value.output}
        case CallSucceeded(output, incomplete):
            return {"mock": output} | ({"degrade": min(incomplete)[0]} if incomplete else {})
        case CallFailed(code):
            return {"fail": code}
        case Decision(Verdict.DONE, _, output):
            return {} if output is None else {"mock": output}
        case Decision(verdict) if verdict in _DECISION_ERRORS:
            return {"fail": _DECISION_ERRORS[verdict]}
    return None
