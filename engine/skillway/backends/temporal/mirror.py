"""Copying runs from Temporal into a local store. Only an open run's events need a worker."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError

from skillway.backends.temporal import messages
from skillway.backends.temporal.connection import TemporalConnection
from skillway.backends.temporal.file_transfer import FileTransfer
from skillway.backends.temporal.messages import Job, PartResult
from skillway.common.errors import UsageError
from skillway.common.status import ENDED, RunStatus
from skillway.common.values import JsonObject
from skillway.runs.backend import write_events
from skillway.runs.codec import decode_event
from skillway.runs.result import Result
from skillway.storage.events import EncodedEvent
from skillway.storage.records import FORMAT_VERSION, RunRecord
from skillway.storage.runs import RunFilter
from skillway.storage.store import Store

_QUERY_TIMEOUT = timedelta(seconds=3)
_MAX_CONCURRENT_REFRESHES = 16


class MirrorSync:
    """Its methods raise RPCError and OSError."""

    def __init__(
        self,
        connection: TemporalConnection,
        store: Store,
        transfer: FileTransfer,
        create_cancelled_result: Callable[[RunRecord, str], Result],
    ) -> None:
        self._connection, self._store, self._transfer = connection, store, transfer
        self._create_cancelled_result = create_cancelled_result
        #: The child workflow that is executing each open run, if it has more than one part.
        self._current_parts: dict[str, str] = {}

    async def get_current_part(self, run_id: str) -> WorkflowHandle[Any, Any]:
        return await self._connection.get_handle(self._current_parts.get(run_id, run_id))

    async def query_progress(self, run_id: str) -> dict[str, JsonObject]:
        with suppress(RPCError, WorkflowQueryFailedError):
            handle = await self.get_current_part(run_id)
            return dict(await handle.query("progress", rpc_timeout=_QUERY_TIMEOUT))
        return {}

    def add_job(self, job: Job) -> RunRecord:
        run = messages.decode_run(job | {"request": self._transfer.to_local(job["request"])})
        with self._store.transaction():
            self._store.runs.add_run(run, job["plan"])
        return self._store.runs.get_run(run.id)

    def _update_run(
        self, run: RunRecord, result: Result | None, events: list[EncodedEvent], offset: int = 0
    ) -> RunRecord:
        """`events` start at index `offset`. An ended run is never changed."""
        store = self._store
        with store.transaction():
            if store.runs.get_run(run.id).status not in ENDED:
                cursor = store.events.find_cursor(run.number)
                if offset <= cursor.event_count:
                    new_events = self._transfer.to_local(events[cursor.event_count - offset :])
                    write_events(store, run, cursor, list(map(decode_event, new_events)))
                outputs = None if result is None else result.load_outputs()
                store.runs.save_summary(run, None if result is None else result.summary, outputs)
            return store.runs.get_run(run.id)

    async def refresh_run(self, run_id: str, *, with_events: bool = False) -> RunRecord | None:
        run, connection = self._store.runs.find_run(run_id), self._connection
        if run and run.status in ENDED:
            return run
        info = await connection.describe_workflow(run_id)
        if not info or (info.workflow_type, info.task_queue) != (messages.RUN, connection.queue):
            return run and self._cancel_run(run, "Temporal no longer has it")
        run = run or self.add_job(await self._fetch_job(run_id))
        if info.status != WorkflowExecutionStatus.RUNNING:
            return await self.await_end(run)
        memo = await info.memo()
        if part := memo.get("part"):
            self._current_parts[run_id] = part
            info = await connection.describe_workflow(part)
            is_open = info and info.status == WorkflowExecutionStatus.RUNNING
            memo = await info.memo() if info and is_open else {}
        offset = self._store.events.find_cursor(run.number).event_count
        events = await self._query_events(run_id, part, offset) if with_events else []
        state = self._transfer.to_local(memo.get("state"))
        return self._update_run(run, Result.from_dict(state) if state else None, events, offset)

    async def _fetch_job(self, run_id: str) -> Job:
        handle = await self._connection.get_handle(run_id)
        first = await anext(handle.fetch_history_events(page_size=1))
        converter = (await self._connection.get_client()).data_converter
        payloads = first.workflow_execution_started_event_attributes.input.payloads
        job: Job = (await converter.decode(payloads))[0]
        if job["format"] > FORMAT_VERSION:
            message = f"a newer skillway started run {run_id}; upgrade this one"
            raise UsageError(message, "NOT_CONFIGURED")
        return job

    async def _query_events(self, run_id: str, part: str | None, offset: int) -> list[EncodedEvent]:
        events: list[EncodedEvent] = []
        with suppress(RPCError, WorkflowQueryFailedError):
            handle = await self._connection.get_handle(run_id)
            reply = await handle.query("journal", offset, rpc_timeout=_QUERY_TIMEOUT)
            events += reply["entries"]
            # If the part has ended meanwhile, the first reply already contains its events.
            if part == f"{run_id}~{reply['parts'] + 1}":
                handle, offset = await self._connection.get_handle(part), offset - reply["count"]
                reply = await handle.query("journal", max(0, offset), rpc_timeout=_QUERY_TIMEOUT)
                events += reply["entries"]
        return events

    async def await_end(self, run: RunRecord) -> RunRecord:
        try:
            ended: PartResult = await (await self._connection.get_handle(run.id)).result()
        except WorkflowFailureError as error:
            message = f"it was ended in Temporal, without unwinding: {error.cause}"
            return self._cancel_run(run, message)
        self._current_parts.pop(run.id, None)
        if run.request.inputs.mark:
            await asyncio.to_thread(self._connection.shared.remove_path, f"passwords/{run.id}")
        result = Result.from_dict(self._transfer.to_local(ended["result"]))
        return self._update_run(run, result, ended["entries"])

    def _cancel_run(self, run: RunRecord, message: str) -> RunRecord:
        return self._update_run(run, self._create_cancelled_result(run, message), [])

    async def refresh_runs(
        self, run_filter: RunFilter, limit: int | None, *, with_events: bool
    ) -> None:
        """Copy every open run, and the newest `limit` ended ones that match `run_filter`."""
        limit = None if run_filter.before else limit
        connection, client = self._connection, await self._connection.get_client()
        query = f'WorkflowType = "{messages.RUN}" AND TaskQueue = "{connection.queue}"'
        timestamp = run_filter.started_since or run_filter.active_since or 0
        since = datetime.fromtimestamp(timestamp, UTC).isoformat()
        # Temporal's listings lag, so the mirror's own open runs may be missing from them.
        run_ids = [
            run.id
            for status in (RunStatus.RUNNING, RunStatus.WAITING)
            for run in self._store.runs.list_runs(RunFilter(status=status))
        ]
        async for info in client.list_workflows(f'{query} AND ExecutionStatus = "Running"'):
            run_ids.append(info.id.removeprefix(connection.id_prefix))
        expected, match_count = (run_filter.name, run_filter.status, run_filter.caller), 0
        async for info in client.list_workflows(f'{query} AND CloseTime >= "{since}"'):
            if match_count == limit or run_filter.status not in (None, *ENDED):
                break
            memo = await info.memo() if any(expected) else {}
            actual = memo.get("name"), memo.get("status"), memo.get("caller", {}).get("id")
            if all(value in (None, other) for value, other in zip(expected, actual, strict=True)):
                run_ids.append(info.id.removeprefix(connection.id_prefix))
                match_count += 1
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_REFRESHES)

        async def refresh_limited(run_id: str) -> None:
            async with semaphore:
                await self.refresh_run(run_id, with_events=with_events)

        await asyncio.gather(*map(refresh_limited, dict.fromkeys(run_ids)))
