"""A conversation's event log, from which its message history and outcomes are derived.

The log is append-only:

    versions   the version of each skill when it was first seen
    request    the user's message
    model      a completion, with the names of the offered tools
    outcome    the result of one call; a later one for the same call supersedes it
    reply      the reply to the user, with token usage and latency
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from skillway.agent.tool_selection import build_rejection, build_tool_message
from skillway.authoring.context import Caller
from skillway.common.errors import SkillError
from skillway.common.records import Record
from skillway.common.status import SUCCEEDED
from skillway.common.values import JsonObject
from skillway.models.model import Completion, Message, ToolCall, generate_call_id
from skillway.storage.conversations import ConversationRepository

_INTERRUPTED_REPORT = build_rejection(
    SkillError("OUTCOME_UNKNOWN", "the conversation was interrupted in this call")
)


@dataclass(frozen=True)
class Outcome(Record):
    #: The id of the model's call.
    call: str
    #: Calls with the same turn were made together, before the model read any of their results.
    turn: int
    skill: str
    arguments: JsonObject
    #: What the model receives: a run's result, or the reason that there was no run.
    report: JsonObject

    @property
    def has_run(self) -> bool:
        return "run_id" in self.report

    @property
    def status(self) -> str | None:
        """None for a tool search, which starts no run."""
        return self.report.get("status")

    @property
    def succeeded(self) -> bool:
        return self.status in SUCCEEDED

    @property
    def is_pending(self) -> bool:
        return self.status in ("waiting", "running", "interrupted")

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "cancelled")

    @property
    def error(self) -> JsonObject:
        return self.report.get("error") or {"code": "CANCELLED", "message": "it was cancelled"}


def _is_prompt_field(name: str, value: Any) -> bool:
    """Whether the report field `name` is included in the prompt."""
    if name in ("outputs", "found"):
        return value is not None
    return name not in ("started_at", "steps") and value not in (None, [])


def parse_completion(event: JsonObject) -> Completion:
    stored = event["completion"]
    return Completion(**stored | {"calls": tuple(ToolCall(**call) for call in stored["calls"])})


class Transcript:
    def __init__(self, repository: ConversationRepository, id: str, caller: Caller) -> None:
        self._repository, self.id = repository, id
        self.events = repository.open_conversation(id, caller)

    def add_event(self, kind: str, **details: Any) -> None:
        self.events.append({"kind": kind, **details})
        self._repository.append_event(self.id, self.events[-1])

    def add_completion(self, completion: Completion, **details: Any) -> Completion:
        """Store and return `completion` with unique call ids; some servers reuse them."""
        used_ids = {c["id"] for e in self._filter_events("model") for c in e["completion"]["calls"]}
        calls = tuple(
            replace(call, id=generate_call_id()) if call.id in used_ids else call
            for call in completion.calls
        )
        completion = replace(completion, calls=calls)
        self.add_event("model", completion=asdict(completion), **details)
        return completion

    def add_outcome(self, outcome: Outcome) -> None:
        self.add_event("outcome", outcome=outcome.to_dict())

    def _filter_events(self, kind: str) -> list[JsonObject]:
        return [event for event in self.events if event["kind"] == kind]

    @property
    def versions(self) -> dict[str, str]:
        events = reversed(self._filter_events("versions"))
        return {name: version for event in events for name, version in event["versions"].items()}

    @property
    def requests(self) -> list[str]:
        return [event["text"] for event in self._filter_events("request")]

    @property
    def outcomes(self) -> list[Outcome]:
        latest = {e["outcome"]["call"]: e["outcome"] for e in self._filter_events("outcome")}
        return [Outcome(**outcome) for outcome in latest.values()]

    @property
    def latest_outcomes(self) -> list[Outcome]:
        """The outcomes of the latest request's calls. `turn` is an index into `events`."""
        start = max(index for index, event in enumerate(self.events) if event["kind"] == "request")
        return [outcome for outcome in self.outcomes if outcome.turn > start]

    def build_history(self) -> list[Message]:
        """Return the messages for the model. Every call has a result, even after a crash."""
        reports = {outcome.call: outcome.report for outcome in self.outcomes}
        messages: list[Message] = []
        for event in self.events:
            if event["kind"] == "request":
                messages.append({"role": "user", "content": event["text"]})
            elif event["kind"] == "model":
                completion = parse_completion(event)
                if completion.text or completion.calls:
                    messages.append(completion.to_message())
                for call in completion.calls:
                    report = reports.get(call.id, _INTERRUPTED_REPORT)
                    content = {k: v for k, v in report.items() if _is_prompt_field(k, v)}
                    messages.append(build_tool_message(call.id, content))
        return messages
