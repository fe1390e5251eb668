"""The one projection of a run's events, from which every interface takes a step's status."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from skillway.common.status import ENDED, RunStatus, StepStatus, StepSummary
from skillway.interpreter.events import (
    BranchFinished,
    StepFinished,
    StepStarted,
    UndoFailed,
    UndoStarted,
    UndoSucceeded,
)
from skillway.interpreter.keys import StepKey
from skillway.runs.events import (
    DecisionCancelled,
    DecisionMade,
    DecisionRequested,
    Event,
    RunFinished,
)

#: A step in a loop shows the item whose status comes first here.
_SEVERITY_ORDER = ("failed", "degraded", "cancelled", "ok", "skipped")
#: The status of an unfinished step in a run that is not running. In an ended run it is cancelled.
_STOPPED_STATUSES = {
    RunStatus.WAITING: StepStatus.WAITING,
    RunStatus.INTERRUPTED: StepStatus.INTERRUPTED,
}


@dataclass(slots=True)
class RunView:
    """Steps and branches are identified by address, such as `each/fetch` or `fetch~1`."""

    status: RunStatus = RunStatus.RUNNING
    #: Each step that has started. The summary is set only for a finished top-level step.
    steps: dict[str, StepSummary | None] = field(default_factory=dict)
    #: For each inner step, the summaries of its finished items.
    items: dict[str, dict[StepKey, StepSummary]] = field(default_factory=dict)
    branches: dict[str, Literal["answered", "failed"]] = field(default_factory=dict)
    pending_decisions: set[StepKey] = field(default_factory=set)
    #: For each step with an undo inside it, the number of those still in progress.
    active_undos: Counter[str] = field(default_factory=Counter)
    failed_undos: set[str] = field(default_factory=set)


def apply_event(view: RunView, event: Event) -> None:
    key = event.key
    if type(event) is StepStarted:
        view.steps[address := key[0] if len(key) == 1 else key.address] = None
        if address in view.items:
            view.items[address].pop(key.identity, None)
    elif type(event) is StepFinished:
        if len(key) == 1:
            view.steps[address := key[0]] = event.summary
        else:
            view.items.setdefault(address := key.address, {})[key.identity] = event.summary
        # Undos that ran inside the step, before a retry or a fallback, did not undo its result.
        if view.active_undos and view.active_undos.get(address) == 0:
            del view.active_undos[address]
            view.failed_undos.discard(address)
        # Format 1 has no DecisionCancelled.
        if view.pending_decisions and len(key) == 1:
            view.pending_decisions = {k for k in view.pending_decisions if k[0] != address}
    elif isinstance(event, BranchFinished):
        if view.branches.get(key.address) != "answered":
            view.branches[key.address] = "failed" if event.error else "answered"
    elif isinstance(event, DecisionRequested):
        view.pending_decisions.add(key)
    elif isinstance(event, DecisionMade | DecisionCancelled):
        view.pending_decisions.discard(key)
    elif isinstance(event, UndoStarted):
        view.active_undos.update(key.list_step_addresses())
    elif isinstance(event, UndoSucceeded | UndoFailed):
        # Format 1 has no UndoStarted, so its steps keep the status that their results stored.
        addresses = list(filter(view.active_undos.get, key.list_step_addresses()))
        view.active_undos.subtract(addresses)
        view.failed_undos.update(addresses if isinstance(event, UndoFailed) else ())
    elif isinstance(event, RunFinished):
        view.status = event.status


def summarize_steps(view: RunView, addresses: Iterable[str]) -> dict[str, StepSummary]:
    """Safe to call while another thread applies events."""
    keys = () if view.status in ENDED else list(view.pending_decisions)
    waiting = {address for key in keys for address in key.list_step_addresses()}
    summaries, has_undos = {}, bool(view.active_undos)
    for address in addresses:
        if (summary := view.steps.get(address)) is None:
            if items := list(view.items.get(address, {}).values()):
                summary = min(items, key=_rank_severity)
            elif address in view.steps:
                summary = StepSummary(_get_active_status(view, StepStatus.RUNNING))
            else:
                summary = StepSummary(StepStatus.NOT_RUN)
        if address in waiting:
            summary = replace(summary, status=StepStatus.WAITING)
        elif has_undos and address in view.active_undos:
            summary = replace(summary, status=_get_undo_status(view, address, summary.status))
        summaries[address] = summary
    return summaries


def _rank_severity(summary: StepSummary) -> tuple[int, float]:
    return _SEVERITY_ORDER.index(summary.status), summary.confidence


def _get_active_status(view: RunView, status: StepStatus) -> StepStatus:
    is_running = view.status is RunStatus.RUNNING
    return status if is_running else _STOPPED_STATUSES.get(view.status, StepStatus.CANCELLED)


def _get_undo_status(view: RunView, address: str, status: StepStatus) -> StepStatus:
    if view.active_undos[address]:
        # A run that is superseded during an undo leaves the step's effect in place.
        return status if view.status in ENDED else _get_active_status(view, StepStatus.UNDOING)
    has_succeeded = status in (StepStatus.OK, StepStatus.DEGRADED)
    return StepStatus.UNDONE if has_succeeded and address not in view.failed_undos else status
