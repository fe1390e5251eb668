"""A test double for `Model` that returns predefined replies."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from skillway.common.schemas import Schema
from skillway.models.model import (
    CallMode,
    Completion,
    Message,
    TextCallback,
    ToolCall,
    minify_json,
)

ScriptedReply: TypeAlias = str | ToolCall | Sequence[ToolCall] | dict[str, Any] | Exception


@dataclass(frozen=True)
class RecordedRequest:
    """A request that a `ScriptedModel` received."""

    messages: list[Message]
    tools: list[Schema]
    schema: Schema | None

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.tools]


class ScriptedModel:
    """Returns `replies` in order, and raises AssertionError once they are exhausted.

    A reply is text, a `ScriptedModel.call(...)`, a list of calls, a dict (sent as JSON text), or
    an exception to raise.
    """

    name = "scripted"

    def __init__(self, replies: Iterable[ScriptedReply], mode: CallMode = "tools") -> None:
        self.mode = mode
        self.remaining = deque(replies)
        self.requests: list[RecordedRequest] = []

    @staticmethod
    def call(name: str, /, **arguments: Any) -> ToolCall:
        return ToolCall(name, minify_json(arguments))

    def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Schema] = (),
        schema: Schema | None = None,
        max_tokens: int | None = None,
        on_text: TextCallback | None = None,
    ) -> Completion:
        self.requests.append(RecordedRequest(list(messages), list(tools), schema))
        if not self.remaining:
            raise AssertionError(f"the script has no reply left for: {messages[-1]['content']}")
        reply = self.remaining.popleft()
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str | dict):
            text = reply if isinstance(reply, str) else minify_json(reply)
            if on_text:
                on_text(text)
            return Completion(text)
        return Completion(calls=(reply,) if isinstance(reply, ToolCall) else tuple(reply))
