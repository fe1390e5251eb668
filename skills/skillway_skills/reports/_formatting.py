"""Formatting of cells and numbers, and text width estimation."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway_skills.tables._cells import cast_to_text, get_cells

MONEY_PLACES = 2
_MAX_EXACT_PLACES = 6
_FLOAT_DIGITS = 15
#: Enough precision for any float in fixed-point notation.
_DECIMAL_CONTEXT = Context(prec=700, rounding=ROUND_HALF_UP)


def round_decimal(number: Decimal, decimal_places: int) -> Decimal:
    """Round half away from zero, and normalize negative zero."""
    return _DECIMAL_CONTEXT.plus(
        number.quantize(Decimal(1).scaleb(-decimal_places), context=_DECIMAL_CONTEXT)
    )


def format_number(number: Decimal | None, decimal_places: int) -> str:
    if number is None:
        return ""
    return f"{round_decimal(number, decimal_places):,f}" if number.is_finite() else str(number)


def choose_decimal_places(numbers: Sequence[Decimal | None]) -> int:
    """Return the decimal places that represent `numbers` exactly, or fewer if that is too many."""
    finite = [
        number.normalize(_DECIMAL_CONTEXT) for number in numbers if number and number.is_finite()
    ]
    exact_places = max((-int(number.as_tuple().exponent) for number in finite), default=0)
    if exact_places <= _MAX_EXACT_PLACES:
        return max(exact_places, MONEY_PLACES)
    return get_significant_places(min(map(abs, finite)))


def get_significant_places(number: Decimal) -> int:
    """Return the decimal places for three significant digits of `number`, and at least 2."""
    return max(MONEY_PLACES, min(2 - number.adjusted(), _FLOAT_DIGITS))


def to_decimal(number: float | Decimal) -> Decimal:
    """Convert to Decimal without binary floating-point error: 0.1 + 0.2 becomes 0.3."""
    if isinstance(number, float) and abs(number) < 10 ** (_FLOAT_DIGITS - MONEY_PLACES):
        return Decimal(f"{number:.{_FLOAT_DIGITS}g}")
    return Decimal(str(number))


def format_value(value: str | float) -> str:
    """Format a single `value` by the same rules as a table cell."""
    if not isinstance(value, float):
        return str(value)
    number = to_decimal(value)
    return format_number(number, choose_decimal_places([number]))


def format_cells(column: pd.Series[Any]) -> list[str]:
    """Format each cell. Strings and integers are unchanged, since they can be years or IDs."""
    cells = get_cells(column)
    is_fraction = pa.types.is_decimal(cells.type) and cells.type.scale > 0
    if is_fraction or pa.types.is_floating(cells.type):
        numbers = [None if cell is None else to_decimal(cell) for cell in cells.to_pylist()]
        decimal_places = choose_decimal_places(numbers)
        return [format_number(number, decimal_places) for number in numbers]
    texts = cast_to_text(cells)
    if pa.types.is_timestamp(cells.type) and pc.all(pc.ends_with(texts, " 00:00:00")).as_py():
        texts = pc.replace_substring(texts, " 00:00:00", "")
    return [(text or "").strip() for text in texts.to_pylist()]


def estimate_width(text: str) -> float:
    """Return a conservative estimate of the width of single-line `text`, in ems."""
    return sum(map(_get_character_width, text))


def truncate_text(text: str, max_width: float) -> str:
    """Collapse `text` to one line, truncated with an ellipsis to `max_width` ems."""
    line, width = " ".join(text.split()), 0.0
    for index, character in enumerate(line):
        width += _get_character_width(character)
        if width > max_width:
            return line[: max(index - 1, 1)].rstrip() + "…"
    return line


@cache
def _get_character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1.0
    if character in " .,:;'!|ijlI()/-":
        return 0.33
    if character in "MWmw@%":
        return 0.86
    return 0.56 if character.isascii() and not character.isupper() else 0.68
