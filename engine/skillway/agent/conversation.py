"""The agent loop: the model calls skills until it can answer."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from skillway.agent.dispatch import CallDispatcher
from skillway.agent.planning import Plan, create_plan
from skillway.agent.reply import Reply, build_reply
from skillway.agent.tool_selection import ToolSelector
from skillway.agent.toolset import PLAN_TOOL, Decision
from skillway.agent.transcript import Transcript
from skillway.authoring.context import Caller
from skillway.common.errors import SkillError, UsageError
from skillway.common.spans import trace_agent_turn
from skillway.models.model import Completion, Message, TextCallback
from skillway.models.usage import MeteredModel
from skillway.runs.result import Result

if TYPE_CHECKING:
    from skillway.agent.agent import Agent

PlanCallback: TypeAlias = Callable[[Plan], object]

#: The number of previously called skills that stay offered, regardless of the next request.
RECENT_SKILL_COUNT = 2
#: These are removed from a reply, since a model could hide later terminal output with them.
_CONTROL_CHARS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Conversation:
    """A persisted multi-turn conversation, created by `Agent.conversation`."""

    def __init__(self, agent: Agent, id: str, caller: Caller) -> None:
        self.id, self.caller, self._agent = id, caller, agent

    def ask(
        self,
        request: str,
        *,
        on_text: TextCallback | None = None,
        on_plan: PlanCallback | None = None,
    ) -> Reply:
        """Answer `request`, running the skills that the model calls.

        Args:
            on_text: Called with each chunk of the reply's text, including the final notices.
            on_plan: Called with each generated plan before it runs.
        """
        request = self._agent.sanitize_request(request)
        loop = _AgentLoop(self._agent, self.id, self.caller, on_text, on_plan)
        loop.transcript.add_event("request", text=request)
        return loop.run_to_reply()

    def resume(
        self, *, on_text: TextCallback | None = None, on_plan: PlanCallback | None = None
    ) -> Reply:
        """Continue the latest request after its pending approvals have been decided."""
        loop = _AgentLoop(self._agent, self.id, self.caller, on_text, on_plan)
        replies = [event for event in loop.transcript.events if event["kind"] == "reply"]
        if not replies or replies[-1]["status"] != "waiting":
            raise UsageError(f'conversation "{self.id}" has no pending call to resume')
        return loop.run_to_reply()


class _AgentLoop:
    """Runs the model turns for one request."""

    def __init__(
        self,
        agent: Agent,
        id: str,
        caller: Caller,
        on_text: TextCallback | None,
        on_plan: PlanCallback | None,
    ) -> None:
        self._agent, self._id, self._caller = agent, id, caller
        self._model = MeteredModel(agent.model, id)
        self._on_text, self._on_plan, self._has_streamed = on_text, on_plan, False
        transcript = self.transcript = Transcript(agent.repository, id, caller)
        pinned = transcript.versions
        self._toolset = agent.build_toolset(caller, pinned, allow_planning=True, conversation=id)
        versions = {name: signature.version for name, signature in self._toolset.allowed.items()}
        if unpinned := versions.items() - pinned.items():
            transcript.add_event("versions", versions=dict(sorted(unpinned)))
        self._selector = ToolSelector(self._model, self._toolset)
        self._dispatcher = CallDispatcher(agent.engine, transcript, self._toolset, self._run_call)

    def _run_call(self, decision: Decision, fed_by: list[Result]) -> Result:
        target: Decision | Plan = decision
        if decision.skill == PLAN_TOOL:
            toolset = self._agent.build_toolset(self._caller, self.transcript.versions)
            goal = decision.arguments["goal"]
            target = create_plan(self._agent.engine, self._model, toolset, goal)
            if self._on_plan:
                self._on_plan(target)
        return self._agent.run(target, caller=self._caller, conversation=self._id, fed_by=fed_by)

    def run_to_reply(self) -> Reply:
        self._dispatcher.refresh_pending()
        self._offer_candidates()
        try:
            with trace_agent_turn(self._id):
                return self._build_reply(self._run_turns())
        except SkillError as error:
            return self._build_reply("", error)

    def _offer_candidates(self) -> None:
        """Offer the best matches, then the most recently called skills, then weaker matches.

        The previous request is searched too, since the latest may only answer a question.
        """
        requests = self.transcript.requests[:-3:-1]
        called = [self._toolset.allowed.get(o.skill) for o in reversed(self.transcript.outcomes)]
        self._toolset.offer_matches(*requests)
        self._toolset.offer_tools(list(dict.fromkeys(filter(None, called)))[:RECENT_SKILL_COUNT])
        self._toolset.offer_matches(*requests, max_count=len(requests))

    def _run_turns(self) -> str:
        """Return the model's final text, or an empty string if a call is pending."""
        turn = 0
        while not any(outcome.is_pending for outcome in self.transcript.latest_outcomes):
            if turn == self._agent.max_turns:
                raise SkillError("OUT_OF_TURNS", f"the model had no answer after {turn} turns")
            turn += 1
            completion = self._request_completion(self._selector.propose_calls)
            if not completion.text and not completion.calls:
                completion = self._request_completion(self._selector.request_answer)
            if not completion.calls:
                return completion.text
            self._dispatcher.dispatch_calls(completion.calls)
        return ""

    def _request_completion(
        self, send: Callable[[list[Message], TextCallback | None], Completion]
    ) -> Completion:
        completion = send(self.transcript.build_history(), self._create_text_callback())
        offered = [signature.name for signature in self._toolset.get_offered()]
        return self.transcript.add_completion(completion, model=self._model.name, offered=offered)

    def _create_text_callback(self) -> TextCallback | None:
        """Return a callback that streams one paragraph to `on_text`."""
        if (on_text := self._on_text) is None:
            return None
        separator = "\n\n" if self._has_streamed else ""

        def emit_text(text: str) -> None:
            nonlocal separator
            on_text(separator + _CONTROL_CHARS.sub("", text))
            separator, self._has_streamed = "", True

        return emit_text

    def _build_reply(self, model_text: str, model_error: SkillError | None = None) -> Reply:
        results = self._dispatcher.get_results(self.transcript.latest_outcomes)
        reply = build_reply(self.transcript, self._toolset.allowed, results, model_error)
        notices = self._agent.engine.mask(reply.text)
        if notices and (emit_text := self._create_text_callback()):
            emit_text(notices)
        text = _CONTROL_CHARS.sub("", f"{model_text.strip()}\n\n{notices}".strip())
        self.transcript.add_event("reply", text=text, status=reply.status, cost=self._model.usage)
        return replace(reply, text=text)
