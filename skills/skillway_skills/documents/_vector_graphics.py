"""Ruling lines from a page's vector graphics: strokes, thin rectangles and edges of fills."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from skillway_skills.documents._page import SNAP_TOLERANCE, Box, RulingLine, merge_rules

Point: TypeAlias = tuple[float, float]

#: Limits the work on maps and drawings. No table has this many rules or filled rectangles.
_MAX_SHAPES = 2000
_MAX_FORM_DEPTH = 15
_AXIS_TOLERANCE = 1.0
_WHITE_THRESHOLD = 250


def iter_page_objects(
    page: pdfium.PdfPage, object_type: int, transform: pdfium.PdfMatrix
) -> Iterator[tuple[Any, pdfium.PdfMatrix]]:
    """Yield each object of `object_type` and its transformation matrix, recursing into forms."""

    def walk_objects(
        objects: Iterator[Any], parent_matrix: pdfium.PdfMatrix, depth: int
    ) -> Iterator[Any]:
        for page_object in objects:
            actual_type = raw.FPDFPageObj_GetType(page_object)
            if actual_type in (object_type, raw.FPDF_PAGEOBJ_FORM):
                raw.FPDFPageObj_GetMatrix(page_object, local_matrix := raw.FS_MATRIX())
                matrix = pdfium.PdfMatrix.from_raw(local_matrix).multiply(parent_matrix)
                if actual_type == object_type:
                    yield page_object, matrix
                elif depth < _MAX_FORM_DEPTH:
                    count = raw.FPDFFormObj_CountObjects(page_object)
                    children = (raw.FPDFFormObj_GetObject(page_object, n) for n in range(count))
                    yield from walk_objects(children, matrix, depth + 1)

    count = raw.FPDFPage_CountObjects(page)
    return walk_objects((raw.FPDFPage_GetObject(page, n) for n in range(count)), transform, 0)


def read_rules(
    page: pdfium.PdfPage, transform: pdfium.PdfMatrix
) -> tuple[list[RulingLine], list[RulingLine]]:
    """Return the horizontal and the vertical ruling lines."""
    strokes: list[Box] = []
    fills_by_color: dict[tuple[int, ...], list[Box]] = defaultdict(list)
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    for path, matrix in iter_page_objects(page, raw.FPDF_PAGEOBJ_PATH, transform):
        raw.FPDFPath_GetDrawMode(path, fill_mode, is_stroked)
        for polyline in _iter_polylines(path, matrix):
            sides = [_get_bounds(side) for side in pairwise(polyline)]
            box = _get_bounds(polyline)
            if _is_thin(box, SNAP_TOLERANCE):
                strokes.append(box)
            elif is_stroked.value:
                strokes += [side for side in sides if _is_thin(side, _AXIS_TOLERANCE)]
            elif fill_mode.value and all(_is_thin(side, _AXIS_TOLERANCE) for side in sides):
                fills_by_color[_get_fill_color(path)].append(box)
    for color, rectangles in fills_by_color.items():
        if min(color) < _WHITE_THRESHOLD and len(rectangles) <= _MAX_SHAPES:
            strokes += _iter_outer_edges(rectangles)
    horizontals, verticals = [], []
    for left, top, right, bottom in strokes:
        if bottom - top <= SNAP_TOLERANCE:
            horizontals.append(RulingLine((top + bottom) / 2, left, right))
        if right - left <= SNAP_TOLERANCE:
            verticals.append(RulingLine((left + right) / 2, top, bottom))
    return _merge_and_limit(horizontals), _merge_and_limit(verticals)


def _merge_and_limit(segments: list[RulingLine]) -> list[RulingLine]:
    return sorted(merge_rules(segments), key=lambda rule: rule.start - rule.end)[:_MAX_SHAPES]


def _iter_polylines(path: Any, matrix: pdfium.PdfMatrix) -> Iterator[list[Point]]:
    """Yield the points of each sequence of straight segments in `path`."""
    x, y = ctypes.c_float(), ctypes.c_float()
    points: list[Point] = []
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        if raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO:
            if len(points) > 1:
                yield points
            points = []
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        points.append(matrix.on_point(x.value, y.value))
    if len(points) > 1:
        yield points


def _get_bounds(points: Any) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))


def _is_thin(box: Box, max_thickness: float) -> bool:
    return min(box.right - box.left, box.bottom - box.top) <= max_thickness


def _get_fill_color(path: Any) -> tuple[int, ...]:
    channels = [ctypes.c_uint() for _ in "rgba"]
    raw.FPDFPageObj_GetFillColor(path, *channels)
    return tuple(channel.value for channel in channels[:3])


def _iter_outer_edges(rectangles: list[Box]) -> Iterator[Box]:
    """Yield the edges that touch no other of `rectangles`: a cell is often filled in strips."""
    lefts, tops, rights, bottoms = np.array(rectangles).T
    for left, top, right, bottom in rectangles:
        center_x, center_y = (left + right) / 2, (top + bottom) / 2
        for edge, x, y in (
            (Box(left, top, right, top), center_x, top - 0.4),
            (Box(left, bottom, right, bottom), center_x, bottom + 0.4),
            (Box(left, top, left, bottom), left - 0.4, center_y),
            (Box(right, top, right, bottom), right + 0.4, center_y),
        ):
            if not ((lefts <= x) & (x <= rights) & (tops <= y) & (y <= bottoms)).any():
                yield edge
