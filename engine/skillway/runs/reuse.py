"""The results that a rerun reuses from related runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from skillway.common.values import collect_strings
from skillway.interpreter.events import OutputRejected, UndoSucceeded
from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import (
    OUTCOME_UNKNOWN,
    ApprovalRequired,
    CallFailed,
    CallResult,
    CallSkill,
    CallSucceeded,
    Decision,
    Prompt,
    Request,
    RequestResult,
    Verdict,
    Wait,
)
from skillway.runs.events import (
    CallFinished,
    CallInfo,
    CallStarted,
    DecisionMade,
    Event,
    compute_digest,
)
from skillway.storage.records import Rerun

_REPEAT_TOPIC = "again"


@dataclass(eq=False)
class _PriorCall:
    """A call that succeeded, or a `once` call that may have taken effect."""

    run_id: str
    key: StepKey
    info: CallInfo
    #: None while its outcome is unknown.
    result: CallSucceeded | None
    is_invalid: bool = False


class RerunCache:
    """Ordinary calls are reused from the original run, by key. `once` calls are reused from all
    related runs, and matched by arguments too, since a step may have been renamed or moved."""

    def __init__(
        self,
        rerun: Rerun,
        related_runs: Iterable[tuple[str, Iterable[Event]]],
        own_events: Iterable[Event],
        is_missing_file: Callable[[str], bool],
    ) -> None:
        """`related_runs` are ordered oldest first."""
        self._rerun, self._is_missing_file = rerun, is_missing_file
        self._calls: dict[StepKey, _PriorCall] = {}
        self._approvals: dict[StepKey, DecisionMade] = {}
        #: By call id: the run's id, a space, and the call's key.
        self._once_calls: dict[str, _PriorCall] = {}
        for run_id, events in related_runs:
            self._index_run(run_id, events, is_original=run_id == rerun.original)
        for event in own_events:
            if isinstance(event, CallFinished):
                self._once_calls.pop(_get_source_call_id(event.result), None)
        self._by_arguments: dict[tuple[str, str], dict[str, _PriorCall]] = defaultdict(dict)
        self._by_key: dict[StepKey, _PriorCall] = {}
        for call_id, call in self._once_calls.items():
            if not call.is_invalid:
                name = str(call.info.skill).partition("@")[0]
                self._by_arguments[name, call.info.digest][call_id] = call
                self._by_key[call.key.identity] = call

    def _index_run(self, run_id: str, events: Iterable[Event], *, is_original: bool) -> None:
        calls_inside: dict[StepKey, list[_PriorCall]] = defaultdict(list)
        for event in events:
            if isinstance(event, UndoSucceeded | OutputRejected):
                for inner in calls_inside[event.key]:
                    inner.is_invalid |= isinstance(event, UndoSucceeded) or not inner.info.is_once
            elif isinstance(event, DecisionMade):
                verdict = event.result.verdict
                if verdict in (Verdict.DONE, Verdict.FAILED, Verdict.REPEAT):
                    if call := self._once_calls.get(f"{run_id} {event.key.parent}"):
                        call.is_invalid = verdict is not Verdict.DONE
                        call.result = CallSucceeded(event.result.output)
                elif verdict is Verdict.APPROVE and is_original:
                    self._approvals[event.key] = event
            elif isinstance(event, CallStarted | CallFinished) and (
                event.call.purpose != "undo" and (call := self._index_call(run_id, event))
            ):
                for enclosing_key in event.key.iter_enclosing_keys():
                    calls_inside[enclosing_key].append(call)
                if is_original and not event.call.is_once:
                    self._calls[event.key.identity] = call

    def _index_call(self, run_id: str, event: CallStarted | CallFinished) -> _PriorCall | None:
        result = event.result if isinstance(event, CallFinished) else None
        success = result if isinstance(result, CallSucceeded) else None
        call, call_id = _PriorCall(run_id, event.key, event.call, success), f"{run_id} {event.key}"
        if not event.call.is_once:
            return call if success and event.call.purpose == "work" else None
        if success and success.reused_from:
            return self._once_calls.get(success.reused_from)
        self._once_calls.pop(_get_source_call_id(result), None)
        is_unknown = isinstance(result, CallFailed) and result.code == OUTCOME_UNKNOWN
        if success or is_unknown or result is None:
            self._once_calls[call_id] = call
            return call
        self._once_calls.pop(call_id, None)
        return None

    def find_result(self, request: Request) -> RequestResult | None:
        if isinstance(request, Wait) and request.prompt:
            return self._find_approval(request.key, request.prompt)
        if not isinstance(request, CallSkill) or request.purpose == "undo":
            return None
        if _REPEAT_TOPIC in request.approved_topics or self._is_forced(request.key):
            return None
        if request.call.signature.effect == "once":
            return self._find_once_result(request)
        call = self._calls.pop(request.key.identity, None)
        if not (call and call.result and call.info.skill == request.call.signature.reference):
            return None
        is_reusable = self._is_reusable(call, compute_digest(request.arguments))
        return _mark_reused(call.result, call.run_id) if is_reusable else None

    def _is_forced(self, key: StepKey) -> bool:
        return key.list_step_addresses() == [self._rerun.forced]

    def _is_reusable(self, call: _PriorCall, digest: str) -> bool:
        if call.is_invalid or call.key.top_level_step in self._rerun.fresh:
            return False
        texts = collect_strings(call.result and call.result.output)
        return call.info.digest == digest and not any(map(self._is_missing_file, texts))

    def _find_once_result(self, request: CallSkill) -> CallResult | None:
        matches = self._by_arguments[request.call.signature.name, compute_digest(request.arguments)]
        if call_id := next(iter(matches), None):
            call = matches.pop(call_id)
            if call.result:
                return _mark_reused(call.result, call_id)
            call.is_invalid = True
            message = f"it may or may not have happened, in run {call.run_id}"
            return CallFailed(OUTCOME_UNKNOWN, message, inherited_from=call_id)
        if (earlier := self._by_key.get(request.key.identity)) is None or earlier.is_invalid:
            return None
        verb = "ran" if earlier.result else "may have run"
        prompt = f"This step already {verb} with other arguments, in run {earlier.run_id}."
        return ApprovalRequired(_REPEAT_TOPIC, f"{prompt} Run it again?")

    def _find_approval(self, key: StepKey, prompt: Prompt) -> Decision | None:
        """An earlier approval, if the call that it approved will not be made again."""
        approval, digest = self._approvals.get(key), compute_digest(prompt.arguments)
        if not approval or approval.call.digest != digest or self._is_forced(key):
            return None
        call = self._calls.get(key.parent.identity) if key[-1] == "!approval" else None
        matches = self._by_arguments[prompt.signature.name, digest] if prompt.signature else {}
        if (call and self._is_reusable(call, digest)) or any(c.result for c in matches.values()):
            return Decision(Verdict.APPROVE, approval.result.by, is_reused=True)
        return None


def _mark_reused(result: CallSucceeded, source: str) -> CallSucceeded:
    return replace(result, reused_from=source, usage=None, seconds=None)


def _get_source_call_id(result: CallResult | None) -> str:
    if isinstance(result, CallSucceeded):
        return result.reused_from or ""
    return (isinstance(result, CallFailed) and result.inherited_from) or ""
