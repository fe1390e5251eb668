import csv
import datetime as dt
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

FORMATS = ["csv", "tsv", "xlsx", "json", "jsonl", "parquet"]
EDGE_CASE_CELLS = [
    *["00123", "NA", "1e5", "1.50", "-12.50", "0.00", "0.00000010", "1234567890123456789"],
    *["2024-01-31", "1850-01-31", "2024-02-31", "TRUE", 'a,"b"\tc\nd\\', "北京", "<r><t>x</t></r>"],
    *["_x0041_", "http://example.com", "1.234", "-0"],
]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-cmd|' /C calc'!A0", " =1", "{=1}"]


def read_csv_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("kind", FORMATS)
def test_edge_case_cells_round_trip(tables, tmp_path, kind):
    one_row = [{f"c{number}": cell for number, cell in enumerate(EDGE_CASE_CELLS)}]
    one_column = [{"n": "x", "cell": cell} for cell in EDGE_CASE_CELLS]
    amounts = [{"n": "x", "cell": cell} for cell in ("1.50", "2.5", "3", "n/a")]
    for rows in (one_row, one_column, amounts):
        path = tables.run("table_write", table=rows, path=str(tmp_path / f"out.{kind}"))["path"]
        assert tables.get_rows("table_read", path=path) == rows


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(*[st.text('a1,;"\\\n\r\t é|').map(lambda t: f"<{t}>")] * 2), min_size=1),
    st.sampled_from(FORMATS),
)
def test_arbitrary_text_round_trips(tables, pairs, kind):
    rows = [{"first": first, "second": second} for first, second in pairs]
    path = tables.run("table_write", table=rows, format=kind)["path"]
    assert tables.get_rows("table_read", path=path) == rows


def test_csv_escapes_formulas(tables):
    numbers = ["-5", "-1,234.50", "+3", "-1e5", "-$4", "-5%", "-"]
    rows = [{"=name": cell, "n": -1.5} for cell in FORMULAS[:-1] + numbers]
    header, *actual = read_csv_rows(tables.run("table_write", table=rows)["path"])
    assert header == ["'=name", "n"]
    assert actual == [[cell, "-1.5"] for cell in [f"'{f}" for f in FORMULAS[:-1]] + numbers]


def test_workbook_has_typed_cells_and_no_formulas(tables):
    rows = [
        {"=a": text, "amount": "-12.50", "code": code, "day": "2024-01-31", "n": -3}
        for text, code in zip(FORMULAS, ["007", *"123456"], strict=True)
    ]
    sheet = openpyxl.load_workbook(
        tables.run("table_write", table=rows, format="xlsx")["path"]
    ).active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [(f, "s") for f in ["=a", *FORMULAS]]
    assert [cell.value for cell in sheet[3][1:]] == [-12.5, "1", dt.datetime(2024, 1, 31), -3]
    assert sheet["B2"].number_format == "0.00"


def test_quotient_is_numeric_in_workbook(tables):
    table = tables.run("table_compute", table=[{"a": 100}], name="a", formula="a / 3")["table"]
    path = tables.run("table_write", table=table, format="xlsx")["path"]
    assert openpyxl.load_workbook(path).active["A2"].value == pytest.approx(100 / 3)


def test_sheet_names_are_sanitized(tables):
    names = ["a/b", "A/B", "x" * 40, ""]
    actual = tables.run("workbook_write", tables=[[{"n": n}] for n in range(4)], names=names)
    book = openpyxl.load_workbook(actual["path"])
    assert book.sheetnames == actual["sheets"] == ["a_b", "A_B (2)", "x" * 31, "Sheet"]
    assert [sheet["A2"].value for sheet in book] == [0, 1, 2, 3]


def test_failed_write_preserves_existing_file(tables, write_file):
    path = write_file("old", "out.xlsx")
    error = tables.get_error("table_write", table=[{"a": "x" * 40_000}], path=path)
    assert error.startswith("TOO_LARGE")
    assert 'row 1 of column "a"' in error
    assert Path(path).read_text() == "old"
    assert ".xlsx" in tables.get_error(
        "table_write", table=[{"a": 1}], path=write_file("old", "out.xls")
    )


DIRTY_CSV = "Export\n id ; name ; name\n007; Ann ;1,5\n;;\n\n007;Ann;1,5\n7;Ann;1,5\n"


def test_csv_clean_deduplicates_without_modifying_input(tables, write_file):
    path = write_file(DIRTY_CSV)
    result = tables.run("csv_clean", input_path=path)
    assert Path(result["output_path"]).read_text() == 'id,name,name\n007,Ann,"1,5"\n7,Ann,"1,5"\n'
    assert (result["cleaned_rows"], result["duplicate_rows"]) == (2, 1)
    assert Path(path).read_text() == DIRTY_CSV


def test_csv_clean_can_keep_duplicates_and_overwrite_input(tables, write_file):
    path = write_file(DIRTY_CSV)
    tables.run("csv_clean", input_path=path, output_path=path, drop_duplicates=False)
    assert [row[0] for row in read_csv_rows(path)] == ["id", "007", "007", "7"]


def test_csv_clean_deduplicates_across_batches(tables, write_file):
    rows = [[str(number % 70_000), "x"] for number in range(100_000)]
    result = tables.run(
        "csv_clean", input_path=write_file("a,b\n" + "\n".join(map(",".join, rows)))
    )
    assert read_csv_rows(result["output_path"])[1:] == rows[:70_000]


def test_duplicate_heading_round_trips(tables, write_file, tmp_path):
    table = tables.run("table_read", path=write_file("id,amount,amount\n1,2,3\n"))["table"]
    assert table["columns"] == ["id", "amount", "amount_2"]
    actual = {
        kind: tables.run("table_write", table=table, path=str(tmp_path / f"out.{kind}"))["path"]
        for kind in ("csv", "xlsx")
    }
    assert read_csv_rows(actual["csv"])[0] == ["id", "amount", "amount"]
    assert next(openpyxl.load_workbook(actual["xlsx"]).active.values) == ("id", "amount", "amount")
