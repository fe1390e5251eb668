"""Column detection from vertical whitespace."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from skillway_skills.documents._lines import Line, flatten_phrases, split_phrase
from skillway_skills.documents._page import TextBox

#: The minimum and maximum x coordinate of the text in each column, by column index.
Extents: TypeAlias = dict[int, tuple[float, float]]


class Columns:
    """A column layout, defined by the x coordinates of its dividers."""

    def __init__(self, dividers: Sequence[float]) -> None:
        self.dividers = dividers

    def __len__(self) -> int:
        return len(self.dividers) + 1

    def get_span(self, phrase: TextBox) -> range:
        """Return the indexes of the columns that `phrase` overlaps."""
        tolerance = min(phrase.size / 4, phrase.width / 2)
        first = bisect(self.dividers, phrase.left + tolerance)
        return range(first, bisect(self.dividers, phrase.right - tolerance) + 1)

    def get_occupied(self, line: Line) -> set[int]:
        return {span[0] for span in map(self.get_span, line.phrases) if len(span) == 1}

    def split_phrases(self, line: Line) -> Line:
        """Return `line` with phrases split where they merge the cells of adjacent columns."""
        phrases = []
        for phrase in line.phrases:
            fragments = split_phrase(phrase) if len(self.get_span(phrase)) > 1 else [phrase]
            starts = {self.get_span(fragment)[0] for fragment in fragments}
            phrases += fragments if len(starts) == len(fragments) else [phrase]
        return Line(phrases)

    def get_extents(self, lines: Sequence[Line]) -> Extents:
        """Return the column extents, ignoring phrases that span several columns."""
        extents: Extents = {}
        for phrase in flatten_phrases(lines):
            if len(span := self.get_span(phrase)) == 1:
                left, right = extents.get(span[0], (phrase.left, phrase.right))
                extents[span[0]] = min(left, phrase.left), max(right, phrase.right)
        return extents


def find_columns(lines: Sequence[Line]) -> Columns:
    """Place a divider at each x coordinate where more lines have a gap than have text."""
    lines = [line for line in lines if len(line.phrases) > 1]
    if not lines:
        return Columns([])
    phrases = flatten_phrases(lines)
    gaps = [(a.right, b.left) for line in lines for a, b in pairwise(line.phrases)]
    edges = np.unique([(phrase.left, phrase.right) for phrase in phrases])
    positions = (edges[:-1] + edges[1:]) / 2
    text_counts = _count_overlaps(positions, [(phrase.left, phrase.right) for phrase in phrases])
    gap_counts = _count_overlaps(positions, gaps)
    # Within a gap, prefer the interval that the fewest phrases cross, then the widest.
    cost = text_counts - np.diff(edges) / (edges[-1] - edges[0] + 1)
    costs = {}
    for start, end in np.searchsorted(positions, gaps):
        if start < end:
            best = start + cost[start:end].argmin()
            if text_counts[best] <= 0.6 * gap_counts[best]:
                costs[float(positions[best])] = cost[best]
    dividers = sorted(costs)
    while redundant := _find_redundant_dividers(Columns(dividers), lines):
        dividers.remove(max(redundant, key=costs.__getitem__))
    return Columns(dividers)


def _count_overlaps(positions: np.ndarray, intervals: list[tuple[float, float]]) -> np.ndarray:
    """Return the number of `intervals` that contain each of `positions`."""
    starts, ends = np.sort(intervals, axis=0).T
    return np.asarray(np.searchsorted(starts, positions) - np.searchsorted(ends, positions))


def _find_redundant_dividers(columns: Columns, lines: Sequence[Line]) -> Sequence[float]:
    """Return the dividers around an empty column, or else those with no line filling both sides.

    The latter separate a heading from differently aligned numbers, or two indentation levels.
    """
    occupied = [columns.get_occupied(line) for line in lines]
    if empty := set(range(len(columns))).difference(*occupied):
        return columns.dividers[max(min(empty) - 1, 0) : min(empty) + 1]
    return [
        divider
        for index, divider in enumerate(columns.dividers)
        if not any(index in line and index + 1 in line for line in occupied)
    ]
