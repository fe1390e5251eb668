"""Load-test the server on loopback: python benchmarks/server.py [steady | peak | kill]

Each request starts a durable run of five chained steps. Afterwards every accepted run is read from
the store and its output is checked. Memory is read from /proc, so this needs Linux.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from skillway import Engine

SKILLS = """
import asyncio
from skillway import skill

@skill(effect="read")
async def step(n: int, seconds: float) -> int:
    if seconds:
        await asyncio.sleep(seconds)
    return n + 1
"""
STEP_COUNT = 5
CONNECTION_COUNT = 32
KILL_COUNT = 5


def create_project(project_directory):
    references = ["inputs.n", *(f"steps.s{n}" for n in range(STEP_COUNT))]
    steps = {
        f"s{n}": {
            "skill": "step",
            "with": {"n": f"${{{{ {references[n]} }}}}", "seconds": "${{ inputs.seconds }}"},
        }
        for n in range(STEP_COUNT)
    }
    workflow = {
        "inputs": {"n": "integer", "seconds": "number"},
        "steps": steps,
        "outputs": f"${{{{ {references[-1]} }}}}",
    }
    for name, text in {
        "skills/step.py": SKILLS,
        "workflows/five.yaml": json.dumps(workflow),
    }.items():
        (project_directory / name).parent.mkdir()
        (project_directory / name).write_text(text)


def get_rss_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024


class ServerProcess:
    def __init__(self, process):
        self.process = process
        startup_info = json.loads(process.stdout.readline())
        self.port, self.token = int(startup_info["url"].rpartition(":")[2]), startup_info["token"]

    @property
    def rss_megabytes(self):
        return get_rss_megabytes(self.process.pid)

    @property
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    async def start_run(self, connection, run_number, step_seconds):
        """Return the HTTP status. An HTTP client library would use more CPU than the server."""
        reader, writer = connection
        inputs = {"n": run_number, "seconds": step_seconds}
        body = json.dumps({"name": "five", "run_id": f"r{run_number}", "inputs": inputs})
        writer.write(
            f"POST /api/runs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        headers = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
        return int(headers.split()[1])


@contextmanager
def start_server(project_directory):
    """Start the server. On exit, send SIGTERM and wait for it to drain."""
    command = [sys.executable, "-m", "skillway", "serve", "--port", "0", "--json"]
    environment = os.environ | {"SKILLWAY_OWNER_TOKEN": ""}
    with subprocess.Popen(
        command, cwd=project_directory, env=environment, stdout=subprocess.PIPE
    ) as process:
        try:
            yield ServerProcess(process)
        finally:
            process.terminate()


class LoadGenerator:
    def __init__(self):
        self.accepted_numbers, self.rejected_count, self.latencies = [], 0, []
        self._run_numbers = count()

    async def send_requests(self, server, seconds, rate=None, step_seconds=0):
        """With `rate`, latency is measured from the scheduled send time, not the actual one."""
        start_time, request_indexes = time.perf_counter(), count()

        async def run_client():
            connection = await asyncio.open_connection("127.0.0.1", server.port)
            with suppress(ConnectionError, asyncio.IncompleteReadError):
                while (
                    due_offset := next(request_indexes) / rate
                    if rate
                    else time.perf_counter() - start_time
                ) < seconds:
                    await asyncio.sleep(start_time + due_offset - time.perf_counter())
                    run_number = next(self._run_numbers)
                    if await server.start_run(connection, run_number, step_seconds) in (200, 202):
                        self.accepted_numbers.append(run_number)
                        self.latencies.append(time.perf_counter() - start_time - due_offset)
                    else:
                        self.rejected_count += 1
            connection[1].close()

        await asyncio.gather(*(run_client() for _ in range(CONNECTION_COUNT)))
        return time.perf_counter() - start_time

    def verify_results(self, project_directory):
        with Engine(project_directory) as engine:
            results = {run.run_id: run.to_dict()["outputs"] for run in engine.runs(limit=None)}
        lost = [
            run_number
            for run_number in self.accepted_numbers
            if results.get(f"r{run_number}") != run_number + STEP_COUNT
        ]
        accepted_count = len(self.accepted_numbers)
        print(f"  {accepted_count:,} accepted, {self.rejected_count:,} rejected, {len(lost)} lost")
        assert not lost


async def measure_load(project_directory, seconds, rate):
    load, memory_samples = LoadGenerator(), []
    with start_server(project_directory) as server:
        cpu_seconds = server.cpu_seconds
        load_task = asyncio.create_task(load.send_requests(server, seconds, rate))
        while not load_task.done():
            await asyncio.wait([load_task], timeout=10.1)
            memory_samples.append(f"{server.rss_megabytes:.0f}")
        elapsed, cpu_seconds = load_task.result(), server.cpu_seconds - cpu_seconds
    run_count, percentiles = len(load.accepted_numbers), statistics.quantiles(load.latencies, n=100)
    print(f"{run_count / elapsed:.0f} runs a second for {elapsed:.1f} s")
    median_ms, p99_ms = percentiles[49] * 1000, percentiles[98] * 1000
    print(f"  until accepted: median {median_ms:.1f} ms, p99 {p99_ms:.0f} ms")
    cpu_ms = cpu_seconds / run_count * 1000
    print(f"  server's CPU: {cpu_ms:.2f} ms a run; MB every 10 s: {', '.join(memory_samples)}")
    load.verify_results(project_directory)


async def benchmark_steady(project_directory, options):
    await measure_load(project_directory, options.seconds, options.rate)


async def benchmark_peak(project_directory, options):
    (project_directory / "skillway.yaml").write_text(
        "server: {limits: {requests_per_second: 100000}}"
    )
    await measure_load(project_directory, options.seconds, None)


async def benchmark_kill(project_directory, options):
    """Steps take 50 ms here, so that each SIGKILL interrupts many runs."""
    load, interrupted_counts = LoadGenerator(), []
    for kill_index in range(KILL_COUNT):
        with start_server(project_directory) as server:
            asyncio.get_running_loop().call_later(2 + kill_index / 7, server.process.kill)
            await load.send_requests(server, 60, options.rate, step_seconds=0.05)
        with Engine(project_directory) as engine:
            interrupted_counts.append(len(engine.runs(status="interrupted")))
    with start_server(project_directory):
        pass
    print(f"{KILL_COUNT} kills at {options.rate} runs/s interrupted {interrupted_counts} runs")
    load.verify_results(project_directory)


if __name__ == "__main__":
    benchmarks = {"steady": benchmark_steady, "peak": benchmark_peak, "kill": benchmark_kill}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", nargs="?", choices=benchmarks)
    parser.add_argument("--rate", type=int, default=300)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    for name in [arguments.benchmark] if arguments.benchmark else benchmarks:
        with tempfile.TemporaryDirectory() as directory:
            create_project(Path(directory))
            asyncio.run(benchmarks[name](Path(directory), arguments))
