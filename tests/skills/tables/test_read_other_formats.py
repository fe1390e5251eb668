import datetime as dt
import json

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

ROWS = [{"name": "Ann", "age": 30}, {"name": "Bob", "age": None}]


@pytest.fixture
def write_workbook(tmp_path):
    def write(name="book.xlsx", **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / name)
        return str(tmp_path / name)

    return write


def test_typed_cells_are_formatted_as_displayed(tables, write_workbook):
    cells = {
        "007": "007",
        5.0: "5",
        0.1 + 0.2: "0.3",
        0.00001: "0.00001",
        True: "TRUE",
        dt.date(2024, 1, 31): "2024-01-31",
        dt.datetime(2024, 1, 31, 9, 30): "2024-01-31 09:30:00",
        dt.timedelta(hours=36): "36:00:00",
        "#DIV/0!": "#DIV/0!",
        "=1+1": "=1+1",
    }
    path = write_workbook(Data=[["Title"], [], ["n", "cell"], *enumerate(cells)])
    assert [row["cell"] for row in tables.get_rows("table_read", path=path)] == list(cells.values())


def test_sheet_is_detected_or_selected(tables, write_workbook):
    path = write_workbook(
        "misnamed.csv",
        Empty=[],
        Notes=[["Exported from the shop"]],
        Data=[["a"], [1]],
        More=[["b"], [2]],
    )
    assert tables.get_rows("table_read", path=path) == [{"a": "1"}]
    assert tables.get_rows("table_read", path=path, sheet="more") == [{"b": "2"}]
    assert tables.get_rows("table_read", path=path, sheet=4) == [{"b": "2"}]
    assert 'did you mean "Data"' in tables.get_error("table_read", path=path, sheet="Date")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps({"count": 2, "items": ROWS}),
        json.dumps({"response": {"items": ROWS}}),
        json.dumps({"name": ["Ann", "Bob"], "age": [30, None]}),
        json.dumps({"name": {"0": "Ann", "1": "Bob"}, "age": {"0": 30}}),
        json.dumps({"columns": ["name", "age"], "data": [["Ann", 30], ["Bob", None]]}),
        json.dumps([["name", "age"], ["Ann", 30], ["Bob", None]]),
        '{"name": "Ann", "age": 30}\r\n\r\n{"name": "Bob"}\r\n',
        "\ufeff" + json.dumps(ROWS).replace("null", "NaN"),
    ],
)
def test_common_json_layouts_parse_identically(tables, write_file, text):
    assert tables.get_rows("table_read", path=write_file(text, "rows.json")) == ROWS


def test_single_json_line_is_one_row_unless_array(tables, write_file):
    assert tables.get_rows("table_read", path=write_file('{"a": [1]}', "rows.jsonl")) == [
        {"a": "[1]"}
    ]
    assert tables.get_rows("table_read", path=write_file(json.dumps(ROWS), "rows.jsonl")) == ROWS


def test_json_values_are_lossless(tables, write_file):
    rows = [{"id": 2**62 + 1, "big": 10**25, "who": {"name": "Ann"}, "tags": ["a"]}, {"id": None}]
    assert tables.get_rows("table_read", path=write_file(json.dumps(rows), "rows.json"))[0] == {
        "id": 2**62 + 1,
        "big": str(10**25),
        "who.name": "Ann",
        "tags": '["a"]',
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1},\n?]', "line 2"),
        ("[1, 2]", "contains no rows"),
        ('{"a": [{"x": 1}], "b": [{"y": 2}]}', "several tables (a, b)"),
        ("[" * 1_000_000, "TOO_LARGE"),
    ],
    ids=lambda value: value[:12],
)
def test_invalid_json_is_rejected(tables, write_file, text, message):
    assert message in tables.get_error("table_read", path=write_file(text, "rows.json"))


def test_parquet_preserves_int64_and_named_index(tables, tmp_path):
    path = str(tmp_path / "rows.parquet")
    ids = pd.array([2**62 + 1, None], "Int64")
    pd.DataFrame({"id": ids}, index=pd.Index(["a", "b"], name="key")).to_parquet(path)
    assert tables.get_rows("table_read", path=path) == [
        {"id": 2**62 + 1, "key": "a"},
        {"id": None, "key": "b"},
    ]


def test_oversized_sheet_is_rejected(tables, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "near")
        sheet.write("XFD1048576", "far")
    assert "TOO_LARGE" in tables.get_error("table_read", path=str(tmp_path / "far.xlsx"))
