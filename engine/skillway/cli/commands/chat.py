from __future__ import annotations

import argparse
import sys

from skillway.cli.commands.ask import CONVERSATION_OPTIONS, ChatSession
from skillway.cli.output import is_interactive, print_note
from skillway.common.errors import UsageError
from skillway.engine import Engine

ARGUMENTS = CONVERSATION_OPTIONS


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    """Send each line of stdin as a request. Return the exit code of the last one."""
    session = ChatSession(arguments, engine, streaming=True)
    heading = f"Conversation {session.conversation.id} with {session.agent.model.name}."
    print_note(f"{heading} /new starts another, and /exit or Ctrl-D ends it.", "dim")
    exit_code = 0
    while (request := _read_request()) not in ("/exit", "/quit"):
        if request == "/new":
            session.open_conversation(None)
            print_note(f"Conversation {session.conversation.id}.", "dim")
        elif request:
            try:
                exit_code = session.send_request(request)
            except UsageError as error:
                print_note(f"error: {error.message}", "red")
                exit_code = 2
            except KeyboardInterrupt:
                engine.request_cancel()
                if not is_interactive():
                    raise
                print_note("\nStopped.")
    return exit_code


def _read_request() -> str:
    if is_interactive():
        print_note("> ", "cyan", end="")
    return (sys.stdin.readline() or "/exit").strip()
