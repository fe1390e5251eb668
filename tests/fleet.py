"""A Temporal development server, and projects that use it as their backend."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from skillway import Engine
from support import ROOT, Project, wait_until


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_temporal_server():
    pytest.importorskip("temporalio", reason="the temporal extra is not installed")
    if not shutil.which("temporal"):
        pytest.skip("the Temporal command line (conda-forge: temporalio-cli) is not on PATH")
    port = find_free_port()
    command = ["temporal", "server", "start-dev", "--headless"]
    command += ["--ip", "127.0.0.1", "--port", str(port)]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    # By default, every timer takes at least a second.
    command += ["--dynamic-config-value", 'history.timerProcessorMaxTimeShift="20ms"']
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert any("Server:" in line for line in server.stdout)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def replay_histories(histories, directory):
    """Return each history's replay failure, or None. `directory` is that of their project.

    Replay runs in a subprocess with another hash seed, which exposes any reliance on set order.
    """
    output = subprocess.check_output(
        [sys.executable, ROOT / "tests/replay_histories.py"],
        input=json.dumps(histories),
        cwd=directory,
        env=os.environ | {"PYTHONHASHSEED": "1"},
        text=True,
        timeout=300,
    )
    # The Temporal SDK also logs to stdout.
    return json.loads(output.splitlines()[-1])


class TemporalProject(Project):
    """A project on Temporal. Its worker is a second engine, which runs in a thread."""

    def __init__(self, directory, address, monkeypatch):
        super().__init__(directory)
        self.queue = f"test-{os.urandom(4).hex()}"
        monkeypatch.setenv("SKILLWAY_TEMPORAL", address)
        monkeypatch.setenv("SKILLWAY_TEMPORAL_QUEUE", self.queue)
        self.starts_worker, self._worker = True, None

    def _ensure_worker(self):
        if self.starts_worker and not self._worker:
            self._worker, ready = Engine(self.directory), threading.Event()
            # Each domain of built-in skills has a task queue, which these tests need not poll.
            builtin_domains = {signature.domain for signature in self._worker.catalogue()} - {""}
            options = {"without_domains": builtin_domains, "on_ready": lambda _: ready.set()}
            threading.Thread(target=self._worker.run_worker, kwargs=options, daemon=True).start()
            wait_until(ready.is_set)

    @property
    def engine(self):
        self._ensure_worker()
        return super().engine

    def reopen(self):
        self._stop_worker()
        return super().reopen()

    def start(self, *arguments, **options):
        self._ensure_worker()
        return super().start(*arguments, **options)

    def fetch_histories(self):
        """Return the history of every workflow on this task queue, including parts and leases."""
        from temporalio.client import Client

        async def fetch_all():
            client = await Client.connect(os.environ["SKILLWAY_TEMPORAL"])
            executions = client.list_workflows(f'TaskQueue = "{self.queue}"')
            return [history async for history in executions.map_histories()]

        return asyncio.run(fetch_all())

    def _stop_worker(self):
        if self._worker:
            self._worker.close()
        self._worker = None

    def close(self):
        super().close()
        self._stop_worker()


class Fleet:
    """A caller and worker processes with separate project directories and one shared store."""

    def __init__(self, directory, address, monkeypatch):
        self._directory, self._files = directory, {}
        self.machines = []
        self.caller = TemporalProject(directory / "caller", address, monkeypatch)
        self.caller.starts_worker = False
        self.machines.append(self.caller)
        monkeypatch.setenv("SKILLWAY_STORE", str(directory / "store"))
        # The sample skills use the caller's call log on every machine.
        skills = (ROOT / "tests/sample_skills.py").read_text()
        self.write(
            "skills/sample.py",
            skills.replace("Path(__file__).parents[1]", f"Path({str(self.caller.directory)!r})"),
        )
        self.write("skillway.yaml", "temporal: {heartbeat: 2s}")

    def write(self, name, text):
        """Write the file on every machine, including workers that start later."""
        self._files[name] = text
        for machine in self.machines:
            machine.write(name, text)

    def start_worker(self, *options, **variables):
        machine = Project(self._directory / f"worker{len(self.machines)}")
        self.machines.append(machine)
        for name, text in self._files.items():
            machine.write(name, text)
        machine.process = machine.start("worker", *options, env=variables)
        assert "ready" in (line := machine.process.stderr.readline()), line
        return machine

    def close(self):
        for machine in self.machines:
            machine.close()
