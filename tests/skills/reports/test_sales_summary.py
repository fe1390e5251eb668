import random
from decimal import Decimal

import pandas as pd
import pytest

from skillway import SkillError
from skillway_skills.reports.sales import sales_summary


def summarize_rows(*rows):
    return sales_summary(pd.DataFrame(rows, columns=["DATE", "Region", "amount"]))


def test_totals_by_region_and_month():
    summary = summarize_rows(
        ("2026-03-31 23:59:59", "华东", 0.1),
        ("2026-01-05", "华东 ", 0.2),
        ("2026-01-06", None, 1.0),
        (None, "", 0.2),
        ("2026-01-07", "North", -0.5),
        ("2026-01-07", "West", None),
    )
    assert (summary.total, summary.period) == (1.0, "2026-01-05 to 2026-03-31")
    assert summary.regions.values.tolist() == [
        ["(no region)", Decimal("1.2"), "120.0%"],
        ["华东", Decimal("0.3"), "30.0%"],
        ["West", 0, "0.0%"],
        ["North", Decimal("-0.5"), "-50.0%"],
    ]
    trend = [["2026-01", Decimal("0.7")], ["2026-02", 0], ["2026-03", Decimal("0.1")]]
    assert summary.trend.values.tolist() == trend
    assert "without an amount" in summary.remarks and "without a date" in summary.remarks


def test_float_amounts_sum_exactly():
    rng = random.Random(1)
    cents = [rng.randrange(-(10**9), 10**10) for _ in range(200_000)]
    table = pd.DataFrame({"date": "2026-01-01", "region": "x", "amount": pd.Series(cents) / 100})
    assert sales_summary(table).total_text == f"{Decimal(sum(cents)) / 100:,.2f}"


def test_fractional_cents_are_rounded_after_summing_with_remark():
    summary = summarize_rows(*[("2026-01-01", region, 0.005) for region in "abcd"])
    assert summary.total == 0.02
    assert "rounded" in summary.remarks


def test_european_date_and_number_formats_are_parsed():
    summary = summarize_rows(("31.01.2026", "a", "1.234,50"), ("01.02.2026", "a", "-4,5"))
    assert (summary.total, summary.period) == (1230, "2026-01-31 to 2026-02-01")


@pytest.mark.parametrize(
    ("last_day", "unit", "row_count"),
    [("2020-01-01", "day", 1), ("2021-01-01", "month", 13), ("2030-01-01", "year", 11)],
)
def test_trend_unit_depends_on_period_length(last_day, unit, row_count):
    summary = summarize_rows(("2020-01-01", "a", 1), (last_day, "a", -1))
    assert (summary.unit, len(summary.trend)) == (unit, row_count)


def test_existing_total_row_is_not_summed():
    assert (
        summarize_rows(("2026-01-01", "a", 1), ("2026-01-02", "b", 2), (None, "Total", 3)).total
        == 3
    )


def test_empty_table_has_zero_total():
    summary = summarize_rows()
    assert (summary.total, summary.period, len(summary.regions)) == (0, "No sales were found", 0)


def test_error_lists_all_missing_columns():
    with pytest.raises(SkillError, match=r'"date" and "amount".*day, region, sum'):
        sales_summary(pd.DataFrame(columns=["day", "region", "sum"]))


@pytest.mark.parametrize("row", [("soon", "a", "1"), ("2026-01-01", "a", "soon")])
def test_unparsable_cell_error_has_value_and_row(row):
    with pytest.raises(SkillError, match='PARSE_FAILED: "soon" in row 2'):
        summarize_rows(("2026-01-01", "a", "1"), row)
