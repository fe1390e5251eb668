"""A skill's `concurrency` across workers.

Temporal allows one open workflow per id, so a permit is an id, and holding it means running a
lease workflow. That workflow ends by itself if its holder stops renewing it.
"""

from __future__ import annotations

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from temporalio import workflow
from temporalio.client import WorkflowHandle
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from skillway.backends.temporal.connection import TemporalConnection
from skillway.backends.temporal.messages import LEASE
from skillway.executor.limits import Semaphore

_MAX_POLL_INTERVAL = 0.5


@workflow.defn(name=LEASE)
class LeaseWorkflow:
    _is_renewed = False

    @workflow.run
    async def run(self, ttl: float) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._is_renewed = False
            try:
                await workflow.wait_condition(lambda: self._is_renewed, timeout=ttl)
            except TimeoutError:
                return
        workflow.continue_as_new(ttl)

    @workflow.signal(name="renew")
    def renew_lease(self) -> None:
        self._is_renewed = True


@dataclass
class DistributedPermit:
    """One call's permit. `local_semaphore` limits how many of this worker's calls contend."""

    connection: TemporalConnection
    #: The tasks that hold this worker's leases.
    tasks: set[asyncio.Task[None]]
    skill: str
    count: int
    local_semaphore: Semaphore
    _is_released: asyncio.Event = field(default_factory=asyncio.Event)

    async def acquire(self) -> None:
        await self.local_semaphore.acquire()
        acquired = asyncio.get_running_loop().create_future()
        self.tasks.add(task := asyncio.create_task(self._hold_lease(acquired)))
        task.add_done_callback(self.tasks.discard)
        try:
            await asyncio.shield(acquired)
        except asyncio.CancelledError:
            self.release()
            raise

    def release(self) -> None:
        self._is_released.set()

    async def _wait_for_release(self, timeout: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_released.wait(), timeout)
        return self._is_released.is_set()

    async def _hold_lease(self, acquired: asyncio.Future[None]) -> None:
        try:
            interval = 0.02
            while not (lease := await self._try_acquire()):
                interval = min(1.5 * interval, _MAX_POLL_INTERVAL)
                if await self._wait_for_release(interval):
                    return
            acquired.set_result(None)
            while not await self._wait_for_release(self.connection.settings.heartbeat / 4):
                with suppress(RPCError):
                    await lease.signal("renew")
            with suppress(RPCError):
                # The handle is bound to its first execution, so this cannot end a later lease.
                await lease.terminate(reason="released")
        finally:
            self.local_semaphore.release()

    async def _try_acquire(self) -> WorkflowHandle[Any, Any] | None:
        queue, ttl = self.connection.queue, self.connection.settings.heartbeat
        client = await self.connection.get_client()
        for index in random.sample(range(self.count), min(self.count, 8)):
            with suppress(WorkflowAlreadyStartedError, RPCError):
                name = f"{queue}/slots/{self.skill}/{index}"
                return await client.start_workflow(LEASE, ttl, id=name, task_queue=queue)
        return None
