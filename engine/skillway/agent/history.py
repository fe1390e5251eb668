"""Limiting prompt size by trimming the message history and truncating large results."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

from skillway.models.model import Message, minify_json

_CHARACTERS_PER_ITEM = 20
_MIN_FIELDS = 12
_ROLE_LABELS = {"user": "Request", "assistant": "Reply", "tool": "Result"}


def trim_history(messages: Sequence[Message], budget: int) -> list[Message]:
    """Return the newest `messages` that fit in `budget` characters.

    A call is never separated from its results, and the history starts with a request. The latest
    request and the latest call are always included.
    """
    starts = [index for index, message in enumerate(messages) if message["role"] != "tool"]
    groups = [messages[start:end] for start, end in pairwise([*starts, len(messages)])]
    request_indices = [index for index, group in enumerate(groups) if group[0]["role"] == "user"]
    latest = request_indices[-1]

    budget -= len(minify_json(groups[latest]))
    first = len(groups)
    for index in reversed(range(len(groups))):
        budget -= 0 if index == latest else len(minify_json(groups[index]))
        if budget < 0 and index < len(groups) - 1:
            break
        first = index
    if first > latest:
        retained = [groups[latest], *groups[first:]]
    else:
        retained = groups[next(index for index in request_indices if index >= first) :]
    return [message for group in retained for message in group]


def format_history(messages: Sequence[Message]) -> str:
    """Render `messages` as plain text, for a request without tools."""
    lines = []
    for message in messages:
        if message["content"]:
            lines.append(f"{_ROLE_LABELS[message['role']]}: {message['content']}")
        for call in message.get("tool_calls", ()):
            lines.append(f"Called: {call['function']['name']} {call['function']['arguments']}")
    return "\n".join(lines)


def truncate_json(value: Any, budget: int) -> Any:
    """Truncate `value` to about `budget` characters of JSON, marking each omission."""
    if len(minify_json(value)) <= budget:
        return value
    max_items = budget // _CHARACTERS_PER_ITEM
    while max_items:
        truncated = _truncate_nested(value, max_items)
        if len(minify_json(truncated)) <= budget:
            return truncated
        max_items = max_items * 3 // 4
    return _truncate_text(minify_json(value), budget // 2)


def _truncate_nested(value: Any, max_items: int) -> Any:
    if isinstance(value, str):
        # Short strings are often paths or ids, which are useless when truncated.
        return _truncate_text(value, max(max_items * _CHARACTERS_PER_ITEM, 200))
    if isinstance(value, list):
        omitted = len(value) - max_items
        marker = [f"… {omitted} more items not shown"] if omitted > 0 else []
        return [_truncate_nested(item, max_items) for item in value[:max_items]] + marker
    if isinstance(value, dict):
        max_fields = max(max_items, _MIN_FIELDS)
        fields = {key: _truncate_nested(value[key], max_items) for key in islice(value, max_fields)}
        if len(value) > max_fields:
            fields["…"] = f"{len(value) - max_fields} more fields not shown"
        return fields
    return value


def _truncate_text(text: str, max_length: int) -> str:
    if len(text) <= max_length:
        return text
    return f"{text[:max_length]}… {len(text) - max_length} more characters not shown"
