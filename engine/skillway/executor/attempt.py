"""One attempt of a skill call, from authorization to its result.

An attempt that times out or is cancelled is *abandoned*: its result is delivered at once, but a
thread cannot be stopped, so its code runs to completion and the return value is discarded.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextvars import Context
from dataclasses import dataclass, field
from logging import INFO
from time import monotonic
from typing import TYPE_CHECKING, Any

from skillway.common.errors import SkillError
from skillway.common.files import FileRef, sync_path, sync_tree
from skillway.common.logs import logger
from skillway.common.values import JsonObject
from skillway.executor.arguments import apply_guards, prepare_call
from skillway.executor.call_context import CallContext
from skillway.executor.carriers import Carriers
from skillway.executor.circuit_breakers import Circuit, CircuitBreakers
from skillway.executor.errors import CallError, to_call_failed
from skillway.executor.invocation import Invoker
from skillway.executor.limits import ConcurrencyLimits, Semaphore
from skillway.executor.permissions import requires_approval
from skillway.executor.run_context import RunContext
from skillway.executor.skill_pool import SkillPool
from skillway.executor.staging import StagedFile
from skillway.interpreter.requests import (
    EFFECT_TOPIC,
    ApprovalRequired,
    CallCancelled,
    CallFailed,
    CallResult,
    CallSkill,
    CallSucceeded,
)

if TYPE_CHECKING:
    from skillway.executor.processes import SkillProcess

#: How long cancelled async code may clean up before the run continues without it.
_GRACE_SECONDS = 1.0
#: The minimum time that a retry waits for the thread of an abandoned attempt.
_OVERLAP_SECONDS = 5.0
#: The `status` of a call's log record.
_LOG_STATUSES = {
    CallSucceeded: "output",
    CallFailed: "error",
    CallCancelled: "withdrawn",
    ApprovalRequired: "hold",
}


@dataclass(frozen=True, slots=True)
class SkillExecutor:
    """The state that all attempts of an engine share."""

    skills: SkillPool
    limits: ConcurrencyLimits
    breakers: CircuitBreakers
    carriers: Carriers = field(default_factory=Carriers)
    #: The abandoned attempts whose code is still running, by idempotency key.
    abandoned: dict[str, Attempt] = field(default_factory=dict)


class Attempt:
    # Class-level defaults keep `__init__` cheap for the attempts that never change them.
    _context: CallContext | None = None
    _staged_files: Collection[StagedFile] = ()
    _targets: tuple[str, ...] = ()
    _process: SkillProcess | None = None
    _task: asyncio.Task[Any] | None = None
    _timer: asyncio.TimerHandle | None = None
    _deadline: float | None = None
    _is_running = _has_delivered = False
    #: Replaces the skill's own result once the attempt is abandoned.
    _forced_result: CallResult | None = None
    #: Once true, a protected call can no longer be cancelled.
    has_started = False

    def __init__(
        self,
        executor: SkillExecutor,
        run: RunContext,
        request: CallSkill,
        variables: Context,
        on_result: Callable[[CallSkill, CallResult], None],
        record_start: Callable[[CallSkill], Awaitable[None]] | None = None,
    ) -> None:
        """Start the attempt. A protected call begins only after `record_start` has returned."""
        self._executor, self._run, self._request = executor, run, request
        self._signature, self.variables = request.call.signature, variables
        self._record_start, self._on_result = record_start, on_result
        self._permits: list[Semaphore] = []
        self._start_time = monotonic()
        executor.carriers.submit_job(self)

    def cancel(self) -> None:
        if not (self._request.is_protected and self.has_started):
            self._abandon(CallCancelled())

    def _convert_error(self, error: BaseException) -> CallFailed:
        is_unknown = self._is_running and self._signature.effect == "once"
        return to_call_failed(error, self._run.settings.secrets.mask, is_unknown=is_unknown)

    def _create_timeout_error(self) -> CallError:
        message = f"{self._signature.name} took longer than {self._request.timeout:g}s"
        return CallError("TIMEOUT", message)

    def _handle_timeout(self) -> None:
        self._abandon(self._convert_error(self._create_timeout_error()))

    def _abandon(self, result: CallResult) -> None:
        if self._forced_result or self._has_delivered:
            return
        self._forced_result, loop, executor = result, asyncio.get_running_loop(), self._executor
        if self._is_running and self._context:
            self._abandon_time, self._exited = monotonic(), loop.create_future()
            executor.abandoned[self._context.idempotency_key] = self
        is_cancellable = (
            not self._is_running or executor.skills.get_declaration(self._signature).is_async
        )
        if self._is_running and self._process:
            self._process.kill()
        elif self._task and is_cancellable:
            self._task.cancel()
        if self._is_running and (self._process or is_cancellable):
            loop.call_later(_GRACE_SECONDS, self._deliver_result, result)
        else:
            self._deliver_result(result)

    def _deliver_result(self, result: CallResult) -> None:
        if self._has_delivered:
            return
        self._has_delivered, breakers, run = True, self._executor.breakers, self._run
        result.seconds = ((monotonic() - self._start_time) * 10_000 + 0.5) // 1 / 10_000
        is_relevant = breakers.has_failures or type(result) is CallFailed
        if is_relevant and self._is_running and not run.is_test:
            circuit = Circuit(self._signature, self._targets)
            breakers.record_result(circuit, self._request, run.run_id, result)
        if logger.isEnabledFor(INFO) and not run.is_test:
            self._log_result(result)
        self._on_result(self._request, result)
        # Released after the delivery, so that a failure first cancels the calls awaiting a permit.
        # A timed-out thread retains its skill's `concurrency` permit until it exits.
        if self._is_running:
            self._permits.pop().release()

    def _log_result(self, result: CallResult) -> None:
        skill, status, code = self._signature.reference, _LOG_STATUSES[type(result)], None
        message = f"{skill}: {status}"
        if isinstance(result, CallFailed):
            message, code = result.traceback or result.message, result.code
        extra = {"event": "call", "status": status, "code": code, "seconds": result.seconds}
        extra |= {"run_id": self._run.run_id, "conversation": self._run.conversation}
        logger.info("%s", message, extra=extra | {"step": self._request.step, "skill": skill})

    # The `Job` protocol of `Carriers`.

    async def run(self, task: asyncio.Task[Any]) -> CallResult:
        if self._forced_result:
            return self._forced_result
        self._task, executor, request, run = task, self._executor, self._request, self._run
        try:
            invoker = executor.skills.get_invoker(self._signature)
            arguments, context = prepare_call(request, run, executor.skills.resources)
            self._context = context
            is_simple = invoker.is_simple and run.caller.trusted and not executor.abandoned
            if not is_simple and (approval := await self._admit_call(invoker, arguments, context)):
                return approval
            semaphore = executor.limits.by_weight[self._signature.weight]
            await semaphore.acquire()
            self._permits.append(semaphore)
            if executor.breakers.has_failures and (rejection := self._check_circuit()):
                return rejection
            if not is_simple:
                await self._set_up_skill(invoker, context)
            self.has_started = True
            if request.is_protected and self._record_start:
                await self._record_start(request)
            self._is_running = True
            self._deadline = request.timeout and monotonic() + request.timeout
            try:
                if self._process:
                    output = await asyncio.to_thread(self._process.call_skill, arguments, context)
                else:
                    output = await invoker.invoke(arguments, context)
            finally:
                deadline, self._deadline = self._deadline, None
                if self._timer:
                    self._timer.cancel()
            # No timer fires while async code blocks the loop, so check its deadline afterwards.
            can_block = invoker.declaration.is_async and not (self._process or request.is_protected)
            if can_block and deadline and monotonic() > deadline:
                raise self._create_timeout_error()
            if self._forced_result:
                return self._forced_result
            secrets, result = run.settings.secrets, CallSucceeded(output)
            if self._staged_files or context.has_artifacts:
                # The skill has returned, so cancellation must not interrupt the commit of files.
                request.is_protected = True
                await asyncio.to_thread(self._commit_files, result, context)
            result.output = secrets.mask_data(result.output)
            if context.incomplete:
                result.incomplete = [(n, secrets.mask(note)) for n, note in context.incomplete]
            return result
        except BaseException as error:
            return self._convert_error(error)

    def handle_suspension(self) -> None:
        """The timer is created here, so that a call that never suspends needs none."""
        if self._deadline and not self._timer:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(self._deadline - monotonic(), self._handle_timeout)

    def handle_result(self, result: CallResult) -> None:
        self._deliver_result(self._forced_result or result)
        has_directories = self._context and self._context.has_directories
        if self._forced_result or self._permits or self._process or has_directories:
            self._clean_up(succeeded=type(result) is CallSucceeded and not self._forced_result)

    # The stages of `run`.

    async def _admit_call(
        self, invoker: Invoker, arguments: JsonObject, context: CallContext
    ) -> ApprovalRequired | None:
        """Apply guards, and acquire the permits that precede that of the skill's weight."""
        limits, request, run = self._executor.limits, self._request, self._run
        signature = self._signature
        if invoker.guarded_parameters:
            guards = await asyncio.to_thread(apply_guards, request, run, arguments, context)
            self._staged_files, self._targets = guards.staged_files.values(), tuple(guards.targets)
        if requires_approval(request, run):
            prompt = f'"{run.caller.id}" asks to run {signature.name}, which makes a change.'
            return ApprovalRequired(EFFECT_TOPIC, prompt)
        if self._executor.abandoned:
            await self._await_abandoned_attempt(context)
        # A fixed acquisition order prevents deadlocks.
        paths = sorted(staged.target for staged in self._staged_files)
        semaphores = [limits.get_semaphore(path, 1) for path in paths]
        if signature.concurrency:
            semaphores.append(limits.get_skill_semaphore(signature.name, signature.concurrency))
        for semaphore in semaphores:
            await semaphore.acquire()
            self._permits.append(semaphore)
        return None

    async def _await_abandoned_attempt(self, context: CallContext) -> None:
        earlier = self._executor.abandoned.get(context.idempotency_key)
        if earlier and (self._signature.effect != "read" or earlier._permits):
            timeout = earlier._abandon_time + _OVERLAP_SECONDS - monotonic()
            await asyncio.wait([earlier._exited], timeout=max(timeout, self._request.timeout or 0))
            if not earlier._exited.done():
                raise SkillError("TIMEOUT", "an earlier attempt that timed out is still running")

    def _check_circuit(self) -> CallFailed | None:
        # An undo or a `finally` step has no fallback, so it is always attempted.
        if self._request.purpose != "work" or self.has_started or self._run.is_test:
            return None
        circuit = Circuit(self._signature, self._targets)
        return self._executor.breakers.find_rejection(circuit, self._request)

    async def _set_up_skill(self, invoker: Invoker, context: CallContext) -> None:
        skills, signature = self._executor.skills, self._signature
        if signature.isolation:
            self._process = await asyncio.to_thread(skills.acquire_process, signature, context.env)
        elif not invoker.is_ready:
            await asyncio.wait_for(invoker.initialize(), max(60, self._request.timeout or 0))
        if invoker.has_health_check:
            self._executor.breakers.start_health_checks(signature, skills.check_health)
        for staged in self._staged_files:
            await asyncio.to_thread(staged.open)

    def _commit_files(self, result: CallSucceeded, context: CallContext) -> None:
        paths = [staged.target for staged in self._staged_files]
        result.written_paths = list(map(str, paths))
        if context.has_artifacts and (directory := context.artifact_directory).exists():
            sync_tree(directory)
            for parent in directory.parents[:2]:
                sync_path(parent)
            paths += sorted(path for path in directory.rglob("*") if path.is_file())
        for staged in self._staged_files:
            result.output = staged.commit(result.output)
        result.files = list(map(FileRef.from_path, paths))

    def _clean_up(self, *, succeeded: bool) -> None:
        executor = self._executor
        for staged in self._staged_files:
            staged.discard()
        if self._process:
            if self._forced_result or (self._task and self._task.cancelling()):
                self._process.kill()
                asyncio.get_running_loop().run_in_executor(None, self._process.stop)
            else:
                executor.skills.release_process(self._signature, self._process)
        if context := self._context:
            context.clean_up(keep_artifacts=succeeded or self._signature.effect == "once")
            if self._forced_result and self._is_running:
                self._exited.set_result(None)
                if executor.abandoned.get(context.idempotency_key) is self:
                    del executor.abandoned[context.idempotency_key]
        while self._permits:
            self._permits.pop().release()
