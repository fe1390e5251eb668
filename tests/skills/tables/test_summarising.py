import pandas as pd
import pytest

SALES = (
    "Region,year,amount\nNorth,2024,0.10\nSouth,2023,5\nNORTH ,2023,0.20\n,2024,7\nNorth,2024,\n"
)


@pytest.mark.parametrize(
    ("aggregate", "figures"),
    [
        ("sum", [0.3, 5, 7]),
        ("mean", [0.15, 5, 7]),
        ("count", [2, 1, 1]),
        ("min", [0.1, 5, 7]),
        ("max", [0.2, 5, 7]),
    ],
)
def test_pivot_merges_equivalent_labels_and_keeps_blank_key(tables, write_file, aggregate, figures):
    rows = tables.get_rows(
        "table_pivot",
        table=write_file(SALES),
        rows=["region"],
        values="Amount",
        aggregate=aggregate,
    )
    assert rows == [
        {"Region": region, "amount": figure}
        for region, figure in zip(["North", "South", None], figures, strict=True)
    ]


def test_pivot_turns_values_into_columns(tables, write_file):
    rows = tables.get_rows(
        "table_pivot", table=write_file(SALES), rows="year", columns="Region", values="amount"
    )
    assert rows == [
        {"year": "2023", "North": 0.2, "South": 5, "(blank)": None},
        {"year": "2024", "North": 0.1, "South": None, "(blank)": 7},
    ]


@pytest.mark.parametrize(
    ("labels", "exact", "groups"),
    [
        (["Café", "Cafe\u0301", "CAFÉ", "Café.", "Ｃａｆé"], False, ["Café"]),
        (["North", "north"], True, ["North", "north"]),
        (["aB3x", "Ab3X", "a", "A", "007", "7"], False, ["007", "7", "a", "A", "aB3x", "Ab3X"]),
        (["10", "9", "100"], False, ["9", "10", "100"]),
        (["Feb 2024", "Jan 2024", "Dec 2023"], False, ["Dec 2023", "Jan 2024", "Feb 2024"]),
    ],
)
def test_label_grouping_and_order(tables, labels, exact, groups):
    table = [{"key": label, "n": 1} for label in labels]
    rows = tables.get_rows("table_pivot", table=table, rows="key", values="n", exact=exact)
    assert [row["key"] for row in rows] == groups


def test_sum_of_million_floats_is_exact(tables, tmp_path):
    path = str(tmp_path / "floats.parquet")
    pd.DataFrame({"amount": [1e12] + [0.01] * 1_000_000}).to_parquet(path)
    assert tables.get_cells("table_pivot", table=path, rows=[], values="amount") == [
        [10**12 + 10_000]
    ]


def test_total_row_is_excluded(tables, write_file):
    def make_arguments(last_row):
        table = write_file(f"firm,city,amount\nShell,Oslo,1\nBP,Rome,2\n{last_row}\n")
        return {"table": table, "rows": [], "values": "amount"}

    assert tables.get_cells("table_pivot", **make_arguments("Total,,3\nA note")) == [[3]]
    assert tables.get_cells("table_pivot", **make_arguments("Total,Paris,4")) == [[7]]
    assert "row 3 looks like a row of totals" in tables.get_error(
        "table_pivot", **make_arguments("Total,,4")
    )


@pytest.mark.parametrize(
    "rows",
    [
        "North,a,1\nNorth,b,2\nSubtotal,,3\nSouth,a,4\nSubtotal,,4\nTotal,,7",
        "North,a,1\nNorth,b,2\nNorth Total,,3\nSouth,a,4\nSouth Total,,4\nGrand Total,,7",
        "North,a,1\nNorth,b,2\nTotal North,,3\nSouth,a,4\nTotal South,,4",
        "North,a,1\nNorth,b,2\nNorth,Total,3\nSouth,a,4\nSouth,Total,4\nAll,Total,7",
        "North,a,1\nNorth,a Total,1\nNorth,b,2\nNorth,b Total,2\nNorth Total,,3\nSouth,a,4",
        "华北,a,1\n华北,b,2\n小计,,3\n华南,a,4\n小计,,4\n合计,,7",
        "North,a,0.1\n" * 30 + "Subtotal,,3\n" + "South,a,0.1\n" * 40 + "Subtotal,,4",
        "North,Colgate,1\nNorth,Colgate Total,1\nNorth,Total Care,2\nSouth,Gypsum,3",
    ],
    ids=range(8),
)
def test_subtotals_are_excluded_but_similar_labels_are_not(tables, write_file, rows):
    table = write_file(f"region,item,amount\n{rows}\n")
    assert tables.get_cells("table_pivot", table=table, rows=[], values="amount") == [[7]]


@pytest.mark.parametrize(
    ("rows", "row"),
    [("North,a,1\nSubtotal,,9\nSouth,a,4", 2), ("North Total,,3\nNorth,a,1\nNorth,b,2", 1)],
)
def test_mismatched_subtotal_is_rejected(tables, write_file, rows, row):
    table = write_file(f"region,item,amount\n{rows}\n")
    error = tables.get_error("table_pivot", table=table, rows=[], values="amount")
    assert f"row {row} looks like a row of totals" in error


def test_aggregate_computes_multiple_figures(tables):
    table = [
        {"who": "Ann", "day": "31/01/2024", "amount": "1,5"},
        {"who": "Ann", "day": "01/02/2024", "amount": "1,5"},
    ]
    figures = [
        {"aggregate": "count"},
        {"column": "amount"},
        {"column": "amount", "aggregate": "count_distinct", "name": "prices"},
        {"column": "day", "aggregate": "max"},
    ]
    assert tables.get_rows("table_aggregate", table=table, by="who", figures=figures) == [
        {"who": "Ann", "count": 2, "amount_sum": 3, "prices": 1, "day_max": "2024-02-01"}
    ]


def test_pivot_rejects_unknown_column_and_oversized_result(tables, write_file):
    error = tables.get_error("table_pivot", table=write_file(SALES), rows="year", values="amont")
    assert 'did you mean "amount"' in error
    wide = [{"id": number} for number in range(2_001)]
    assert "TOO_LARGE" in tables.get_error(
        "table_pivot", table=wide, rows=[], columns="id", values="id"
    )
