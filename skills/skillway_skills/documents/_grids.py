"""Detection of tables whose ruling lines form a grid."""

from __future__ import annotations

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skillway_skills.documents._columns import Columns, find_columns
from skillway_skills.documents._headers import has_header
from skillway_skills.documents._lines import Line, flatten_phrases, group_lines, join_cell_text
from skillway_skills.documents._page import (
    SNAP_TOLERANCE,
    Box,
    DetectedTable,
    Page,
    RulingLine,
    TextBox,
    group_consecutive,
)
from skillway_skills.documents._rows import group_rows, is_data_row
from skillway_skills.documents._text_patterns import (
    is_bullet,
    is_caption,
    is_cjk,
    is_list_marker,
    is_note,
    is_numeric,
    is_sentence,
)

#: The maximum distance in points between a grid and a header above it.
_MAX_HEADER_DISTANCE = 18
_TOTAL_PATTERN = re.compile(r"(?i:.{0,12}(?:total|sum|合计|总计)|[^.。]{0,80}[:：]\W*\d[\d\W]*$)")


class _Cell(NamedTuple):
    rows: range
    columns: range


def find_ruled_tables(page: Page, phrases: Sequence[TextBox]) -> list[DetectedTable]:
    tables: list[DetectedTable] = []
    # Smallest first, so that a page border does not capture the text of a table inside it.
    for horizontals, verticals in sorted(
        _iter_rule_components(page), key=lambda rules: _get_grid_area(*rules)
    ):
        box = _get_grid_box(horizontals, verticals)
        inside = [phrase for phrase in phrases if box.contains(phrase)]
        if len(inside) >= 4 and (table := _Grid(horizontals, verticals, inside).extract_table()):
            table = table if has_header(table.cells) else _prepend_header(table, phrases)
            tables.append(table)
            phrases = [phrase for phrase in phrases if not table.box.contains(phrase)]
    return tables


def _prepend_header(table: DetectedTable, phrases: Sequence[TextBox]) -> DetectedTable:
    """Return `table` with the line directly above it prepended, if that line is a header."""
    left, top, right, _ = table.box
    above = Box(left, top - _MAX_HEADER_DISTANCE, right, top)
    columns = Columns(table.dividers)
    for line in group_lines(filter(above.contains, phrases))[-1:]:
        if len(line.phrases) == len(columns.get_occupied(line)) >= max(2, len(columns) - 1):
            names = {columns.get_span(phrase)[0]: phrase.text for phrase in line.phrases}
            header = [names.get(column, "") for column in range(len(columns))]
            return DetectedTable(
                table.box._replace(top=line.top), [header, *table.cells], table.dividers
            )
    return table


def _is_footnote(text: str) -> bool:
    """Return whether the `text` of a full-width last row is a note rather than a total."""
    return is_note(text) or (is_sentence(text) and not _TOTAL_PATTERN.match(text))


def _iter_rule_components(page: Page) -> Iterator[tuple[list[RulingLine], list[RulingLine]]]:
    """Yield the horizontals and verticals of each connected component of intersecting rules."""
    if not page.horizontals or not page.verticals:
        return
    y, left, right = np.array(page.horizontals).T[:, :, None]
    x, top, bottom = np.array(page.verticals).T
    intersects = (
        (left - SNAP_TOLERANCE <= x)
        & (x <= right + SNAP_TOLERANCE)
        & (top - SNAP_TOLERANCE <= y)
        & (y <= bottom + SNAP_TOLERANCE)
    )
    unvisited = intersects.any(axis=1)
    while unvisited.any():
        horizontal_indexes = np.array([unvisited.argmax()])
        while True:
            vertical_indexes = np.flatnonzero(intersects[horizontal_indexes].any(axis=0))
            previous_count, horizontal_indexes = (
                len(horizontal_indexes),
                np.flatnonzero(intersects[:, vertical_indexes].any(axis=1)),
            )
            if len(horizontal_indexes) == previous_count:
                break
        unvisited[horizontal_indexes] = False
        yield (
            [page.horizontals[i] for i in horizontal_indexes],
            [page.verticals[i] for i in vertical_indexes],
        )


def _get_edges(rules: list[RulingLine], perpendicular: list[RulingLine]) -> list[float]:
    """Return the positions of `rules`, plus the outer edges of a grid that has no border."""
    ends = [min(rule.start for rule in perpendicular), max(rule.end for rule in perpendicular)]
    positions = sorted([rule.position for rule in rules] + ends)
    return [
        sum(run) / len(run)
        for run in group_consecutive(
            positions, lambda run, position: position - run[-1] <= SNAP_TOLERANCE
        )
    ]


