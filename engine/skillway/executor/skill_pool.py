"""The lifecycle of an engine's skills: initialization, subprocesses, health and shutdown."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from skillway.authoring.signature import Signature
from skillway.common.logs import logger
from skillway.common.threads import DaemonThreadPool
from skillway.executor.errors import to_call_error
from skillway.executor.invocation import Invoker
from skillway.executor.preflight import GetDeclaration, resolve_environment
from skillway.executor.resources import Resources
from skillway.settings.model import Settings

if TYPE_CHECKING:
    from skillway.executor.processes import SkillProcess

_LIFECYCLE_TIMEOUT = 30


class SkillPool:
    def __init__(
        self,
        get_declaration: GetDeclaration,
        get_settings: Callable[[], Settings],
        threads: DaemonThreadPool,
    ) -> None:
        self.get_declaration, self.resources = get_declaration, Resources()
        self._get_settings, self._threads = get_settings, threads
        self._invokers: dict[Signature, Invoker] = {}
        self._idle_processes: dict[Signature, list[SkillProcess]] = defaultdict(list)

    def get_invoker(self, signature: Signature) -> Invoker:
        if signature not in self._invokers:
            self._invokers[signature] = Invoker(self.get_declaration(signature), self._threads)
        return self._invokers[signature]

    def acquire_process(self, signature: Signature, env: Mapping[str, str]) -> SkillProcess:
        """An idle process of the skill with this `env`, or else a new one. Blocks."""
        from skillway.executor.processes import SkillProcess

        with suppress(IndexError):
            idle = self._idle_processes[signature]
            while not ((process := idle.pop()).is_alive and process.env == env):
                process.stop()
            return process
        return SkillProcess(self.get_declaration(signature), env)

    def release_process(self, signature: Signature, process: SkillProcess) -> None:
        self._idle_processes[signature].append(process)

    def _is_process_healthy(self, signature: Signature, env: Mapping[str, str]) -> bool:
        process = self.acquire_process(signature, env)
        try:
            return process.is_healthy(_LIFECYCLE_TIMEOUT)
        finally:
            self.release_process(signature, process)

    async def check_health(self, signature: Signature) -> str | None:
        """An error message if the skill reports that it is unhealthy, or cannot be initialized."""
        settings = self._get_settings()
        try:
            async with asyncio.timeout(_LIFECYCLE_TIMEOUT):
                if signature.isolation:
                    env = resolve_environment(settings, signature)
                    is_healthy = await asyncio.to_thread(self._is_process_healthy, signature, env)
                else:
                    is_healthy = await self.get_invoker(signature).is_healthy()
        except Exception as error:
            return settings.secrets.mask(f"its health check failed: {to_call_error(error).message}")
        return None if is_healthy else "its health check failed"

    async def shut_down_skills(self, signatures: Iterable[Signature]) -> None:
        for signature in signatures:
            if invoker := self._invokers.pop(signature, None):
                try:
                    await asyncio.wait_for(invoker.shutdown(), _LIFECYCLE_TIMEOUT)
                except Exception as error:
                    message = self._get_settings().secrets.mask(repr(error))
                    logger.warning("%s failed to shut down: %s", signature.name, message)
            idle = self._idle_processes.pop(signature, None)
            while idle:
                await asyncio.to_thread(idle.pop().stop)

    async def close(self) -> None:
        await self.shut_down_skills([*self._invokers, *self._idle_processes])
        await self.resources.close()
