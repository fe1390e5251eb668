"""Measure the engine's overhead: python benchmarks/engine_cost.py [steps | scale | history]

Steps are no-op `read` skills, called through the public Engine. Every result is verified.
"""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from skillway import Engine

SKILLS = """
import os, signal
from skillway import skill

@skill(effect="read")
async def step_async(n: int) -> int:
    if n == KILL_AT:
        os.kill(os.getpid(), signal.SIGKILL)
    return n + 1

@skill(effect="read")
def step_sync(n: int) -> int:
    return n + 1

KILL_AT = int(os.environ.get("KILL_AT", -1))
"""
FOREACH = """
inputs: {count: integer}
steps:
  each:
    foreach: ${{ range(inputs.count) }}
    skill: step_async
    with: {n: "${{ item }}"}
outputs: ${{ steps.each | last }}
"""


def build_chain(skill, length):
    steps = {"s0": {"skill": skill, "with": {"n": 0}}}
    for n in range(1, length):
        steps[f"s{n}"] = {"skill": skill, "with": {"n": f"${{{{ steps.s{n - 1} }}}}"}}
    return json.dumps({"steps": steps, "outputs": f"${{{{ steps.s{length - 1} }}}}"}, indent=1)


def create_project(project_directory):
    files = {
        "skills/steps.py": SKILLS,
        "workflows/chain_async.yaml": build_chain("step_async", 1000),
        "workflows/chain_sync.yaml": build_chain("step_sync", 1000),
        "workflows/three.yaml": build_chain("step_async", 3),
        "workflows/each.yaml": FOREACH,
    }
    for name, text in files.items():
        (project_directory / name).parent.mkdir(exist_ok=True)
        (project_directory / name).write_text(text)


def measure_min_seconds(function, repeat_count):
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def run_cli(project_directory, *arguments, **environment):
    """Run the CLI and return (stdout, exit code, seconds, peak memory in MB)."""
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "skillway", *arguments],
        cwd=project_directory,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    return output, os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss / 1024


def benchmark_steps(project_directory):
    for durable in (True, False):
        with Engine(project_directory, durable=durable) as engine:
            for name, inputs in (
                ("chain_async", {}),
                ("chain_sync", {}),
                ("each", {"count": 1000}),
            ):

                def run_workflow(engine=engine, name=name, inputs=inputs):
                    assert engine.run(name, inputs).outputs == 1000

                mode = "durable" if durable else "in memory"
                seconds = measure_min_seconds(run_workflow, 15)
                print(f"{name}, {mode}: {seconds * 1000:.0f} µs a step")
            seconds = measure_min_seconds(lambda engine=engine: engine.run("three").outputs, 500)
            print(f"three steps, {mode}: {seconds * 1e6:.0f} µs a run")
    for arguments in (["--help"], ["run", "three"], ["check", "chain_async"], ["list"]):
        results = [run_cli(project_directory, *arguments) for _ in range(5)]
        assert {status for _, status, _, _ in results} == {0}
        seconds = min(result[2] for result in results)
        print(f"skillway {' '.join(arguments)}: {seconds * 1000:.0f} ms")


def benchmark_scale(project_directory):
    for count in (10_000, 100_000):
        arguments = ["run", "each", f"count={count}", "--json"]
        output, _, seconds, peak_megabytes = run_cli(project_directory, *arguments)
        assert json.loads(output)["outputs"] == count
        print(f"foreach of {count:,}: {seconds:.1f} s, {peak_megabytes:.0f} MB")
        killed = run_cli(
            project_directory, *arguments, "--run-id", f"r{count}", KILL_AT=str(count * 9 // 10)
        )
        assert killed[1] == -signal.SIGKILL
        output, _, seconds, peak_megabytes = run_cli(
            project_directory, "resume", f"r{count}", "--json"
        )
        assert json.loads(output)["outputs"] == count
        print(f"  resumed after a kill at 90%: {seconds:.1f} s, {peak_megabytes:.0f} MB")


def benchmark_history(project_directory):
    with Engine(project_directory) as engine:
        for run_count in (100, 100_000):
            with closing(sqlite3.connect(engine.store.database.path)) as store:
                engine.run("three")
                stored_count = store.execute("SELECT count(*) FROM runs").fetchone()[0]
                for _ in range(run_count - stored_count):
                    engine.run("three")
            for arguments in ([], ["--status", "failed"], ["--name", "each"], ["--since", "1ms"]):
                seconds = min(run_cli(project_directory, "runs", *arguments)[2] for _ in range(5))
                command = " ".join(["runs", *arguments])
                print(f"{run_count:,} runs stored, {command}: {seconds * 1000:.0f} ms")


if __name__ == "__main__":
    benchmarks = {"steps": benchmark_steps, "scale": benchmark_scale, "history": benchmark_history}
    for benchmark_name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as directory:
            create_project(Path(directory))
            benchmarks[benchmark_name](Path(directory))
