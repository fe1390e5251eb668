"""Parsing a column of typed or locale-formatted cells into exact decimals.

A column has few distinct shapes (`9,999.99`) regardless of its row count. Each shape is parsed
once, and then all cells are converted in one vectorized pass.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skillway_skills.tables._cells import (
    AMBIGUOUS_MARK_ATTR,
    TEXT,
    find_first_true,
    get_cells,
    make_cell_error,
    normalize_text,
    sample_cells,
)
from skillway_skills.tables._declarations import DecimalMark
from skillway_skills.tables._units import align_units, from_units, get_max_magnitude, to_units

#: The rest of Arrow's 38 digits is headroom for summing a hundred million rows.
MAX_DIGITS = 30
FLOAT_CENTS_LIMIT = 10**13
_FLOAT_DIGITS = 15
#: Small enough to fit the CPU cache, and to reject a too-small scale early.
_BLOCK_ROWS = 16_384
_MAX_CELL_LENGTH = 400
_TO_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_CURRENCY = (
    r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿₴₦₱元円원]|kr\.?|zł|Kč|Ft|Fr\.?|Rp|Rs\.?|RMB|"
    "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|HKD|SGD|TWD|KRW|INR|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|"
    "TRY|BRL|MXN|ARS|CLP|COP|ZAR|AED|SAR|ILS|THB|IDR|MYR|PHP|VND|UAH|NGN"
)
_SHAPE = re.compile(
    rf"(?P<before>[-+−–( ]*)(?P<prefix>{_CURRENCY})?(?P<between>[-+−–( ]*)"
    r"(?P<digits>[.,]?9(?:[9.,'’ ]*9)?[.,]?)(?P<exponent>[eE][-+]?9{1,3})?"
    rf"(?P<after>[-−) ]*)(?P<suffix>{_CURRENCY}|%)?(?P<end>[-−) ]*)"
)
_SIGNS = {"": False, "+": False, "-": True, "−": True, "–": True, "()": True}
_DIGITS_BY_MARK = {
    mark: re.compile(
        # Groups of three digits, or Indian grouping: 12,34,567.
        rf"(?:9*|9{{1,3}}([{other}'’ ])(?:999\1)*999|9{{1,2}}(?:,99)+,999)(?:[{mark}]9*)?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class _Shape:
    """The number format of some of a column's cells."""

    #: The decimal marks under which it is a valid number.
    marks: frozenset[str]
    digits: str
    negative: bool
    unit: str
    has_exponent: bool


def parse_numbers(column: pd.Series[Any], decimal: DecimalMark | None = None) -> pa.Array:
    """Parse `column` into exact decimals, with null for blank cells.

    Raises SkillError, naming the cell, for one that is invalid or ambiguous.

    Args:
        decimal: The decimal mark, for text in which it is ambiguous.
    """
    cells = get_cells(column)
    if pa.types.is_integer(cells.type):
        return cells.cast(pa.decimal128(38, 0))
    if (
        pa.types.is_decimal(cells.type)
        and count_integer_digits(cells) + cells.type.scale <= MAX_DIGITS
    ):
        return cells.cast(pa.decimal128(38, max(cells.type.scale, 0)))
    if cells.type == pa.float64():
        return _convert_floats(column, cells)
    return _parse_strings(column, normalize_text(cells), decimal if cells.type == TEXT else ".")


