"""Prometheus metrics of runs and calls. No label contains text that a client chose."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram

from skillway.common.status import RunStatus
from skillway.interpreter.requests import CallSkill
from skillway.observability.audit import get_call_outcome
from skillway.runs.events import CallFinished, Event
from skillway.runs.result import Result
from skillway.storage.records import RunRecord

BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800)


class RunMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        counter = partial(Counter, namespace="skillway", registry=registry)
        timer = partial(Histogram, namespace="skillway", registry=registry, buckets=BUCKETS)
        self.runs = counter("runs", "Runs that ended or began to wait.", ["name", "status"])
        self.run_seconds = timer("run_seconds", "From a run's start to its stop.", ["name"])
        self.calls = counter("calls", "Attempts of skills.", ["skill", "outcome"])
        self.call_seconds = timer("call_seconds", "The duration of an attempt.", ["skill"])


@dataclass
class MetricsListener:
    metrics: RunMetrics
    run: RunRecord

    def handle_call_start(self, request: CallSkill) -> None:
        pass

    def handle_event(self, event: Event) -> None:
        if isinstance(event, CallFinished) and (outcome := get_call_outcome(event.result)):
            label = {"degraded": "ok", "cancelled": "withdrawn"}.get(outcome, outcome)
            self.metrics.calls.labels(event.call.skill, label).inc()
            self.metrics.call_seconds.labels(event.call.skill).observe(event.result.seconds or 0)

    def handle_stop(self, result: Result | None) -> None:
        name = "(text)" if self.run.request.is_foreign else self.run.name
        self.metrics.runs.labels(
            name, RunStatus.INTERRUPTED if result is None else result.status
        ).inc()
        self.metrics.run_seconds.labels(name).observe(time.time() - self.run.start_time)
