"""Measuring a model's skill selection accuracy on a file of labelled requests."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from skillway.agent.replay import Exchange
from skillway.agent.tool_selection import ToolSelector
from skillway.agent.toolset import Decision, Toolset
from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.common.errors import SkillError, UsageError, suggest_name
from skillway.common.records import Record
from skillway.common.status import SUCCEEDED
from skillway.common.values import JsonObject
from skillway.language.document import SequenceNode, node_to_value, parse_document
from skillway.language.findings import FindingCollector, Source, WorkflowError
from skillway.language.reading.mapping_reader import MappingReader
from skillway.language.reading.values import read_literal
from skillway.language.yaml_writer import to_yaml
from skillway.registry.search import SearchIndex
from skillway.testing.report import find_mismatches

if TYPE_CHECKING:
    from skillway.agent.agent import Agent

#: `chosen` records a model's earlier choice, as a hint for labelling the request.
_EXAMPLE_KEYS = ("request", "skill", "arguments", "id", "chosen")
#: These abort the evaluation, since they would make every answer wrong.
_FATAL_CODES = ("NOT_CONFIGURED", "UNAVAILABLE", "RATE_LIMITED", "TIMEOUT")
_MAX_CONFUSED_PAIRS = 5


@dataclass(frozen=True)
class LabelledRequest:
    request: str
    skill: str | None
    arguments: JsonObject


@dataclass(frozen=True)
class RequestResult(Record):
    request: str
    #: None means no call.
    expected: str | None
    chosen: str | None
    right: bool
    #: Argument mismatches, or the model's error.
    problems: list[str]
    seconds: float


@dataclass
class Evaluation:
    verdicts: list[RequestResult]
    #: The number of requests skipped because they have no `skill`.
    unlabelled: int = 0
    #: The evaluation of the same requests with the alternative descriptions.
    compared: Evaluation | None = field(default=None, repr=False)

    @property
    def right(self) -> int:
        return sum(verdict.right for verdict in self.verdicts)

    @property
    def accuracy(self) -> float:
        return self.right / len(self.verdicts)

    @property
    def confused(self) -> list[JsonObject]:
        pairs = Counter((v.expected, v.chosen) for v in self.verdicts if v.expected != v.chosen)
        return [
            {"expected": e, "chosen": c, "count": n}
            for (e, c), n in pairs.most_common(_MAX_CONFUSED_PAIRS)
        ]

    def to_dict(self) -> JsonObject:
        return {
            "total": len(self.verdicts),
            "right": self.right,
            "accuracy": round(self.accuracy, 4),
            "confused": self.confused,
            "unlabelled": self.unlabelled,
            "verdicts": [verdict.to_dict() for verdict in self.verdicts],
            "compared": self.compared and self.compared.to_dict(),
        }


def run_evaluation(
    agent: Agent,
    source: Source,
    caller: Caller,
    compare: Mapping[str, str],
    on_verdict: Callable[[RequestResult], object],
) -> Evaluation:
    engine = agent.engine
    offered = {signature.name: signature for signature in engine.catalogue(caller)}
    examples, unlabelled = _read_examples(source, offered)
    for name in compare.keys() - offered.keys():
        message = f'"compare" has unknown skill "{name}"{suggest_name(name, offered)}'
        raise UsageError(message, "NOT_FOUND")

    def evaluate_descriptions(descriptions: Mapping[str, str]) -> Evaluation:
        overrides = {k: replace(offered[k], description=text) for k, text in descriptions.items()}
        signatures = list((offered | overrides).values())
        embeddings = engine.environment.get("SKILLWAY_EMBEDDINGS")
        index = SearchIndex(signatures, engine.store.create_directory() / "vectors", embeddings)
        verdicts = []
        for example in examples:
            selector = ToolSelector(agent.model, Toolset(signatures, index.find_matches))
            sanitized = replace(example, request=agent.sanitize_request(example.request))
            verdicts.append(_evaluate_example(sanitized, selector))
            on_verdict(verdicts[-1])
        return Evaluation(verdicts, unlabelled)

    evaluation = evaluate_descriptions({})
    evaluation.compared = evaluate_descriptions(compare) if compare else None
    return evaluation


def _evaluate_example(example: LabelledRequest, selector: ToolSelector) -> RequestResult:
    start_time = time.perf_counter()
    try:
        decision, errors = selector.select_tool(example.request), []
    except SkillError as error:
        if error.code in _FATAL_CODES:
            raise
        decision, errors = Decision(None), [str(error)]
    if decision.skill == example.skill:
        errors += find_mismatches(example.arguments, decision.arguments)
    is_right = decision.skill == example.skill and not errors
    seconds = round(time.perf_counter() - start_time, 3)
    return RequestResult(example.request, example.skill, decision.skill, is_right, errors, seconds)


def _read_examples(
    source: Source, offered: dict[str, Signature]
) -> tuple[list[LabelledRequest], int]:
    findings, examples, unlabelled = FindingCollector(), [], 0
    by_name = {alias: tool for tool in offered.values() for alias in tool.aliases} | offered
    node = parse_document(_convert_json_lines(source), findings)
    if node is not None and not isinstance(node, SequenceNode):
        message = 'the file must be a list, each item with "request" and "skill"'
        findings.add_error(node.location, "wrong-type", message)
    for item in node.items if isinstance(node, SequenceNode) else ():
        form = MappingReader(item, "a request", _EXAMPLE_KEYS, findings)
        form.require_key("request", 'this needs "request", the user\'s message')
        if "skill" not in form:
            unlabelled += 1
            continue
        name = read_literal(form.values["skill"], {})
        if name is not None and str(name) not in by_name:
            message = f'the model is offered no "{name}"{suggest_name(str(name), by_name)}'
            form.report_error("skill", "unknown-skill", message)
        signature, nodes = by_name.get(str(name)), form.read_mapping("arguments").values
        parameters = signature.parameters if signature else {}
        arguments = {key: read_literal(nodes[key], parameters.get(key, {})) for key in nodes}
        skill = signature.name if signature else None
        examples.append(LabelledRequest(form.read_string("request") or "", skill, arguments))
    if findings.has_errors:
        raise WorkflowError(findings.get_sorted(), "INVALID_CASES")
    if not examples:
        raise UsageError(
            f'{source.name} has no request with a "skill"; add it, or "skill: null" where none fits'
        )
    return examples, unlabelled


def _convert_json_lines(source: Source) -> Source:
    """Convert JSON Lines to a YAML list, preserving line numbers."""
    if not _is_json_lines(source.name):
        return source
    lines = []
    for number, line in enumerate(source.text.split("\n"), 1):
        try:
            # Re-encode, since YAML does not combine escaped surrogate pairs.
            item = f"- {json.dumps(json.loads(line), ensure_ascii=False)}" if line.strip() else ""
            lines.append(item)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{source.name}:{number}: this is not JSON: {error}") from None
    return Source(source.name, "\n".join(lines))


def _is_json_lines(name: str) -> bool:
    return name.lower().endswith((".jsonl", ".ndjson"))


def select_new_items(items: list[JsonObject], path: Path) -> tuple[list[JsonObject], str]:
    """Return the `items` whose request is not in the file at `path`, and the text to append."""
    source = Source.read(path, str(path)) if path.exists() else Source(str(path), "")
    is_blank = not source.text.strip()
    node = None if is_blank else parse_document(_convert_json_lines(source), FindingCollector())
    existing = map(node_to_value, node.items if isinstance(node, SequenceNode) else ())
    existing_requests = {item.get("request") for item in existing if isinstance(item, dict)}
    new_items = [item for item in items if item["request"] not in existing_requests]
    json_lines = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in new_items)
    separator = "\n" if source.text and not source.text.endswith("\n") else ""
    text = json_lines if _is_json_lines(path.name) or not new_items else to_yaml(new_items)
    return new_items, separator + text


def find_wrong_choices(exchanges: Iterable[Exchange], *, include_all: bool) -> Iterator[JsonObject]:
    """Yield the requests whose first call was rejected, or that another skill finally served.

    That other skill becomes the label. With `include_all`, every request is yielded.
    """
    for exchange in exchanges:
        calls = [call for call in exchange.calls if call.skill.isidentifier()]
        succeeded = [c.skill for c in calls if c.result and c.result["status"] in SUCCEEDED]
        chosen = calls[0].skill if calls else None
        is_rejected = bool(calls) and calls[0].fault == "decision"
        is_wrong = is_rejected or (bool(succeeded) and chosen not in succeeded)
        if is_wrong or include_all:
            label = {"skill": succeeded[0]} if is_wrong and succeeded else {}
            yield {"request": exchange.request, "chosen": chosen} | label
