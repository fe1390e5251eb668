"""Parse steps: their bodies, modifiers and fallback branches."""

from __future__ import annotations

from collections.abc import Callable
from hashlib import sha256

from skillway.authoring.signature import Signature, find_name_error
from skillway.common.confidence import CONFIDENCE_TAGS, parse_confidence
from skillway.common.errors import ERROR_CODE_PATTERN, TRANSIENT_CODES
from skillway.common.values import encode_json
from skillway.language.document import MappingNode, Node, ScalarNode, node_to_value
from skillway.language.findings import FindingCollector, SourceLocation
from skillway.language.plan import (
    Action,
    Approval,
    Body,
    Case,
    CasesBody,
    FallbackBranch,
    ForeachLoop,
    LastGoodLookup,
    RepeatLoop,
    RetryPolicy,
    SkillCall,
    Step,
    StepGraph,
    StepGroup,
    ValueBody,
)
from skillway.language.reading.mapping_reader import MappingReader
from skillway.language.reading.values import read_condition, read_template
from skillway.language.templates import Expression, ObjectTemplate, Template
from skillway.language.workflow import Workflow

MAX_STEPS = 20_000
MAX_ATTEMPTS = 100_000
MAX_ITERATIONS = 1_000_000
MAX_CONCURRENCY = 100_000

BODY_TYPES = ("skill", "value", "steps", "cases")
#: Maps a key to the sibling key that it requires.
_KEY_DEPENDENCIES = {
    "with": "skill",
    "outputs": "steps",
    "finally": "steps",
    "as": "foreach",
    "concurrency": "foreach",
}
_BODY_KEYS = (*BODY_TYPES, "with", "outputs", "finally")
_ATTEMPT_KEYS = ("retry", "timeout", "expect", "undo")
_ACTION_KEYS = (*_BODY_KEYS, *_ATTEMPT_KEYS, "confidence", "note")
_FLOW_KEYS = ("needs", "if", "foreach", "as", "concurrency", "repeat", "fallback")
STEP_KEYS = (*_ACTION_KEYS, *_FLOW_KEYS, "min_confidence", "approval")
BRANCH_KEYS = (*_ACTION_KEYS, "errors", "last_good", "skip")
CASE_KEYS = (*_ACTION_KEYS, "if")
UNDO_KEYS = ("skill", "with", "retry", "timeout")
_RESERVED = ("inputs", "steps", "outcome", "run", "secrets", "index", "previous", "error", "output")

TargetResolver = Callable[[str, SourceLocation], Signature | Workflow | None]


