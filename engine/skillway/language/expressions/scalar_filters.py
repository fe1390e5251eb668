"""Filters on text, numbers, dates and JSON."""

from __future__ import annotations

import html
import json
import re
from datetime import date, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from typing import Any
from urllib.parse import quote

from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.values import TYPE_DESCRIPTIONS, describe_value, to_jsonable
from skillway.language.expressions.filter_registry import ALL_TYPES, register_filter
from skillway.language.expressions.operations import (
    NUMBER_TYPES,
    ExpressionError,
    as_json,
    as_text,
    check_number,
    enforce_size_limit,
    require_type,
)

STRING = ("string",)
_MAX_WIDTH = 1000
_ROUNDING_MODES = {"common": ROUND_HALF_UP, "floor": ROUND_FLOOR, "ceil": ROUND_CEILING}
_COERCERS = {json_type: compile_coercer({"type": json_type}) for json_type in ("number", "boolean")}

register_filter("lower", STRING, "string")(lambda text: text.lower())
register_filter("upper", STRING, "string")(lambda text: text.upper())
register_filter("capitalize", STRING, "string")(lambda text: text.capitalize())
register_filter("trim", STRING, "string")(lambda text, chars=None: text.strip(chars))
register_filter("split", STRING, "array")(
    lambda text, separator=None, most=-1: text.split(separator, most)
)
register_filter("wordcount", STRING, "integer")(lambda text: len(re.findall(r"\w+", text)))
register_filter("escape e", STRING, "string")(lambda text: html.escape(text))
register_filter("string", ALL_TYPES, "string")(as_text)
register_filter("abs", NUMBER_TYPES, "same")(lambda number: abs(number))


@register_filter("default", ALL_TYPES, "any")
def apply_default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Used by `map`. The evaluator compiles a direct use, which also handles a missing key."""
    return default_value if value is None or (boolean and not value) else value


@register_filter("title", STRING, "string")
def to_title_case(text: str) -> str:
    return re.sub(r"[^\s\-(\[{<]+", lambda word: word[0].capitalize(), text)


@register_filter("replace", STRING, "string")
def replace_text(text: str, old: str, new: Any, count: int = -1) -> str:
    new = as_text(new)
    require_type(old, '"replace"', "string")
    enforce_size_limit(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new, count)


@register_filter("truncate", STRING, "string")
def truncate_text(text: str, length: int = 255, killwords: bool = False, end: str = "...") -> str:
    if len(text) <= length:
        return text
    prefix = text[: max(0, length - len(end))]
    return (prefix if killwords else prefix.rsplit(" ", 1)[0]) + end


@register_filter("indent", STRING, "string")
def indent_text(text: str, width: int = 4, first: bool = False) -> str:
    enforce_size_limit(
        len(text) + (text.count("\n") + 1) * require_type(width, '"indent"', "integer")
    )
    return " " * width * bool(first) + re.sub(r"\n(?=.)", "\n" + " " * width, text)


@register_filter("format", STRING, "string")
def format_text(pattern: str, *values: Any) -> str:
    for flags in re.findall(r"%([^a-zA-Z%]*)[a-zA-Z%]", pattern):
        if "*" in flags or any(int(n[:9]) > _MAX_WIDTH for n in re.findall(r"[1-9][0-9]*", flags)):
            raise ExpressionError(f"the result is too large: a width may be at most {_MAX_WIDTH}")
    return pattern % tuple(v if type(v) in (int, float) else as_text(v) for v in values)


@register_filter("urlencode", (*STRING, *NUMBER_TYPES, "object"), "string")
def encode_url(value: Any) -> str:
    if isinstance(value, dict):
        return "&".join(f"{encode_url(key)}={encode_url(item)}" for key, item in value.items())
    return quote(as_text(value), safe="")


def _coerce_value(value: Any, json_type: str) -> Any:
    try:
        return _COERCERS[json_type](value)
    except SchemaMismatchError:
        raise ExpressionError(
            f"{describe_value(value)} is not {TYPE_DESCRIPTIONS[json_type]}"
        ) from None


@register_filter("int", (*STRING, *NUMBER_TYPES, "boolean"), "integer")
def to_int(value: Any) -> int:
    return int(value if type(value) is bool else _coerce_value(value, "number"))


@register_filter("float", (*STRING, *NUMBER_TYPES), "number")
def to_float(value: Any) -> float:
    return float(_coerce_value(value, "number"))


@register_filter("bool", (*STRING, "boolean"), "boolean")
def to_bool(value: Any) -> bool:
    return bool(_coerce_value(value, "boolean"))


@register_filter("round", NUMBER_TYPES, "number")
def round_number(number: float, precision: int = 0, method: str = "common") -> float:
    """Round the decimal representation, half away from zero: 2.675 becomes 2.68."""
    if method not in _ROUNDING_MODES or abs(require_type(precision, '"round"', "integer")) > 20:
        raise ExpressionError('"round" takes up to 20 places, and "common", "floor" or "ceil"')
    unit = Decimal(1).scaleb(-precision)
    rounded = Decimal(repr(number)).quantize(unit, _ROUNDING_MODES[method], Context(prec=2000))
    return type(number)(check_number(type(number)(rounded)))


@register_filter("tojson to_json", ALL_TYPES, "string")
def to_json(value: Any, indent: int | None = None) -> str:
    return as_json(value, None if indent is None else min(indent, 8))


@register_filter("fromjson from_json", STRING, "any")
def from_json(text: str) -> Any:
    try:
        return to_jsonable(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise ExpressionError(f"{describe_value(text)} is not JSON: {error}") from None


def _parse_datetime(text: Any) -> datetime:
    try:
        return datetime.fromisoformat(require_type(text, "a date filter", "string"))
    except ValueError:
        raise ExpressionError(f"{describe_value(text)} is not a date such as 2026-01-31") from None


@register_filter("date strftime", STRING, "string")
def format_date(text: str, format: str = "%Y-%m-%d") -> str:
    if re.search(r"%[-_^#]*[0-9]", format):
        raise ExpressionError("a date's format cannot have widths")
    return _parse_datetime(text).strftime(format)


@register_filter("parse_date", STRING, "string")
def parse_date(text: str, format: str) -> str:
    try:
        timestamp = datetime.strptime(text, format)
    except re.error:
        raise ExpressionError(f'the format "{format}" has the same directive twice') from None
    return (timestamp if re.search("%[HIMSXc]", format) else timestamp.date()).isoformat()


def _format_like(text: str, timestamp: datetime) -> str:
    return (timestamp.date() if len(text) <= len("2026-01-31") else timestamp).isoformat()


@register_filter("add_days", STRING, "string")
def add_days(text: str, days: int) -> str:
    return _format_like(
        text, _parse_datetime(text) + timedelta(require_type(days, '"add_days"', "integer"))
    )


@register_filter("add_months", STRING, "string")
def add_months(text: str, months: int) -> str:
    """Clamp the day to the last day of the resulting month."""
    timestamp = _parse_datetime(text)
    year, month = divmod(timestamp.year * 12 + timestamp.month - 1 + months, 12)
    last_day = date(year + (month == 11), (month + 1) % 12 + 1, 1) - timedelta(1)
    return _format_like(text, timestamp.replace(year, month + 1, min(timestamp.day, last_day.day)))


@register_filter("days_until", STRING, "integer")
def count_days_until(start: str, end: str) -> int:
    return (_parse_datetime(end).date() - _parse_datetime(start).date()).days
