"""Normalizing a CSV file's quoting.

Parsers silently merge rows or drop characters at a stray quote. So quoting is validated first:
common deviations are repaired, and the rest are rejected.
"""

from __future__ import annotations

import re

import pyarrow.compute as pc

from skillway import SkillError
from skillway_skills.tables._formats.text import wrap_in_array


def normalize_quotes(data: bytes, separator: str) -> bytes:
    """Return `data` with every quoted cell in RFC 4180 form."""
    if b'"' not in data:
        return data
    delimiters = rf"\x{ord(separator):02x}\r\n"
    valid_cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {delimiters}][^{delimiters}]*)?)'
    if pc.match_substring_regex(
        wrap_in_array(data), rf"\A{valid_cell}(?:[{delimiters}]{valid_cell})*\z"
    )[0].as_py():
        return data
    padding = " *+" if separator == "\t" else r"[ \t]*+"
    cell_end = rf"{padding}(?![^{delimiters}])"
    quoted_cell = (
        rf'(?<![^{delimiters}]){padding}"(?:'
        rf'(?P<standard>(?:[^"]++|"")*+)"{cell_end}'
        rf'|(?P<backslashed>(?:[^"\\]++|\\.)*+)"{cell_end}'
        rf'|(?P<undoubled>[^"\r\n]*+(?:"[^"{delimiters}]*+"[^"\r\n]*+)+?)"{cell_end}'
        rf'|(?P<literal>[^"{delimiters}]*+"[^{delimiters}]*+)'
        r"|)"
    )
    return re.sub(quoted_cell.encode(), _repair_cell, data)


def _repair_cell(match: re.Match[bytes]) -> bytes:
    if match.lastgroup is None:
        line = len(match.string[: match.end()].splitlines())
        raise SkillError(
            "PARSE_FAILED",
            f'line {line} opens a quote (") that its cell does not close; close or remove it',
        )
    text = match[match.lastgroup]
    if match.lastgroup == "backslashed":
        text = re.sub(rb'\\(["\\])', rb"\1", text)
    elif match.lastgroup == "literal":
        text = b'"' + text
    if match.lastgroup != "standard":
        text = text.replace(b'"', b'""')
    return b'"' + text + b'"'
