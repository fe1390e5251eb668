"""The fast paths match a pure-Python reference, on both sides of the int64 overflow boundary."""

from decimal import ROUND_HALF_UP, Decimal, localcontext

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillway_skills.tables._numbers import parse_numbers
from skillway_skills.tables.combine import table_concat, table_join
from skillway_skills.tables.reshape import table_compute, table_filter, table_sort
from skillway_skills.tables.summarise import table_pivot

property_settings = settings(deadline=None, max_examples=60)
BOUNDARY_VALUES = [0, 5, 10**15 - 1, 10**15 + 1, 2**31, 2**53 + 1, 2**62, 2**63 - 1, 2**63, 2**64]


def build_decimal_strategy(units):
    return st.none() | st.builds(
        lambda count, sign, scale: Decimal(sign * count).scaleb(-scale),
        units,
        st.sampled_from([1, -1]),
        st.sampled_from([0, 0, 2, 2, 4]),
    )


SMALL = build_decimal_strategy(st.integers(0, 2000))
NUMBERS = st.one_of(SMALL, SMALL, build_decimal_strategy(st.sampled_from(BOUNDARY_VALUES)))
LABELS = st.sampled_from([None, "north", "south", "east"])


def make_table(rows, *names):
    """Build a string table as a slice, so that its arrays have a non-zero buffer offset."""
    cells = [[None if cell is None else str(cell) for cell in row] for row in rows]
    return pd.DataFrame([["é "] * len(names), *cells], columns=names, dtype="str").iloc[1:]


def get_cells(result, *names):
    return list(zip(*(pa.array(result.table[name]).to_pylist() for name in names), strict=True))


@property_settings
@given(
    st.lists(NUMBERS, max_size=8)
    | st.lists(build_decimal_strategy(st.integers(0, 10**15)), max_size=2)
)
def test_number_parsing_is_exact(values):
    column = make_table([[value] for value in values], "a")["a"]
    assert parse_numbers(column, ".").to_pylist() == values


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        ("a + b", lambda a, b: a + b),
        ("a - b", lambda a, b: a - b),
        ("a * b", lambda a, b: a * b),
        ("round(a + b, 1)", lambda a, b: (a + b).quantize(Decimal("0.1"), ROUND_HALF_UP)),
        ("round(a + b)", lambda a, b: (a + b).quantize(Decimal(1), ROUND_HALF_UP)),
    ],
)
@property_settings
@given(
    st.lists(st.tuples(NUMBERS, build_decimal_strategy(st.integers(0, 3))), min_size=1, max_size=5)
)
def test_arithmetic_is_exact(formula, reference, rows):
    with localcontext(prec=60):
        expected = [(None if None in row else reference(*row),) for row in rows]
    assert get_cells(table_compute(make_table(rows, "a", "b"), "c", formula, "."), "c") == expected


def test_round_handles_scale_beyond_int64():
    table = make_table([["0.0000000000000000000051"]], "a")
    assert get_cells(table_compute(table, "b", "round(a)"), "b") == [(0,)]


@property_settings
@given(st.lists(st.tuples(LABELS, NUMBERS), min_size=1, max_size=8))
def test_sums_are_exact(rows):
    sums = dict.fromkeys(label for label, _ in rows)
    for label, number in rows:
        if number is not None:
            sums[label] = (sums[label] or 0) + number
    result = table_pivot(make_table(rows, "label", "a"), "label", "a", decimal=".")
    assert dict(get_cells(result, "label", "a")) == sums


@property_settings
@given(st.lists(NUMBERS, min_size=1, max_size=8), NUMBERS.filter(bool))
def test_comparisons_are_exact(values, limit):
    table = make_table([[value] for value in values], "a").assign(row=range(len(values)))
    expected = [(row,) for row, value in enumerate(values) if value is not None and value >= limit]
    assert (
        get_cells(table_filter(table, "a", "at_least", str(limit), decimal="."), "row") == expected
    )


@property_settings
@given(
    st.lists(st.tuples(build_decimal_strategy(st.integers(0, 1)), NUMBERS), max_size=9),
    st.lists(st.booleans(), min_size=2, max_size=2),
)
def test_sorting_is_stable_with_blanks_last(rows, descending):
    def key(row):
        cells = zip(rows[row], descending, strict=True)
        return [
            (cell is None, (cell or 0) * (-1 if is_descending else 1))
            for cell, is_descending in cells
        ]

    table = make_table(rows, "a", "b").assign(row=range(len(rows)))
    result = table_sort(table, ["a", "b"], descending, compare_as="number", decimal=".")
    assert list(result.table["row"]) == sorted(range(len(rows)), key=key)


@pytest.mark.parametrize("how", ["left", "inner", "full", "anti"])
@property_settings
@given(*[st.lists(st.tuples(LABELS, LABELS), max_size=7)] * 2, st.sampled_from([1, 2]))
def test_join_matches_nested_loop_join(how, left, right, width):
    expected = []
    for left_index, key in enumerate(row[:width] for row in left):
        matches = [n for n, row in enumerate(right) if row[:width] == key and None not in key]
        expected += [(left_index, right_index) for right_index in matches or [None]]
    unmatched = [
        (None, n)
        for n in range(len(right))
        if n not in {right_index for _, right_index in expected}
    ]
    expected = {
        "left": expected,
        "inner": [pair for pair in expected if None not in pair],
        "full": expected + unmatched,
        "anti": [(left_index,) for left_index, right_index in expected if right_index is None],
    }[how]
    result = table_join(
        make_table(left, "a", "b").assign(left_row=range(len(left))),
        make_table(right, "a", "b").assign(right_row=range(len(right))),
        ["a", "b"][:width],
        how=how,
        many_to_many=True,
    )
    assert get_cells(result, *["left_row", "right_row"][: 1 if how == "anti" else 2]) == expected


def test_row_selection_preserves_dtypes_and_attrs():
    table = pd.DataFrame(
        {
            "n": [3, 1, 2],
            "text": ["c", None, "b"],
            "objects": pd.Series(["x", "y", None], dtype=object),
            "gaps": pd.array([1, None, 3], "Int64"),
            "money": pd.arrays.ArrowExtensionArray(pa.array([Decimal("1.50"), None, Decimal(2)])),
            "when": pd.to_datetime(["2024-01-01", None, "2024-01-03"], utc=True),
            "kind": pd.Categorical(["p", "q", "p"]),
        }
    )
    table = pd.concat([table] * 2)
    table.attrs["headings"] = {"n": "N"}
    for result, expected in [
        (table_sort(table, "n"), table.sort_values("n", kind="stable")),
        (table_filter(table, "n", "at_most", 2), table[table["n"] <= 2]),
        (table_filter(table, "n", "at_most", 0), table[:0]),
    ]:
        pd.testing.assert_frame_equal(result.table, expected.reset_index(drop=True))
        assert result.table.attrs == table.attrs


def test_concat_unifies_chunked_text_numbers_and_nulls():
    chunked = pd.concat([make_table([["x"]], "a"), make_table([["y"]], "a")])
    result = table_concat(
        [chunked, pd.DataFrame({"a": [1]}), make_table([[None]], "a"), chunked[:0]]
    )
    assert get_cells(result, "a") == [("x",), ("y",), ("1",), (None,)]
