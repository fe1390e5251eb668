"""Table headers: their presence, their line count, and the column span of each heading."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from skillway_skills.documents._columns import Columns, Extents
from skillway_skills.documents._lines import Line, flatten_phrases, join_cell_text
from skillway_skills.documents._page import Cells, Page, TextBox, get_bounding_box
from skillway_skills.documents._rows import is_data_row
from skillway_skills.documents._text_patterns import is_numeric, is_value

_MAX_HEADER_LINES = 10


@dataclass
class _Heading:
    phrases: list[TextBox]
    span: range
    level: int


def has_header(cells: Cells) -> bool:
    """Return whether the first row contains column names rather than values."""
    first_row, *other_rows = cells
    value_columns = [column for column, cell in enumerate(first_row) if is_value(cell)]
    text_columns = [
        column for column, cell in enumerate(first_row) if cell and not is_numeric(cell)
    ]
    # Non-numeric text above a numeric column must be the column name.
    if any(all(is_numeric(row[column]) for row in other_rows[:3]) for column in text_columns):
        return True
    is_repeated = any(
        [row[column] for row in other_rows].count(first_row[column]) > 2
        for column in text_columns[1:]
    )
    if is_repeated and first_row not in other_rows:
        return False
    resembles_body = any(
        is_numeric(row[column]) for row in other_rows[:3] for column in value_columns
    )
    return not resembles_body or (not first_row[0] and all(row[0] for row in other_rows))


def count_header_lines(lines: Sequence[Line], columns: Columns, page: Page) -> int:
    """Return the number of leading `lines` that form the header."""
    box = get_bounding_box(flatten_phrases(lines))
    lines = lines[: _MAX_HEADER_LINES + 1]
    separator_indexes = [
        count
        for count, (upper, lower) in enumerate(pairwise(lines), 1)
        if page.has_separator(upper.center_y, lower.center_y, box.left, box.right)
    ]
    data_indexes = [index for index, line in enumerate(lines) if is_data_row(line, columns)]

    def covers_columns(count: int) -> bool:
        named_columns = set().union(*map(columns.get_occupied, lines[:count]))
        return len(named_columns - {0}) > 0.7 * (len(columns) - 1)

    # Headings can be numeric, so the first apparent data row can still be part of the header.
    if data_indexes and not covers_columns(data_indexes[0]):
        del data_indexes[0]
    for count in separator_indexes:
        if covers_columns(count) and not any(index < count for index in data_indexes):
            return count
    return _count_header_lines_by_text(lines, columns)


def _count_header_lines_by_text(lines: Sequence[Line], columns: Columns) -> int:
    def starts_body(index: int, line: Line) -> bool:
        has_label = columns.get_span(line.phrases[0])[0] == 0
        has_numbers = has_label and any(is_numeric(phrase.text) for phrase in line.phrases)
        has_values = sum(is_value(phrase.text) for phrase in line.phrases) > len(columns) / 2
        return is_data_row(line, columns) or (index > 1 and (has_values or has_numbers))

    count = next((index for index, line in enumerate(lines) if starts_body(index, line)), None)
    label_indexes = [index for index, line in enumerate(lines) if 0 in columns.get_occupied(line)]
    # A header has at most one row label, so further labels start rows or sections.
    later_labels = [
        index for index in label_indexes if index and not lines[index].text[0].islower()
    ]
    max_later_labels = 1 if len(columns.get_occupied(lines[0])) == len(columns) else 2
    if count is None or sum(index < count for index in later_labels) > max_later_labels:
        return later_labels[0] if later_labels else 1
    if later_labels and is_numeric(lines[later_labels[0]].phrases[0].text):
        count = min(count, later_labels[0])
    while count and _is_body_prefix(lines[count - 1], lines[count], columns):
        count -= 1
    return count


def _is_body_prefix(line: Line, lower: Line, columns: Columns) -> bool:
    """Return whether `line` is a section heading, or starts a cell that continues in `lower`."""
    continued_columns = {
        columns.get_span(p)[0] for p in lower.phrases if p.text[0].islower() and p.text[3:]
    }
    return {columns.get_span(phrase)[-1] for phrase in line.phrases} <= continued_columns | {0}


def build_header_rows(header: list[Line], body: list[Line], columns: Columns, page: Page) -> Cells:
    """Return one row per heading level. A spanning heading is stored in its first column."""
    extents = columns.get_extents(header) | columns.get_extents(body)
    headings: list[_Heading] = []
    for index, line in enumerate(header):
        for phrase, span in zip(
            line.phrases,
            _find_heading_spans(line, header[index + 1 :], columns, extents, page),
            strict=True,
        ):
            above = [heading for heading in headings if set(heading.span) & set(span)]
            if above and _continues_heading(above[-1], phrase, span, page):
                above[-1].phrases.append(phrase)
            else:
                level = max((heading.level + 1 for heading in above), default=0)
                headings.append(_Heading([phrase], span, level))
    rows = [[""] * len(columns) for _ in {heading.level for heading in headings}]
    for heading in headings:
        rows[heading.level][heading.span[0]] = join_cell_text(heading.phrases)
    return rows


def _continues_heading(heading: _Heading, phrase: TextBox, span: range, page: Page) -> bool:
    last = heading.phrases[-1]
    if phrase.center_y - last.center_y < phrase.size / 2:
        return heading.span[0] == span[0]
    rules = page.get_rules_between(last.center_y, phrase.center_y)
    return heading.span == span and not any(rule.covers(phrase.center_x) for rule in rules)


def _find_heading_spans(
    line: Line, below: list[Line], columns: Columns, extents: Extents, page: Page
) -> list[range]:
    """Return the column span of each phrase in the header `line`."""
    spans = [columns.get_span(phrase) for phrase in line.phrases]
    lower = next(
        (candidate for candidate in below if columns.get_span(candidate.phrases[-1])[0]), None
    )
    if lower is None or len(extents) < len(columns):
        return [_find_nearest_span(p, columns, extents) for p in line.phrases]
    centers = {column: (left + right) / 2 for column, (left, right) in extents.items()}
    rules = page.get_rules_between(line.center_y, lower.center_y)
    groups = _find_equal_spans([p for p in line.phrases if columns.get_span(p)[0]], lower, extents)
    for index, phrase in enumerate(line.phrases):
        if phrase in groups:
            spans[index] = groups[phrase]
        elif len(overlapping := _find_overlapping(phrase, lower)) == 1 and _are_aligned(
            phrase, overlapping[0]
        ):
            spans[index] = _find_nearest_span(overlapping[0], columns, extents)
        elif spans[index][0] and not any(_are_aligned(phrase, p) for p in flatten_phrases(below)):
            first = spans[index - 1].stop if index else 1
            stop = spans[index + 1].start if spans[index + 1 :] else len(columns)
            spans[index] = _find_centered_span(phrase, spans[index], range(first, stop), extents)
        for rule in rules:
            ruled_columns = [column for column, center in centers.items() if rule.covers(center)]
            is_exclusive = [p for p in line.phrases if rule.covers(p.center_x)] == [phrase]
            if is_exclusive and len(ruled_columns) > 1 and min(ruled_columns) > 0:
                spans[index] = range(min(ruled_columns), max(ruled_columns) + 1)
    return spans


def _are_aligned(upper: TextBox, lower: TextBox) -> bool:
    offsets = (upper.left - lower.left, upper.center_x - lower.center_x, upper.right - lower.right)
    return min(map(abs, offsets)) < upper.size / 2


def _get_center_offset(phrase: TextBox, span: range, extents: Extents) -> float:
    """Return the horizontal distance from the center of `phrase` to the center of `span`."""
    return abs(phrase.center_x - (extents[span[0]][0] + extents[span[-1]][1]) / 2)


def _find_centered_span(phrase: TextBox, span: range, available: range, extents: Extents) -> range:
    """Return the extension of `span` within `available` that is best centered under `phrase`."""
    candidates = [
        range(first, last + 1)
        for first in range(min(available.start, span.start), span.start + 1)
        for last in range(span[-1], max(available.stop, span.stop))
    ]
    return min(
        candidates,
        key=lambda candidate: _get_center_offset(phrase, candidate, extents) + len(candidate),
    )


def _find_overlapping(phrase: TextBox, line: Line) -> list[TextBox]:
    return [
        other for other in line.phrases if other.left < phrase.right and phrase.left < other.right
    ]


def _find_nearest_span(phrase: TextBox, columns: Columns, extents: Extents) -> range:
    """Return the columns whose centers `phrase` covers, or else the nearest column."""
    span = columns.get_span(phrase)
    centers = {column: sum(extents[column]) / 2 for column in span if column in extents}
    covered = [column for column, center in centers.items() if phrase.left < center < phrase.right]
    covered = (
        covered or sorted(centers, key=lambda column: abs(centers[column] - phrase.center_x))[:1]
    )
    return range(covered[0], covered[-1] + 1) if covered else span


def _find_equal_spans(
    phrases: list[TextBox], lower: Line, extents: Extents
) -> dict[TextBox, range]:
    """Return the spans of `phrases` if they divide the trailing columns into equal groups."""
    group_size = (len(extents) - 1) // len(phrases) if phrases[1:] else 0
    if group_size < 2:
        return {}
    starts = range(len(extents) - group_size * len(phrases), len(extents), group_size)
    groups = {p: range(start, start + group_size) for p, start in zip(phrases, starts, strict=True)}
    names = [phrase.text for phrase in lower.phrases]
    has_repeated_names = names[-group_size:] == names[-2 * group_size : -group_size]
    is_match = all(
        extents[span[0] - 1][1] < phrase.center_x < extents[span[-1]][1]
        if has_repeated_names
        else _get_center_offset(phrase, span, extents) < 1.5 * phrase.size
        for phrase, span in groups.items()
    )
    return groups if is_match else {}
