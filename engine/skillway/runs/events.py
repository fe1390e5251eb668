"""The events of a run. `codec` serializes them, and `view` projects them."""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import blake2b
from typing import TypeAlias

from skillway.common.status import RunStatus
from skillway.common.values import JsonObject, encode_json
from skillway.interpreter.events import BaseEvent, InterpreterEvent
from skillway.interpreter.requests import (
    CallResult,
    CallSkill,
    DeadlineReached,
    Decision,
    LastGoodLoaded,
    LastGoodSaved,
    Prompt,
    Purpose,
    Request,
    RequestResult,
    Wait,
    WaitReason,
)
from skillway.settings.secrets import Secrets

_MAX_ARGUMENTS_LENGTH = 2000


@dataclass(slots=True)
class CallInfo:
    """The subject of a call or a decision."""

    step: str
    #: `NAME@VERSION`. None for the approval of a step that calls no skill.
    skill: str | None
    #: The digest of the arguments, by which a replay detects a divergence.
    digest: str
    #: JSON, masked and truncated.
    arguments: str
    purpose: Purpose = "work"
    is_once: bool = False


@dataclass(slots=True)
class CallStarted(BaseEvent):
    """Committed before a protected call begins."""

    call: CallInfo


@dataclass(slots=True)
class CallFinished(BaseEvent):
    call: CallInfo
    result: CallResult


@dataclass(slots=True)
class DecisionRequested(BaseEvent):
    call: CallInfo
    reason: WaitReason
    text: str


@dataclass(slots=True)
class DecisionMade(BaseEvent):
    call: CallInfo
    result: Decision


@dataclass(slots=True)
class DecisionCancelled(BaseEvent):
    pass


@dataclass(slots=True)
class RequestFinished(BaseEvent):
    result: DeadlineReached | LastGoodLoaded | LastGoodSaved


@dataclass(slots=True)
class CancelRequested(BaseEvent):
    message: str
    by: str


@dataclass(slots=True)
class RunFinished(BaseEvent):
    status: RunStatus


ResultEvent: TypeAlias = CallFinished | DecisionMade | RequestFinished
Event: TypeAlias = (
    InterpreterEvent
    | ResultEvent
    | CallStarted
    | DecisionRequested
    | DecisionCancelled
    | CancelRequested
    | RunFinished
)


def compute_digest(arguments: JsonObject) -> str:
    return _hash_text(encode_json(arguments))


def _hash_text(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()


def describe_call(subject: CallSkill | Prompt, secrets: Secrets) -> CallInfo:
    text = encode_json(subject.arguments)
    # Masked before the final truncation, which could otherwise split a secret.
    preview = secrets.mask(text[: 10 * _MAX_ARGUMENTS_LENGTH])[:_MAX_ARGUMENTS_LENGTH]
    if isinstance(subject, Prompt):
        skill = subject.signature.reference if subject.signature else None
        return CallInfo(subject.step, skill, _hash_text(text), preview)
    skill, is_once = subject.call.signature.reference, subject.call.signature.effect == "once"
    return CallInfo(subject.step, skill, _hash_text(text), preview, subject.purpose, is_once)


def create_result_event(
    request: Request, result: RequestResult, time: float, secrets: Secrets
) -> ResultEvent:
    if isinstance(result, CallResult):
        assert isinstance(request, CallSkill)
        return CallFinished(request.key, time, describe_call(request, secrets), result)
    if isinstance(result, Decision):
        assert isinstance(request, Wait) and request.prompt
        return DecisionMade(request.key, time, describe_call(request.prompt, secrets), result)
    return RequestFinished(request.key, time, result)