def _get_grid_box(horizontals: list[RulingLine], verticals: list[RulingLine]) -> Box:
    xs, ys = _get_edges(verticals, horizontals), _get_edges(horizontals, verticals)
    return Box(xs[0], ys[0], xs[-1], ys[-1])


def _get_grid_area(horizontals: list[RulingLine], verticals: list[RulingLine]) -> float:
    box = _get_grid_box(horizontals, verticals)
    return (box.right - box.left) * (box.bottom - box.top)


def _build_border_mask(
    rules: list[RulingLine], edges: list[float], perpendicular: list[float]
) -> np.ndarray:
    """Return a mask by edge and by interval between `perpendicular` edges: is a rule drawn?"""
    mask = np.zeros((len(edges), len(perpendicular) - 1), bool)
    midpoints = np.add(perpendicular[:-1], perpendicular[1:]) / 2
    for rule in rules:
        edge = np.abs(np.subtract(edges, rule.position)).argmin()
        mask[edge] |= (rule.start <= midpoints) & (midpoints <= rule.end)
    return mask


class _Grid:
    def __init__(
        self, horizontals: list[RulingLine], verticals: list[RulingLine], phrases: list[TextBox]
    ) -> None:
        self._xs, self._ys = _get_edges(verticals, horizontals), _get_edges(horizontals, verticals)
        self._horizontals, self._verticals, self._phrases = horizontals, verticals, phrases

    def extract_table(self) -> DetectedTable | None:
        if len(self._xs) < 3 or len(self._ys) < 3:
            return None
        self._xs = sorted(self._xs + self._find_unruled_dividers())
        self._ys[1:1] = self._find_header_levels()
        bands: dict[int, dict[TextBox, _Cell]] = defaultdict(dict)
        for cell, phrases in self._group_by_cell().items():
            for phrase, subcell in self._split_cell(cell, phrases):
                bands[subcell.rows[0]][phrase] = subcell
        table_bands = self._strip_title_and_notes([bands[row] for row in sorted(bands)])
        if len(table_bands) < 2:
            return None
        rows = [row for row in self._iter_rows(table_bands) if any(row)]
        used_columns = [
            index for index, column in enumerate(zip(*rows, strict=True)) if any(column)
        ]
        cells = [[row[index] for index in used_columns] for row in rows]
        cell_counts = [sum(map(bool, row)) for row in cells]
        # A chart's bars and grid lines also form cells, but few of those contain text.
        if sum(count > 1 for count in cell_counts) < 2 or (
            max(cell_counts) < 0.6 * len(used_columns)
            and sum(cell_counts) < 0.35 * len(cells) * len(used_columns)
        ):
            return None
        top = min(cell.rows.start for cell in table_bands[0].values())
        bottom = max(cell.rows.stop for band in table_bands for cell in band.values())
        box = Box(self._xs[0], self._ys[top], self._xs[-1], self._ys[bottom])
        return DetectedTable(box, cells, [self._xs[index] for index in used_columns[1:]])

    def _find_unruled_dividers(self) -> list[float]:
        """Return the dividers of columns that are separated by whitespace instead of rules."""

        def is_split(line: Line) -> bool:
            first, *rest = line.phrases
            if not rest or is_numeric(rest[-1].text):
                return bool(rest)
            is_list_item = is_list_marker(first.text) or is_cjk(first.text) or is_bullet(first.text)
            return not is_list_item and rest[0].left - first.right > 1.5 * line.size

        dividers: list[float] = []
        for left, right in pairwise(self._xs):
            lines = group_lines(p for p in self._phrases if left - 1 < p.left < p.right < right + 1)
            if sum(map(is_split, lines)) >= max(2, len(lines) / 2):
                dividers += find_columns(lines).dividers
        return dividers

    def _find_header_levels(self) -> list[float]:
        """Return the y at which vertical rules start in the first row, below a spanning heading."""
        top, bottom = self._ys[0] + 2 * SNAP_TOLERANCE, self._ys[1] - 2 * SNAP_TOLERANCE
        starts = [rule.start for rule in self._verticals if top < rule.start < bottom]
        return sorted(starts)[:1]

    def _locate_phrase(self, phrase: TextBox) -> tuple[int, int]:
        return bisect(self._ys[1:-1], phrase.center_y), bisect(self._xs[1:-1], phrase.center_x)

    def _group_by_cell(self) -> dict[_Cell, list[TextBox]]:
        """Map each cell, merged with its neighbors wherever no rule intervenes, to its phrases."""
        vertical_borders = _build_border_mask(self._verticals, self._xs, self._ys)
        horizontal_borders = _build_border_mask(self._horizontals, self._ys, self._xs)
        height, width = len(self._ys) - 1, len(self._xs) - 1
        cell_by_index: dict[tuple[int, int], _Cell] = {}
        for top, left in np.ndindex(height, width):
            if (top, left) in cell_by_index:
                continue
            right, bottom = left + 1, top + 1
            while (
                right < width
                and not vertical_borders[right, top]
                and (top, right) not in cell_by_index
            ):
                right += 1
            while bottom < height and not (
                horizontal_borders[bottom, left:right].any()
                or vertical_borders[left + 1 : right, bottom].any()
            ):
                bottom += 1
            cell = _Cell(range(top, bottom), range(left, right))
            cell_by_index |= {(row, column): cell for row in cell.rows for column in cell.columns}
        phrases_by_cell = defaultdict(list)
        for phrase in self._phrases:
            phrases_by_cell[cell_by_index[self._locate_phrase(phrase)]].append(phrase)
        return phrases_by_cell

    def _split_cell(self, cell: _Cell, phrases: list[TextBox]) -> Iterator[tuple[TextBox, _Cell]]:
        """Yield each phrase with its cell, splitting `cell` if it is unruled, not merged."""
        lines = group_lines(phrases) if len(phrases) > 1 else []
        columns = Columns(self._xs[1:-1])
        split_columns = any(
            len({columns.get_span(phrase)[0] for phrase in line.phrases}) > 1
            # A short Chinese label is often letter-spaced to fill its cell.
            and not all(is_cjk(phrase.text) for phrase in line.phrases)
            for line in lines
        )
        rows = {self._locate_phrase(phrase)[0] for phrase in phrases}
        all_numeric = all(is_numeric(phrase.text) for phrase in phrases)
        split_rows = (len(rows) > 1 and (split_columns or all_numeric)) or (
            len(cell.rows) > 1 and len(lines) > 2 and self._are_row_labels(lines)
        )
        for phrase in phrases:
            row = self._locate_phrase(phrase)[0]
            row_span = range(row, row + 1) if split_rows else cell.rows
            yield (
                phrase,
                _Cell(row_span, columns.get_span(phrase) if split_columns else cell.columns),
            )

    def _are_row_labels(self, lines: list[Line]) -> bool:
        """Return whether most `lines` are capitalized and align with text to the right."""
        right = max(line.right for line in lines)
        neighbor_ys = {round(phrase.center_y) for phrase in self._phrases if phrase.left > right}
        count = sum(
            (line.text[0].isupper() or line.text[0].isdigit())
            and round(line.center_y) in neighbor_ys
            for line in lines
        )
        return count > max(2, 0.6 * len(lines))

    def _strip_title_and_notes(
        self, bands: list[dict[TextBox, _Cell]]
    ) -> list[dict[TextBox, _Cell]]:
        def get_full_width_text(band: dict[TextBox, _Cell]) -> str:
            is_full_width = all(len(cell.columns) == len(self._xs) - 1 for cell in band.values())
            return join_cell_text(list(band)) if is_full_width else ""

        while bands and (
            get_full_width_text(bands[0]) or is_caption(join_cell_text(list(bands[0])))
        ):
            del bands[0]
        while bands and _is_footnote(get_full_width_text(bands[-1])):
            del bands[-1]
        return bands

    def _iter_rows(self, bands: list[dict[TextBox, _Cell]]) -> Iterator[list[str]]:
        columns = Columns(self._xs[1:-1])
        band_lines: list[list[Line]] = [
            group_lines(
                p for p, cell in band.items() if len(cell.rows) == 1 and not p.quarter_turns
            )
            for band in bands
        ]
        header_count = sum(is_data_row(line, columns) for line in band_lines[0]) < 3
        band_rows = [[band_lines[0]]] * header_count + group_rows(
            band_lines[header_count:], columns
        )
        for band, rows in zip(bands, band_rows, strict=True):
            row_by_phrase = {
                p: index for index, row in enumerate(rows) for p in flatten_phrases(row)
            }
            cells: list[list[list[TextBox]]] = [[[] for _ in self._xs[1:]] for _ in rows]
            for phrase, cell in band.items():
                cells[row_by_phrase.get(phrase, 0)][cell.columns[0]].append(phrase)
            yield from ([join_cell_text(cell) for cell in row] for row in cells)
