from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial

from skillway.agent.agent import Agent
from skillway.agent.history import truncate_json
from skillway.agent.planning import Plan
from skillway.agent.reply import Reply
from skillway.cli.foreground import can_prompt, run_interactively
from skillway.cli.options import CALLER_OPTIONS, RUN_OPTIONS, Argument, parse_model_caller
from skillway.cli.output import print_json, print_model_wait, print_note, print_result
from skillway.cli.summary import print_status
from skillway.common.confidence import parse_confidence
from skillway.common.errors import UsageError
from skillway.engine import Engine
from skillway.models.model import minify_json

MAX_VALUE_WIDTH = 300
CONVERSATION_OPTIONS = [
    Argument("--conversation", metavar="ID", help="continue this one, or start it"),
    *CALLER_OPTIONS,
    *RUN_OPTIONS,
]
ARGUMENTS = [Argument("request", metavar="REQUEST", nargs="+"), *CONVERSATION_OPTIONS]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    session = ChatSession(arguments, engine, streaming=False)
    return session.send_request(" ".join(arguments.request))


class ChatSession:
    """Sends requests to the agent, prints its replies and prompts for operator decisions."""

    def __init__(self, arguments: argparse.Namespace, engine: Engine, *, streaming: bool) -> None:
        self._arguments, self._engine = arguments, engine
        self._streaming = streaming and not arguments.json
        self._interactive = can_prompt(arguments)
        self.agent = Agent(engine)
        try:
            self._min_confidence = parse_confidence(arguments.accept)
        except ValueError as error:
            raise UsageError(f"accept: {error}") from None
        self.open_conversation(arguments.conversation)

    def open_conversation(self, conversation_id: str | None) -> None:
        caller = parse_model_caller(self._arguments, self._engine)
        self.conversation = self.agent.conversation(conversation_id, caller=caller)

    def send_request(self, request: str) -> int:
        """Send `request`, resume after each decision, and return the exit code."""
        reply = self._print_reply(partial(self.conversation.ask, request))
        while reply.status == "waiting" and self._interactive and self._resolve_waits(reply):
            reply = self._print_reply(self.conversation.resume)
        if reply.status == "degraded" and reply.confidence >= self._min_confidence:
            return 0
        return {"ok": 0, "degraded": 3, "waiting": 4}.get(reply.status, 1)

    def _print_reply(self, get_reply: Callable[..., Reply]) -> Reply:
        if self._streaming:
            reply = get_reply(on_text=partial(print_result, end=""), on_plan=_print_plan)
            print_result("")
        else:
            print_model_wait()
            reply = get_reply(on_plan=_print_plan)
        for result in reply.results:
            if result.status == "waiting" and not self._interactive:
                print_status(result, self._arguments)
            elif not self._arguments.json:
                print_note(f"{result.status}: {result.name}, run {result.run_id}", "dim")
                if (outputs := result.to_dict()["outputs"]) is not None:
                    print_note(f"  {minify_json(truncate_json(outputs, MAX_VALUE_WIDTH))}", "dim")
        if self._arguments.json:
            print_json(reply.to_dict())
        elif not self._streaming:
            print_result(reply.text)
        return reply

    def _resolve_waits(self, reply: Reply) -> bool:
        """Prompt for each waiting run in `reply`. Return whether all of them were resolved."""
        run_ids = [result.run_id for result in reply.results if result.status == "waiting"]
        get_result = self._engine.result
        for run_id in run_ids:
            run_interactively(partial(get_result, run_id), self._arguments, self._engine)
        return bool(run_ids) and all(get_result(run_id).status != "waiting" for run_id in run_ids)


def _print_plan(plan: Plan) -> None:
    print_note("\n".join(["The model's plan:", plan.yaml, *plan.notes]))
