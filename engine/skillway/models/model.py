"""The interface between skillway and a language model.

`OpenAIModel` is the client and `ScriptedModel` the test double. Messages use the Chat Completions
format. A model raises `SkillError`, so model steps propagate its errors unchanged:

    NOT_CONFIGURED   no model or key is set, or the server rejects them or the request
    RATE_LIMITED, UNAVAILABLE, TIMEOUT   after the retries
    TOO_LARGE        the prompt does not fit the model's context
    REFUSED          the model or its filter refused
    INVALID_OUTPUT   the reply was empty, truncated, or not the requested JSON
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, cycle
from typing import Any, Literal, Protocol, TypeAlias
from uuid import uuid4

from skillway.common.errors import SkillError
from skillway.common.schemas import Schema
from skillway.common.values import JsonObject, to_jsonable

Message: TypeAlias = dict[str, Any]
#: How a model calls skills: native tool calls, or schema-constrained JSON.
CallMode: TypeAlias = Literal["tools", "json"]
TextCallback: TypeAlias = Callable[[str], object]

_CODE_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class EmptyReplyError(SkillError):
    """The reply has no text and no call. Some models reply so when no offered tool applies."""

    def __init__(self) -> None:
        super().__init__("INVALID_OUTPUT", "the model's reply was empty")


def replace_surrogates(text: str) -> str:
    """Surrogates from undecodable bytes, as in some file names, would fail the entire request."""
    return text.encode(errors="replace").decode()


def minify_json(value: Any) -> str:
    """Serialise `value` for a prompt, without the escapes and spaces that cost tokens."""
    return replace_surrogates(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def parse_json(text: str) -> Any:
    """Parse a model's JSON output, bare or in a code fence. Raises `INVALID_OUTPUT`."""
    fence_match = _CODE_FENCE.fullmatch(text.strip())
    try:
        return to_jsonable(json.loads(fence_match[1] if fence_match else text))
    except (ValueError, RecursionError) as error:
        raise SkillError("INVALID_OUTPUT", f"the model wrote invalid JSON: {error}") from None


def build_messages(system: str, *turns: str) -> list[Message]:
    """Return a system message, then `turns` as alternating user and assistant messages."""
    roles = chain(["system"], cycle(["user", "assistant"]))
    return [{"role": next(roles), "content": content} for content in (system, *turns)]


def generate_call_id() -> str:
    return f"call_{uuid4().hex[:12]}"


@dataclass(frozen=True)
class ToolCall:
    name: str
    #: Raw model output, which may be invalid JSON.
    arguments: str
    id: str = field(default_factory=generate_call_id)

    def parse_arguments(self) -> JsonObject:
        """Return the arguments, or an empty dict if they are not a JSON object."""
        with suppress(SkillError):
            if isinstance(arguments := parse_json(self.arguments), dict):
                return arguments
        return {}

    def to_history_entry(self) -> JsonObject:
        # Servers parse the calls in a history, and reject the request if one is malformed.
        function = {"name": self.name, "arguments": minify_json(self.parse_arguments())}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class Completion:
    """One reply of a model."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    #: Some servers return the model's reasoning, and reject a history that omits it.
    reasoning: str = ""

    def to_message(self) -> Message:
        message: Message = {"role": "assistant", "content": self.text}
        if self.calls:
            message["tool_calls"] = [call.to_history_entry() for call in self.calls]
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        return message


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def mode(self) -> CallMode: ...

    def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Schema] = (),
        schema: Schema | None = None,
        max_tokens: int | None = None,
        on_text: TextCallback | None = None,
    ) -> Completion:
        """Return the next completion. Blocking and thread-safe.

        Args:
            tools: Functions that the model may call, in the Chat Completions format.
            schema: Constrains the reply to a JSON object. Most servers do not include it in the
                prompt, so `messages` must describe it too.
            max_tokens: Includes reasoning tokens. The default is the server's.
            on_text: Called with each chunk of text, or once with all of it if the server
                cannot stream.
        """
