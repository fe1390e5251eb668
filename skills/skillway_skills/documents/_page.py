"""The page model used for table detection, built from either a text layer or OCR.

Coordinates are in points from the top left corner, after rotating the page so its text is upright.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
Cells: TypeAlias = list[list[str]]

#: The distance in points within which ruling lines are merged or count as intersecting.
SNAP_TOLERANCE = 3.0


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def contains(self, text: TextBox) -> bool:
        return self.left <= text.center_x <= self.right and self.top <= text.center_y <= self.bottom


@dataclass(slots=True, eq=False)
class TextBox:
    """A word or phrase with its bounding box. The height of upright text is its font size."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    #: Clockwise rotation relative to the page.
    quarter_turns: int = 0
    #: The words merged into this phrase.
    words: Sequence[TextBox] = ()

    @property
    def size(self) -> float:
        return self.bottom - self.top

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def center_x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def center_y(self) -> float:
        return (self.top + self.bottom) / 2


class RulingLine(NamedTuple):
    """An axis-aligned line at `position` on one axis, from `start` to `end` on the other."""

    position: float
    start: float
    end: float

    def covers(self, coordinate: float) -> bool:
        return self.start <= coordinate <= self.end


@dataclass
class Page:
    height: float
    words: list[TextBox]
    horizontals: list[RulingLine]
    verticals: list[RulingLine]

    def get_rules_between(self, upper: float, lower: float) -> list[RulingLine]:
        return [rule for rule in self.horizontals if upper < rule.position < lower]

    def has_separator(self, upper: float, lower: float, left: float, right: float) -> bool:
        """Return whether rules between y=`upper` and y=`lower` cover most of `left` to `right`."""
        rules = self.get_rules_between(upper, lower)
        covered_width = sum(max(0, min(rule.end, right) - max(rule.start, left)) for rule in rules)
        return covered_width > 0.85 * (right - left)


class DetectedTable(NamedTuple):
    """A table's cells and bounding box."""

    box: Box
    cells: Cells
    #: The x coordinates of the boundaries between columns.
    dividers: Sequence[float]


def get_bounding_box(texts: Sequence[TextBox]) -> Box:
    return Box(
        min(text.left for text in texts),
        min(text.top for text in texts),
        max(text.right for text in texts),
        max(text.bottom for text in texts),
    )


def group_consecutive(
    items: Iterable[T], predicate: Callable[[list[T], T], object]
) -> list[list[T]]:
    """Group consecutive `items`. An item joins the last group if `predicate(group, item)`."""
    groups: list[list[T]] = []
    for item in items:
        if groups and predicate(groups[-1], item):
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def merge_rules(segments: Iterable[RulingLine]) -> list[RulingLine]:
    """Merge dashes, double lines and cell borders into continuous ruling lines."""
    rules = []
    for collinear in group_consecutive(
        sorted(segments),
        lambda collinear, segment: segment.position - collinear[0].position <= SNAP_TOLERANCE,
    ):
        collinear.sort(key=lambda segment: segment.start)
        merged = collinear[0]
        for segment in collinear[1:]:
            if segment.start > merged.end + SNAP_TOLERANCE:
                rules.append(merged)
                merged = segment
            elif segment.end > merged.end:
                merged = merged._replace(end=segment.end)
        rules.append(merged)
    return [rule for rule in rules if rule.end - rule.start > 2 * SNAP_TOLERANCE]
