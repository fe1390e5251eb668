"""Adapting schemas for model servers and validating their responses; the SDK does neither."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

from skillway.common.errors import SkillError
from skillway.common.schemas import Schema, as_schema, inline_references
from skillway.models.model import (
    Completion,
    EmptyReplyError,
    TextCallback,
    ToolCall,
    generate_call_id,
    minify_json,
)

#: Keywords that every server can compile to a grammar. The others are validated on the reply.
_GRAMMAR_KEYWORDS = {"type", "enum", "const", "required", "minItems", "maxItems"}
_SUBSCHEMA_KEYWORDS = {"items", "additionalProperties", "anyOf", "oneOf", "prefixItems"}
#: A server without a reasoning parser leaves this block at the start of the content.
_THINK_BLOCK = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)


def to_grammar_schema(schema: Schema) -> Schema:
    """Return the subset of `schema` that constrained decoding supports."""

    def simplify_node(node: Any) -> Any:
        if isinstance(node, list):
            return [simplify_node(child) for child in node]
        if not isinstance(node, dict):
            return node
        result = {key: node[key] for key in node if key in _GRAMMAR_KEYWORDS}
        result |= {key: simplify_node(node[key]) for key in node if key in _SUBSCHEMA_KEYWORDS}
        if result.get("items") == {}:
            del result["items"]
        if "type" in result and not minify_json(result.get("enum")).isascii():
            # llama.cpp's Python grammars write non-ASCII members as \u escapes, unfit for models.
            del result["enum"]
        if node.get("properties"):
            result["properties"] = {k: simplify_node(v) for k, v in node["properties"].items()}
        return result

    return as_schema(simplify_node(inline_references(schema)))


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _Call(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function = _Function()


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(str(block.get("text", "")) for block in self.content)
        return self.content or ""


class _Choice(BaseModel):
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _ResponseBody(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


def _parse_body(data: Any) -> _ResponseBody:
    try:
        body = _ResponseBody.model_validate(data)
    except ValidationError:
        raise ValueError("its JSON does not match the schema") from None
    if body.error:
        raise ValueError(minify_json(body.error))
    return body


def parse_response(data: Any) -> Completion:
    """Raises ValueError if `data` is no chat completion, and SkillError if it is unusable."""
    body = _parse_body(data)
    if not body.choices:
        raise ValueError("it has no choices")
    choice = body.choices[0]
    return _build_completion(choice.message or _Message(), choice.finish_reason, body.usage)


def parse_stream(chunks: Iterable[Any], on_text: TextCallback) -> Completion:
    """Like `parse_response`, for a streamed response."""
    deltas: list[_Message] = []
    finish_reason = usage = None
    for body in map(_parse_body, chunks):
        usage = body.usage or usage
        for choice in body.choices or ():
            finish_reason = choice.finish_reason or finish_reason
            if choice.delta:
                deltas.append(choice.delta)
                on_text(choice.delta.text)
    if finish_reason is None:
        raise ValueError("the stream ended without a finish_reason")
    message = _Message(
        content="".join(delta.text for delta in deltas),
        refusal="".join(delta.refusal or "" for delta in deltas),
        reasoning_content="".join(delta.reasoning_content or "" for delta in deltas),
        tool_calls=_merge_call_fragments(call for d in deltas for call in d.tool_calls or ()),
    )
    return _build_completion(message, finish_reason, usage)


def _merge_call_fragments(fragments: Iterable[_Call]) -> list[_Call]:
    """A fragment with a name starts a call, since some servers give every call the same index."""
    calls: list[_Call] = []
    calls_by_index: dict[int | None, _Call] = {}
    for fragment in fragments:
        call = calls_by_index.get(fragment.index)
        if call is None or (fragment.function.name and fragment.id != call.id):
            calls_by_index[fragment.index] = fragment
            calls.append(fragment)
        else:
            call.function.arguments = _get_argument_text(call) + _get_argument_text(fragment)
    return calls


def _get_argument_text(call: _Call) -> str:
    raw = call.function.arguments
    return raw if isinstance(raw, str) else "" if raw is None else minify_json(raw)


def _build_completion(
    message: _Message, finish_reason: str | None, usage: _Usage | None
) -> Completion:
    if message.refusal or finish_reason == "content_filter":
        reason = message.refusal or "its content filter stopped the reply"
        raise SkillError("REFUSED", f"the model refused: {reason}")
    if finish_reason == "length":
        raise SkillError("INVALID_OUTPUT", "the model's reply was truncated at its token limit")
    calls: dict[str, ToolCall] = {}
    for call in message.tool_calls or ():
        call_id = call.id if call.id and call.id not in calls else generate_call_id()
        arguments = _get_argument_text(call) or "{}"
        calls[call_id] = ToolCall(call.function.name or "", arguments, call_id)
    text = _THINK_BLOCK.sub("", message.text)
    if not calls and not text.strip():
        raise EmptyReplyError
    usage = usage or _Usage()
    tokens = usage.prompt_tokens or 0, usage.completion_tokens or 0
    return Completion(text, tuple(calls.values()), *tokens, message.reasoning_content or "")
