"""`Agent`, the public API for running skills through a language model."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from skillway.agent.conversation import Conversation
from skillway.agent.planning import Plan, create_plan
from skillway.agent.replay import Exchange, replay_transcript
from skillway.agent.reply import Reply
from skillway.agent.tool_selection import ToolSelector
from skillway.agent.toolset import Decision, Toolset
from skillway.agent.transcript import Transcript
from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.common.errors import SkillError, UsageError
from skillway.common.values import JsonObject
from skillway.language.findings import Source
from skillway.models.model import Model, replace_surrogates
from skillway.registry.tools import MODEL_CALLER
from skillway.storage.conversations import ConversationRepository, ConversationSummary

if TYPE_CHECKING:
    from skillway.agent.evaluation import Evaluation, RequestResult
    from skillway.engine import Engine
    from skillway.registry.project import Target
    from skillway.runs.result import Result

MAX_TURNS = 8
MAX_REQUEST_LENGTH = 200_000
_CONVERSATION_ID = re.compile(r"[\w.:@+=/-]{1,128}")


class Agent:
    """Lets a language model use an engine's skills and workflows, always as an untrusted caller.

    Args:
        model: Defaults to the model in the engine's settings.
        max_turns: The maximum number of model turns per request.
    """

    def __init__(
        self, engine: Engine, model: Model | None = None, *, max_turns: int = MAX_TURNS
    ) -> None:
        if isinstance(model, str):
            raise UsageError(f'"model" cannot be a string; set SKILLWAY_MODEL="{model}" instead')
        self.engine, self.max_turns = engine, max_turns
        if model:
            self.model = model

    @cached_property
    def model(self) -> Model:
        from skillway.models.endpoint import OpenAIModel

        try:
            return OpenAIModel(self.engine.environment)
        except SkillError as error:
            raise UsageError(error.message, error.code) from None

    @cached_property
    def repository(self) -> ConversationRepository:
        return ConversationRepository(self.engine.store.database)

    def ask(self, request: str, *, caller: Caller | None = None) -> Reply:
        """Answer one request, in a new conversation."""
        return self.conversation(caller=caller).ask(request)

    def conversation(self, id: str | None = None, *, caller: Caller | None = None) -> Conversation:
        """Return the conversation with this `id`. It is persisted from its first request."""
        if id is not None and not _CONVERSATION_ID.fullmatch(id):
            raise UsageError("a conversation id must be 1 to 128 letters, digits or _.:@+=/-")
        return Conversation(self, id or uuid4().hex[:12], _make_untrusted(caller))

    def decide(self, request: str, *, caller: Caller | None = None) -> Decision:
        """Return the model's first call without running it. Raises `SkillError` if it fails."""
        selector = ToolSelector(self.model, self.build_toolset(_make_untrusted(caller)))
        return selector.select_tool(self.sanitize_request(request))

    def plan(self, goal: str, *, caller: Caller | None = None) -> Plan:
        """Generate and validate a workflow for `goal`. Raises `SkillError` if planning fails."""
        toolset = self.build_toolset(_make_untrusted(caller))
        return create_plan(self.engine, self.model, toolset, self.sanitize_request(goal))

    def run(
        self,
        chosen: Decision | Plan,
        *,
        caller: Caller | None = None,
        conversation: str | None = None,
        fed_by: Sequence[Result] = (),
    ) -> Result:
        """Run a decision or a plan. It inherits the confidence of the results in `fed_by`."""
        target: Target
        if isinstance(chosen, Plan):
            target, inputs = chosen.source, {}
        elif chosen.skill is None:
            raise UsageError(f"the model chose nothing to run. {chosen.text}".strip())
        else:
            target = f"{chosen.skill}@{chosen.version}" if chosen.version else chosen.skill
            inputs = chosen.arguments
        caller = _make_untrusted(caller)
        return self.engine.run(
            target, inputs, caller=caller, conversation=conversation, fed_by=fed_by
        )

    def list_conversations(self, limit: int = 20) -> list[ConversationSummary]:
        """Return up to `limit` conversations, newest first."""
        return self.repository.list_conversations(limit)

    def replay(self, id: str) -> list[Exchange]:
        """Pair a stored conversation's calls with their results. No model or skill is called."""
        caller = self.repository.get_owner(id)
        transcript = Transcript(self.repository, id, caller)
        return replay_transcript(transcript, self.build_toolset(caller, allow_planning=True))

    def evaluate(
        self,
        file: str | Path,
        *,
        compare: Mapping[str, str] | None = None,
        caller: Caller | None = None,
        on_verdict: Callable[[RequestResult], object] = id,
    ) -> Evaluation:
        """Measure the model's skill selection on the requests in `file`. No skill is run.

        Args:
            compare: Alternative descriptions by skill name, for a second evaluation.
        """
        from skillway.agent.evaluation import run_evaluation

        path = next(filter(Path.exists, (Path(file), self.engine.directory / file)), Path(file))
        source = Source.read(path, str(file))
        return run_evaluation(self, source, _make_untrusted(caller), compare or {}, on_verdict)

    def export_wrong_choices(self, id: str | None = None, limit: int = 1000) -> list[JsonObject]:
        """Return evaluation items: recent wrong choices, or every request of conversation `id`."""
        from skillway.agent.evaluation import find_wrong_choices
        from skillway.testing.pseudonyms import Pseudonymizer

        ids = [id] if id else [summary.id for summary in reversed(self.list_conversations(limit))]
        exchanges = chain.from_iterable(map(self.replay, ids))
        choices = find_wrong_choices(exchanges, include_all=bool(id))
        unique = {item["request"]: item for item in choices}.values()
        return [item | {"request": Pseudonymizer().mask_value(item["request"])} for item in unique]

    def sanitize_request(self, request: str) -> str:
        """Validate `request` and mask its secrets, so it can be stored and sent to a model."""
        if not request.strip():
            raise UsageError("the request is empty; say what you want done")
        if len(request) > MAX_REQUEST_LENGTH:
            raise UsageError(
                f"the request has {len(request):,} characters, and the limit is "
                f"{MAX_REQUEST_LENGTH:,}; put long text in a file, and give its path",
                "TOO_LARGE",
            )
        return self.engine.mask(replace_surrogates(request))

    def build_toolset(
        self,
        caller: Caller,
        pinned: Mapping[str, str] | None = None,
        allow_planning: bool = False,
        conversation: str | None = None,
    ) -> Toolset:
        """Return the skills that `caller` may run, except any whose `pinned` version is missing."""
        allowed = []
        for signature in self.engine.catalogue(caller, conversation=conversation):
            version = (pinned or {}).get(signature.name, signature.version)
            with suppress(UsageError):
                if version != signature.version:
                    signature = self.engine.signature(f"{signature.name}@{version}")
                allowed.append(signature)

        def search_skills(query: str, limit: int, domain: str | None) -> list[Signature]:
            return self.engine.find(query, limit=limit, domain=domain, caller=caller)

        return Toolset(allowed, search_skills, allow_planning)


def _make_untrusted(caller: Caller | None) -> Caller:
    return replace(caller, trusted=False) if caller else MODEL_CALLER
