"""Parsing a column of typed or locale-formatted cells into timestamps."""

from __future__ import annotations

import datetime as dt
import re
from contextlib import suppress
from typing import Any, get_args

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway_skills.tables._cells import (
    combine_chunks,
    find_first_true,
    get_cells,
    get_chunks,
    make_cell_error,
    normalize_text,
    sample_cells,
)
from skillway_skills.tables._declarations import DateOrder

_TIMESTAMP = pa.timestamp("us")
_ORDERS: tuple[str, ...] = get_args(DateOrder)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_DATE_AND_TIME = (
    r"(?is)^(?P<day>.*?)(?:(?:T|,? +(?:at )?)"
    r"(?P<time>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?)"
    r" ?(?:Z|UTC|GMT)?(?:[-+]\d\d:?(?:\d\d)?)?)?$"
)
_TIME = re.compile(r"(\d+):(\d+)(?::([\d.,]+))? ?([ap]m)?", re.IGNORECASE)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_DATE_FIELD = re.compile(
    r"(\d{1,4}|[a-z]+)(?:(?<=\d)(?:st|nd|rd|th))?"
    r"(?:[-/.,年月日년월일 ]+|$|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
)
_NUMERIC_DATE = re.compile(r"\d{5,13}(?:\.\d+)?")
_SPREADSHEET_EPOCH, _UNIX_EPOCH = dt.datetime(1899, 12, 30), dt.datetime(1970, 1, 1)
#: As in POSIX, a two-digit year is between 1969 and 2068.
_CENTURY_PIVOT = 69


def parse_dates(column: pd.Series[Any], order: DateOrder | None = None) -> pa.Array:
    """Parse `column` into naive timestamps, with null for blank cells.

    Times keep their wall-clock value, so a sale keeps its local date. Raises SkillError, naming
    the cell, for one that is invalid or ambiguous.

    Args:
        order: The field order of 01/02/2024, for a column in which it is ambiguous.
    """
    if column.dtype == "str":
        # Fast path: clean ISO dates, as from a database, need no normalized copy.
        with suppress(pa.ArrowInvalid):
            return combine_chunks(get_chunks(column).cast(_TIMESTAMP))
    cells = get_cells(column)
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = pc.local_timestamp(cells)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return cells.cast(_TIMESTAMP, safe=False)
    text = normalize_text(cells)
    try:
        return text.cast(_TIMESTAMP)
    except pa.ArrowInvalid:
        return _parse_locale_dates(column, text, order)


def is_mostly_dates(column: pd.Series[Any]) -> bool:
    """Whether most sampled cells are dates, in which case the others count as invalid."""
    days = pc.extract_regex(sample_cells(column), _DATE_AND_TIME).field("day").to_pylist()
    return 2 * sum(bool(_parse_by_order(day or "")) for day in days) > len(days)


def _parse_locale_dates(column: pd.Series[Any], text: pa.Array, order: str | None) -> pa.Array:
    encoded = text.dictionary_encode()
    matches = pc.extract_regex(encoded.dictionary, _DATE_AND_TIME)
    days, times = (matches.field(name).dictionary_encode() for name in ("day", "time"))
    date_indices = days.indices.take(encoded.indices)
    interpretations = [_parse_by_order(day) for day in days.dictionary.to_pylist()]
    dates = _resolve_order(column, date_indices, interpretations, order)
    time_offsets = pa.array(
        [_parse_time(time) for time in times.dictionary.to_pylist()], pa.duration("us")
    )
    timestamps = pc.add(
        pa.array(dates, _TIMESTAMP).take(days.indices), time_offsets.take(times.indices)
    )
    timestamps = timestamps.take(encoded.indices)
    if (row := find_first_true(pc.and_(timestamps.is_null(), text.is_valid()))) is not None:
        raise make_cell_error(column, row, "has no valid time of day; write it like 14:30")
    return timestamps


