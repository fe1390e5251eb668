"""Detection of tables from text alignment, with partial or no ruling lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, takewhile

from skillway_skills.documents._boundaries import TableBoundary
from skillway_skills.documents._columns import find_columns
from skillway_skills.documents._false_positives import is_table
from skillway_skills.documents._headers import build_header_rows, count_header_lines
from skillway_skills.documents._lines import Line, flatten_phrases
from skillway_skills.documents._page import (
    DetectedTable,
    Page,
    TextBox,
    get_bounding_box,
    group_consecutive,
)
from skillway_skills.documents._regions import iter_regions
from skillway_skills.documents._rows import build_body_rows, is_data_row
from skillway_skills.documents._text_patterns import (
    is_caption,
    is_list_marker,
    is_note,
    is_numeric,
    is_sentence,
    is_value,
)

# Maximum vertical gaps in line heights: within a table, and within a cell or header.
_MAX_ROW_GAP, _MAX_LINE_GAP = 3.0, 1.0
#: The fraction of the page height, at the top and bottom, that holds page headers and footers.
_MARGIN_FRACTION = 0.09
_MAX_EXTRA_LINES = 8


def find_unruled_tables(page: Page, phrases: Sequence[TextBox]) -> Iterator[DetectedTable]:
    for lines in iter_regions([phrase for phrase in phrases if not phrase.quarter_turns], page):
        region = _Region(strip_header_and_footer(lines, page), page)
        yield from filter(None, map(region.extract_table, region.iter_blocks()))


def strip_header_and_footer(lines: list[Line], page: Page) -> list[Line]:
    def is_separated(line: Line, neighbor: Line) -> bool:
        gap = max(line.get_gap_to(neighbor), neighbor.get_gap_to(line))
        differs = len(line.phrases) != len(neighbor.phrases)
        is_candidate = len(line.phrases) <= 3 and not is_caption(line.text)
        return is_candidate and gap > (_MAX_LINE_GAP if differs else 2 * _MAX_LINE_GAP)

    if (
        lines[1:]
        and lines[0].top < _MARGIN_FRACTION * page.height
        and is_separated(lines[0], lines[1])
    ):
        lines = lines[1:]
    if (
        lines[1:]
        and lines[-1].bottom > (1 - _MARGIN_FRACTION) * page.height
        and is_separated(*lines[:-3:-1])
    ):
        lines = lines[:-1]
    return lines


def _is_tabular(line: Line) -> bool:
    """Return whether `line` has gaps, other than those of a list, caption or justified text."""
    first, *rest = line.phrases
    if not rest or is_caption(line.text) or is_note(line.text):
        return False
    if len(rest) == 1 and is_list_marker(first.text) and is_sentence(rest[0].text):
        return first.text.isdecimal() and rest[0].left - first.right > line.size
    if max(b.left - a.right for a, b in pairwise(line.phrases)) > 2 * line.size:
        return True
    words = line.text.split()
    is_prose = len(words) > 4 and sum(word[0].islower() for word in words) > len(words) / 2
    is_justified = len(rest) > 2 and len(words) < 1.5 * len(line.phrases)
    is_punctuated = all(phrase.text[-1] in ".,:;?!。，；：" for phrase in line.phrases[:-1])
    return not (is_prose and (is_justified or is_punctuated)) or is_numeric(rest[-1].text)


class _Region:
    """The lines of a single-column page region. A block is a range of line indexes."""

    def __init__(self, lines: list[Line], page: Page) -> None:
        self._lines, self._page = lines, page

    def iter_blocks(self) -> Iterator[range]:
        tabular = [index for index, line in enumerate(self._lines) if _is_tabular(line)]
        runs = group_consecutive(tabular, self._continues_block)
        blocks = [range(run[0], run[-1] + 1) for run in runs]
        min_start = 0
        for run in group_consecutive(blocks, lambda run, b: self._continues_table(run[-1], b)):
            block = self._trim_block(range(run[0].start, run[-1].stop))
            if len(block) > 1:
                block = self._extend_block(block, min_start)
                min_start = block.stop
                yield block

    def extract_table(self, block: range) -> DetectedTable | None:
        lines = self._get_lines(block)
        columns, box = find_columns(lines), get_bounding_box(flatten_phrases(lines))
        lines = [columns.split_phrases(line) for line in lines]
        header_count = count_header_lines(lines, columns, self._page)
        header, body = lines[:header_count], lines[header_count:]
        if len(columns) < 2 or not body:
            return None
        cells = build_header_rows(header, body, columns, self._page)
        cells += build_body_rows(body, columns, self._page)
        tolerance = lines[0].size
        rules = self._page.get_rules_between(box.top - tolerance, box.bottom + tolerance)
        left, right = box.left + tolerance, box.right - tolerance
        is_ruled = sum(rule.start < left and rule.end > right for rule in rules) > 1
        if not is_table(cells, body, columns, is_ruled):
            return None
        return DetectedTable(box, cells, columns.dividers)

    def _get_lines(self, block: range) -> list[Line]:
        return self._lines[block.start : block.stop]

    def _continues_block(self, run: list[int], index: int) -> bool:
        """Return whether only labels and wrapped cells separate `run` from the line at `index`."""
        window = self._lines[run[-1] : index + 1]
        gap = max(upper.get_gap_to(lower) for upper, lower in pairwise(window))
        recent = [self._lines[line_index] for line_index in run[-3:]]
        typical_gap = min(
            (upper.get_gap_to(lower) for upper, lower in pairwise(recent)), default=_MAX_LINE_GAP
        )
        if gap > min(_MAX_ROW_GAP, max(typical_gap, 0) + _MAX_LINE_GAP):
            return False
        if (gap > typical_gap + 0.3 or window[2:]) and _is_new_header(window[-1], recent[1:]):
            return False
        reference = max([*recent, window[-1]], key=lambda line: len(line.phrases))
        return not any(_interrupts_table(line, reference) for line in window[1:-1])

    def _continues_table(self, upper: range, lower: range) -> bool:
        """Return whether block `lower` continues the table in `upper` after a gap or a heading."""
        window = self._lines[upper.stop - 1 : lower.start + 1]
        between, first = window[1:-1], window[-1]
        if len(between) > 2 or any(is_caption(line.text) or is_note(line.text) for line in between):
            return False
        if any(a.get_gap_to(b) > _MAX_ROW_GAP for a, b in pairwise(window)):
            return False
        above, below = find_columns(self._get_lines(upper)), find_columns(self._get_lines(lower))
        combined = find_columns(self._get_lines(upper) + self._get_lines(lower))
        if len(combined) > max(len(above), len(below)):
            return False
        if len(combined.get_occupied(first)) < len(first.phrases):
            return False
        if any(is_data_row(line, combined) for line in self._get_lines(upper)):
            return is_data_row(first, combined) and len(combined) == len(above)
        is_header = len(upper) <= 3 and len(above) >= len(combined) - 1
        last = window[0]
        is_ruled = self._page.has_separator(
            last.center_y, window[1].center_y, last.left, last.right
        )
        is_ruled_above = self._page.get_rules_between(
            self._lines[upper.start].top - last.size, last.top
        )
        is_prose = any(is_sentence(line.text) for line in between)
        return is_header and (not is_prose or (is_ruled and bool(is_ruled_above)))

    def _trim_block(self, block: range) -> range:
        """Drop leading and trailing lines that have a gap but do not match the columns."""
        lines = self._get_lines(block)
        columns = find_columns(lines)
        left_limit = min(line.left for line in lines) + 2 * lines[0].size

        def is_outlier(line: Line) -> bool:
            line = columns.split_phrases(line)
            spans_columns = len(columns.get_span(line.phrases[0])) > 1 and line.left < left_limit
            has_values = sum(is_numeric(phrase.text) for phrase in line.phrases) > len(columns) / 3
            return not _is_tabular(line) or (spans_columns and not has_values)

        while block and is_outlier(self._lines[block[0]]):
            block = block[1:]
        while block and is_outlier(self._lines[block[-1]]):
            block = block[:-1]
        return block

    def _extend_block(self, block: range, min_start: int) -> range:
        """Extend `block` with the upper lines of its header and wrapped lines of its last row."""
        lines = self._get_lines(block)
        boundary = TableBoundary(lines, self._page)
        above = self._lines[max(min_start, block.start - _MAX_EXTRA_LINES) : block.start][::-1]
        below = takewhile(lambda line: not _is_tabular(line), self._lines[block.stop :])
        stop = block.stop + boundary.count_lines_below(list(islice(below, _MAX_EXTRA_LINES)))
        return range(block.start - boundary.count_lines_above(above), stop)


def _is_new_header(line: Line, above: list[Line]) -> bool:
    """Return whether `line` has a label and column names where the lines `above` have values."""

    def has_values(row: Line) -> bool:
        return any(is_value(phrase.text) for phrase in row.phrases[1:])

    if not above or has_values(line) or not all(map(has_values, above)):
        return False
    values_above = [
        p for p in above[-1].phrases if is_value(p.text) and p.right > line.phrases[1].left
    ]
    is_over_values = any(p.left < line.right for p in values_above)
    return is_over_values and line.left < above[-1].phrases[0].right and not line.text[0].islower()


def _interrupts_table(line: Line, reference: Line) -> bool:
    """Return whether the gapless `line` ends a table whose rows resemble `reference`."""
    if is_caption(line.text) or is_note(line.text):
        return True
    spans_columns = (
        line.left < reference.phrases[0].right and line.right > reference.phrases[1].center_x
    )
    return spans_columns or line.size > 1.25 * reference.size
