import pytest

ORDERS = [{"who": who, "n": n} for n, who in enumerate(["bob", "Ann", "", "Bob", "Cy"])]
PEOPLE = [{"Who": who, "n": n} for n, who in enumerate(["Dee", "Ann", "Bob", ""], 10)]
MATCHED = [["bob", 0, 12], ["Ann", 1, 11], ["Bob", 3, 12]]
LEFT_JOINED = [*MATCHED[:2], ["", 2, None], MATCHED[2], ["Cy", 4, None]]


@pytest.mark.parametrize(
    ("how", "cells"),
    [
        ("inner", MATCHED),
        ("left", LEFT_JOINED),
        ("full", [*LEFT_JOINED, ["Dee", None, 10], ["", None, 13]]),
        ("anti", [["", 2], ["Cy", 4]]),
    ],
)
def test_join_keeps_order_and_never_matches_blank_keys(tables, how, cells):
    assert tables.get_cells("table_join", left=ORDERS, right=PEOPLE, on="who", how=how) == cells


@pytest.mark.parametrize(
    ("left_key", "right_key", "matches"),
    [
        ("7", 7, True),
        ("7.50", 7.5, True),
        ("7.0", "7", True),
        ("007", "7", False),
        (2**62 + 1, str(2**62), False),
        ("31/01/2024", "2024-01-31", True),
        ("01/02/2024", "01/02/2024", True),
    ],
)
def test_keys_match_across_types(tables, left_key, right_key, matches):
    left, right = [{"a": left_key, "k": 1}], [{"b": right_key, "k": 1, "found": True}]
    [row] = tables.get_rows(
        "table_join", left=left, right=right, on=["a", "k"], right_on=["b", "k"]
    )
    assert row["found"] is (matches or None)


def test_many_to_many_join_requires_opt_in(tables):
    arguments = {"left": ORDERS, "right": ORDERS, "on": "who"}
    assert tables.get_error("table_join", **arguments).startswith('DUPLICATE_KEY: the key "bob"')
    table = tables.run("table_join", **arguments, many_to_many=True)["table"]
    assert (table["columns"], table["row_count"]) == (["who", "n", "n_right"], 7)
    duplicates = [{"k": 1}] * 20_000
    assert "TOO_LARGE" in tables.get_error(
        "table_join", left=duplicates, right=duplicates, on="k", many_to_many=True
    )


def test_join_accepts_empty_tables(tables):
    assert tables.get_rows("table_join", left=ORDERS, right=[], on="who") == ORDERS
    assert tables.get_rows("table_join", left=[], right=ORDERS, on="who") == []


def test_concat_matches_columns_by_name_losslessly(tables, write_file):
    inputs = [
        [{"id": 2**62 + 1, "n": 1}],
        [{"N": 2.5, "ID": 0.5}],
        write_file("note,id\nx,007\n"),
        [],
    ]
    assert tables.get_rows("table_concat", tables=inputs, labels=list("abcd")) == [
        {"source": "a", "id": str(2**62 + 1), "n": 1, "note": None},
        {"source": "b", "id": "0.5", "n": 2.5, "note": None},
        {"source": "c", "id": "007", "n": None, "note": "x"},
    ]