def _resolve_order(
    column: pd.Series[Any],
    date_indices: pa.Array,
    interpretations: list[dict[str, dt.datetime]],
    order: str | None,
) -> list[dt.datetime]:
    """Return each date as parsed in the one field order that is valid for all of them."""

    def make_error(day: int, reason: str) -> Exception:
        return make_cell_error(column, pc.index(date_indices, day).as_py(), reason)

    orders = [order] if order else list(_ORDERS)
    for index, date_by_order in enumerate(interpretations):
        if not date_by_order:
            raise make_error(index, "is not a date; write it like 2024-01-31, or leave it empty")
        if not (valid_orders := [candidate for candidate in orders if candidate in date_by_order]):
            raise make_error(
                index, f"is not written {orders[0].replace('_', ' ')}, as the column is"
            )
        orders = valid_orders
    for index, date_by_order in enumerate(interpretations):
        choices = {f"{date_by_order[candidate]:%Y-%m-%d}": candidate for candidate in orders}
        if len(choices) > 1:
            raise make_error(
                index,
                f"could be {' or '.join(choices)}, and no other cell shows which; write dates like "
                f"2024-01-31, or give date_order: {' or '.join(choices.values())}",
            )
    return [date_by_order[orders[0]] for date_by_order in interpretations]


def _parse_by_order(raw_date: str) -> dict[str, dt.datetime]:
    """Map each field order in which `raw_date` is valid to the resulting date."""
    text = _WEEKDAY.sub("", raw_date.lower()).replace(" of ", " ")
    if _NUMERIC_DATE.fullmatch(text):
        timestamp = _parse_numeric_date(text)
        return dict.fromkeys(_ORDERS, timestamp) if timestamp else {}
    if len(text) > 40 or _DATE_FIELD.sub("", text):
        return {}
    candidates = _assign_fields(_DATE_FIELD.findall(text), text)
    return {order: day for order, fields in candidates.items() if (day := _make_date(*fields))}


def _assign_fields(fields: list[str], text: str) -> dict[str, tuple[str, str, str]]:
    """Map each possible field order to the (year, month, day) that `fields` would be."""
    if (
        len(fields) == 2
        and 4 in (len(field) for field in fields if field.isdigit())
        and "." not in text
    ):
        year, month = fields if fields[0].isdigit() and len(fields[0]) == 4 else fields[::-1]
        return dict.fromkeys(_ORDERS, (year, month, "1"))
    if len(fields) != 3:
        return {}
    first, second, last = fields
    if first.isalpha():
        return dict.fromkeys(_ORDERS, (last, first, second))
    if len(first) == 4 or "年" in text:
        return dict.fromkeys(_ORDERS, (first, second, last))
    # No locale that separates date fields with dots puts the month first.
    if second.isalpha() or "." in text:
        return dict.fromkeys(_ORDERS, (last, second, first))
    candidates = {"day_first": (last, second, first), "month_first": (last, first, second)}
    if "-" in text and len(last) == 2:
        candidates["year_first"] = (first, second, last)
    return candidates


def _make_date(year: str, month: str, day: str) -> dt.datetime | None:
    try:
        century = {4: 0, 2: 1900 if int(year) >= _CENTURY_PIVOT else 2000}[len(year)]
        return dt.datetime(century + int(year), _MONTHS.get(month) or int(month), int(day))
    except (ValueError, KeyError):
        return None


def _parse_numeric_date(text: str) -> dt.datetime | None:
    """Parse a date that is one number: a spreadsheet serial date, 20240131, or Unix time."""
    digits = len(text.partition(".")[0])
    if digits == 5:
        return _SPREADSHEET_EPOCH + dt.timedelta(seconds=round(float(text) * 86_400))
    if digits == 8 and text[:2] in ("19", "20"):
        return _make_date(text[:4], text[4:6], text[6:])
    if digits in (10, 13) and text[0] == "1":
        return _UNIX_EPOCH + dt.timedelta(seconds=float(text) / 10 ** (digits - 10))
    return None


def _parse_time(raw_time: str) -> dt.timedelta | None:
    match = _TIME.fullmatch(raw_time)
    if match is None:
        return dt.timedelta()
    hours, minutes = int(match[1]), int(match[2])
    seconds = float((match[3] or "0").replace(",", "."))
    if hours > (12 if match[4] else 23) or minutes > 59 or seconds >= 61:
        return None
    if match[4]:
        hours = hours % 12 + 12 * (match[4].lower() == "pm")
    return dt.timedelta(hours=hours, minutes=minutes, seconds=seconds)
