"""Segmentation of multi-column pages, which keeps adjacent text out of a table."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from math import inf

from skillway_skills.documents._lines import Line, group_lines
from skillway_skills.documents._page import Page, TextBox, get_bounding_box, group_consecutive
from skillway_skills.documents._text_patterns import is_caption, is_cjk, is_sentence

_MIN_PROSE_LINES = 6


def iter_regions(phrases: Sequence[TextBox], page: Page) -> Iterator[list[Line]]:
    """Yield the lines of each single-column region of the page, in reading order."""
    if not phrases:
        return
    partition = next(_iter_partitions(phrases, page), None)
    if partition is None:
        yield group_lines(phrases)
        return
    for region in partition:
        yield from iter_regions(region, page)


def _iter_partitions(phrases: Sequence[TextBox], page: Page) -> Iterator[list[list[TextBox]]]:
    """For each gutter next to prose, yield the phrases above, left of, right of and below it."""
    content_box = get_bounding_box(phrases)
    width = content_box.right - content_box.left
    prose = [p for p in phrases if 0.22 * width < p.width < 0.6 * width and is_sentence(p.text)]
    prose.sort(key=lambda phrase: phrase.left)
    prose_columns = group_consecutive(
        prose, lambda run, phrase: phrase.left - run[0].left < 2 * phrase.size
    )
    for column in sorted(prose_columns, key=len, reverse=True):
        if len(column) < _MIN_PROSE_LINES:
            return
        gutter, size = _find_gutter(column, phrases, page), column[0].size
        crossing_ys = sorted(_find_gutter_crossings(phrases, gutter, page, 0.3 * width))
        is_central = abs(gutter - (content_box.left + content_box.right) / 2) < 0.05 * width
        column.sort(key=lambda phrase: phrase.top)
        for index, run in groupby(column, lambda p: bisect(crossing_ys, p.center_y)):  # noqa: B023
            if not _is_prose(list(run), is_central):
                continue
            top, bottom = [-inf, *crossing_ys, inf][index : index + 2]
            top, bottom = top + size / 2, bottom - size / 2
            partition: list[list[TextBox]] = [[], [], [], []]
            for phrase in phrases:
                side = 1 if phrase.center_x < gutter else 2
                region_index = (
                    0 if phrase.center_y < top else 3 if phrase.center_y > bottom else side
                )
                partition[region_index].append(phrase)
            if partition[1] and partition[2]:
                yield partition


def _find_gutter(column: list[TextBox], phrases: Sequence[TextBox], page: Page) -> float:
    """Return the least crossed x just outside `column`, allowing for indents and ragged lines."""
    box, content_box = get_bounding_box(column), get_bounding_box(phrases)
    is_first = box.left - content_box.left < 0.2 * (content_box.right - content_box.left)
    edge, direction = (box.right, 1) if is_first else (box.left, -1)

    def count_crossings(x: float) -> int:
        rule_count = sum(rule.covers(x) for rule in page.horizontals)
        return rule_count + sum(phrase.left < x < phrase.right for phrase in phrases)

    return min(
        (edge + direction * (2 + step * column[0].size / 2) for step in range(7)),
        key=count_crossings,
    )


def _find_gutter_crossings(
    phrases: Sequence[TextBox], gutter: float, page: Page, prose_width: float
) -> list[float]:
    """Return the y coordinates at which text, a rule or a table row crosses `gutter`."""

    def is_row(line: Line) -> bool:
        is_short = all(phrase.width < prose_width for phrase in line.phrases[1:])
        is_aligned = (
            max(abs(phrase.center_y - line.center_y) for phrase in line.phrases) < line.size / 4
        )
        has_values = any(p.left > gutter for p in line.phrases) and line.left < gutter
        is_beside_prose = line.phrases[0].width > prose_width and is_sentence(line.phrases[0].text)
        return (
            len(line.phrases) > 2 and is_short and is_aligned and has_values and not is_beside_prose
        )

    lines = group_lines(phrases)
    caption_ys = [p.center_y for p in phrases if p.left > gutter and is_caption(p.text)]

    def is_single_table(rows: list[Line]) -> bool:
        # If there are rules, they determine whether this is one table or two adjacent tables.
        top, bottom = rows[0].top - 8 * rows[0].size, rows[-1].bottom + 8 * rows[0].size
        has_second_caption = any(top < y < bottom for y in caption_ys)
        # Rows of two adjacent tables can align by coincidence, but other rows then overlap.
        is_coincidental = any(
            upper.get_gap_to(lower) < -0.1
            for upper, lower in pairwise(lines)
            if top < upper.top < bottom
        )
        return not (is_coincidental or has_second_caption or page.get_rules_between(top, bottom))

    tables = [list(run) for are_rows, run in groupby(lines, is_row) if are_rows]
    crossing_ys = [
        row.center_y for rows in tables if rows[3:] and is_single_table(rows) for row in rows
    ]
    crossing_ys += [phrase.center_y for phrase in phrases if phrase.left < gutter < phrase.right]
    return crossing_ys + [rule.position for rule in page.horizontals if rule.covers(gutter)]


def _is_prose(lines: list[TextBox], is_central: bool) -> bool:
    """Return whether `lines` are paragraphs: many, or several consecutive, start mid-sentence."""
    max_width = max(line.width for line in lines)
    continuations = [line for line in lines if line.text[0].islower() or is_cjk(line.text[0])]
    full_width_lines = [line for line in continuations if line.width > 0.8 * max_width]
    paragraphs = group_consecutive(
        full_width_lines, lambda run, line: line.top - run[-1].top < 2.8 * line.size
    )
    if is_central and len(continuations) >= _MIN_PROSE_LINES:
        return True
    return len(lines) >= _MIN_PROSE_LINES and any(len(paragraph) >= 4 for paragraph in paragraphs)
