"""The server's Prometheus metrics. No label contains text that a client chose."""

from __future__ import annotations

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import Scope

from skillway.observability.metrics import BUCKETS, MetricsListener, RunMetrics
from skillway.server.state import ServerState

_METHODS = ("GET", "HEAD", "POST")


class Metrics:
    def __init__(self, state: ServerState) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        state.engine.add_listener(partial(MetricsListener, RunMetrics(registry)))
        labels, help_text = ["method", "route", "status"], "Until a response began."
        self._requests = Counter("skillway_requests", "HTTP requests.", labels, registry=registry)
        self._latency = Histogram(
            "skillway_request_seconds", help_text, ["route"], registry=registry, buckets=BUCKETS
        )
        in_use = Gauge("skillway_in_use", "Slots in use by limit.", ["limit"], registry=registry)
        for limit in ("runs", "streams", "asks"):
            in_use.labels(limit).set_function(partial(state.count_in_use, limit))
        down = Gauge("skillway_down", "Open circuit breakers.", registry=registry)
        down.set_function(lambda: len(state.engine.down()))

    def record_response(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "") or "other"
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._requests.labels(method, route, status).inc()
        self._latency.labels(route).observe(seconds)
