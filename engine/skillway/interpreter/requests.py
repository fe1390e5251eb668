"""The requests that the interpreter submits to its host, and their results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Protocol, TypeAlias

from skillway.authoring.signature import Signature
from skillway.common.files import FileRef
from skillway.common.records import Record
from skillway.common.status import Usage
from skillway.common.values import JsonObject
from skillway.interpreter.events import InterpreterEvent
from skillway.interpreter.keys import StepKey
from skillway.interpreter.provenance import Provenance
from skillway.language.plan import SkillCall

Purpose: TypeAlias = Literal["work", "undo", "finally"]
OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
#: The approval topic that a step's own `approval` grants.
EFFECT_TOPIC = "effect"


@dataclass(slots=True)
class Request:
    key: StepKey
    is_cancelled: bool = field(default=False, init=False)


@dataclass(slots=True)
class CallSkill(Request):
    """One attempt. It always gets a `CallResult`, even after it is cancelled."""

    step: str
    call: SkillCall
    arguments: JsonObject
    timeout: float | None
    provenance: Provenance
    #: Whether cancellation must let it finish once it has started.
    is_protected: bool = False
    purpose: Purpose = "work"
    #: The enclosing workflows, outermost first.
    workflow_stack: tuple[Signature, ...] = ()
    approved_topics: frozenset[str] = frozenset()
    #: How many times the same work has been undone.
    generation: int = 0
    #: Whether an expression reads its output.
    needs_output: bool = False


@dataclass(slots=True)
class CallSucceeded:
    output: Any
    #: The confidence and note of each `ctx.degrade`.
    incomplete: Sequence[tuple[float, str]] = ()
    #: The `OutputPath` targets that it replaced.
    written_paths: Sequence[str] = ()
    #: The files that it wrote, and those that its output names.
    files: Sequence[FileRef] = ()
    usage: Usage | None = None
    #: The run, or the call of a run, whose result a rerun reuses.
    reused_from: str | None = None
    seconds: float | None = None


@dataclass(slots=True)
class CallFailed:
    code: str
    message: str
    retry_after: float | None = None
    #: Whether a circuit breaker rejected the call.
    is_rejected: bool = False
    traceback: str | None = None
    usage: Usage | None = None
    #: The call of an earlier run whose unknown outcome a rerun inherits.
    inherited_from: str | None = None
    seconds: float | None = None


@dataclass(slots=True)
class CallCancelled:
    seconds: float | None = None


@dataclass(slots=True)
class ApprovalRequired:
    """The call was not made. It is reissued once a person approves `topic`."""

    topic: str
    prompt: str
    seconds: float | None = None


CallResult: TypeAlias = CallSucceeded | CallFailed | CallCancelled | ApprovalRequired


class WaitReason(StrEnum):
    DELAY = "delay"
    TIMEOUT = "timeout"
    APPROVAL = "approval"
    OUTCOME_UNKNOWN = "outcome_unknown"


class Verdict(StrEnum):
    APPROVE = "approve"
    DENY = "deny"
    EXPIRE = "expire"
    DONE = "done"
    FAILED = "failed"
    REPEAT = "repeat"
    #: Applies to the whole run, not to a wait.
    CANCEL = "cancel"


@dataclass(slots=True)
class Prompt:
    """What a person is asked to decide."""

    step: str
    text: str
    arguments: JsonObject
    provenance: Provenance
    signature: Signature | None = None
    role: str | None = None
    needs_output: bool = False


@dataclass(slots=True)
class Wait(Request):
    """Ends with a `Decision` if it has a `prompt`, and otherwise with `DeadlineReached`."""

    reason: WaitReason
    duration: float | None = None
    #: A Unix time. If only `duration` is given, the host sets it when the wait starts.
    deadline: float | None = None
    prompt: Prompt | None = None


@dataclass(slots=True)
class DeadlineReached:
    seconds: float


@dataclass(slots=True)
class Decision:
    verdict: Verdict
    #: The caller's id. None for `Verdict.EXPIRE`.
    by: str | None
    #: The call's output, with `Verdict.DONE`.
    output: Any = None
    is_reused: bool = False


@dataclass(slots=True)
class LastGoodValue(Record):
    output: Any
    confidence: float = 1.0
    model_written: bool = False


@dataclass(slots=True)
class LoadLastGood(Request):
    cache_key: Any
    max_age: float


@dataclass(slots=True)
class LastGoodLoaded:
    #: None if no value is recent enough.
    value: LastGoodValue | None = None
    age: float = 0.0


@dataclass(slots=True)
class SaveLastGood(Request):
    cache_key: Any
    value: LastGoodValue


@dataclass(slots=True)
class LastGoodSaved:
    pass


RequestResult: TypeAlias = CallResult | DeadlineReached | Decision | LastGoodLoaded | LastGoodSaved


class Host(Protocol):
    """None of these methods may call back into the `Execution`."""

    def submit_request(self, request: Request) -> None: ...

    def cancel_request(self, request: Request) -> None: ...

    def emit_event(self, event: InterpreterEvent) -> None: ...
