"""The interface between an engine and whatever executes and stores its runs."""

from __future__ import annotations

import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from skillway.authoring.signature import Signature
from skillway.common.errors import UsageError
from skillway.common.logs import logger
from skillway.common.status import SUCCEEDED, RunError, RunStatus
from skillway.common.values import JsonObject
from skillway.interpreter.requests import CallSucceeded
from skillway.language.workflow import Workflow
from skillway.runs.codec import (
    STATE_KINDS,
    VIEW_KINDS,
    decode_call_result,
    decode_event,
    encode_event,
)
from skillway.runs.decisions import OperatorDecision
from skillway.runs.events import Event
from skillway.runs.ports import ListenerFactory, RunListener
from skillway.runs.result import Result, create_summary
from skillway.runs.view import RunView, apply_event, summarize_steps
from skillway.settings.model import Settings
from skillway.storage.audit import AuditRepository, TimedEntry, format_timestamp
from skillway.storage.events import EventCursor
from skillway.storage.records import RunRecord
from skillway.storage.runs import RunFilter
from skillway.storage.store import Store

DECISION_MESSAGE = "decision"
_DELETE_BATCH_SIZE = 200


@dataclass(frozen=True)
class Launch:
    """A run with all that is needed to execute it."""

    run: RunRecord
    workflow: Workflow
    #: The pinned plan, as it is stored.
    plan: str
    settings: Settings


@dataclass(frozen=True)
class WorkerConfig:
    #: Resolves `NAME@VERSION`.
    get_signature: Callable[[str], Signature]
    #: Returns the skills to serve if they may have changed since the last call. It may block.
    poll_skills: Callable[[], Collection[Signature] | None]
    on_ready: Callable[[Collection[Signature]], object]


