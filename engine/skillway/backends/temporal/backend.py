"""Starting, resuming and reading runs on Temporal. Skills run only on workers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from skillway.authoring.signature import Signature
from skillway.backends.temporal import messages, worker
from skillway.backends.temporal.connection import TemporalConnection
from skillway.backends.temporal.jobs import build_job
from skillway.backends.temporal.messages import UpdateReply
from skillway.backends.temporal.mirror import MirrorSync
from skillway.backends.temporal.shared_store import RUN_PREFIXES
from skillway.common.errors import UsageError
from skillway.common.logs import logger
from skillway.common.status import ENDED, RunStatus
from skillway.common.threads import EventLoopThread
from skillway.common.values import JsonObject
from skillway.executor.attempt import SkillExecutor
from skillway.runs.backend import Backend, Launch, WorkerConfig, create_id_conflict, notify_stop
from skillway.runs.decisions import OperatorDecision, match_decisions
from skillway.runs.result import Result
from skillway.settings.model import Settings
from skillway.storage.audit import TimedEntry
from skillway.storage.records import RunRecord
from skillway.storage.runs import RunFilter
from skillway.storage.store import Store

T = TypeVar("T")
_MIN_POLL_INTERVAL, _MAX_POLL_INTERVAL = 0.1, 0.5
_WARNING_DELAY = 5


class TemporalBackend(Backend):
    def __init__(
        self, loop: EventLoopThread, executor: SkillExecutor, get_settings: Callable[[], Settings]
    ) -> None:
        self._loop, self._executor, self._get_settings = loop, executor, get_settings
        self._connection = connection = TemporalConnection(get_settings())
        source = f"{connection.address} {connection.namespace} {connection.queue}"
        mirror_file = f"temporal-{sha256(source.encode()).hexdigest()[:12]}.sqlite"
        super().__init__(Store(connection.state_directory, mirror_file))
        self._transfer = transfer = connection.create_file_transfer(for_worker=False)
        self._mirror = MirrorSync(connection, self.store, transfer, self.create_cancelled_result)
        self._watchers: dict[str, asyncio.Task[Result]] = {}
        self._worker_task: asyncio.Task[None] | None = None
        self._worker_stop = asyncio.Event()

    def _run_blocking(self, coroutine: Coroutine[Any, Any, T]) -> T:
        with self._connection.translate_errors():
            return self._loop.run_blocking(coroutine)

    # Execution.

    async def start_run(self, launch: Launch, *, persist: bool) -> Result:
        run, connection, client = launch.run, self._connection, await self._connection.get_client()
        with connection.translate_errors():
            if persist and await self._mirror.refresh_run(run.id):
                return await self._report_existing_run(run)
            read_events, skills = self.store.events.read_events, self._executor.skills
            related = [(other, read_events(other.number)) for other in self.list_related_runs(run)]
            job = await asyncio.to_thread(
                build_job, launch, connection, self._transfer, skills.get_declaration, related
            )
            try:
                await client.start_workflow(
                    messages.RUN,
                    job,
                    id=connection.id_prefix + run.id,
                    task_queue=connection.queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_timeout=timedelta(seconds=min(max(10, job["heartbeat"]), 120)),
                    memo={"name": run.name, "caller": run.caller.to_dict()},
                )
            except WorkflowAlreadyStartedError:
                if not await self._mirror.refresh_run(run.id):
                    raise create_id_conflict(run.id) from None
                return await self._report_existing_run(run)
        stored, skills_called = self._mirror.add_job(job), launch.workflow.signatures
        return await self._report_run(stored, not run.is_unattended, "run_started", skills_called)

    async def _report_existing_run(self, requested: RunRecord) -> Result:
        result = self._get_existing_result(requested)
        await asyncio.to_thread(self._download_outputs, result)
        return result

    async def _report_run(
        self, run: RunRecord, wait: bool, log_event: str | None, skills: Collection[Signature] = ()
    ) -> Result:
        if run.id not in self._watchers:
            task = asyncio.create_task(self._watch_run(run, log_event, skills))
            self._watchers[run.id] = task
            # An unattended run has no caller to retrieve the exception.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._watchers[run.id]) if wait else self.get_result(run)

    async def _watch_run(
        self, run: RunRecord, log_event: str | None, skills: Collection[Signature]
    ) -> Result:
        """Return when the run has ended or is suspended, and its files are downloaded."""
        listeners, interval = self._notify_start(run, log_event), _MIN_POLL_INTERVAL
        ending = asyncio.create_task(self._mirror.await_end(run))
        warning = asyncio.create_task(self._warn_of_idle_queues(run.id, skills))
        try:
            with self._connection.translate_errors(run.id):
                while not (await asyncio.wait([ending], timeout=interval))[0]:
                    if (run := await self._refresh_run(run.id)).status is not RunStatus.RUNNING:
                        break
                    interval = min(1.3 * interval, _MAX_POLL_INTERVAL)
                else:
                    run = ending.result()
                result, transfer = self.get_result(run), self._transfer
                await asyncio.to_thread(self._download_outputs, result)
                await asyncio.to_thread(transfer.download_written_files, run.id, transfer.project)
        finally:
            ending.cancel()
            warning.cancel()
            del self._watchers[run.id]
        notify_stop(run, listeners, result)
        return result

    async def _warn_of_idle_queues(self, run_id: str, skills: Collection[Signature]) -> None:
        await asyncio.sleep(_WARNING_DELAY)
        with suppress(RPCError):
            if message := await self._connection.check_pollers(skills):
                extra = {"event": "notice", "run_id": run_id}
                logger.warning("%s", f"run {run_id} may have to wait: {message}", extra=extra)

    def _download_outputs(self, result: Result) -> None:
        values = [result.load_outputs(), [wait.arguments for wait in result.waiting]]
        self._transfer.download_artifacts(self._transfer.to_portable(values))

    async def _refresh_run(self, run_id: str, *, with_events: bool = False) -> RunRecord:
        run = await self._mirror.refresh_run(run_id, with_events=with_events)
        return run or self.store.runs.get_run(run_id)

    async def _send_update(self, run_id: str, name: str, argument: Any) -> bool:
        """Update the part that is executing the run. False if the run has ended."""
        while (await self._refresh_run(run_id)).status not in ENDED:
            reply = UpdateReply(moved=True)
            try:
                with suppress(WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError):
                    handle = await self._mirror.get_current_part(run_id)
                    reply = await handle.execute_update(name, argument)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
            if "refusal" in reply:
                raise UsageError(*reply["refusal"])
            if "moved" not in reply:
                return True
            await asyncio.sleep(0.05)
        return False

    async def resume_run(
        self, run_id: str, decisions: list[OperatorDecision], *, wait: bool
    ) -> Result:
        """A running run needs no resumption, and is only watched."""
        mask, to_portable = self._get_settings().secrets.mask_data, self._transfer.to_portable
        message = [replace(d, output=to_portable(mask(d.output))).to_message() for d in decisions]
        with self._connection.translate_errors():
            is_open = (await self._refresh_run(run_id)).status is RunStatus.RUNNING
            warning = asyncio.create_task(self._warn_of_idle_queues(run_id, ()))
            try:
                if decisions or not is_open:
                    is_open = await self._send_update(run_id, "hear", message)
            finally:
                warning.cancel()
            run = await self._refresh_run(run_id)
            if not is_open:
                match_decisions(decisions, [], run.caller, run.status)
                return await self._report_existing_run(run)
        return await self._report_run(run, wait, "run_resumed")

    async def join_run(self, run_id: str) -> Result:
        if run_id in self._watchers:
            return await asyncio.shield(self._watchers[run_id])
        with self._connection.translate_errors():
            if (run := await self._refresh_run(run_id)).status is RunStatus.RUNNING:
                return await self._report_run(run, True, None)
            return await self._report_existing_run(run)

    async def cancel_active_runs(self, run_id: str | None, decision: OperatorDecision) -> None:
        run_ids, message = [run_id] if run_id else list(self._watchers), [decision.to_message()]
        await asyncio.gather(*(self._send_update(name, "hear", message) for name in run_ids))

    async def supersede_run(self, run_id: str, successor: Launch) -> None:
        with self._connection.translate_errors():
            await self._send_update(run_id, "supersede", successor.run.id)
            await self._mirror.await_end(await self._refresh_run(run_id))

    def list_active_run_ids(self) -> list[str]:
        return list(self._watchers)

    def get_progress(self, run_id: str) -> dict[str, JsonObject] | None:
        is_active = run_id in self._watchers
        return self._run_blocking(self._mirror.query_progress(run_id)) if is_active else None

    def is_running(self, run: RunRecord) -> bool:
        return run.status is RunStatus.RUNNING

    def allocate_rerun_id(self, family: str) -> str:
        """Reruns are numbered, so that any machine can find and copy all of a family's."""
        refresh = partial(self._mirror.refresh_run, with_events=True)
        self._run_blocking(refresh(family))
        run_ids = (f"{family}+{number}" for number in count(1))
        return next(run_id for run_id in run_ids if not self._run_blocking(refresh(run_id)))

    # Reads.

    def get_run(self, run_id: str, *, with_events: bool = False) -> RunRecord:
        if not isinstance(run_id, str):
            return super().get_run(run_id)
        run = self._run_blocking(self._refresh_run(run_id, with_events=with_events))
        # A running run's steps are projected from its events.
        if run.status is RunStatus.RUNNING and not with_events:
            run = self._run_blocking(self._refresh_run(run_id, with_events=True))
        if self._transfer.is_enabled and run.summary:
            with self._connection.translate_errors():
                self._download_outputs(self.get_result(run))
        return run

    def list_runs(
        self, run_filter: RunFilter, limit: int | None = None, *, with_events: bool = False
    ) -> Iterator[RunRecord]:
        self._run_blocking(self._mirror.refresh_runs(run_filter, limit, with_events=with_events))
        return super().list_runs(run_filter, limit)

    def fetch_file(self, run: RunRecord, path: Path, project: Path) -> Path | None:
        if not path.exists():
            with self._connection.translate_errors():
                self._transfer.download_artifacts(self._transfer.artifact_to_uri(str(path)))
                self._transfer.download_written_files(run.id, path)
        return super().fetch_file(run, path, project)

    def list_expired_run_ids(self, max_age: float, keep_count: int) -> list[str]:
        self._run_blocking(self._mirror.refresh_runs(RunFilter(), None, with_events=False))
        return super().list_expired_run_ids(max_age, keep_count)

    def delete_runs(
        self,
        run_ids: Sequence[str],
        list_audit_entries: Callable[[RunRecord], Iterable[TimedEntry]],
    ) -> None:
        super().delete_runs(run_ids, list_audit_entries)
        self._run_blocking(self._delete_remote_runs(run_ids))

    async def _delete_remote_runs(self, run_ids: Sequence[str]) -> None:
        connection = self._connection
        service = (await connection.get_client()).workflow_service
        for run_id in run_ids:
            execution = WorkflowExecution(workflow_id=connection.id_prefix + run_id)
            request = DeleteWorkflowExecutionRequest(
                namespace=connection.namespace, workflow_execution=execution
            )
            with suppress(RPCError):
                await service.delete_workflow_execution(request)
            for prefix in RUN_PREFIXES:
                await asyncio.to_thread(connection.shared.remove_path, f"{prefix}/{run_id}")

    # Workers.

    async def check_workers(self, skills: Collection[Signature]) -> str:
        with self._connection.translate_errors():
            await asyncio.to_thread(lambda: self._connection.shared.identity)
            return await self._connection.check_pollers(skills)

    def serve_worker(self, config: WorkerConfig) -> None:
        async def serve_until_stopped() -> None:
            self._worker_stop.clear()
            serving = worker.serve_queues(
                self._connection, self._executor, self._get_settings, config, self._worker_stop
            )
            self._worker_task = asyncio.create_task(serving)
            await asyncio.shield(self._worker_task)

        try:
            self._loop.run_blocking(serve_until_stopped())
        except KeyboardInterrupt:
            self._loop.run_blocking(self.stop_runs())

    async def stop_runs(self) -> None:
        self._worker_stop.set()
        if self._worker_task:
            await asyncio.wait([self._worker_task])
