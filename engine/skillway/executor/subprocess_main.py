"""The program that runs a skill with `isolation="process"`."""

from __future__ import annotations

import asyncio
import logging
import os
import pickle
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

from skillway.common.logs import logger
from skillway.common.packages import mount_package
from skillway.common.threads import DaemonThreadPool
from skillway.executor.errors import to_call_error
from skillway.executor.invocation import Invoker
from skillway.executor.resources import Resources


def _start_parent_watcher() -> None:
    """Fork a watcher that kills the whole group when the engine exits.

    A thread could not do this while a skill holds the GIL.
    """
    if os.fork() == 0:
        os.closerange(1, 1024)
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


class _EngineChannel(logging.Handler):
    """The pipe to the engine. As a handler, it forwards log records for masking there."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe, self._send_lock = pipe, threading.Lock()

    def send_message(self, kind: str, content: Any) -> None:
        with self._send_lock:
            self._pipe.send((kind, content))

    def emit(self, record: logging.LogRecord) -> None:
        self.send_message("log", (record.levelno, record.getMessage()))


async def _serve_calls(pipe: Connection) -> None:
    asyncio.get_running_loop().set_default_executor(threads := DaemonThreadPool())
    engine, resources = _EngineChannel(pipe), Resources()
    logger.addHandler(engine)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    try:
        sys.path[:], packages, pickled_skill = pipe.recv()
        for name, directory in packages.items():
            mount_package(name, directory)
        invoker = Invoker(pickle.loads(pickled_skill), threads)
        await invoker.initialize()
    except Exception as error:
        engine.send_message("error", to_call_error(error))
        return
    engine.send_message("result", None)
    while True:
        try:
            arguments, context = await threads.run_in_thread(pipe.recv)
        except (EOFError, OSError):
            break
        try:
            if context is None:
                engine.send_message("result", await invoker.is_healthy())
                continue
            context.resources, context.mask = resources, str
            context.report_progress = lambda *report: engine.send_message("progress", report[-1])
            output = await invoker.invoke(arguments, context)
            engine.send_message("result", (output, context.incomplete))
        except (Exception, SystemExit) as error:
            engine.send_message("error", to_call_error(error))
    await invoker.shutdown()
    await resources.close()


if __name__ == "__main__":
    _start_parent_watcher()
    os.set_inheritable(int(sys.argv[1]), False)
    asyncio.new_event_loop().run_until_complete(_serve_calls(Connection(int(sys.argv[1]))))
