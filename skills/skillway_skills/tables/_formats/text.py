"""Reading a text file as UTF-8 bytes, which Arrow's parsers take."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

import pyarrow as pa

from skillway import SkillError, decode_text

_CODE_FENCE = re.compile(rb"\s*```\w*\r?(\n.*)```\s*", re.DOTALL)


def read_utf8(file: Path, encoding: str | None) -> bytes:
    """Read the file as UTF-8, without a byte order mark or an enclosing Markdown fence."""
    data = file.read_bytes()
    # Validating in place spares a large UTF-8 file two copies.
    if encoding or not _is_utf8(data):
        try:
            data = decode_text(data, encoding).encode()
        except SkillError as error:
            hint = ', or give its "encoding"' if error.code == "PARSE_FAILED" else ""
            raise SkillError(error.code, error.message + hint) from None
    data = data.removeprefix(codecs.BOM_UTF8)
    return fenced[1] if (fenced := _CODE_FENCE.fullmatch(data)) else data


def wrap_in_array(data: bytes) -> pa.Array:
    """Wrap `data`, without copying, in a one-element array for Arrow's string kernels."""
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])


def _is_utf8(data: bytes) -> bool:
    try:
        wrap_in_array(data).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True
