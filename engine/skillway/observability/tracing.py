"""OpenTelemetry spans of runs, and their export."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from skillway.common.logs import logger
from skillway.common.spans import CONVERSATION, OPERATION, annotate_span, get_tracer
from skillway.common.status import RunStatus, StepStatus
from skillway.interpreter.events import BranchFinished, StepFinished, StepStarted
from skillway.interpreter.requests import CallFailed, CallSkill
from skillway.runs.events import CallFinished, Event

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

    from skillway.interpreter.keys import StepKey
    from skillway.runs.result import Result
    from skillway.storage.records import RunRecord

NOT_INSTALLED = 'an OTLP endpoint is set, but no span is sent; run: pip install "skillway[otel]"'


def start_exporting(endpoint: str, environment: Mapping[str, str]) -> None:
    """Export spans to `endpoint`, unless the program has set a tracer provider."""
    if get_tracer():
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace import set_tracer_provider
        from opentelemetry.util.re import parse_env_headers
    except ImportError:
        logger.warning(NOT_INSTALLED)
        return
    # The SDK reads the process's variables, and would miss those of `.env`.
    headers = parse_env_headers(environment.get("OTEL_EXPORTER_OTLP_HEADERS", ""), liberal=True)
    service = {"service.name": environment.get("OTEL_SERVICE_NAME") or "skillway"}
    provider = TracerProvider(resource=Resource.create(service))
    exporter = OTLPSpanExporter(endpoint, headers=dict(headers))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    set_tracer_provider(provider)


class RunTrace:
    """A `RunListener` with a span for the run, each top-level step and each attempt."""

    def __init__(self, tracer: Tracer, run: RunRecord) -> None:
        attributes = {OPERATION: "invoke_workflow", "gen_ai.workflow.name": run.name}
        if conversation := run.request.conversation:
            attributes[CONVERSATION] = conversation
        self._tracer = tracer
        self._run_span = tracer.start_span(f"invoke_workflow {run.name}", attributes=attributes)
        annotate_span(self._run_span, None, run_id=run.id, caller=run.caller.id)
        self._step_spans: dict[str, Span] = {}
        self._call_spans: dict[StepKey, Span] = {}

    def _start_child(self, name: str, parent: Span, attributes: dict[str, str]) -> Span:
        from opentelemetry.trace import set_span_in_context

        return self._tracer.start_span(name, set_span_in_context(parent), attributes=attributes)

    def _get_step_span(self, key: StepKey) -> Span:
        if (step_id := key.top_level_step) not in self._step_spans:
            self._step_spans[step_id] = self._start_child(f"step {step_id}", self._run_span, {})
        return self._step_spans[step_id]

    def handle_call_start(self, request: CallSkill) -> None:
        from opentelemetry.context import attach
        from opentelemetry.trace import set_span_in_context

        key, skill = request.key, request.call.signature
        attributes = {OPERATION: "execute_tool", "gen_ai.tool.name": skill.name}
        # An undo can run after its step's span has ended.
        parent = self._run_span if request.purpose == "undo" else self._get_step_span(key)
        span = self._call_spans[key] = self._start_child(
            f"execute_tool {skill.name}", parent, attributes
        )
        annotate_span(span, None, step=request.step, key=str(key), version=skill.version)
        attach(set_span_in_context(span))

    def handle_event(self, event: Event) -> None:
        key = event.key
        if isinstance(event, CallFinished) and (span := self._call_spans.pop(key, None)):
            annotate_span(span, event.result.code if isinstance(event.result, CallFailed) else None)
            span.end()
        elif isinstance(event, BranchFinished):
            attributes = {"step": event.step, "cause": event.cause, "used": event.used}
            span = self._step_spans.get(key.top_level_step, self._run_span)
            span.add_event("fallback", {**attributes, "answered": event.error is None})
        elif isinstance(event, StepStarted) and len(key) == 1:
            self._get_step_span(key)
        elif isinstance(event, StepFinished) and len(key) == 1:
            code = "_OTHER" if event.summary.status == StepStatus.FAILED else None
            annotate_span(self._get_step_span(key), code, step=key[0], **event.summary.to_dict())
            self._step_spans.pop(key[0]).end()

    def handle_stop(self, result: Result | None) -> None:
        for span in [*self._call_spans.values(), *self._step_spans.values()]:
            span.end()
        if result is None:
            annotate_span(self._run_span, None, status=str(RunStatus.INTERRUPTED))
        else:
            fields = {"status": result.status, "confidence": result.confidence, "tag": result.tag}
            annotate_span(self._run_span, result.error.code if result.error else None, **fields)
        self._run_span.end()
