"""A worker: it executes runs' workflows, and the calls of the skills that it serves."""

from __future__ import annotations

import asyncio
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from skillway.backends.temporal.activities import HEARTBEAT_INTERVAL, Activities
from skillway.backends.temporal.connection import TemporalConnection
from skillway.backends.temporal.leases import DistributedPermit, LeaseWorkflow
from skillway.backends.temporal.messages import get_task_queue
from skillway.backends.temporal.workflows import PartWorkflow, RunWorkflow
from skillway.executor.attempt import SkillExecutor
from skillway.runs.backend import WorkerConfig
from skillway.settings.model import Settings

#: How long active calls may continue after the worker is told to stop.
_SHUTDOWN_TIMEOUT = timedelta(seconds=30)
_CACHE_TTL, _EVICTION_INTERVAL = 24 * 3600, 3600
#: The interpreter needs no sandbox: the import contracts exclude I/O, and tests replay histories.
WORKFLOW_OPTIONS: dict[str, Any] = {
    "workflows": [RunWorkflow, PartWorkflow, LeaseWorkflow],
    "workflow_runner": UnsandboxedWorkflowRunner(),
    # Otherwise two seconds of computation, as in checking a large plan, count as a deadlock.
    "debug_mode": True,
}


async def serve_queues(
    connection: TemporalConnection,
    executor: SkillExecutor,
    get_settings: Callable[[], Settings],
    config: WorkerConfig,
    stop: asyncio.Event,
) -> None:
    client, heartbeat = await connection.get_client(), connection.settings.heartbeat
    transfer, limits = connection.create_file_transfer(for_worker=True), executor.limits
    with connection.translate_errors():
        await asyncio.to_thread(lambda: connection.shared.identity)
    activities = Activities(connection, executor, transfer, get_settings, config.get_signature)
    lease_tasks: set[asyncio.Task[None]] = set()
    limits.get_skill_semaphore = lambda name, count: DistributedPermit(
        connection, lease_tasks, name, count, limits.get_semaphore(name, count)
    )
    workers: dict[str, tuple[Worker, asyncio.Task[None]]] = {}

    def start_worker(queue: str, poller_count: int, handlers: list[Any], **options: Any) -> None:
        throttle = timedelta(seconds=max(HEARTBEAT_INTERVAL, min(1, heartbeat / 5)))
        worker = Worker(
            client,
            task_queue=queue,
            activities=handlers,
            graceful_shutdown_timeout=_SHUTDOWN_TIMEOUT,
            max_heartbeat_throttle_interval=throttle,
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(poller_count),
            **options,
        )
        workers[queue] = worker, asyncio.create_task(worker.run())

    # A lost worker's runs move to another after this timeout.
    sticky_timeout = timedelta(seconds=min(5, heartbeat))
    options = WORKFLOW_OPTIONS | {"sticky_queue_schedule_to_start_timeout": sticky_timeout}
    start_worker(connection.queue, 2, [activities.access_last_good], **options)
    eviction_time, handlers = 0.0, [activities.call_skill, activities.check_skill]
    try:
        while not stop.is_set():
            if (skills := await asyncio.to_thread(config.poll_skills)) is not None:
                for skill in skills:
                    if (queue := get_task_queue(connection.queue, skill)) not in workers:
                        limit = get_settings().limits[skill.weight]
                        start_worker(
                            queue, min(limit, 5), handlers, max_concurrent_activities=limit
                        )
                config.on_ready(skills)
            if transfer.is_enabled and time.time() - eviction_time > _EVICTION_INTERVAL:
                eviction_time, cache = time.time(), transfer.artifacts.root
                await asyncio.to_thread(_evict_cache, cache, eviction_time - _CACHE_TTL)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
            for _, task in workers.values():
                if task.done():
                    task.result()
    finally:
        running = [worker for worker, task in workers.values() if not task.done()]
        await asyncio.gather(*(worker.shutdown() for worker in running))
        await asyncio.gather(*(task for _, task in workers.values()), return_exceptions=True)
        if lease_tasks:
            await asyncio.wait(lease_tasks, timeout=2)
        limits.get_skill_semaphore = limits.get_semaphore


def _evict_cache(cache: Path, modified_before: float) -> None:
    for directory in cache.glob("*"):
        with suppress(OSError):
            if directory.stat().st_mtime < modified_before:
                shutil.rmtree(directory)