def count_integer_digits(numbers: pa.Array) -> int:
    """Count the digits before the decimal point in the largest magnitude of `numbers`."""
    if (units := to_units(numbers)) is not None and numbers.type.scale >= 0:
        return len(str(get_max_magnitude(units) // 10**numbers.type.scale))
    extremes = pc.min_max(numbers).as_py().values()
    return max([int(extreme.adjusted()) + 1 for extreme in extremes if extreme] + [1])


def widen_decimals(numbers: pa.Array) -> pa.Array:
    """Cast parsed numbers to a type wide enough to compare or divide them."""
    return numbers.cast(pa.decimal256(38, numbers.type.scale))


def make_comparable(*numbers: pa.Array) -> list[pa.Array]:
    """Cast parsed numbers of different scales to mutually comparable types."""
    aligned = align_units(*numbers)
    return aligned[0] if aligned else [widen_decimals(array) for array in numbers]


def is_mostly_numeric(column: pd.Series[Any]) -> bool:
    """Whether most sampled cells are numbers, in which case the others count as invalid."""
    shapes = _compute_shapes(sample_cells(column)).to_pylist()
    return 2 * sum(_parse_shape(shape) is not None for shape in shapes) > len(shapes)


def _convert_floats(column: pd.Series[Any], cells: pa.Array) -> pa.Array:
    """Convert each float to the decimal that it approximates: 0.1 + 0.2 is 0.3."""
    values = cells.fill_null(0).to_numpy()
    max_magnitude = max(values.max(initial=0), -values.min(initial=0))
    blocks = np.split(values, range(_BLOCK_ROWS, len(values), _BLOCK_ROWS))
    for scale in range(7):
        if max_magnitude * 10**scale < 2**50 and all(_fits_scale(block, scale) for block in blocks):
            return _round_to_scale(cells, scale)
    # Digits beyond the fifteenth are rounding error, unless they are the cents.
    formatted = [
        None if value is None else format(value, ".15g" if abs(value) < FLOAT_CENTS_LIMIT else "")
        for value in cells.to_pylist()
    ]
    return _parse_strings(column, pa.array(formatted, TEXT), ".")


def _fits_scale(values: NDArray[np.float64], scale: int) -> bool:
    # A product such as 0.99 * 3 is off in its last bits, but the tolerance stays below a cent.
    tolerance = np.minimum(np.abs(values) * 4e-16, 0.001)
    return bool((np.abs(values.round(scale) - values) <= tolerance).all())


def _round_to_scale(floats: pa.Array, scale: int) -> pa.Array:
    """Round to `scale` places. Up to 2**50 units, float error is far below half a unit."""
    units = pc.round(pc.multiply(floats, 10.0**scale))
    return from_units(units.cast(pa.int64(), safe=False), scale)


def _parse_strings(column: pd.Series[Any], text: pa.Array, decimal: str | None) -> pa.Array:
    encoded = _compute_shapes(text).dictionary_encode()

    def find_row(shape: int) -> int:
        return int(pc.index(encoded.indices, shape).as_py())

    shapes: list[_Shape] = []
    marks, unit = frozenset(decimal or ".,"), ""
    for index, raw_shape in enumerate(encoded.dictionary.to_pylist()):
        shape = _parse_shape(raw_shape)
        if shape is None:
            raise make_cell_error(
                column, find_row(index), "is not a number; correct it or leave it empty"
            )
        if not marks & shape.marks:
            reason = f'does not have the column\'s decimal mark "{min(marks)}"; correct it'
            raise make_cell_error(column, find_row(index), reason)
        if unit and shape.unit and shape.unit != unit:
            raise make_cell_error(
                column, find_row(index), f"is not in {unit}, as cells above it are"
            )
        marks, unit = marks & shape.marks, unit or shape.unit
        shapes.append(shape)

    def expand_to_rows(shape_flags: list[bool]) -> pa.Array:
        return pa.array(shape_flags, pa.bool_()).take(encoded.indices)

    mark = min(marks) if len(marks) == 1 else _resolve_ambiguous_mark(column, text, shapes)
    if any(set(shape) - set("-9.") or shape[-1] == "-" for shape in encoded.dictionary.to_pylist()):
        text = _strip_formatting(text, shapes, mark)
        negative = expand_to_rows([shape.negative for shape in shapes])
        text = pc.if_else(negative, pc.utf8_replace_slice(text, 0, 0, "-"), text)
    elif mark == ",":
        text = pc.replace_substring(text, ".", "")
    if unit == "%" or any(shape.has_exponent for shape in shapes):
        percent = expand_to_rows([shape.unit == "%" for shape in shapes])
        return _cast_to_decimals(column, _expand_exponents(text, percent))
    partitions = [shape.digits.partition(mark) for shape in shapes]
    integer_digits, scale = (
        max((partition[n].count("9") for partition in partitions), default=0) for n in (0, 2)
    )
    if integer_digits + scale <= _FLOAT_DIGITS:
        return _round_to_scale(text.cast(pa.float64()), scale)
    return _cast_to_decimals(column, text)


def _compute_shapes(text: pa.Array) -> pa.Array:
    """Replace every digit with 9."""
    validity, offsets, data = text.buffers()
    nines = pa.py_buffer(data.to_pybytes().translate(_TO_NINES) if data else b"")
    return pa.Array.from_buffers(TEXT, len(text), [validity, offsets, nines], offset=text.offset)


def _parse_shape(shape: str) -> _Shape | None:
    match = _SHAPE.fullmatch(shape) if len(shape) <= _MAX_CELL_LENGTH else None
    if match is None or (match["prefix"] and match["suffix"]):
        return None
    sign = "".join(match.group("before", "between", "after", "end")).replace(" ", "")
    digits = match["digits"]
    marks = frozenset(
        mark for mark, pattern in _DIGITS_BY_MARK.items() if pattern.fullmatch(digits)
    )
    if match["exponent"]:
        marks = marks & set(digits) or marks
    if sign not in _SIGNS or not marks:
        return None
    unit = match["prefix"] or match["suffix"] or ""
    return _Shape(marks, digits, _SIGNS[sign], unit, bool(match["exponent"]))


def _resolve_ambiguous_mark(column: pd.Series[Any], text: pa.Array, shapes: list[_Shape]) -> str:
    """Choose the decimal mark when every point or comma precedes exactly three digits."""
    used_marks = {mark for shape in shapes for mark in ".," if mark in shape.digits}
    if not used_marks:
        return "."

    def find_first_match(pattern: str) -> int | None:
        return find_first_true(pc.match_substring_regex(text, pattern))

    if len(used_marks) == 1 and find_first_match(r"(^|\D)0\d*[.,]") is not None:
        return used_marks.pop()
    # 850 next to 1.200 fits neither a fixed scale nor trimmed trailing zeros.
    implies_thousands = any(shape.digits.isdigit() for shape in shapes) and (
        find_first_match(r"\.\d\d0") is not None
    )
    if len(used_marks) == 1 and not column.attrs.get(AMBIGUOUS_MARK_ATTR) and not implies_thousands:
        return "."
    raise make_cell_error(
        column,
        find_first_match(r"\d[.,]\d") or 0,
        'could hold thousands or decimals, and no other cell shows which; give decimal: "." or ","',
    )


def _strip_formatting(text: pa.Array, shapes: list[_Shape], mark: str) -> pa.Array:
    """Strip the sign, unit and grouping, and normalize the decimal mark to a point."""
    for unit in {shape.unit for shape in shapes} - {""}:
        text = pc.replace_substring(text, unit, "")
    text = pc.utf8_trim(text, "-+−–() ")
    for grouping in {char for shape in shapes for char in shape.digits} - {"9", mark}:
        text = pc.replace_substring(text, grouping, "")
    return pc.replace_substring(text, ",", ".") if mark == "," else text


def _expand_exponents(text: pa.Array, percent: pa.Array) -> pa.Array:
    scaled = pc.or_(percent, pc.match_substring(text, "e", ignore_case=True)).fill_null(False)
    cells = zip(text.filter(scaled).to_pylist(), percent.filter(scaled).to_pylist(), strict=True)
    expanded = [format(Decimal(cell).scaleb(-2 * is_percent), "f") for cell, is_percent in cells]
    return pc.replace_with_mask(text, scaled, pa.array(expanded, TEXT))


def _cast_to_decimals(column: pd.Series[Any], text: pa.Array) -> pa.Array:
    """Cast cells like -1234.5 to decimals, truncating the fraction at `MAX_DIGITS` digits."""
    length, point_index = pc.binary_length(text), pc.find_substring(text, ".")
    integer_digits = pc.if_else(pc.less(point_index, 0), length, point_index)
    if (row := find_first_true(pc.greater(integer_digits, MAX_DIGITS))) is not None:
        raise make_cell_error(column, row, f"has more than {MAX_DIGITS} digits")
    scale = max((pc.max(pc.subtract(length, integer_digits)).as_py() or 0) - 1, 0)
    max_scale = MAX_DIGITS - (pc.max(integer_digits).as_py() or 0)
    if scale > max_scale:
        text, scale = (
            pc.replace_substring_regex(text, rf"(\.\d{{{max_scale}}})\d+", r"\1"),
            max_scale,
        )
    return text.cast(pa.decimal128(38, scale))
