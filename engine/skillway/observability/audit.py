"""The audit trail: who did what, when, for how long, and with what outcome.

It is derived from runs' events, so it costs a step nothing. Only what has no event is stored.
"""

from __future__ import annotations

import heapq
from functools import partial
from itertools import count

from skillway.common.errors import UsageError, suggest_name
from skillway.common.status import ENDED, RunStatus
from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import CallCancelled, CallFailed, CallResult, CallSucceeded
from skillway.runs.backend import Backend
from skillway.runs.events import (
    CallFinished,
    CallStarted,
    CancelRequested,
    DecisionMade,
    RunFinished,
)
from skillway.storage.audit import AuditEntry, TimedEntry, create_entry
from skillway.storage.records import RunRecord
from skillway.storage.runs import RunFilter

ACTIONS = ("run", "call", "refusal", "decision", "cancel", "switch")


def get_call_outcome(result: CallResult) -> str | None:
    """None if no call was attempted: the result was reused, or approval was required."""
    if isinstance(result, CallSucceeded) and not result.reused_from:
        return "degraded" if result.incomplete else "ok"
    if isinstance(result, CallFailed) and not result.inherited_from:
        return result.code
    return "cancelled" if isinstance(result, CallCancelled) else None


def list_run_entries(backend: Backend, run: RunRecord) -> list[TimedEntry]:
    caller, entries, end_time, has_work = run.caller.id, [], run.start_time, False
    unfinished: dict[StepKey, TimedEntry] = {}
    create_run_entry = partial(create_entry, run_id=run.id)
    for event in backend.read_events(run):
        end_time, has_work = event.time, has_work or not isinstance(event, RunFinished)
        if isinstance(event, CancelRequested):
            entries.append(create_run_entry(end_time, event.by, "cancel", run.name, "cancelled"))
        if not isinstance(event, CallStarted | CallFinished | DecisionMade):
            continue
        skill, create_step_entry = event.call.skill, partial(create_run_entry, step=event.call.step)
        if isinstance(event, CallStarted):
            unfinished[event.key] = create_step_entry(end_time, caller, "call", skill, "started")
        elif isinstance(event, DecisionMade):
            by, verdict = event.result.by, event.result.verdict
            entries.append(create_step_entry(end_time, by, "decision", skill, verdict))
        elif outcome := get_call_outcome(result := event.result):
            unfinished.pop(event.key, None)
            action, reason, is_denied = "call", None, outcome == "PERMISSION_DENIED"
            if isinstance(result, CallFailed) and (result.is_rejected or is_denied):
                action, reason = "refusal", result.message
            fields = end_time - (result.seconds or 0), caller, action, skill, outcome
            entries.append(create_step_entry(*fields, seconds=result.seconds, reason=reason))
    error = run.summary.error if run.summary and run.status is RunStatus.FAILED else None
    action, reason = ("refusal", error.message) if error and not has_work else ("run", None)
    seconds = round(end_time - run.start_time, 4) if run.status in ENDED else None
    fields = run.start_time, caller, action, run.name, error.code if error else run.status
    run_entry = create_run_entry(*fields, seconds=seconds, reason=reason)
    return [run_entry, *entries, *unfinished.values()]


def read_audit_trail(
    backend: Backend, since: float, limit: int, **fields: str | None
) -> list[AuditEntry]:
    """The newest `limit` entries that match the `fields` that are not None."""
    if (action := fields["action"]) not in (None, *ACTIONS):
        raise UsageError(f'there is no action "{action}"{suggest_name(str(action), ACTIONS)}')
    expected = {name: value for name, value in fields.items() if value is not None}
    run_filter, sequence = RunFilter(run_id=fields["run_id"], active_since=since), count()
    heap: list[tuple[float, int, AuditEntry]] = []

    def push_entry(timed: TimedEntry) -> None:
        entry = timed.entry
        matches = (v in (entry[k], str(entry[k]).partition("@")[0]) for k, v in expected.items())
        if timed.timestamp >= since and all(matches):
            push = heapq.heappush if len(heap) < limit else heapq.heappushpop
            push(heap, (timed.timestamp, next(sequence), entry))
            # Once the heap is full, runs that were last active before its oldest entry are skipped.
            run_filter.active_since = heap[0][0] if len(heap) == limit else since

    for run in backend.list_runs(run_filter, with_events=True) if limit else ():
        for timed in list_run_entries(backend, run):
            push_entry(timed)
    for timed in backend.audit.list_entries() if limit else ():
        if timed.timestamp < (run_filter.active_since or 0):
            break
        push_entry(timed)
    return [entry for *_, entry in sorted(heap, reverse=True)]
