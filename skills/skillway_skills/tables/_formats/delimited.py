"""Reading CSV and TSV files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyarrow import csv

from skillway import SkillError
from skillway_skills.tables._formats.grid import Grid, extract_table
from skillway_skills.tables._formats.limits import check_shape
from skillway_skills.tables._formats.quotes import normalize_quotes
from skillway_skills.tables._formats.text import read_utf8

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 16_384
_BLOCK_BYTES = 2**20
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([ -~\t])', re.IGNORECASE)
_QUOTED_DECIMAL_COMMA = re.compile(r'"-?[\d.]++,(?:\d\d?|\d{4,})"')
_CONTROL_CHARACTER = re.compile(r"[\x01-\x08\x0e-\x19]")
_SINGLE_NUMERIC_COLUMN = re.compile(r"[^,;\t|\r\n]+(?:[\r\n]++-?[\d.]++(?:,\d*+)?)++\s*")


def read_delimited(
    file: Path, header_row: int | None, separator: str | None, encoding: str | None
) -> pd.DataFrame:
    grid, may_use_decimal_comma = _read_grid(file, separator, encoding)
    table = extract_table(grid, header_row)
    if may_use_decimal_comma:
        table.attrs["decimal_mark_in_doubt"] = True
    return table


def _read_grid(file: Path, separator: str | None, encoding: str | None) -> tuple[Grid, bool]:
    """Return the file's cells, and whether its locale may use a decimal comma."""
    data = read_utf8(file, encoding)
    # UTF-16 without a byte order mark can be valid UTF-8, with NULs and control characters.
    has_nul = b"\0" in data
    # Fixed-width exports pad with NUL, and DOS programs end a file with Ctrl-Z.
    data = data.replace(b"\0", b"").removesuffix(b"\x1a")
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore")
    if len(_CONTROL_CHARACTER.findall(sample)) > (0 if has_nul else len(sample) / 50 + 1):
        message = 'it is not text, or is corrupt; export it again, or give its "encoding"'
        raise SkillError("PARSE_FAILED", message)
    if separator_line := _EXCEL_SEPARATOR_LINE.match(sample):
        separator = separator or separator_line[1]
        data = re.sub(rb"\A[^\r\n]*", b"", data, count=1)
    separator = separator or _detect_separator(sample, file.suffix.lower())
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise SkillError("INVALID_PARAMS", 'separator must be one character, such as ";"')
    data = normalize_quotes(data, separator)
    unquoted = re.sub(r'"[^"]*"', "", sample).splitlines()
    width = 1 + max((line.count(separator) for line in unquoted), default=0)
    may_use_decimal_comma = separator != "," or bool(_QUOTED_DECIMAL_COMMA.search(sample))
    return _parse_grid(data or b"\n", separator, width), may_use_decimal_comma


def _detect_separator(sample: str, suffix: str) -> str:
    if suffix in (".tsv", ".tab") and "\t" in sample:
        return "\t"
    if "," in sample and _SINGLE_NUMERIC_COLUMN.fullmatch(sample):
        return ";"
    unquoted = re.sub(r'"[^"]*"', "", sample)
    candidates = [delimiter for delimiter in _SEPARATORS if delimiter in unquoted] or [","]
    if len(candidates) == 1:
        return candidates[0]

    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    return (dialect and dialect.delimiter) or max(candidates, key=unquoted.count)


def _parse_grid(data: bytes, separator: str, width: int) -> Grid:
    """Parse with `width` columns, then reparse if any row is wider."""
    overflow_widths: list[int] = []

    def record_overflow(row: Any) -> str:
        overflow_widths.append(row.actual_columns)
        return "skip"

    def parse_with_width(width: int, block_size: int) -> Grid:
        check_shape(data.count(b"\n") + 1, width)
        names = [str(index) for index in range(width)]
        reader = csv.open_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, block_size=block_size, use_threads=False),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=record_overflow,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
        return Grid.from_batches(reader)

    block_size = _BLOCK_BYTES
    try:
        grid = parse_with_width(width, block_size)
    except pa.ArrowInvalid:
        # A row must fit in a block.
        block_size = min(len(data) + 1, 2**31 - 1)
        grid = parse_with_width(width, block_size)
    return parse_with_width(max(overflow_widths), block_size) if overflow_widths else grid
