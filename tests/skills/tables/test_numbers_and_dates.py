from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


def make_rows(cells):
    return [{"x": cell} for cell in cells]


def compute_column(tables, formula, cells, **options):
    rows = tables.get_rows(
        "table_compute", table=make_rows(cells), name="x", formula=formula, **options
    )
    return [row["x"] for row in rows]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234,56", "1.000", "", "7"], [1234.56, 1000, None, 7]),
        (["19,582", "472"], [19582, 472]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["0,611", "1,234"], [0.611, 1.234]),
        (["1.234.567", "1.000"], [1234567, 1000]),
        (["1\u202f234,5", "1'000", "１２"], [1234.5, 1000, 12]),
        (["12,34,567.50"], [1234567.5]),
        (["−1.5", "(2.5)", "3.5-", "+.5"], [-1.5, -2.5, -3.5, 0.5]),
        (["$1,200.50", "-$4", "($3.00)", "2"], [1200.5, -4, -3, 2]),
        (["1,50 €", "-2 €"], [1.5, -2]),
        (["1e5", "1.5E-3"], [100000, 0.0015]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        ([0.1 + 0.2, None, 1e-7], [0.3, None, 1e-7]),
        ([0.99 * 3, 1.1 * 1.1], [2.97, 1.21]),
        ([1, "2.5"], [1, 2.5]),
    ],
)
def test_locale_number_formats_are_parsed(tables, cells, numbers):
    assert compute_column(tables, "number(x)", cells) == numbers


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "about 5"], '"about 5" in row 2 of column "x" is not a number'),
        (["1", "n/a"], '"n/a" in row 2'),
        (["1", "--5"], '"--5" in row 2'),
        (["1,23,4"], "is not a number"),
        (["1.5", "1,5"], '"1,5" in row 2'),
        (["1,234", "1.234"], "could hold thousands or decimals"),
        (["850", "1.200"], '"1.200" in row 2 of column "x" could hold thousands'),
        (["$5", "€5"], "is not in $"),
        (["1e999"], "more than 30 digits"),
    ],
)
def test_invalid_number_error_names_cell(tables, cells, message):
    assert message in tables.get_error("table_pivot", table=make_rows(cells), rows=[], values="x")


def test_semicolon_file_makes_decimal_mark_ambiguous(tables, write_file):
    table = tables.run("table_read", path=write_file("a;x\nq;1.234\nr;2.345\n"))["table"]
    arguments = {"table": table, "rows": [], "values": "x"}
    assert "give decimal" in tables.get_error("table_pivot", **arguments)
    assert tables.get_cells("table_pivot", **arguments, decimal=",") == [[3579]]
    assert tables.get_cells("table_pivot", **arguments, decimal=".") == [[3.579]]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.integers(-(10**13), 10**13), min_size=1, max_size=20),
    st.sampled_from([float, str, "{:,}".format, lambda n: f"{n:,}".translate({44: 46, 46: 44})]),
)
def test_currency_sums_are_exact(tables, cents, format_amount):
    amounts = [Decimal(amount).scaleb(-2) for amount in cents]
    [[total]] = tables.get_cells(
        "table_pivot", table=make_rows(map(format_amount, amounts)), rows=[], values="x"
    )
    assert Decimal(str(total)) == sum(amounts)


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-01-31", "2024-01-31T23:30:00-05:00", "2024/1/31", "2024年1月31日", "20240131"],
        *["31/01/2024", "1/31/2024 3:04 PM", "31.01.24", "31 Jan 2024", "31-JAN-24", "31JAN2024"],
        *["Wed, January 31st, 2024", 45322, "45322.5", 1706700000],
    ],
)
def test_locale_date_formats_are_parsed(tables, cell):
    assert compute_column(tables, "date(x)", [cell, None]) == ["2024-01-31", None]


def test_date_order_is_inferred_or_explicit(tables):
    assert compute_column(tables, "month(x)", ["01/02/2024", "13/02/2024"]) == [2, 2]
    assert compute_column(tables, "month(x)", ["01/02/2024", "01/13/2024"]) == [1, 1]
    assert compute_column(tables, "month(x)", ["01/02/2024"], date_order="month_first") == [1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], 'row 2 of column "x" could be 2024-02-01 or 2024-01-02'),
        (["13/01/2024", "01/13/2024"], 'row 2 of column "x" is not written day first'),
        (["2024-01-31", "soon"], '"soon" in row 2'),
        (["2024-02-30"], "is not a date"),
        (["Mar-15"], "is not a date"),
        (["2024-01-31 25:00"], "time of day"),
    ],
)
def test_invalid_date_error_names_cell(tables, cells, message):
    assert message in tables.get_error(
        "table_compute", table=make_rows(cells), name="y", formula="year(x)"
    )


def test_decimal_comma_in_other_column_makes_mark_ambiguous(tables, write_file):
    path = write_file('price,x\n"2,50",1.234\n')
    assert "give decimal" in tables.get_error("table_pivot", table=path, rows=[], values="x")
