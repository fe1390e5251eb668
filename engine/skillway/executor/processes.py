"""Warm processes for skills with `isolation="process"`. Each runs `subprocess_main`."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from multiprocessing import Pipe
from typing import Any

import cloudpickle

from skillway.authoring.skill import SkillDeclaration
from skillway.common.errors import SkillError
from skillway.common.packages import get_mounted_packages
from skillway.common.values import JsonObject
from skillway.executor.call_context import CallContext
from skillway.executor.errors import CallError
from skillway.interpreter.provenance import restore_provenance

#: The variables that any program needs. A skill sees no other variable unless it declares it.
_INHERITED_VARIABLES = re.compile(
    r"PATH|HOME|USER|LANG|TZ|TMPDIR|SSL_CERT_(FILE|DIR)|(LC_|PYTHON|LD_LIBRARY|DYLD_).*"
)
_COMMAND = (sys.executable, "-P", "-m", "skillway.executor.subprocess_main")
_START_TIMEOUT = 120
_STOP_TIMEOUT = 5


class SkillProcess:
    """One process, in a group of its own, that serves one skill. Its methods block."""

    def __init__(self, declaration: SkillDeclaration, env: Mapping[str, str]) -> None:
        self.env, self._name = env, declaration.name
        try:
            pickled_skill = cloudpickle.dumps(declaration)
        except Exception as error:
            message = f"{self._name} cannot be sent to another process: {error}"
            raise SkillError("INTERNAL", message) from None
        inherited = {k: v for k, v in os.environ.items() if _INHERITED_VARIABLES.fullmatch(k)}
        self._pipe, child_pipe = Pipe()
        with child_pipe:
            # When the process's standard input closes, its process group is killed.
            self._process = subprocess.Popen(
                [*_COMMAND, str(child_pipe.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[child_pipe.fileno()],
                env=inherited | dict(env),
                start_new_session=True,
            )
        try:
            self._send_request((sys.path, get_mounted_packages(), pickled_skill), _START_TIMEOUT)
        except BaseException:
            self.stop(0)
            raise

    @property
    def is_alive(self) -> bool:
        return not self._pipe.closed and self._process.poll() is None

    def call_skill(self, arguments: JsonObject, context: CallContext) -> Any:
        notes = context.provenance.list_notes()
        provenance = restore_provenance(context.confidence, context.degradations, notes)
        unset: dict[str, Any] = dict.fromkeys(("artifacts", "resources", "mask", "report_progress"))
        portable = replace(context, provenance=provenance, **unset)
        # Allocated here, so that they can be removed after the process has been killed.
        portable.workdir, portable.artifact_directory = context.workdir, context.artifact_directory
        output, context.incomplete = self._send_request((arguments, portable), None, context)
        return output

    def is_healthy(self, timeout: float) -> bool:
        return bool(self._send_request((None, None), timeout))

    def _send_request(
        self, request: Any, timeout: float | None, context: CallContext | None = None
    ) -> Any:
        with contextlib.suppress(EOFError, OSError):
            self._pipe.send(request)
            while self._has_message(timeout):
                kind, content = self._pipe.recv()
                if kind == "result":
                    return content
                if kind == "error":
                    raise content
                if context and kind == "progress":
                    context.progress(*content)
                elif context:
                    context.log.log(content[0], "%s", content[1])
        raise CallError("INTERNAL", f"the process of {self._name} {self._describe_exit()}")

    def _has_message(self, timeout: float | None) -> bool:
        # A child of a crashed process may hold the pipe open, so EOF is not a reliable signal.
        elapsed = 0.0
        while not self._pipe.poll(0.2):
            elapsed += 0.2
            if self._process.poll() is not None or (timeout and elapsed > timeout):
                return False
        return True

    def _describe_exit(self) -> str:
        self.stop(1)
        code = self._process.returncode
        return f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"

    def kill(self) -> None:
        """Kill it and its children. This does not block."""
        if self._process.stdin and not self._process.stdin.closed:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self, timeout: float = _STOP_TIMEOUT) -> None:
        self._pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        self.kill()
        self._process.communicate()
