import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agent.model_stub import ModelStub

WORKFLOW = """
    steps:
      flaky: {skill: count, with: {name: n, fail_until: 3, code: TIMEOUT}, retry: {delay: 0}}
      loop:
        foreach: [NOT_FOUND, NOT_FOUND, UNAVAILABLE]
        steps: {inner: {skill: fail, with: {code: "${{ item }}"}}}
        fallback: [{skill: echo_value}]
"""


def test_stats_report_calls_errors_latency_and_fallback_rate(sample_project):
    sample_project.run(WORKFLOW)
    sample_project.run("fail")
    count_stats, echo_stats, fail_stats = sample_project.engine.stats()
    assert (
        count_stats.skill,
        count_stats.version,
        count_stats.calls,
        count_stats.errors,
        count_stats.fallback_rate,
    ) == ("count", "1.0.0", 3, {"TIMEOUT": 2}, 0)
    assert (
        fail_stats.calls,
        fail_stats.error_rate,
        fail_stats.errors,
        fail_stats.fallback_rate,
    ) == (4, 1, {"NOT_FOUND": 2, "UNAVAILABLE": 2}, 0.75)
    events = sample_project.engine.timeline(sample_project.engine.runs(name="w")[0].run_id)
    durations = sorted(
        event["seconds"] for event in events if event.get("skill") == "echo_value@1.0.0"
    )
    assert (echo_stats.p50, echo_stats.p95) == (durations[1], durations[2])
    assert sample_project.run_cli("stats", "fail", "--json").json == [fail_stats.to_dict()]
    assert "NOT_FOUND 50.0%" in sample_project.run_cli("stats").stdout
    assert sample_project.run_cli("stats", "--since", "1ms", "--json").json == []


def test_opentelemetry_is_not_imported_when_disabled(sample_project):
    script = "import sys, skillway; skillway.Engine().run('echo_value').outputs; print([m for m in sys.modules if 'opentelemetry' in m])"
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=sample_project.directory, text=True
        )
        == "[]\n"
    )


@pytest.fixture
def collector():
    """Yield the URL of an OTLP endpoint and the list of spans that it receives."""
    service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            export_request = service.ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["content-length"]))
            )
            spans.extend(
                s
                for resource in export_request.resource_spans
                for scope in resource.scope_spans
                for s in scope.spans
            )
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", spans
        server.shutdown()


def get_span_path(spans, span):
    parent = next(
        (candidate for candidate in spans if candidate.span_id == span.parent_span_id), None
    )
    return f"{get_span_path(spans, parent)} > {span.name}" if parent else span.name


def test_cli_exports_spans_for_runs_steps_and_model_calls(sample_project, collector, monkeypatch):
    endpoint, spans = collector
    sample_project.write(".env", f"OTEL_EXPORTER_OTLP_ENDPOINT={endpoint}")
    sample_project.write(
        "workflows/w.yaml",
        """
        steps:
          fetch: {skill: fail, fallback: [{value: private text}]}
          write: {skill: llm_write, with: {prompt: "${{ steps.fetch }}"}}
        """,
    )
    with ModelStub(monkeypatch) as server:
        server.replies = ["Written.", "Hello."]
        assert (
            sample_project.run_cli("run", "w").status,
            sample_project.run_cli("ask", "Hello?").status,
        ) == (3, 0)
    assert sorted(get_span_path(spans, span) for span in spans) == [
        "invoke_agent",
        "invoke_agent > chat usual",
        "invoke_workflow w",
        "invoke_workflow w > step fetch",
        "invoke_workflow w > step fetch > execute_tool fail",
        "invoke_workflow w > step write",
        "invoke_workflow w > step write > execute_tool llm_write",
        "invoke_workflow w > step write > execute_tool llm_write > chat usual",
    ]
    attributes_by_span = {
        span.name: {attribute.key: attribute.value.string_value for attribute in span.attributes}
        for span in spans
    }
    assert attributes_by_span["execute_tool fail"]["error.type"] == "UNAVAILABLE"
    assert attributes_by_span["invoke_workflow w"]["skillway.status"] == "degraded"
    assert "private" not in str(spans)


def test_application_tracer_provider_and_parent_span_are_used(sample_project):
    pytest.importorskip("opentelemetry.sdk")
    script = """if True:
        import json, skillway
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(exporter := InMemorySpanExporter()))
        with skillway.Engine() as engine, trace.get_tracer("application").start_as_current_span("application"):
            engine.run("echo_value")
        print(json.dumps([span.context.trace_id for span in exporter.get_finished_spans()]))
        """
    trace_ids = json.loads(
        subprocess.check_output([sys.executable, "-c", script], cwd=sample_project.directory)
    )
    assert (len(trace_ids), len(set(trace_ids))) == (4, 1)