class StepReader:
    def __init__(self, resolve_target: TargetResolver, findings: FindingCollector) -> None:
        self._resolve_target = resolve_target
        self._findings = findings
        self._step_count = 0

    def read_root(self, reader: MappingReader) -> Step:
        """Parse the workflow's top level as the root step."""
        action = Action(
            reader.location, self._read_group(reader, ""), timeout=reader.read_timeout()
        )
        return self._attach_fallback(Step("", reader.location, action), reader)

    def _make_reader(self, node: Node, label: str, keys: tuple[str, ...]) -> MappingReader:
        reader = MappingReader(node, label, keys, self._findings)
        for key, sibling in _KEY_DEPENDENCIES.items():
            if key in reader and sibling not in reader and sibling not in reader.suppressed_keys:
                reader.report_error(key, "misplaced-key", f'"{key}" requires "{sibling}"')
        return reader

    def _read_graph(self, parent: MappingReader, key: str, prefix: str) -> StepGraph:
        reader = parent.read_mapping(key)
        steps = {}
        for name, node in reader.values.items():
            if error_message := find_name_error(name):
                reader.report_error(name, "invalid-name", error_message)
            self._step_count += 1
            if self._step_count > MAX_STEPS:
                if self._step_count == MAX_STEPS + 1:
                    message = f'a workflow may have at most {MAX_STEPS:,} steps; use "foreach"'
                    reader.report_error(name, "too-large", message)
                break
            steps[name] = self._read_step(name, reader.key_locations[name], node, prefix + name)
        return StepGraph(steps)

    def _read_step(self, name: str, location: SourceLocation, node: Node, path: str) -> Step:
        reader = self._make_reader(node, f'step "{name}"', STEP_KEYS)
        reader.location = location
        step = Step(name, location, self._read_action(reader, path), path)
        step.needs = reader.read_strings("needs")
        step.condition = _read_condition(reader, "if")
        step.min_confidence = reader.parse_field("min_confidence", parse_confidence)
        if items := _read_template(reader, "foreach"):
            item_name = reader.read_identifier("as") or "item"
            if item_name in _RESERVED:
                message = f'"{item_name}" is a reserved name; choose another'
                reader.report_error("as", "invalid-name", message)
            concurrency = reader.read_count("concurrency", MAX_CONCURRENCY) or 16
            step.loop = ForeachLoop(items, item_name, concurrency)
        if "repeat" in reader:
            step.repeat = _read_repeat(reader.read_section("repeat", ("until", "max")))
        if "approval" in reader:
            step.approval = _read_approval(reader)
        return self._attach_fallback(step, reader)

    def _read_action(self, reader: MappingReader, path: str) -> Action:
        action = Action(
            reader.location, self._read_body(reader, path), timeout=reader.read_timeout()
        )
        action.expect = _read_condition(reader, "expect")
        action.confidence, action.note = _read_confidence(reader), _read_note(reader)
        if "retry" in reader:
            action.retry = _read_retry(reader)
        if "undo" in reader:
            undo = self._make_reader(reader.values["undo"], '"undo"', UNDO_KEYS)
            if undo.require_key("skill", '"undo" needs "skill", the one that reverses this step'):
                action.undo = self._read_action(undo, path)
        return action

    def _read_body(self, reader: MappingReader, path: str) -> Body:
        body_keys = [key for key in reader.values if key in BODY_TYPES]
        if len(body_keys) > 1:
            message = f'"{body_keys[0]}" and "{body_keys[1]}" are two bodies; keep one'
            reader.report_error(body_keys[1], "two-bodies", message)
        if "skill" in body_keys:
            return self._read_call(reader)
        if "steps" in body_keys:
            return self._read_group(reader, f"{path}/" if path else "")
        if "cases" in body_keys:
            return self._read_cases(reader, path)
        if not body_keys and not reader.suppressed_keys.intersection(BODY_TYPES):
            message = 'this needs one of "skill", "value", "steps" or "cases"'
            reader.report_error("", "missing-key", message)
        return ValueBody(_read_template(reader, "value") or Expression(reader.location, "", None))

    def _read_call(self, reader: MappingReader) -> SkillCall:
        location, name = reader.values["skill"].location, reader.read_string("skill")
        resolved = None if name is None else self._resolve_target(name, location)
        workflow = resolved if isinstance(resolved, Workflow) else None
        target = resolved.signature if isinstance(resolved, Workflow) else resolved
        with_reader = reader.read_mapping("with")
        schema = {"properties": target.parameters} if target else {}
        node = MappingNode(with_reader.location, with_reader.values, with_reader.key_locations)
        arguments = read_template(node, self._findings, schema)
        assert isinstance(arguments, ObjectTemplate)
        if "with" in reader.suppressed_keys or with_reader.is_invalid:
            # `with` is malformed, so skip the argument checks to avoid cascading errors.
            target = None
        return SkillCall(location, name or "", target, arguments, workflow)

    def _read_group(self, reader: MappingReader, prefix: str) -> StepGroup:
        graph = self._read_graph(reader, "steps", prefix)
        if "steps" in reader and not graph.steps and not node_to_value(reader.values["steps"]):
            reader.report_error("steps", "missing-key", '"steps" is empty; add a step')
        outputs = _read_template(reader, "outputs") if reader.read_list("outputs") else None
        outputs = outputs or ObjectTemplate(reader.location, {}, {})
        return StepGroup(graph, outputs, self._read_graph(reader, "finally", prefix))

    def _read_cases(self, parent: MappingReader, path: str) -> CasesBody:
        nodes, cases = parent.read_list("cases"), []
        if not nodes:
            parent.report_error("cases", "missing-key", '"cases" is empty; add a case')
        for case_number, node in enumerate(nodes, 1):
            reader = self._make_reader(node, "a case", CASE_KEYS)
            if case_number < len(nodes):
                reader.require_key("if", 'every case but the last needs an "if"')
            elif "if" in reader:
                message = 'the last case is the default; add one without an "if"'
                reader.report_error("if", "no-last-case", message)
            cases.append(Case(_read_condition(reader, "if"), self._read_action(reader, path)))
        return CasesBody(cases)

    def _attach_fallback(self, step: Step, reader: MappingReader) -> Step:
        step.fallback = [
            self._read_branch(node, step.static_path) for node in reader.read_list("fallback")
        ]
        if step.last_good_lookups:
            body = [node_to_value(node) for key, node in reader.values.items() if key in _BODY_KEYS]
            step.action.fingerprint = sha256(encode_json(body).encode()).hexdigest()
        return step

    def _read_branch(self, node: Node, path: str) -> FallbackBranch:
        reader = self._make_reader(node, "a fallback branch", BRANCH_KEYS)
        special_keys = [key for key in reader.values if key in ("last_good", "skip")]
        handler: Action | LastGoodLookup | None = None
        if not special_keys:
            handler = self._read_action(reader, path)
            confidence, note = handler.confidence, handler.note
            # The branch's degradation records these; on the action they would apply twice.
            handler.confidence = handler.note = None
        else:
            for key in reader.values.keys() & {*BODY_TYPES, *_ATTEMPT_KEYS, *special_keys[1:]}:
                reader.report_error(
                    key, "misplaced-key", f'"{key}" conflicts with "{special_keys[0]}"'
                )
            confidence, note = _read_confidence(reader), _read_note(reader)
            if special_keys[0] == "last_good":
                handler = _read_last_good(reader)
            elif node_to_value(reader.values["skip"]) is not True:
                reader.report_error(
                    "skip", "wrong-value", 'write "skip: true", or remove the branch'
                )
        is_data_source = isinstance(handler, Action) and isinstance(
            handler.body, SkillCall | StepGroup
        )
        if not is_data_source and (confidence == 1 or isinstance(confidence, Expression)):
            message = (
                'only a "skill" or "steps" branch may declare full confidence or '
                "compute its confidence; write high, medium or low"
            )
            reader.report_error("confidence", "overclaimed-confidence", message)
        confidence = CONFIDENCE_TAGS["medium"] if confidence is None else confidence
        return FallbackBranch(reader.location, handler, confidence, note, _read_codes(reader))


