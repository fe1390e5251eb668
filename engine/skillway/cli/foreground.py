"""Foreground execution of a run: progress display, signal handling and prompts."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from skillway.cli.inputs import parse_json
from skillway.cli.output import is_interactive, print_note
from skillway.cli.summary import format_command, print_wait, report_result
from skillway.common.errors import UsageError
from skillway.engine import Engine
from skillway.runs.result import Result

#: An `Engine` method with its arguments bound. `run_interactively` adds `accept`.
RunCall = Callable[..., Result]


def can_prompt(arguments: argparse.Namespace) -> bool:
    return is_interactive() and not (arguments.json or arguments.no_prompt)


def run_interactively(start: RunCall, arguments: argparse.Namespace, engine: Engine) -> int:
    """Call `start`, prompt while the run is waiting, print the result and return the exit code."""
    result = run_with_progress(partial(start, accept=arguments.accept), arguments, engine)
    while result.status == "waiting" and can_prompt(arguments):
        try:
            resume = _prompt_decision(result, engine)
            if resume is None:
                break
            result = run_with_progress(partial(resume, accept=arguments.accept), arguments, engine)
        except UsageError as error:
            print_note(f"error: {error.message}", "red")
            result = engine.result(result.run_id, accept=arguments.accept)
    return report_result(result, arguments)


def run_with_progress(start: RunCall, arguments: argparse.Namespace, engine: Engine) -> Result:
    with _cancel_on_signal(arguments, engine):
        if arguments.json or not sys.stderr.isatty():
            return start()

        from skillway.cli.progress import print_steps, show_progress

        with show_progress(engine):
            result = start()
    print_steps(result)
    return result


@contextmanager
def _cancel_on_signal(arguments: argparse.Namespace, engine: Engine) -> Iterator[None]:
    is_cancelling = False

    def handle_signal(signum: int, frame: object) -> None:
        nonlocal is_cancelling
        run_ids = engine.list_active_runs()
        if not run_ids:
            raise KeyboardInterrupt
        if is_cancelling:
            show_cursor = "\x1b[?25h" if sys.stderr.isatty() else ""
            resume_command = format_command(arguments, "resume", run_ids[0])
            message = f"{show_cursor}\nForced exit. To finish cancelling: {resume_command}\n"
            os.write(2, message.encode())
            os._exit(1)
        is_cancelling = True
        os.write(2, b"\nCancelling and cleaning up. Press Ctrl-C again to force exit.\n")
        # The handler may interrupt code that holds the engine's lock, so cancel in a thread.
        threading.Thread(target=engine.request_cancel, daemon=True).start()

    with ExitStack() as stack:
        for signum in (signal.SIGINT, signal.SIGTERM):
            previous_handler = signal.signal(signum, handle_signal)
            stack.callback(signal.signal, signum, previous_handler)
        yield


def _prompt_decision(result: Result, engine: Engine) -> RunCall | None:
    """Return the engine call that submits the operator's decision, or None if they defer it."""
    wait = result.waiting[0]
    print_wait(wait)
    if wait.reason == "approval":
        choice = _prompt_choice("Approve?", "yes", "no")
        approve = partial(engine.approve, result.run_id, wait.step, deny=choice == "no")
        return approve if choice else None
    choice = _prompt_choice("Did it happen?", "done", "failed", "repeat")
    output = None
    if choice == "done" and wait.needs_output:
        output = parse_json(_read_line("Its output, as JSON"), "the output")
    resume = partial(engine.resume, result.run_id)
    return partial(resume, **{choice: {wait.step: output}}) if choice else None


def _read_line(prompt: str) -> str:
    print_note(f"  {prompt}: ", "cyan", end="")
    try:
        return sys.stdin.readline().strip()
    except KeyboardInterrupt:
        return ""


def _prompt_choice(question: str, *choices: str) -> str | None:
    prompt = f"{question} {', '.join(choices)} or later"
    while not "later".startswith(reply := _read_line(prompt).lower()):
        for choice in choices:
            if choice.startswith(reply):
                return choice
    return None
