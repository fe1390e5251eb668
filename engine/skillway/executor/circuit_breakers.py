"""Rejecting calls to a skill that is known to be down, so that fallbacks run at once.

A rejection degrades a result that might have been complete, so a circuit opens only on strong
evidence: consecutive failures in several runs, or over a long time. Each host and database has its
own circuit.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from skillway.authoring.signature import Signature
from skillway.common.logs import logger
from skillway.common.values import encode_json
from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import (
    OUTCOME_UNKNOWN,
    CallCancelled,
    CallFailed,
    CallResult,
    CallSkill,
)
from skillway.settings.model import Settings

#: Returns an error message if the skill is unhealthy.
HealthCheck: TypeAlias = Callable[[Signature], Awaitable[str | None]]

_OUTAGE_CODES = ("UNAVAILABLE", "TIMEOUT")
#: Failures within a single run count once the outage has lasted this long.
_SUSTAINED_SECONDS = 30
#: A skill without targets may fail only for some arguments, until this many have failed.
_MAX_ARGUMENT_HASHES = 10
_EXPIRY_SECONDS = 900
_MAX_CIRCUITS = 10_000


class Circuit(NamedTuple):
    signature: Signature
    #: The hosts and databases that the call connects to.
    targets: tuple[str, ...]


@dataclass
class _Outage:
    start_time: float
    last_failure_time: float = 0.0
    code: str = ""
    run_ids: set[str] = field(default_factory=set)
    steps: set[tuple[str, StepKey]] = field(default_factory=set)
    argument_hashes: set[int] = field(default_factory=set)
    #: None while the circuit is closed.
    next_probe_time: float | None = None


class CircuitBreakers:
    """Its methods run on the engine's loop."""

    def __init__(self, get_settings: Callable[[], Settings]) -> None:
        self._get_settings = get_settings
        self._outages: dict[Circuit, _Outage] = {}
        self._health_errors: dict[Signature, str] = {}
        self._health_tasks: dict[Signature, asyncio.Task[None]] = {}
        #: Whether anything has ever failed. Until then, calls skip this class.
        self.has_failures = False

    def find_rejection(self, circuit: Circuit, request: CallSkill) -> CallFailed | None:
        """The result that replaces the call, or None if the call may proceed."""
        now, probe_interval = time.monotonic(), self._get_settings().health.probe_every
        if health_error := self._health_errors.get(circuit.signature):
            return self._reject_call(circuit, "UNAVAILABLE", health_error, probe_interval)
        if (outage := self._outages.get(circuit)) is None or outage.next_probe_time is None:
            return None
        is_partial = not circuit.targets and len(outage.argument_hashes) < _MAX_ARGUMENT_HASHES
        if is_partial and hash(encode_json(request.arguments)) not in outage.argument_hashes:
            return None
        if (delay := outage.next_probe_time - now) > 0:
            return self._reject_call(circuit, outage.code, "it keeps failing", delay)
        outage.next_probe_time = now + probe_interval
        return None

    def _reject_call(self, circuit: Circuit, code: str, reason: str, delay: float) -> CallFailed:
        name = self._format_circuit(circuit)
        message = f"{name} was not called, because {reason}; it is tried again soon"
        return CallFailed(code, message, retry_after=delay, is_rejected=True)

    def _format_circuit(self, circuit: Circuit) -> str:
        name = " at ".join([circuit.signature.name, *circuit.targets])
        return self._get_settings().secrets.mask(name)

    def record_result(
        self, circuit: Circuit, request: CallSkill, run_id: str, result: CallResult
    ) -> None:
        code = result.code if isinstance(result, CallFailed) else ""
        if isinstance(result, CallCancelled) or code == OUTCOME_UNKNOWN:
            return
        outage, now = self._outages.pop(circuit, None), time.monotonic()
        if code not in _OUTAGE_CODES:
            if outage and outage.next_probe_time:
                logger.warning("%s is back", self._format_circuit(circuit))
            return
        if outage is None or now - outage.last_failure_time > _EXPIRY_SECONDS:
            outage = _Outage(now)
        outage.last_failure_time, outage.code, health = now, code, self._get_settings().health
        if len(outage.argument_hashes) < _MAX_ARGUMENT_HASHES:
            outage.argument_hashes.add(hash(encode_json(request.arguments)))
        if outage.next_probe_time is None:
            outage.run_ids.add(run_id)
            outage.steps.add((run_id, request.key.identity))
            is_sustained = now - outage.start_time >= _SUSTAINED_SECONDS
            if len(outage.steps if is_sustained else outage.run_ids) >= health.failures > 0:
                outage.next_probe_time = now + health.probe_every
                name = self._format_circuit(circuit)
                logger.warning("%s keeps failing, and is only probed", name)
        if health.failures:
            self._outages[circuit], self.has_failures = outage, True
        if len(self._outages) > _MAX_CIRCUITS:
            del self._outages[next(iter(self._outages))]

    def start_health_checks(self, signature: Signature, check: HealthCheck) -> None:
        if signature not in self._health_tasks:
            self._health_tasks[signature] = asyncio.create_task(self._poll_health(signature, check))

    async def _poll_health(self, signature: Signature, check: HealthCheck) -> None:
        while True:
            health, is_down = self._get_settings().health, signature in self._health_errors
            await asyncio.sleep(health.probe_every if is_down else health.check_every)
            if (error_message := await check(signature)) and health.failures:
                self._health_errors[signature], self.has_failures = error_message, True
            else:
                self._health_errors.pop(signature, None)

    def stop_health_checks(self) -> None:
        for task in self._health_tasks.values():
            task.cancel()

    def reset_skill(self, signature: Signature) -> None:
        if task := self._health_tasks.pop(signature, None):
            task.cancel()
        self._health_errors.pop(signature, None)
        self._outages = {k: v for k, v in self._outages.items() if k.signature is not signature}

    def list_open_circuits(self) -> dict[str, str]:
        """The reason for each open circuit. Thread-safe."""
        reasons = {
            self._format_circuit(circuit): f"it keeps failing with {outage.code}"
            for circuit, outage in list(self._outages.items())
            if outage.next_probe_time
        }
        return reasons | {skill.name: reason for skill, reason in list(self._health_errors.items())}