def _read_template(reader: MappingReader, key: str) -> Template | None:
    return read_template(reader.values[key], reader.findings) if key in reader else None


def _read_condition(reader: MappingReader, key: str) -> Expression | None:
    return read_condition(reader.values[key], key, reader.findings) if key in reader else None


def _read_repeat(reader: MappingReader) -> RepeatLoop:
    reader.require_key("until", '"repeat" needs "until", the condition that ends it')
    reader.require_key("max", '"repeat" needs "max", the maximum number of rounds')
    until = _read_condition(reader, "until") or Expression(reader.location, "", None)
    return RepeatLoop(until, reader.read_count("max", MAX_ITERATIONS) or 1)


def _read_approval(parent: MappingReader) -> Approval | None:
    reader, key = parent, "approval"
    if isinstance(parent.values[key], MappingNode):
        reader, key = parent.read_section(key, ("text", "role", "timeout")), "text"
        reader.require_key(key, '"approval" needs "text", the question to ask')
    if reader.read_string(key) is None:
        return None
    if type(node_to_value(reader.values[key])) is bool:
        reader.report_error(key, "wrong-type", '"approval" takes the question to ask, as text')
    text = read_template(reader.values[key], reader.findings, {"type": "string"})
    if reader is parent:
        return Approval(text, None, None)
    return Approval(text, reader.read_string("role"), reader.read_timeout())


def _read_confidence(reader: MappingReader) -> float | Expression | None:
    node = reader.values.get("confidence")
    if isinstance(node, ScalarNode) and any(marker in node.text for marker in ("${{", "output")):
        return read_condition(node, "confidence", reader.findings)
    return reader.parse_field("confidence", parse_confidence)


def _read_note(reader: MappingReader) -> Template | None:
    return _read_template(reader, "note") if reader.read_string("note") else None


def _read_retry(parent: MappingReader) -> RetryPolicy:
    errors = TRANSIENT_CODES | {"INVALID_OUTPUT"} if "expect" in parent else TRANSIENT_CODES
    if not isinstance(parent.values["retry"], MappingNode):
        return RetryPolicy(parent.read_count("retry", MAX_ATTEMPTS) or 1, 1.0, 60.0, errors, {})
    reader = parent.read_section("retry", ("attempts", "delay", "max_delay", "errors"))
    delay, max_delay = reader.read_duration("delay"), reader.read_duration("max_delay")
    codes = _read_codes(reader)
    delay = 1.0 if delay is None else delay
    max_delay = max(60.0, delay) if max_delay is None else max_delay
    attempts = reader.read_count("attempts", MAX_ATTEMPTS) or 3
    return RetryPolicy(attempts, delay, max_delay, frozenset(codes) or errors, codes)


def _read_codes(reader: MappingReader) -> dict[str, SourceLocation]:
    codes = reader.read_strings("errors")
    if "errors" in reader and not reader.read_list("errors"):
        reader.report_error("errors", "wrong-value", '"errors" is empty; name a code, or remove it')
    for code, location in codes.items():
        if not ERROR_CODE_PATTERN.fullmatch(code):
            fixed = "_".join(code.upper().replace("-", " ").split())
            is_fixable = ERROR_CODE_PATTERN.fullmatch(fixed)
            hint = f'; write "{fixed}"' if is_fixable else ", in a list: [A, B]"
            reader.findings.add_error(location, "wrong-value", f"error codes are upper-case{hint}")
    return codes


def _read_last_good(parent: MappingReader) -> LastGoodLookup:
    if not isinstance(parent.values["last_good"], MappingNode):
        return LastGoodLookup(parent.read_duration("last_good") or 0.0, None)
    reader = parent.read_section("last_good", ("max_age", "key"))
    reader.require_key("max_age", '"last_good" needs "max_age", such as 7d')
    return LastGoodLookup(reader.read_duration("max_age") or 0.0, _read_template(reader, "key"))
