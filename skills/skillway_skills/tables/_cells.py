"""Column lookup, and conversion of cells between pandas and Arrow."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skillway import SkillError

TEXT = pa.large_string()
#: The `attrs` key that `read_table` sets when 1.234 could mean 1234.
AMBIGUOUS_MARK_ATTR = "decimal_mark_in_doubt"
_BATCH_ROWS = 32_768
_SAMPLE_ROWS = 300


def find_column(table: pd.DataFrame, name: str) -> pd.Series[Any]:
    """Return the column `name`, or else the only one that differs just in case and spacing."""
    if name in table.columns:
        return table[name]
    names = [str(candidate) for candidate in table.columns]
    matches = [
        candidate for candidate in names if normalize_name(candidate) == normalize_name(name)
    ]
    if len(matches) == 1:
        return table[matches[0]]
    if not names:
        # An empty list of rows has no column names to match.
        return pd.Series([], name=name, dtype="str")
    suggestions = matches or get_close_matches(name, names, n=1)
    hint = f'did you mean "{suggestions[0]}"?' if suggestions else f"it has {', '.join(names[:30])}"
    raise SkillError("INVALID_PARAMS", f'the table has no column "{name}"; {hint}')


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def make_unique_name(name: str, used_names: Container[str], suffix: str) -> str:
    while name in used_names:
        name = f"{name}_{suffix}"
    return name


def to_arrow_chunks(column: pd.Series[Any]) -> pa.ChunkedArray:
    """Convert `column` to Arrow, with null for missing cells. Mixed types become strings."""
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        cells = _stringify_cells(column.astype(object).where(column.notna(), None))
    chunks = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    if pa.types.is_dictionary(chunks.type):
        return pa.chunked_array([chunks.combine_chunks().dictionary_decode()])
    return chunks


def to_arrow_array(column: pd.Series[Any]) -> pa.Array:
    """Like `to_arrow_chunks`, but contiguous; multiple chunks are copied."""
    return combine_chunks(to_arrow_chunks(column))


def combine_chunks(chunks: pa.ChunkedArray) -> pa.Array:
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def get_cells(column: pd.Series[Any]) -> pa.Array:
    """Return the cells as strings, numbers, times or booleans. Lists and bytes become strings."""
    cells = to_arrow_array(column)
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return _stringify_cells(cells.to_pylist())
    if pa.types.is_floating(cells.type):
        is_nan = pc.is_nan(cells)
        return pc.if_else(is_nan, None, cells) if is_nan.true_count else cells
    if "binary" in str(cells.type):
        return _stringify_cells(None if cell is None else cell.hex() for cell in cells.to_pylist())
    return cells.cast(TEXT) if is_text(cells) or pa.types.is_null(cells.type) else cells


def get_chunks(column: pd.Series[Any]) -> pa.ChunkedArray:
    """Like `get_cells`, but a string column keeps its chunks and is not copied."""
    if column.dtype == "str":
        return to_arrow_chunks(column).cast(TEXT)
    return pa.chunked_array([get_cells(column)])


def iter_batches(table: pd.DataFrame) -> Iterator[list[pa.Array]]:
    """Yield each column's cells in batches of rows, to bound the size of copies."""
    for start in range(0, len(table) if table.size else 0, _BATCH_ROWS):
        yield [get_cells(column) for _, column in table.iloc[start : start + _BATCH_ROWS].items()]


def _stringify_cells(cells: Iterable[Any]) -> pa.Array:
    def stringify_cell(cell: Any) -> str:
        is_json = isinstance(cell, dict | list | bool)
        return json.dumps(cell, ensure_ascii=False, default=str) if is_json else str(cell)

    return pa.array([None if cell is None else stringify_cell(cell) for cell in cells], TEXT)


def is_text(cells: pa.Array) -> bool:
    return cells.type in (TEXT, pa.string(), pa.string_view())


def is_ascii(text: pa.Array) -> bool:
    return bool(_view_bytes(text).max(initial=0) < 128)


