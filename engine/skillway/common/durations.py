"""Parse and format durations."""

from __future__ import annotations

import re

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PATTERN = re.compile(r"(\d+(?:\.\d+)?|\.\d+) ?(ms|s|m|h|d)?")
MAX_SECONDS = 36500 * 86400


def parse_duration(value: object) -> float:
    """Parse `250ms`, `20s`, `5m`, `2h`, `7d` or a number into seconds. Raises ValueError."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
        seconds = value
    elif isinstance(value, str) and (match := _DURATION_PATTERN.fullmatch(value.strip())):
        seconds = float(match[1]) * _SECONDS_PER_UNIT[match[2] or "s"]
    else:
        raise ValueError(
            f'"{value}" is not a duration; write 250ms, 20s, 5m, 2h, 7d or a number of seconds'
        )
    if seconds > MAX_SECONDS:
        raise ValueError("a duration may be at most 36500d")
    return float(seconds)


def describe_duration(seconds: float) -> str:
    """Format `seconds` rounded to its largest unit, such as `3 hours`."""
    for unit, unit_seconds in (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)):
        if seconds >= unit_seconds:
            count = round(seconds / unit_seconds)
            return f"{count} {unit}{'' if count == 1 else 's'}"
    return "under a second"
