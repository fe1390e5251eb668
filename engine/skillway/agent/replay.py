"""Replaying a stored conversation, without calling a model or a skill."""

from __future__ import annotations

from dataclasses import dataclass, field

from skillway.agent.toolset import Toolset
from skillway.agent.transcript import Outcome, Transcript, parse_completion
from skillway.common.errors import SkillError
from skillway.common.records import Record
from skillway.common.values import JsonObject
from skillway.models.model import ToolCall

_REJECTION_CODES = ("INVALID_PARAMS", "PERMISSION_DENIED", "APPROVAL_DENIED")


@dataclass(frozen=True)
class ReplayedCall(Record):
    skill: str
    version: str | None
    #: Raw model output.
    arguments: str
    #: The names of the offered tools.
    offered: list[str]
    #: `decision` if the call was rejected, `execution` if it was accepted and then failed or
    #: was degraded, and otherwise None.
    fault: str | None
    #: The report sent to the model, or None if the conversation was interrupted first.
    result: JsonObject | None
    #: The error message if the current toolset rejects the same call.
    refused_today: str | None


@dataclass
class Exchange(Record):
    request: str
    calls: list[ReplayedCall] = field(default_factory=list)
    reply: str | None = None
    status: str = "interrupted"
    input_tokens: int = 0
    output_tokens: int = 0
    model_seconds: float = 0.0

    def record_reply(self, reply: JsonObject) -> None:
        """Usage accumulates, since a resumed request has one reply event per resumption."""
        self.reply, self.status = reply["text"], reply["status"]
        self.input_tokens += reply["cost"].get("input_tokens", 0)
        self.output_tokens += reply["cost"].get("output_tokens", 0)
        self.model_seconds += reply["cost"].get("milliseconds", 0) / 1000

    def to_dict(self) -> JsonObject:
        return super().to_dict() | {"calls": [call.to_dict() for call in self.calls]}


def replay_transcript(transcript: Transcript, toolset: Toolset) -> list[Exchange]:
    """Revalidate each recorded call against `toolset`, and pair it with its recorded result."""
    outcomes = {outcome.call: outcome for outcome in transcript.outcomes}
    versions = transcript.versions
    exchanges: list[Exchange] = []
    for event in transcript.events:
        if event["kind"] == "request":
            exchanges.append(Exchange(event["text"]))
        elif event["kind"] == "reply":
            exchanges[-1].record_reply(event)
        elif event["kind"] == "model":
            for call in parse_completion(event).calls:
                outcome = outcomes.get(call.id)
                skill = outcome.skill if outcome else call.name
                replayed = ReplayedCall(
                    skill=skill,
                    version=versions.get(skill),
                    arguments=call.arguments,
                    offered=event["offered"],
                    fault=_classify_fault(outcome) if outcome else None,
                    result=outcome.report if outcome else None,
                    refused_today=_get_rejection_message(call, toolset),
                )
                exchanges[-1].calls.append(replayed)
    return exchanges


def _classify_fault(outcome: Outcome) -> str | None:
    if not outcome.failed:
        return "execution" if outcome.status == "degraded" else None
    is_rejected = outcome.error["code"] in _REJECTION_CODES or not outcome.has_run
    return "decision" if is_rejected else "execution"


def _get_rejection_message(call: ToolCall, toolset: Toolset) -> str | None:
    try:
        toolset.parse_call(call)
    except SkillError as error:
        return error.message
    return None
