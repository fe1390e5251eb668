"""A temporary project, operated through the Python API or the command line."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from skillway import Engine

ROOT = Path(__file__).parents[1]
SHARED_DIRECTORY = ROOT.parent / "shared"
CLI_COMMAND = [sys.executable, "-m", "skillway"]


@dataclass
class CliResult:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Project:
    def __init__(self, directory):
        self.directory = directory
        self._engine = None
        self._processes = []

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    @property
    def engine(self):
        """Created on first use: write settings and skills before that, or call `reopen`."""
        self._engine = self._engine or Engine(self.directory)
        return self._engine

    def reopen(self):
        if self._engine:
            self._engine.close()
        self._engine = None
        return self.engine

    def run(self, workflow, inputs=None, **options):
        """Run `workflow`, which is a name or YAML text. Text is saved as the workflow `w`."""
        if ":" in workflow:
            self.write("workflows/w.yaml", workflow)
            workflow = "w"
        return self.engine.run(workflow, inputs, **options)

    def read_calls(self):
        log = self.directory / "calls.log"
        return log.read_text().splitlines() if log.exists() else []

    def start(self, *arguments, env=None, **options):
        """Start the CLI in a subprocess, and return it without waiting."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*CLI_COMMAND, *map(str, arguments)],
            cwd=self.directory,
            env=os.environ | (env or {}),
            text=True,
            **pipes | options,
        )
        self._processes.append(process)
        return process

    def run_cli(self, *arguments, **options):
        return wait_for_exit(self.start(*arguments, **options))

    def close(self):
        for process in self._processes:
            if process.returncode is None:
                process.kill()
                process.communicate()
        if self._engine:
            self._engine.close()


def wait_for_exit(process):
    stdout, stderr = process.communicate(timeout=120)
    return CliResult(process.returncode, stdout, stderr)


def wait_until(condition, timeout=60):
    """Poll `condition` and return its first truthy value. `timeout` only prevents a hang."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.01)
    return value
