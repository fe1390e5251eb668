"""Sales aggregation. Amounts are summed as decimals and rounded only at the end."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway import SkillError
from skillway_skills.reports._formatting import MONEY_PLACES, format_number, round_decimal
from skillway_skills.tables._cells import cast_to_text, find_column, normalize_name
from skillway_skills.tables._dates import parse_dates
from skillway_skills.tables._groups import Groups, group_rows, sum_groups
from skillway_skills.tables._numbers import parse_numbers
from skillway_skills.tables._total_rows import drop_total_rows

NO_REGION = "(no region)"
_REQUIRED_COLUMNS = ("date", "region", "amount")
#: Each trend unit, its NumPy datetime unit, and the longest period in days that uses it.
_TREND_UNITS = (("day", "D", 62), ("month", "M", 6 * 366), ("year", "Y", date.max.toordinal()))


def summarize_sales(table: pd.DataFrame) -> dict[str, Any]:
    """Return the fields of a `SalesSummary`."""
    _require_columns(table)
    table = drop_total_rows(table)
    # Arrow releases the GIL, so the columns are parsed in parallel.
    with ThreadPoolExecutor(1) as executor:
        timestamps = executor.submit(parse_dates, find_column(table, "date"))
        amounts = parse_numbers(find_column(table, "amount"))
        exact_total = pc.sum(amounts, min_count=0).as_py()
        regions = _sum_by_region(find_column(table, "region"), amounts, exact_total)
    days = timestamps.result().cast(pa.date32(), safe=False)
    total_text = format_number(exact_total, MONEY_PLACES)
    first_day, last_day = pc.min(days).as_py(), pc.max(days).as_py()
    span_days = (last_day - first_day).days if first_day else 0
    unit, numpy_unit, _ = next(option for option in _TREND_UNITS if span_days <= option[2])
    amount_count = len(amounts) - amounts.null_count
    remarks = _describe_nulls(amounts.null_count, days.null_count) + _describe_rounding(
        regions, exact_total
    )
    return {
        "total": float(round_decimal(exact_total, MONEY_PLACES)),
        "total_text": total_text,
        "first_day": first_day,
        "last_day": last_day,
        "period": _format_period(first_day, last_day) if len(table) else "No sales were found",
        "figures": {
            "Total": total_text,
            "Number of sales": f"{len(table):,}",
            "Average sale": format_number(exact_total / amount_count, MONEY_PLACES)
            if amount_count
            else "–",
            "Regions": f"{(regions['Region'] != NO_REGION).sum():,}",
        },
        "remarks": " ".join(remarks),
        "regions": regions,
        "unit": unit,
        "trend": _sum_by_period(days, amounts, numpy_unit),
    }


def _require_columns(table: pd.DataFrame) -> None:
    names = [str(name) for name in table.columns]
    missing = [name for name in _REQUIRED_COLUMNS if name not in map(normalize_name, names)]
    if names and missing:
        missing_names = " and ".join(f'"{name}"' for name in missing)
        raise SkillError(
            "INVALID_PARAMS",
            f"missing from the rows: {missing_names}. Their columns are {', '.join(names[:30])}; "
            f"in a query, name a column with AS {missing[0]}",
        )


def _sum_groups(groups: Groups, amounts: pa.Array) -> list[Decimal]:
    return [amount or Decimal(0) for amount in sum_groups(groups, amounts).to_pylist()]


def _build_decimal_array(
    sums: list[Decimal], type_source: pa.Array
) -> pd.arrays.ArrowExtensionArray:
    return pd.arrays.ArrowExtensionArray(pa.array(sums, type_source.type))


def _sum_by_region(column: pd.Series[Any], amounts: pa.Array, total: Decimal) -> pd.DataFrame:
    groups = group_rows([column], len(column))
    names = cast_to_text(groups.labels[str(column.name)]).to_pylist()
    sums = sorted(enumerate(_sum_groups(groups, amounts)), key=lambda pair: (-pair[1], pair[0]))
    # Percentages are meaningless if refunds make the total zero or negative.
    shares = [
        f"{format_number(100 * amount / total, 1)}%" if total > 0 else "" for _, amount in sums
    ]
    return pd.DataFrame(
        {
            "Region": pd.array([names[group] or NO_REGION for group, _ in sums], dtype="str"),
            "Amount": _build_decimal_array([amount for _, amount in sums], amounts),
            "Share": pd.array(shares, dtype="str"),
        }
    )


def _sum_by_period(days: pa.Array, amounts: pa.Array, numpy_unit: str) -> pd.DataFrame:
    sums: dict[np.datetime64, Decimal] = {}
    encoded = days.dictionary_encode(null_encoding="encode")
    by_day = Groups(encoded.indices.to_numpy(), len(encoded.dictionary), {})
    for day, amount in zip(
        encoded.dictionary.to_pylist(), _sum_groups(by_day, amounts), strict=True
    ):
        if day is not None:
            period = np.datetime64(day).astype(f"datetime64[{numpy_unit}]")
            sums[period] = sums.get(period, Decimal(0)) + amount
    periods = list(np.arange(min(sums), max(sums) + 1)) if sums else []
    return pd.DataFrame(
        {
            "Period": pd.array([str(period) for period in periods], dtype="str"),
            "Amount": _build_decimal_array(
                [sums.get(period, Decimal(0)) for period in periods], amounts
            ),
        }
    )


def _format_period(first_day: date | None, last_day: date | None) -> str:
    if first_day is None:
        return "The sales have no dates"
    return str(first_day) if first_day == last_day else f"{first_day} to {last_day}"


def _describe_nulls(null_amounts: int, null_dates: int) -> list[str]:
    remarks = {
        "Sales without an amount, which add nothing to the totals": null_amounts,
        "Sales without a date, which are in the totals but not in the chart over time": null_dates,
    }
    return [f"{remark}: {count:,}." for remark, count in remarks.items() if count]


def _describe_rounding(regions: pd.DataFrame, total: Decimal) -> list[str]:
    if sum(round_decimal(amount, MONEY_PLACES) for amount in regions["Amount"]) == round_decimal(
        total, MONEY_PLACES
    ):
        return []
    return ["Each figure is rounded by itself, so the regions do not quite add up to the total."]