class Backend(ABC):
    """Async methods run on the engine's loop. The others may block, on any other thread.

    Reads are served from `store`, which a remote backend refreshes first.
    """

    def __init__(self, store: Store) -> None:
        self.store, self.audit = store, AuditRepository(store.database)
        self.listener_factories: list[ListenerFactory] = []

    # Execution.

    @abstractmethod
    async def start_run(self, launch: Launch, *, persist: bool) -> Result:
        """Execute a new run until it stops, or report the run that already has its id.

        An unattended run is reported at once. `persist` stores the run on every backend.
        """

    @abstractmethod
    async def resume_run(
        self, run_id: str, decisions: list[OperatorDecision], *, wait: bool
    ) -> Result:
        """If `wait` is false, return as soon as `decisions` are recorded."""

    @abstractmethod
    async def join_run(self, run_id: str) -> Result:
        """Report a run once it is no longer running."""

    @abstractmethod
    async def cancel_active_runs(self, run_id: str | None, decision: OperatorDecision) -> None:
        """Start to cancel one of this engine's active runs or, if `run_id` is None, all."""

    @abstractmethod
    async def supersede_run(self, run_id: str, successor: Launch) -> None:
        """End a run that is being rerun, so that the two cannot both continue."""

    @abstractmethod
    def list_active_run_ids(self) -> list[str]:
        """The runs that this engine started or resumed, and that have not stopped."""

    @abstractmethod
    def get_progress(self, run_id: str) -> dict[str, JsonObject] | None:
        """None unless the run is active."""

    @abstractmethod
    def is_running(self, run: RunRecord) -> bool:
        """False for a run that is stored as running but was interrupted."""

    def allocate_rerun_id(self, family: str) -> str | None:
        """None if any id will do."""
        return None

    async def start_timers(self) -> None:
        """From now on, continue each suspended run whose deadline passes."""
        return

    async def await_active_runs(self) -> None:
        """Return when no run that is now active can call a skill in this process."""
        return

    async def check_workers(self, skills: Collection[Signature]) -> str | None:
        """An error message, or "" if `skills` have workers. None if no workers are needed."""
        return None

    def serve_worker(self, config: WorkerConfig) -> None:
        message = "a worker needs Temporal; set SKILLWAY_TEMPORAL=host:port"
        raise UsageError(message, "NOT_CONFIGURED")

    @abstractmethod
    async def stop_runs(self) -> None:
        """Prepare for closing. Active runs are left to be resumed."""

    def close(self) -> None:
        self.store.database.close()

    def _notify_start(self, run: RunRecord, log_event: str | None) -> list[RunListener]:
        if log_event and logger.isEnabledFor(logging.INFO):
            logger.info("%s", run.name, extra=_get_log_fields(run, log_event))
        return list(filter(None, (create(run) for create in self.listener_factories)))

    # Reads.

    def get_run(self, run_id: str, *, with_events: bool = False) -> RunRecord:
        """`with_events` guarantees that `read_events` is current too. Raises UsageError."""
        return self.store.runs.get_run(run_id)

    def get_cached_run(self, run_id: str) -> RunRecord:
        """As `get_run`, but only the fields that never change are current."""
        return self.store.runs.find_run(str(run_id)) or self.get_run(run_id)

    def list_runs(
        self, run_filter: RunFilter, limit: int | None = None, *, with_events: bool = False
    ) -> Iterator[RunRecord]:
        """Newest first."""
        return islice(self.store.runs.list_runs(run_filter), limit)

    def list_related_runs(self, run: RunRecord) -> list[RunRecord]:
        """The other runs of a rerun's family, oldest first."""
        family = self.store.runs.list_runs(RunFilter(family=run.family)) if run.family else ()
        return [other for other in family if other.id != run.id][::-1]

    def read_events(self, run: RunRecord, kinds: Sequence[str] = ()) -> Iterator[Event]:
        return map(decode_event, self.store.events.read_events(run.number, kinds=kinds))

    def read_timeline(self, run: RunRecord, after: int) -> Iterator[JsonObject]:
        """The public form of the events, skipping the first `after` without reading them."""
        cursor = self.store.events.find_cursor(run.number, after)
        events = self.store.events.read_events(run.number, cursor)
        timeline = (event for event in events if event[0] not in STATE_KINDS)
        for kind, key, timestamp, payload in islice(timeline, after - cursor.timeline_count, None):
            if payload.pop("digest", None):
                # Truncated arguments remain text.
                with suppress(ValueError):
                    payload["arguments"] = json.loads(payload["arguments"])
            yield {"event": kind, "key": key, "time": format_timestamp(timestamp), **payload}

    def load_view(self, run: RunRecord, status: RunStatus) -> RunView:
        view = RunView()
        for event in self.read_events(run, VIEW_KINDS):
            apply_event(view, event)
        view.status = status
        return view

    def get_result(self, run: RunRecord, *, is_lazy: bool = False) -> Result:
        """With `is_lazy`, the outputs are read on first use."""
        status = run.status
        if status is RunStatus.RUNNING and not self.is_running(run):
            # It may have stopped between the read of its row and the check of its owner.
            run = self.store.runs.find_run(run.id) or run
            status = RunStatus.INTERRUPTED if run.status is RunStatus.RUNNING else run.status
        if run.status is RunStatus.RUNNING or run.summary is None:
            summary = replace(run.summary or create_summary(run, status), status=status)
            summary.steps = summarize_steps(self.load_view(run, status), self._list_step_ids(run))
            return Result(summary)
        load_outputs = partial(self.store.runs.get_outputs, run.id)
        if status not in SUCCEEDED:
            return Result(run.summary)
        return Result(run.summary, load_outputs if is_lazy else load_outputs())

    def _list_step_ids(self, run: RunRecord) -> list[str]:
        return list(self.store.runs.get_plan(run)["steps"])

    def create_cancelled_result(self, run: RunRecord, message: str) -> Result:
        """For a run that is ended from outside, without unwinding."""
        status, error = RunStatus.CANCELLED, RunError("CANCELLED", message, run.name)
        summary = create_summary(run, status, error=error)
        summary.steps = summarize_steps(self.load_view(run, status), self._list_step_ids(run))
        return Result(summary)

    def _get_existing_result(self, requested: RunRecord) -> Result:
        """The result of the run that already has the id of `requested`."""
        existing = self.store.runs.get_run(requested.id)
        if not (requested.caller.trusted or requested.caller.owns_runs_of(existing.caller)):
            raise create_id_conflict(requested.id)
        return self.get_result(existing)

    def fetch_file(self, run: RunRecord, path: Path, project: Path) -> Path | None:
        """`path` if it is an artifact of the run's family, or a file it wrote under `output/`."""
        if not path.is_file():
            return None
        owner_id = self.store.artifacts.find_run_id(path)
        if owner_id and (owner := self.store.runs.find_run(owner_id)):
            return path if (owner.family or owner.id) == (run.family or run.id) else None
        is_output = path.is_relative_to(project / "output")
        return path if is_output and self.store.files.find_file(run.number, str(path)) else None

    def list_expired_run_ids(self, max_age: float, keep_count: int) -> list[str]:
        """The runs to prune. One whose files an unfinished run was given is retained."""
        runs = self.store.runs
        if not (run_ids := runs.list_expired_run_ids(time.time() - max_age, keep_count)):
            return []
        prefix, referenced = f"{self.store.artifacts.root}/", set[str]()
        for status in (RunStatus.RUNNING, RunStatus.WAITING):
            for run in runs.list_runs(RunFilter(status=status)):
                paths = str(run.request.inputs.values).split(prefix)[1:]
                referenced.update(path.partition("/")[0] for path in paths)
        return [run_id for run_id in run_ids if run_id not in referenced]

    def delete_runs(
        self,
        run_ids: Sequence[str],
        list_audit_entries: Callable[[RunRecord], Iterable[TimedEntry]],
    ) -> None:
        """Delete runs with their files, storing their audit entries in the same transaction."""
        store = self.store
        # In batches, so that active runs never wait long for the write lock.
        for start in range(0, len(run_ids), _DELETE_BATCH_SIZE):
            batch = run_ids[start : start + _DELETE_BATCH_SIZE]
            with store.transaction():
                for run in filter(None, map(store.runs.find_run, batch)):
                    for entry in list_audit_entries(run):
                        self.audit.add_entry(entry)
                    store.runs.delete_run(run)
                    store.events.delete_events(run.number)
                    store.inbox.delete_messages(DECISION_MESSAGE, run.id)
            for run_id in batch:
                store.artifacts.delete_run_files(run_id)
        if run_ids:
            store.runs.delete_unused_plans()


