"""Table detection across all pages of a document."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from skillway_skills.documents._grids import find_ruled_tables
from skillway_skills.documents._headers import has_header
from skillway_skills.documents._lines import group_phrases
from skillway_skills.documents._page import Cells, DetectedTable, Page, TextBox
from skillway_skills.documents._page_breaks import detect_open_table, find_continuation
from skillway_skills.documents._unruled import find_unruled_tables

#: A grid with at most this many rows, this many points above an unruled table, is its header.
_MAX_HEADER_ROWS, _MAX_HEADER_GAP = 3, 24


def find_tables(pages: Iterable[Page]) -> list[tuple[int, Cells]]:
    """Return the starting page number and the cells of each table."""
    tables: list[tuple[int, Cells]] = []
    open_table = None
    for number, page in enumerate(pages, 1):
        phrases = group_phrases(page.words, page.verticals)
        page_tables, last_table = _find_page_tables(page, phrases), None
        if open_table and (
            continuation := find_continuation(
                open_table, page, phrases, page_tables[0] if page_tables else None
            )
        ):
            open_table.table.cells.extend(continuation.cells)
            last_table = continuation._replace(cells=open_table.table.cells)
            page_tables = _find_page_tables(page, _filter_outside([continuation], phrases))
        tables += [(number, table.cells) for table in page_tables]
        last_table = page_tables[-1] if page_tables else last_table
        open_table = detect_open_table(last_table, page, phrases) if last_table else None
    return tables


def _find_page_tables(page: Page, phrases: Sequence[TextBox]) -> list[DetectedTable]:
    grids = find_ruled_tables(page, phrases)
    unruled = list(find_unruled_tables(page, _filter_outside(grids, phrases)))
    complete_grids = [
        grid for grid in grids if not any(_is_header_of(grid, table) for table in unruled)
    ]
    if len(complete_grids) < len(grids):
        unruled = list(find_unruled_tables(page, _filter_outside(complete_grids, phrases)))
    return sorted(
        complete_grids + unruled, key=lambda table: (round(table.box.top), table.box.left)
    )


def _filter_outside(tables: Sequence[DetectedTable], phrases: Sequence[TextBox]) -> list[TextBox]:
    return [phrase for phrase in phrases if not any(table.box.contains(phrase) for table in tables)]


def _is_header_of(grid: DetectedTable, table: DetectedTable) -> bool:
    is_above = -_MAX_HEADER_GAP < table.box.top - grid.box.bottom < _MAX_HEADER_GAP
    overlaps = table.box.left < grid.box.right and grid.box.left < table.box.right
    is_short = len(grid.cells) <= _MAX_HEADER_ROWS
    return is_short and is_above and overlaps and not has_header(table.cells)
