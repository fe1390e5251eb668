"""Format counts, lists and values for one-line messages."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def truncate_list(
    items: Iterable[str], max_count: int, overflow_format: str = "{} more"
) -> list[str]:
    """Return at most `max_count` items. On overflow the last is a count of those omitted."""
    truncated = list(items)
    if len(truncated) > max_count:
        truncated[max_count - 1 :] = [overflow_format.format(len(truncated) - max_count + 1)]
    return truncated


def format_json_preview(value: Any, max_length: int) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= max_length else text[:max_length] + "…"
