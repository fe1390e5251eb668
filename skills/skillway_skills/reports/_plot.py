"""Chart data: labels, series, axis ticks and normalized positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pandas as pd

from skillway import SkillError
from skillway_skills.reports._formatting import (
    format_cells,
    format_number,
    get_significant_places,
    truncate_text,
)
from skillway_skills.tables._cells import find_column
from skillway_skills.tables._numbers import is_mostly_numeric, parse_numbers

MAX_ROWS = 20_000
MAX_SERIES = 8
_MAX_LABEL_EMS = 18
_TARGET_TICK_COUNT = 5


def build_chart_data(
    table: pd.DataFrame, x: str | None, y: Sequence[str], top: int | None
) -> dict[str, Any]:
    """Return the labels, series and axis for chart.typ, keeping the `top` largest rows if set."""
    if len(table) > MAX_ROWS:
        message = f"a chart may have {MAX_ROWS:,} rows, not {len(table):,}; use table_pivot first"
        raise SkillError("TOO_LARGE", message)
    if table.empty:
        return {"labels": [], "series": [], "notes": []}
    label_column = find_column(table, x or table.columns[0])
    columns = [find_column(table, name) for name in y] or _find_numeric_columns(
        table, label_column.name
    )
    if len(columns) > MAX_SERIES:
        message = f'a chart may have {MAX_SERIES} series, not {len(columns)}; choose them with "y"'
        raise SkillError("INVALID_PARAMS", message)

    values = {str(column.name): parse_numbers(column).to_pylist() for column in columns}
    rows, notes = list(range(len(table))), []
    if top and len(rows) > top:
        notes.append(f"The {top} largest of {len(rows):,}.")
        magnitudes = [
            sum(abs(value or 0) for value in row) for row in zip(*values.values(), strict=True)
        ]
        rows = sorted(sorted(rows, key=lambda row: -magnitudes[row])[:top])
    values = {name: [numbers[row] for row in rows] for name, numbers in values.items()}
    plotted = [number for numbers in values.values() for number in numbers if number is not None]
    low, high = min([Decimal(0), *plotted]), max([Decimal(0), *plotted])
    ticks = _compute_ticks(low, high)
    if not top:
        low, high = ticks[0], ticks[-1]

    def normalize_value(number: Decimal | None) -> float | None:
        return None if number is None else float((number - low) / (high - low or 1))

    labels = format_cells(label_column)
    return {
        "labels": [truncate_text(labels[row], _MAX_LABEL_EMS) or "(blank)" for row in rows],
        "series": [
            {
                "name": truncate_text(name, _MAX_LABEL_EMS),
                "positions": list(map(normalize_value, numbers)),
                "texts": _format_values(numbers),
            }
            for name, numbers in values.items()
        ],
        "zero": normalize_value(Decimal(0)),
        "ticks": [{"position": normalize_value(tick), "text": f"{tick:,f}"} for tick in ticks],
        "notes": notes,
    }


def _find_numeric_columns(table: pd.DataFrame, label_name: object) -> list[pd.Series[Any]]:
    columns = [
        table[name] for name in table if name != label_name and is_mostly_numeric(table[name])
    ]
    if not columns:
        message = f'no column besides "{label_name}" is numeric; name the columns with "x" and "y"'
        raise SkillError("INVALID_PARAMS", message)
    return columns


def _format_values(numbers: list[Decimal | None]) -> list[str]:
    magnitudes = [abs(number) for number in numbers if number is not None]
    are_integers = all(magnitude.as_tuple().exponent == 0 for magnitude in magnitudes)
    decimal_places = 0 if are_integers else get_significant_places(max(magnitudes) or Decimal(1))
    return [format_number(number, decimal_places) for number in numbers]


def _compute_ticks(low: Decimal, high: Decimal) -> list[Decimal]:
    """Return ticks that cover `low` to `high`, in steps of 1, 2 or 5 times a power of ten."""
    min_step = (high - low or Decimal(1)) / _TARGET_TICK_COUNT
    steps = (Decimal(digit).scaleb(min_step.adjusted()).normalize() for digit in (1, 2, 5, 10))
    step = next(candidate for candidate in steps if candidate >= min_step)
    first = math.floor(low / step)
    return [step * count for count in range(first, max(math.ceil(high / step), first + 1) + 1)]