def write_events(
    store: Store, run: RunRecord, cursor: EventCursor, events: Sequence[Event]
) -> EventCursor:
    """Append `events` as one row, index their files, and return the cursor after them."""
    encoded, timeline_count = list(map(encode_event, events)), cursor.timeline_count
    for kind, _, _, payload in encoded:
        if kind not in STATE_KINDS:
            timeline_count += 1
            if "files" in payload:
                _index_files(store, run, payload)
    end = EventCursor(cursor.event_count + len(encoded), timeline_count)
    if encoded:
        store.events.append_events(run.number, encoded, end)
    return end


def _index_files(store: Store, run: RunRecord, payload: JsonObject) -> None:
    result = decode_call_result(payload)
    assert isinstance(result, CallSucceeded)
    for file in result.files:
        if file.digest or file.path in result.written_paths:
            store.files.add_file(run.number, file)


def notify_stop(
    run: RunRecord, listeners: Iterable[RunListener], result: Result | None, cause: object = None
) -> None:
    for listener in listeners:
        listener.handle_stop(result)
    if logger.isEnabledFor(logging.INFO):
        status = result.status if result is not None else str(RunStatus.INTERRUPTED)
        fields = {"status": status, "seconds": round(time.time() - run.start_time, 4)}
        message = f"{run.name}: {status}" + (f" ({cause})" if cause else "")
        logger.info("%s", message, extra=_get_log_fields(run, "run_stopped") | fields)


def _get_log_fields(run: RunRecord, event: str) -> dict[str, object]:
    return {"event": event, "run_id": run.id, "conversation": run.request.conversation}


def create_busy_error(run_id: str) -> UsageError:
    message = f"run {run_id} is being run by another process or call; wait for it, or cancel it"
    return UsageError(message, "RUN_BUSY")


def create_id_conflict(run_id: str) -> UsageError:
    return UsageError(f'the id "{run_id}" is taken; choose another', "PERMISSION_DENIED")
