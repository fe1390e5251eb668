"""Time every command and feature through every interface, on small and large inputs.

    python benchmarks/interfaces.py [cli | python | http | mcp | history | catalogue ...]

Prints a Markdown table of median wall times over up to five repeats, after one warm-up; a call that
takes over a second is timed once. Every result is verified. CLI times include Python's startup.
The model is scripted, so `ask` measures only skillway. Needs Linux and the extras `server`, `mcp`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import httpx2
from anyio.from_thread import start_blocking_portal
from interfaces_projects import build_features, create_catalogue_project, create_feature_project
from mcp import Client, StdioServerParameters

from server import get_rss_megabytes, start_server
from skillway import Agent, Engine, ScriptedModel

SCALES = (1, 10)
REPEAT_COUNT = 5
TIME_BUDGET_SECONDS = 1
#: The features whose cost depends on the interface. The Python suite times all features.
INTERFACE_FEATURES = ("three", "chain", "each", "payload")
ENVIRONMENT = {"SKILLWAY_EMBEDDINGS": "none", "PYTHONDONTWRITEBYTECODE": ""}
measurements = {}


def record_measurement(interface, title, value, unit="ms"):
    measurements.setdefault((interface, title, unit), []).append(value)


def time_call(interface, title, function, verify=bool, setup=None, repeat_count=REPEAT_COUNT):
    """Time `function(setup())`, excluding `setup`. `verify` fails by raising or returning False."""
    durations = []
    while len(durations) <= repeat_count and sum(durations) < TIME_BUDGET_SECONDS:
        arguments = [setup()] if setup else []
        start_time = time.perf_counter()
        result = function(*arguments)
        durations.append(time.perf_counter() - start_time)
        assert verify(result) is not False, f"{interface}, {title}: {str(result)[:500]}"
    record_measurement(interface, title, 1000 * statistics.median(durations[1:] or durations))


def has_status(status):
    return lambda result: (
        (result["status"] if isinstance(result, dict) else result.status) == status
    )


def run_cli(project_directory, *arguments, expected_status=0):
    process = subprocess.run(
        [sys.executable, "-m", "skillway", *map(str, arguments)],
        cwd=project_directory,
        capture_output=True,
        text=True,
    )
    assert process.returncode == expected_status, (
        f"{arguments}: {process.stdout[-500:]}{process.stderr[-500:]}"
    )
    return json.loads(process.stdout) if "--json" in arguments else process.stdout + process.stderr


def time_commands(project_directory, cases):
    """Each case is (title, CLI arguments, expected substring of the output)."""
    for title, arguments, expected in cases:
        time_call(
            "command",
            title,
            partial(run_cli, project_directory, *arguments.split()),
            lambda text, expected=expected: expected in text,
        )


def time_runs(interface, run_workflow, scale, names=INTERFACE_FEATURES):
    features_by_name = build_features(scale)
    for name in names:
        feature = features_by_name[name]
        time_call(
            interface,
            f"run: {feature.title}",
            partial(run_workflow, name, feature.inputs or {}),
            feature.verify_result,
        )


def benchmark_cli(project_directory, scale):
    create_feature_project(project_directory, scale)
    skillway, last_step, counter = (
        partial(run_cli, project_directory),
        f"s{100 * scale - 1}",
        count(),
    )

    def run_workflow(name, inputs):
        (project_directory / "inputs.json").write_text(json.dumps(inputs))
        return skillway("run", name, "--inputs", "inputs.json", "--json")

    time_runs("command", run_workflow, scale)
    skillway("run", "chain", "--run-id", "done")
    time_commands(
        project_directory,
        [
            ("--help", "--help", "usage"),
            ("run: a built-in skill", "run calculator expression=6*7", "42"),
            ("run --dry-run, 100 / 1,000 steps", "run chain --dry-run", "chain"),
            ("check, 100 / 1,000 steps", "check chain", ""),
            ("show, 100 / 1,000 steps", "show chain", "chain"),
            ("graph, 100 / 1,000 steps", "graph chain", last_step),
            ("graph --run as SVG, 100 / 1,000 steps", "graph --run done --format svg", last_step),
            ("drill, 20 / 200 steps", "drill drilled", f"s{20 * scale - 1}"),
            ("test, 10 / 100 cases", "test three", str(10 * scale)),
            ("runs show, 100 / 1,000 steps", "runs show done", last_step),
            ("runs export, 100 / 1,000 steps", "runs export done", "expect"),
            ("rerun, 100 / 1,000 steps", "rerun done", str(100 * scale)),
        ],
    )
    time_call("command", "init", lambda: skillway("init", f"new{next(counter)}"))
    time_call(
        "command",
        "export, 100 / 1,000 steps",
        lambda: skillway("export", "chain", f"out{next(counter)}"),
    )
    with Engine(project_directory) as engine:
        for subcommand, arguments, status, exit_status in (
            ("approve", ["ask"], "ok", 0),
            ("resume", [], "waiting", 4),
            ("cancel", [], "cancelled", 1),
        ):

            def submit_decision(
                run_id, subcommand=subcommand, arguments=arguments, exit_status=exit_status
            ):
                return skillway(
                    subcommand, run_id, *arguments, "--json", expected_status=exit_status
                )

            time_call(
                "command",
                f"{subcommand} after 100 / 1,000 steps",
                submit_decision,
                has_status(status),
                lambda: engine.run("approval").run_id,
            )


def benchmark_python(project_directory, scale):
    create_feature_project(project_directory, scale)
    time_python, step_count = partial(time_call, "Python"), 100 * scale
    with Engine(project_directory) as engine:
        time_runs("Python", lambda *call: engine.run(*call).to_dict(), scale, build_features(scale))
        completed_id = engine.run("chain").run_id
        time_python(
            "drill, 20 / 200 steps",
            lambda: engine.drill("drilled"),
            lambda rows: len(rows) == 20 * scale,
        )
        time_python("graph, 100 / 1,000 steps", lambda: engine.graph("chain"))
        time_python(
            "result, 100 / 1,000 steps", lambda: engine.result(completed_id).outputs == step_count
        )
        time_python(
            "timeline, 100 / 1,000 steps",
            lambda: len(list(engine.timeline(completed_id))) >= step_count,
        )
        time_python(
            "rerun, 100 / 1,000 steps", lambda: engine.rerun(completed_id).outputs == step_count
        )
        time_python(
            "approve after 100 / 1,000 steps",
            lambda run_id: engine.approve(run_id, "ask"),
            has_status("ok"),
            lambda: engine.run("approval").run_id,
        )


@contextmanager
def open_http_client(project_directory):
    """Yield a function that sends a POST request if it is passed a body, and a GET otherwise."""
    with start_server(project_directory) as server:
        headers = {"Authorization": f"Bearer {server.token}"}
        with httpx2.Client(
            base_url=f"http://127.0.0.1:{server.port}/api",
            headers=headers,
            timeout=300,
            trust_env=False,
        ) as client:

            def send_request(path, **body):
                response = client.request(
                    "POST" if body else "GET", path, json=body or None
                ).raise_for_status()
                return (
                    response.json() if "json" in response.headers["content-type"] else response.text
                )

            yield send_request


def time_requests(send_request, cases):
    """Each case is (title, URL path, expected substring of the response)."""
    for title, path, expected in cases:
        time_call(
            "HTTP",
            title,
            partial(send_request, path),
            lambda result, expected=expected: expected in str(result),
        )


def benchmark_http(project_directory, scale):
    create_feature_project(project_directory, scale)
    last_step = f"s{100 * scale - 1}"
    with open_http_client(project_directory) as send_request:

        def run_workflow(name, inputs=None):
            return send_request("/runs?wait=300", name=name, inputs=inputs or {})

        time_runs("HTTP", run_workflow, scale)
        run_url = f"/runs/{run_workflow('chain')['run_id']}"
        time_requests(
            send_request,
            [
                ("graph, 100 / 1,000 steps", "/catalogue/chain/graph", last_step),
                ("drill, 20 / 200 steps", "/catalogue/drilled/drill", f"s{20 * scale - 1}"),
                *(
                    (
                        f"a run's {resource or 'result'}, 100 / 1,000 steps",
                        f"{run_url}/{resource}".rstrip("/"),
                        last_step,
                    )
                    for resource in ("", "graph", "timeline", "events")
                ),
            ],
        )
        text = (project_directory / "workflows/chain.yaml").read_text()
        time_call(
            "HTTP",
            "check of text, 100 / 1,000 steps",
            # Vary the text, because identical text would hit the server's cache.
            lambda: send_request("/check", yaml=f"{text}# {time.time_ns()}"),
            lambda findings: "'error'" not in str(findings),
        )
        time_call(
            "HTTP",
            "approve after 100 / 1,000 steps",
            lambda run_id: send_request(f"/runs/{run_id}/approve?wait=300", step="ask"),
            has_status("ok"),
            lambda: run_workflow("approval")["run_id"],
        )


@contextmanager
def open_mcp_client(project_directory, tool_mode):
    """Yield the tool names, and a function that calls a tool over stdio."""
    arguments = ["-m", "skillway", "mcp", "--project", str(project_directory), "--tools", tool_mode]
    client = Client(StdioServerParameters(command=sys.executable, args=arguments, env=ENVIRONMENT))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        names = [tool.name for tool in portal.call(client.list_tools).tools]
        yield names, lambda *call: portal.call(client.call_tool, *call).structured_content


def benchmark_mcp(project_directory, scale):
    create_feature_project(project_directory, scale)
    with open_mcp_client(project_directory, "each") as (_, run_workflow):
        time_runs("MCP", run_workflow, scale)


def benchmark_history(project_directory, scale):
    create_feature_project(project_directory, 1)
    run_count, size_label = 1000 * scale, "1,000 / 10,000 runs"
    with Engine(project_directory) as engine:
        for _ in range(100):
            engine.run("three")
        initial_megabytes, start_time = get_rss_megabytes(os.getpid()), time.perf_counter()
        for _ in range(run_count):
            assert engine.run("three").outputs == 3
        record_measurement(
            "Python", f"{size_label} in one engine", 1000 * (time.perf_counter() - start_time)
        )
        record_measurement(
            "Python",
            "memory gained over them",
            get_rss_megabytes(os.getpid()) - initial_megabytes,
            "MiB",
        )
    cases = [
        ("runs", "three"),
        ("runs --status failed", ""),
        ("stats", "step"),
        ("audit", "three"),
        ("run three", "3"),
    ]
    time_commands(
        project_directory,
        [
            (f"{arguments}, {size_label} stored", arguments, expected)
            for arguments, expected in cases
        ],
    )
    with open_http_client(project_directory) as send_request:
        cases = [("/runs", "three"), ("/inbox", ""), ("/stats", "step"), ("/audit", "three")]
        time_requests(
            send_request,
            [(f"{path}, {size_label} stored", path, expected) for path, expected in cases],
        )
    prune = partial(run_cli, project_directory, "runs", "prune", "--older-than", "1ms")
    time_call("command", f"runs prune, {size_label} stored", prune, repeat_count=0)
    assert run_cli(project_directory, "runs", "--json") == []


def benchmark_catalogue(project_directory, scale):
    size, size_label = {1: 5, 10: 500}[scale], "5 / 500 skills and workflows"
    create_catalogue_project(project_directory, size)
    last_skill = f"figure_{size - 1}"
    time_call(
        "command",
        f"the first list, {size_label}",
        partial(run_cli, project_directory, "list"),
        lambda text: last_skill in text,
        repeat_count=0,
    )
    cases = [
        ("list", last_skill),
        ("run w1", "2"),
        ("run figure_1 n=1", "2"),
        ("show w1", "figure 1"),
        ("find figure 3", "figure_3"),
        ("check", ""),
        ("schema", last_skill),
        ("disable w2", "w2"),
        ("enable w2", "nothing"),
        ("reload", ""),
        ("conversations", ""),
    ]
    time_commands(
        project_directory,
        [(f"{arguments}, {size_label}", arguments, expected) for arguments, expected in cases],
    )
    with Engine(project_directory) as engine:

        def ask_agent(model):
            return Agent(engine, model).ask("Work out figure 3 from 1").results[0].outputs

        script = [ScriptedModel.call("figure_3", n=1), "It is 4."]
        time_call("Python", f"run, {size_label}", lambda: engine.run("w1").outputs == 2)
        time_call("Python", f"find, {size_label}", lambda: engine.find("figure 3"))
        time_call("Python", f"doctor, {size_label}", engine.doctor)
        time_call(
            "Python",
            f"ask, {size_label}",
            ask_agent,
            {"value": 4}.__eq__,
            lambda: ScriptedModel(script),
        )

    def serve_and_run():
        with open_http_client(project_directory) as send_request:
            return send_request("/runs?wait=30", name="w1")["outputs"] == 2

    def list_tools():
        with open_mcp_client(project_directory, "search") as (names, _):
            return "find" in names

    time_call("HTTP", f"start, run and stop, {size_label}", serve_and_run)
    with open_http_client(project_directory) as send_request:
        cases = [
            ("/catalogue", last_skill),
            ("/catalogue?q=figure+3", "figure_3"),
            ("/findings", ""),
        ]
        time_requests(
            send_request, [(f"{path}, {size_label}", path, expected) for path, expected in cases]
        )
    time_call("MCP", f"start, list and stop, {size_label}", list_tools)
    with open_mcp_client(project_directory, "search") as (_, call_tool):
        time_call(
            "MCP",
            f"find, {size_label}",
            lambda: "figure_3" in str(call_tool("find", {"query": "figure 3"})),
        )
        time_call(
            "MCP", f"run, {size_label}", lambda: call_tool("run", {"name": "w1"})["outputs"] == 2
        )


SUITES = {
    "history": benchmark_history,
    "cli": benchmark_cli,
    "python": benchmark_python,
    "http": benchmark_http,
    "mcp": benchmark_mcp,
    "catalogue": benchmark_catalogue,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"unknown suite {min(unknown)}; choose from {', '.join(SUITES)}")
    os.environ.update(ENVIRONMENT)
    sys.dont_write_bytecode = False
    print("| interface | work | small | large | large / small |\n|---|---|---|---|---|")
    for suite in suites:
        measurements.clear()
        for scale in SCALES:
            with tempfile.TemporaryDirectory() as project_directory:
                SUITES[suite](Path(project_directory), scale)
        for (interface, title, unit), (small, large) in measurements.items():
            cells = [f"{value:,.{1 if value < 10 else 0}f} {unit}" for value in (small, large)]
            growth = f"{large / small:.1f}" if unit == "ms" else ""
            print("|", " | ".join([interface, title, *cells, growth]), "|", flush=True)
    print(f"\nAt a load of {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
