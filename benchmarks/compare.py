"""Compare skillway with its peers in a Markdown table: make bench, or compare.py [WORKLOAD ...]

Each framework runs each workload in a separate process and directory. Building the graph and one
warm-up run are untimed; the timed rounds are then interleaved across frameworks. The reported value
is the median wall time, and every result is verified. peers/ implements the workloads for each
framework. A peer may implement a chain as a loop if that is faster.
"""

import argparse
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
#: A peer whose warm-up run exceeds this is killed, and this value is reported as a lower bound.
RUN_TIMEOUT_SECONDS = 8
BUILD_TIMEOUT_SECONDS = 120
ENVIRONMENT = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "HAMILTON_TELEMETRY_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    # Enable bytecode caching for every framework, as for installed packages.
    "PYTHONDONTWRITEBYTECODE": "",
}
DURABLE_PEERS = ("DBOS", "LangGraph", "Agent Framework")
IN_MEMORY_PEERS = (
    "LangGraph",
    "Agent Framework",
    "pydantic-graph",
    "Haystack",
    "pypyr",
    "Hamilton",
)
PEERS = tuple(dict.fromkeys(DURABLE_PEERS + IN_MEMORY_PEERS))


@dataclass(frozen=True)
class Workload:
    title: str
    builder_name: str
    size: int
    #: The unit of the reported time: "step", "item", "run" or "process".
    unit: str
    #: The peer that the target refers to, and the minimum speedup over it.
    baseline_peer: str
    target_speedup: int

    @property
    def peers(self):
        return DURABLE_PEERS if self.builder_name.startswith("build_durable") else IN_MEMORY_PEERS

    def format_time(self, seconds):
        unit_seconds = seconds / self.size if self.unit in ("step", "item") else seconds
        if self.unit in ("run", "process"):
            return f"{unit_seconds * 1e3:,.{2 if unit_seconds < 0.01 else 0}f} ms"
        return f"{unit_seconds * 1e6:,.{1 if unit_seconds < 1e-4 else 0}f} µs"


WORKLOADS = {
    "chain": Workload(
        "Durable chain of 1,000 async steps", "build_durable_chain", 1000, "step", "DBOS", 12
    ),
    "sync-chain": Workload(
        "The same with sync functions", "build_durable_sync_chain", 1000, "step", "DBOS", 6
    ),
    "foreach": Workload(
        "Durable foreach of 1,000", "build_durable_foreach", 1000, "item", "LangGraph", 8
    ),
    "long-foreach": Workload(
        "Durable foreach of 10,000", "build_durable_foreach", 10_000, "item", "LangGraph", 8
    ),
    "diamond": Workload(
        "Durable five-step diamond", "build_durable_diamond", 5, "run", "Agent Framework", 6
    ),
    "waits": Workload(
        "1,000 parallel 50 ms waits, durable", "build_durable_waits", 1000, "run", "LangGraph", 5
    ),
    "memory-chain": Workload(
        "In-memory chain of 1,000", "build_memory_chain", 1000, "step", "pydantic-graph", 4
    ),
    "memory-foreach": Workload(
        "In-memory foreach of 1,000", "build_memory_foreach", 1000, "item", "Haystack", 3
    ),
    "process": Workload(
        "Start, three durable steps, exit", "build_durable_chain", 3, "process", "DBOS", 3
    ),
}


class FrameworkRunner:
    def __init__(self, name, python, workload, stack):
        module = "with_" + name.lower().replace(" ", "_").replace("-", "_")
        self.name, self.durations, self.timed_out = name, [], False
        self._command = [
            python,
            BENCHMARK_DIRECTORY / "peers/worker.py",
            module,
            workload.builder_name,
            str(workload.size),
        ]
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        self._options = {"cwd": directory, "env": os.environ | ENVIRONMENT}
        self._worker = None
        if workload.unit != "process":
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            self._worker = stack.enter_context(
                subprocess.Popen(self._command, **pipes, **self._options)
            )
            stack.callback(self._worker.kill)

    def warm_up(self):
        if self._worker and not self._read_line(BUILD_TIMEOUT_SECONDS):
            sys.exit(f"{self.name} did not build its graph in {BUILD_TIMEOUT_SECONDS} s")
        self.run_round(BUILD_TIMEOUT_SECONDS if self.name == "skillway" else RUN_TIMEOUT_SECONDS)
        self.durations.clear()

    def run_round(self, timeout=None):
        if self._worker is None:
            start_time = time.perf_counter()
            subprocess.run([*self._command, "once"], check=True, **self._options)
            self.durations.append(time.perf_counter() - start_time)
        elif not self.timed_out:
            self._worker.stdin.write(b"\n")
            if line := self._read_line(timeout):
                self.durations.append(float(line))
            else:
                self.timed_out = True
                self._worker.kill()

    def _read_line(self, timeout):
        if not select.select([self._worker.stdout], [], [], timeout)[0]:
            return None
        return self._worker.stdout.readline() or sys.exit(f"{self.name} failed")

    @property
    def seconds(self):
        return RUN_TIMEOUT_SECONDS if self.timed_out else statistics.median(self.durations)

    @property
    def bound_prefix(self):
        return "> " if self.timed_out else ""


def measure_workload(workload, interpreters, round_count):
    with ExitStack() as stack:
        runners = []
        for name, python in interpreters.items():
            runners.append(FrameworkRunner(name, python, workload, stack))
            runners[-1].warm_up()
        for _ in range(round_count):
            for runner in runners:
                runner.run_round()
    return {runner.name: runner for runner in runners}


def build_row(workload, runners):
    times = {
        name: runner.bound_prefix + workload.format_time(runner.seconds)
        for name, runner in runners.items()
    }
    cells = [f"{workload.title}, per {workload.unit}", times["skillway"]]
    skillway = runners.pop("skillway")
    if not runners:
        return cells

    def format_speedup(peer):
        return f"{peer.bound_prefix}{peer.seconds / skillway.seconds:.1f}x {peer.name}"

    fastest_peer = min(runners.values(), key=lambda peer: peer.seconds)
    cells += [times.get(name, "") for name in PEERS]
    return [
        *cells,
        format_speedup(fastest_peer),
        format_speedup(runners[workload.baseline_peer]),
        f"{workload.target_speedup}x",
    ]


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--only-skillway", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--peers-python", type=Path, default=BENCHMARK_DIRECTORY.parent / ".venv-peers/bin/python"
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}; choose from {', '.join(WORKLOADS)}")
    if not options.only_skillway and not options.peers_python.exists():
        parser.error(f"{options.peers_python} is missing; `make bench` installs the peers")

    header = ["workload", "skillway"]
    if not options.only_skillway:
        header += [*PEERS, "against the best", "against the goal's peer", "goal"]
    print_row(header)
    print_row(["---"] * len(header))
    for name in options.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        peers = () if options.only_skillway else workload.peers
        interpreters = {"skillway": sys.executable} | dict.fromkeys(
            peers, options.peers_python.absolute()
        )
        print_row(build_row(workload, measure_workload(workload, interpreters, options.rounds)))
    load = f"{os.getloadavg()[1]:.1f} on {os.cpu_count()} cores"
    print(f"\nMedians of {options.rounds} rounds, at a load of {load}.")


if __name__ == "__main__":
    main()
