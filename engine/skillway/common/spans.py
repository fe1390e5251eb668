"""OpenTelemetry spans for model calls. OpenTelemetry is imported only if it is configured.

Names follow the GenAI semantic conventions. A span contains no arguments, outputs or prompts.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

OPERATION, CONVERSATION = "gen_ai.operation.name", "gen_ai.conversation.id"


def get_tracer() -> Tracer | None:
    """None unless the program, or `start_exporting`, has set a tracer provider."""
    if (trace := sys.modules.get("opentelemetry.trace")) and hasattr(trace, "get_tracer"):
        provider = trace.get_tracer_provider()
        if not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            tracer: Tracer = provider.get_tracer("skillway")
            return tracer
    return None


def get_otlp_endpoint(environment: Mapping[str, str]) -> str | None:
    if environment.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    base = environment.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    default = base and f"{base.rstrip('/')}/v1/traces"
    return environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or default


def annotate_span(span: Span, error_code: str | None, **attributes: Any) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes({f"skillway.{k}": v for k, v in attributes.items() if v is not None})
    if error_code:
        span.set_attribute("error.type", error_code)
        span.set_status(StatusCode.ERROR)


@contextmanager
def _start_span(name: str, kind: str, attributes: dict[str, str]) -> Iterator[Span | None]:
    if (tracer := get_tracer()) is None:
        yield None
        return
    from opentelemetry.trace import SpanKind

    options: dict[str, Any] = {"record_exception": False, "set_status_on_exception": False}
    with tracer.start_as_current_span(name, None, SpanKind[kind], attributes, **options) as span:
        try:
            yield span
        except Exception as error:
            annotate_span(span, getattr(error, "code", None) or type(error).__name__)
            raise


@contextmanager
def trace_model_call(model: str) -> Iterator[list[int]]:
    """Append the input and output token counts to the yielded list."""
    attributes = {
        OPERATION: "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
    }
    with _start_span(f"chat {model}", "CLIENT", attributes) as span:
        yield (token_counts := list[int]())
        if span:
            names = ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")
            span.set_attributes(dict(zip(names, token_counts, strict=True)))


def trace_agent_turn(conversation: str) -> AbstractContextManager[object]:
    attributes = {OPERATION: "invoke_agent", CONVERSATION: conversation}
    return _start_span("invoke_agent", "INTERNAL", attributes)
