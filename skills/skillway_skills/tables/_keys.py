"""Type inference for columns, and the keys by which cells are sorted and matched."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Literal, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway_skills.tables._cells import (
    cast_to_text,
    get_cells,
    get_chunks,
    is_ascii,
    is_text,
    normalize_text,
)
from skillway_skills.tables._dates import is_mostly_dates, parse_dates
from skillway_skills.tables._declarations import DateOrder, DecimalMark
from skillway_skills.tables._numbers import is_mostly_numeric, parse_numbers
from skillway_skills.tables._units import to_units

Kind: TypeAlias = Literal["number", "date", "text"]

_IDENTIFIER = r"^0\d|\pL.*\d|\d.*\pL|\d{20}"


def get_dtype_kind(column: pd.Series[Any]) -> Kind:
    """Return the kind of the column's dtype, without inspecting strings."""
    arrow_type = get_chunks(column).type
    if (
        pa.types.is_integer(arrow_type)
        or pa.types.is_floating(arrow_type)
        or pa.types.is_decimal(arrow_type)
    ):
        return "number"
    return "date" if pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type) else "text"


def infer_kind(column: pd.Series[Any]) -> Kind:
    """Infer the kind that most of the column's cells parse as."""
    if is_mostly_numeric(column):
        return "number"
    return "date" if is_mostly_dates(column) else "text"


def make_sort_keys(
    column: pd.Series[Any],
    kind: Kind | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> pa.Array:
    """Return keys that sort the cells in natural order, with null for blank cells."""
    cells = get_cells(column)
    if kind is None and not is_text(cells):
        return cells
    kind = kind or infer_kind(column)
    if kind == "number":
        numbers = parse_numbers(column, decimal)
        units = to_units(numbers)
        return numbers if units is None else units
    if kind == "date":
        # Times that all have a UTC offset are sorted by instant, not by wall-clock time.
        with suppress(pa.ArrowInvalid):
            return normalize_text(cells).cast(pa.timestamp("us", "UTC"))
        return parse_dates(column, date_order)
    text = pc.utf8_lower(normalize_text(cells))
    return text if is_ascii(text) else pc.utf8_normalize(text, "NFKD")


def make_match_keys(cells: pa.Array, exact: bool = False) -> pa.Array:
    """Return string keys that are equal for equivalent cells, with null for blank cells.

    Unless `exact`, keys ignore spacing, Unicode form, letter case and a trailing period. Case is
    significant in a single letter and in a word with a digit, since codes like `aB3x` rely on it.
    """
    keys = cast_to_text(cells)
    if pa.types.is_decimal(cells.type) and cells.type.scale > 0:
        keys = pc.utf8_rtrim(pc.utf8_rtrim(keys, "0"), ".")
    elif is_text(cells) and not exact:
        if not is_ascii(keys):
            keys = pc.replace_substring(pc.utf8_normalize(keys, "NFKD"), "’", "'")
        keys = pc.replace_substring_regex(pc.utf8_trim_whitespace(keys), r"\s\s+|[\t\r\n]", " ")
        is_code = pc.match_substring_regex(keys, r"^(?:.|[^\s@]*\d[^\s@]*)$")
        keys = pc.if_else(is_code, keys, pc.utf8_rtrim(pc.utf8_lower(keys), "."))
    return pc.if_else(pc.equal(keys, ""), None, keys)


def encode_match_keys(
    column: pd.Series[Any],
    kind: Kind,
    exact: bool = False,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> pa.DictionaryArray:
    """Parse `column` as `kind`, and return its dictionary-encoded match keys."""
    if kind == "number":
        cells = parse_numbers(column, decimal)
    else:
        cells = parse_dates(column, date_order) if kind == "date" else get_cells(column)
    encoded = cells.dictionary_encode()
    keys = make_match_keys(encoded.dictionary, exact)
    return pa.DictionaryArray.from_arrays(encoded.indices, keys, safe=False)


def infer_common_kind(first: pd.Series[Any], second: pd.Series[Any], exact: bool = False) -> Kind:
    """Infer the kind for matching two columns: 100 equals 100.00, but the code 007 is not 7."""
    kind = infer_kind(first)
    if kind == "text" or kind != infer_kind(second):
        return "text"
    if get_dtype_kind(first) == get_dtype_kind(second) == "text":
        cells = pa.chunked_array([normalize_text(get_cells(column)) for column in (first, second)])
        if exact or (
            kind == "number" and pc.any(pc.match_substring_regex(cells, _IDENTIFIER)).as_py()
        ):
            return "text"
    return kind