def _view_bytes(text: pa.Array) -> NDArray[np.uint8]:
    """View the bytes of all cells as one array, for fast checks over the entire column."""
    text = text.cast(TEXT)
    _, offsets, data = text.buffers()
    if not len(text) or not data:
        return np.empty(0, np.uint8)
    boundaries = np.frombuffer(offsets, np.int64, text.offset + len(text) + 1)
    return np.frombuffer(data, np.uint8)[boundaries[text.offset] : boundaries[-1]]


def join_strings(operands: Sequence[pa.Array | str], separator: str = "") -> pa.Array:
    """Concatenate string arrays and constant strings element-wise."""
    arguments = [pa.scalar(p, TEXT) if isinstance(p, str) else p for p in [*operands, separator]]
    return pc.binary_join_element_wise(*arguments)


def cast_to_text(cells: pa.Array) -> pa.Array:
    """Cast cells of any type to strings, with dates and times in ISO 8601."""
    if pa.types.is_duration(cells.type):
        return _stringify_cells(cells.to_pylist())
    text = cells.cast(TEXT)
    if pa.types.is_timestamp(cells.type) or pa.types.is_time(cells.type):
        return pc.replace_substring_regex(text, r"\.0+($|[-+Z])", r"\1")
    if pa.types.is_decimal(cells.type) and pc.any(pc.match_substring(text, "E")).as_py():
        return _stringify_cells(None if c is None else format(c, "f") for c in cells.to_pylist())
    return text


def normalize_text(cells: pa.Array) -> pa.Array:
    """Cast cells to trimmed, NFKC-normalized strings, with null for blank ones."""
    text = cast_to_text(cells)
    if not is_ascii(text):
        text = pc.utf8_normalize(text, "NFKC")
    # As signed integers, all non-ASCII bytes also compare below the space.
    if _view_bytes(text).view(np.int8).min(initial=127) <= ord(" "):
        text = pc.utf8_trim_whitespace(text)
    is_blank = pc.equal(text, "")
    return pc.if_else(is_blank, None, text) if is_blank.true_count else text


def sample_cells(column: pd.Series[Any]) -> pa.Array:
    """Return the first non-blank cells, normalized, as a sample for type inference."""
    non_blank = normalize_text(get_cells(column.iloc[:_SAMPLE_ROWS])).drop_null()
    if len(non_blank) < min(len(column), _SAMPLE_ROWS) // 10:
        non_blank = normalize_text(get_cells(column)).drop_null()
    return non_blank[:_SAMPLE_ROWS]


def build_column(cells: pa.Array, template: pd.Series[Any]) -> pd.Series[Any]:
    """Wrap `cells` in a Series with the name, index and `attrs` of `template`."""
    column = pd.Series(to_pandas_array(cells), index=template.index, name=template.name, copy=False)
    column.attrs = template.attrs
    return column


def build_table(columns: Mapping[str, pa.Array], *sources: pd.DataFrame) -> pd.DataFrame:
    """Build a DataFrame whose decimal mark is ambiguous if that of any of `sources` is."""
    table = pd.DataFrame(
        {name: to_pandas_array(cells) for name, cells in columns.items()}, copy=False
    )
    if any(source.attrs.get(AMBIGUOUS_MARK_ATTR) for source in sources):
        table.attrs[AMBIGUOUS_MARK_ATTR] = True
    return table


def to_pandas_array(cells: pa.Array) -> Any:
    return pd.array(cells, dtype="str") if is_text(cells) else pd.arrays.ArrowExtensionArray(cells)


def make_cell_error(column: pd.Series[Any], row: int, reason: str) -> SkillError:
    """Build an error that names a cell by its 1-based row below the header."""
    value = str(column.iloc[row])[:60]
    return SkillError(
        "PARSE_FAILED", f'"{value}" in row {row + 1} of column "{column.name}" {reason}'
    )


def find_first_true(mask: pa.Array) -> int | None:
    index: int = pc.index(mask, True).as_py()
    return None if index < 0 else index


def get_headings(table: pd.DataFrame) -> list[str]:
    """Return the column names as in the source file, including duplicate and empty ones."""
    original_names = table.attrs.get("headings", {})
    return [original_names.get(name, str(name)) for name in table.columns]
