"""Writing tables as CSV, TSV and JSON.

Lines are built by Arrow's string kernels, one batch at a time. Arrow's CSV writer would quote
every string cell, and Arrow has no JSON writer.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway_skills.tables._cells import (
    TEXT,
    cast_to_text,
    get_headings,
    is_text,
    iter_batches,
    join_strings,
)
from skillway_skills.tables._duplicates import drop_duplicate_lines
from skillway_skills.tables._json_values import to_json_cells

SEPARATORS = {"csv": ",", "tsv": "\t"}
_FORMULA = r"^(?:[\t\r]|\s*[-+=@＝＋－＠])"
_SIGNED_NUMBER = r"^[-+](?:\p{Sc}? ?[.,]?\d[\d.,'’\pZ]*(?:[eE][-+]?\d+)?(?:\p{Sc}|%)?)?$"
#: A lookup table of the first bytes that can match _FORMULA.
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"-+=@ \t\r\n\xef"))


def write_csv(
    table: pd.DataFrame,
    file: BinaryIO,
    separator: str,
    distinct: bool = False,
) -> int:
    """Write `table`, and return the number of rows written.

    Args:
        distinct: Omit duplicate rows.
    """
    if table.columns.empty:
        return 0
    names = [pa.array([heading], TEXT) for heading in get_headings(table)]
    file.write(_get_bytes(_format_csv_lines(names, separator)))
    line_batches: Iterable[pa.Array] = (
        _format_csv_lines(columns, separator) for columns in iter_batches(table)
    )
    if distinct:
        # Equal rows give equal lines, and one column is far cheaper to compare than many.
        line_batches = drop_duplicate_lines(line_batches)
    row_count = 0
    for lines in line_batches:
        file.write(_get_bytes(lines))
        row_count += len(lines)
    return row_count


def write_json(table: pd.DataFrame, file: BinaryIO, as_lines: bool) -> None:
    """Write an array of row objects or, if `as_lines`, one object per line."""
    keys = [json.dumps(str(name), ensure_ascii=False) for name in table.columns]
    prefix, separator, suffix = (b"", "\n", b"\n") if as_lines else (b"[\n", ",\n", b"\n]\n")
    file.write(prefix)
    for batch_index, columns in enumerate(iter_batches(table)):
        fragments: list[pa.Array | str] = []
        for key, cells in zip(keys, columns, strict=True):
            fragments += [
                f", {key}: " if fragments else f"{separator}{{{key}: ",
                _format_json_literals(cells),
            ]
        file.write(
            _get_bytes(join_strings([*fragments, "}"]))[0 if batch_index else len(separator) :]
        )
    file.write(suffix)


def _format_csv_lines(columns: list[pa.Array], separator: str) -> pa.Array:
    fields = [_format_csv_fields(cells, separator) for cells in columns]
    if len(fields) == 1:
        # CSV parsers skip an empty line.
        fields = [pc.if_else(pc.equal(fields[0], ""), '""', fields[0])]
    return join_strings([*fields[:-1], join_strings([fields[-1], "\n"])], separator)


def _format_csv_fields(cells: pa.Array, separator: str) -> pa.Array:
    text = cast_to_text(cells).fill_null("")
    if not is_text(cells):
        return text
    text = _escape_formulas(text)
    special = f'"\r\n{separator}'
    content = _get_bytes(text).tobytes()
    present_chars = [char for char in special if char.encode() in content]
    if not present_chars:
        return text
    needs_quotes = pc.match_substring_regex(text, f"[{''.join(present_chars)}]")
    return _replace_masked(
        text,
        needs_quotes,
        lambda subset: join_strings(['"', pc.replace_substring(subset, '"', '""'), '"']),
    )


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate as a formula."""
    content = np.frombuffer(_get_bytes(text), np.uint8)
    if not content.size:
        return text
    starts = _get_offsets(text)[:-1]
    candidates = _MAY_START_FORMULA[content.take(starts - starts[0], mode="clip")]

    def escape_subset(subset: pa.Array) -> pa.Array:
        is_formula = pc.and_not(
            pc.match_substring_regex(subset, _FORMULA),
            pc.match_substring_regex(subset, _SIGNED_NUMBER),
        )
        return pc.if_else(is_formula, join_strings(["'", subset]), subset)

    return _replace_masked(text, pa.array(candidates), escape_subset) if candidates.any() else text


def _format_json_literals(cells: pa.Array) -> pa.Array:
    cells = cells if pa.types.is_decimal(cells.type) else to_json_cells(cells)
    if not is_text(cells):
        return cast_to_text(cells).fill_null("null")

    def escape_subset(subset: pa.Array) -> pa.Array:
        return pa.array([json.dumps(c, ensure_ascii=False)[1:-1] for c in subset.to_pylist()], TEXT)

    special = pc.match_substring_regex(cells, r'["\\\x00-\x1f]').fill_null(False)
    return join_strings(['"', _replace_masked(cells, special, escape_subset), '"']).fill_null(
        "null"
    )


def _replace_masked(
    text: pa.Array, mask: pa.Array, transform: Callable[[pa.Array], pa.Array]
) -> pa.Array:
    return pc.replace_with_mask(text, mask, transform(text.filter(mask)))


def _get_offsets(text: pa.Array) -> np.typing.NDArray[np.int64]:
    return np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, text.offset * 8)


def _get_bytes(text: pa.Array) -> memoryview:
    """Return a view of the concatenated bytes of all cells."""
    offsets = _get_offsets(text)
    return memoryview(text.buffers()[2] or b"")[offsets[0] : offsets[-1]]
