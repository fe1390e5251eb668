"""Reading an .xlsx sheet's XML for the cells that calamine would misreport."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import reduce
from xml.etree import ElementTree
from zipfile import ZipFile

_CELL = rb'<c r="([A-Z]+)(\d+)"'
_UNCACHED_FORMULA = re.compile(
    _CELL + rb'(?![^>]* t="str")[^>]*><f[^>]*>([^<]*)</f>(?:<v></v>|<v ?/>)?</c>'
)
_TRAILING_ZERO = re.compile(_CELL + rb' s="\d+"><v>(-?(?:0|\d+\.\d*0)(?:E-\d\d?)?)</v>')
_SKILLWAY_AUTHOR = b"<cp:lastModifiedBy>skillway</cp:lastModifiedBy>"


def iter_cell_overrides(archive: ZipFile, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Yield the 0-based row and column, and the correct text, of each such cell.

    A formula saved without its cached result would read as empty and be omitted from sums.
    skillway stores 1.50 as a number with its trailing zero, which would read as 1.5.
    """
    try:
        xml = archive.read(_find_sheet_member(archive, sheet))
    except (KeyError, ElementTree.ParseError):
        # Other workbook formats are zip archives too.
        return
    if b"</f>" in xml:
        for letters, row, formula in _UNCACHED_FORMULA.findall(xml):
            yield int(row) - 1, _parse_column_index(letters), "=" + html.unescape(formula.decode())
    if "docProps/core.xml" in archive.namelist() and _SKILLWAY_AUTHOR in archive.read(
        "docProps/core.xml"
    ):
        for letters, row, number in _TRAILING_ZERO.findall(xml):
            yield int(row) - 1, _parse_column_index(letters), format(Decimal(number.decode()), "f")


def _find_sheet_member(archive: ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    id_by_sheet = {
        element.get("name"): value
        for element in book.iterfind("{*}sheets/{*}sheet")
        for key, value in element.items()
        if key.endswith("}id")
    }
    targets = {
        relationship.get("Id"): relationship.get("Target", "") for relationship in relationships
    }
    return posixpath.join("/xl", targets[id_by_sheet[sheet]]).lstrip("/")


def _parse_column_index(letters: bytes) -> int:
    return reduce(lambda total, letter: total * 26 + letter - ord("@"), letters, 0) - 1
