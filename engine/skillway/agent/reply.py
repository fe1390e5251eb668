"""The agent's answer to one request. Its status comes from outcomes, never from model text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillway.agent.planning.draft import iter_leaves
from skillway.agent.transcript import Outcome, Transcript
from skillway.authoring.signature import Signature
from skillway.common.confidence import Degradation, get_confidence_tag
from skillway.common.errors import SkillError
from skillway.common.records import Record
from skillway.common.schemas import inline_references
from skillway.common.values import JsonObject
from skillway.runs.result import Result


@dataclass(frozen=True)
class Reply(Record):
    #: The model's text, followed by a line for each degradation, failure and pending call.
    text: str
    #: `ok`, `degraded`, `failed` or `waiting`.
    status: str
    confidence: float
    tag: str
    #: The results of this request's runs, in order.
    results: list[Result]
    degradations: list[Degradation]
    error: JsonObject | None
    conversation: str

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> JsonObject:
        return super().to_dict() | {
            "results": [result.to_dict() for result in self.results],
            "degradations": [degradation.to_dict() for degradation in self.degradations],
        }


def build_reply(
    transcript: Transcript,
    signatures: Mapping[str, Signature],
    results: list[Result],
    model_error: SkillError | None,
) -> Reply:
    """Return the reply to the latest request, with only its notices as `text`."""
    # Confidence covers all the conversation's outcomes, since the model may use any of them.
    outcomes, latest = transcript.outcomes, transcript.latest_outcomes
    reports = [item.report for item in outcomes if item.succeeded or item.status == "waiting"]
    confidence = min((report["confidence"] for report in reports), default=1.0)
    tag = get_confidence_tag(confidence)
    degradations = list(
        dict.fromkeys(Degradation(**item) for report in reports for item in report["degradations"])
    )
    reductions = [item for item in degradations if item.confidence < 1]
    failures = list(_find_unrecovered(latest, signatures))
    pending = [outcome for outcome in latest if outcome.is_pending]

    notices = [
        f"[{get_confidence_tag(item.confidence)} confidence] {item.format_note()}"
        for item in reductions
    ]
    estimates = [note for report in reports for note in report["notes"]]
    if not estimates and confidence < min((item.confidence for item in reductions), default=1):
        estimates = ["This rests on an estimate."]
    notices += [f"[{tag} confidence] {note}" for note in estimates]
    for outcome in latest:
        errors = outcome.report.get("cleanup_errors", ())
        notices += [_format_failure(f"Cleaning up after {outcome.skill}", item) for item in errors]
    notices += [_format_failure(item.skill, item.error) for item in failures]
    notices += map(_format_pending, pending)
    error = failures[0].error if failures else None
    if model_error:
        error = {"code": model_error.code, "message": model_error.message}
        notices.append(_format_failure("The request", error))

    status = "waiting" if pending else "failed" if error else "degraded" if reductions else "ok"
    confidence, tag = (0.0, "none") if status == "failed" else (confidence, tag)
    text = "\n".join(dict.fromkeys(notices))
    return Reply(text, status, confidence, tag, results, degradations, error, transcript.id)


def _format_failure(subject: str, error: JsonObject) -> str:
    return f"[failed] {subject} did not succeed: {error['message']} ({error['code']})"


def _format_pending(outcome: Outcome) -> str:
    reasons = " ".join(dict.fromkeys(wait["text"] for wait in outcome.report["waiting"]))
    run_id = outcome.report["run_id"]
    return f"[waiting] {outcome.skill} has not finished (run {run_id}). {reasons}".strip()


def _find_unrecovered(
    outcomes: Sequence[Outcome], signatures: Mapping[str, Signature]
) -> Iterator[Outcome]:
    """Yield unrecovered failures. A success recovers a retry chain, but one failure per turn."""
    consumed: set[tuple[str, int]] = set()
    for failure in (outcome for outcome in outcomes if outcome.failed):
        for later in outcomes:
            if (
                later.turn > failure.turn
                and (later.succeeded or later.is_pending)
                and (later.call, failure.turn) not in consumed
                and _is_replacement(later, failure, signatures)
            ):
                consumed.add((later.call, failure.turn))
                break
        else:
            yield failure


def _is_replacement(later: Outcome, failure: Outcome, signatures: Mapping[str, Signature]) -> bool:
    """Whether the call `later` replaces `failure`. False if that is uncertain."""
    code = failure.error["code"]
    original, replacement = signatures.get(failure.skill), signatures.get(later.skill)
    if code == "OUTCOME_UNKNOWN":
        return False
    if original is None and not failure.has_run:
        # An unknown skill name or a failed plan identifies no task, so any later call replaces it.
        return True
    if later.skill == failure.skill:
        return code == "INVALID_PARAMS" or _contains_values(later.arguments, failure.arguments)
    if original is None or replacement is None:
        return False
    required = original.input_schema.get("required") or failure.arguments
    key_values = [value for name, value in failure.arguments.items() if name in required]
    is_covered = bool(key_values) and _contains_values(later.arguments, key_values)
    return is_covered and _are_equivalent(original, replacement)


def _are_equivalent(original: Signature, replacement: Signature) -> bool:
    """Whether both skills are read-only or neither is, and any declared outputs overlap."""
    left, right = (
        inline_references(signature.output_schema).get("properties", {}).keys()
        for signature in (original, replacement)
    )
    same_effect = (original.effect == "read") == (replacement.effect == "read")
    return same_effect and bool(left & right or not left or not right)


def _contains_values(later: Any, earlier: Any) -> bool:
    """Whether each leaf of `earlier` occurs in `later`, as a value or at word boundaries in one."""
    text, leaves = "\n".join(_flatten_to_strings(later)), _flatten_to_strings(earlier)
    return all(re.search(rf"(?<![\w.]){re.escape(leaf)}(?![\w.])", text) for leaf in leaves)


def _flatten_to_strings(value: Any) -> list[str]:
    return [str(leaf).casefold() for leaf in iter_leaves(value) if leaf not in (None, "")]
