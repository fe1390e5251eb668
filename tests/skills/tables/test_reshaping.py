import pytest

ORDERS = """id,Unit price,qty,day,city
007,100.00,2,31/01/2024 15:00,Zürich
7,"1,200.50",0,01/02/2024,york
8,,3,,
9,9.99,1,15/12/2023,New York
"""


@pytest.fixture
def orders(write_file):
    return write_file(ORDERS)


@pytest.mark.parametrize(
    ("column", "operator", "value", "ids"),
    [
        ("id", "equals", "7", ["7"]),
        ("id", "equals", 7, ["007", "7"]),
        ("Unit price", "equals", "100", ["007"]),
        ("Unit price", "greater_than", 100, ["7"]),
        ("Unit price", "at_most", "100", ["007", "9"]),
        ("day", "at_most", "2024-01-31", ["007", "9"]),
        ("day", "less_than", "2024-01-31 14:00", ["9"]),
        ("day", "equals", "2024-01-31", ["007"]),
        ("city", "equals", ["YORK", "zürich"], ["007", "7"]),
        ("city", "equals", [], []),
        ("city", "not_equals", "York", ["007", "8", "9"]),
        ("city", "contains", "York", ["7", "9"]),
        ("city", "contains", ".*", []),
        ("city", "starts_with", "new", ["9"]),
        ("city", "empty", None, ["8"]),
    ],
)
def test_filter_operators(tables, orders, column, operator, value, ids):
    rows = tables.get_rows(
        "table_filter", table=orders, column=column, operator=operator, value=value
    )
    assert [row["id"] for row in rows] == ids


def test_filter_fails_on_unparsable_cell(tables):
    table = [{"n": "5"}, {"n": "6"}, {"n": "seven"}]
    error = tables.get_error("table_filter", table=table, column="n", operator="at_least", value=6)
    assert '"seven" in row 3' in error


def test_boolean_matches_uppercase_true(tables):
    table = [{"paid": "TRUE"}, {"paid": "FALSE"}]
    assert tables.get_rows("table_filter", table=table, column="paid", value=True) == table[:1]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"by": "Unit price"}, ["9", "007", "7", "8"]),
        ({"by": "day", "descending": True}, ["7", "007", "9", "8"]),
        ({"by": "city", "limit": 2}, ["9", "7"]),
        ({"by": ["id", "qty"], "descending": [True, False]}, ["9", "8", "7", "007"]),
    ],
)
def test_sort_options(tables, orders, options, ids):
    assert [row["id"] for row in tables.get_rows("table_sort", table=orders, **options)] == ids


def test_offset_timestamps_sort_by_instant(tables):
    table = [{"at": "2024-01-01T10:00:00+00:00"}, {"at": "2024-01-01T11:00:00+02:00"}]
    assert tables.get_rows("table_sort", table=table, by="at") == table[::-1]


def test_select_and_rename(tables, orders):
    def get_columns(skill, **arguments):
        return tables.run(skill, table=orders, **arguments)["table"]["columns"]

    assert get_columns("table_select", columns=["city", "unit_price"]) == ["city", "Unit price"]
    assert get_columns("table_select", columns=["day", "qty", "id"], drop=True) == [
        "Unit price",
        "city",
    ]
    assert get_columns("table_rename", names={"id": "city", "city": "id"})[::4] == ["city", "id"]
    assert "two columns" in tables.get_error("table_rename", table=orders, names={"id": "qty"})


@pytest.mark.parametrize(
    ("formula", "cells"),
    [
        ("[Unit price] * qty", [200, 0, None, 9.99]),
        ("=-qty + 0.1 + 0.2", [-1.7, 0.3, -2.7, -0.7]),
        ("round(qty / 8, 2)", [0.25, 0, 0.38, 0.13]),
        ("round(unit_price, -2)", [100, 1200, None, 0]),
        ("when(qty = 0, null, 3 / qty)", [1.5, None, 1, 3]),
        ("when(qty > 1 and not city = '', 'big', 'small')", ["big", "small", "small", "small"]),
        ("coalesce([Unit price], 0)", [100, 1200.5, 0, 9.99]),
        (
            "concat(id, ' [#=] ', upper(city))",
            ["007 [#=] ZÜRICH", "7 [#=] YORK", "8 [#=] ", "9 [#=] NEW YORK"],
        ),
        ("year_month(day)", ["2024-01", "2024-02", None, "2023-12"]),
        ("days_between(day, '2024-02-01')", [1, 0, None, 48]),
        ("day >= '2024-01-01'", [True, True, False, False]),
    ],
)
def test_compute_evaluates_formulas(tables, orders, formula, cells):
    rows = tables.get_rows("table_compute", table=orders, name="new", formula=formula)
    assert [row["new"] for row in rows] == cells


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("1 / qty", "DIVISION_BY_ZERO: row 2"),
        ("city * 2", '"Zürich" in row 1'),
        ("qty.__class__", "cannot contain"),
        ("open('x', 'w')", 'no function "open"'),
        ("9 ** 9 ** 9", "cannot contain"),
        ("round()", "must call round like"),
        ("qty # 2", "invalid syntax"),
        ("-" * 900 + "1", "invalid syntax"),
        ("1e20 * 1e20", "TOO_LARGE"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_formula_is_rejected(tables, orders, formula, message):
    assert message in tables.get_error("table_compute", table=orders, name="new", formula=formula)


@pytest.mark.parametrize(
    ("skill", "arguments"),
    [
        ("table_filter", {"column": "a", "operator": "at_least", "value": 1}),
        ("table_filter", {"column": "a", "value": "x"}),
        ("table_select", {"columns": "a"}),
        ("table_sort", {"by": "a"}),
        ("table_compute", {"name": "c", "formula": "when(a > 1, a / b, year(b))"}),
        ("table_pivot", {"rows": "a", "values": "b", "columns": "a", "aggregate": "mean"}),
        ("table_aggregate", {"by": "a", "figures": [{"column": "b", "aggregate": "max"}]}),
    ],
)
def test_empty_input_gives_empty_output(tables, write_file, skill, arguments):
    for table in (write_file("a,b\n"), []):
        assert tables.get_rows(skill, table=table, **arguments) == []
