"""Image preprocessing for OCR: background normalization, deskewing and rule removal."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from skillway_skills.documents._page import RulingLine, merge_rules

#: Pixels per point (200 dpi). All lengths in this module are pixels at this scale.
PIXELS_PER_POINT = 200 / 72
_MAX_SKEW_DEGREES = 6
_BINARY_THRESHOLD = 185
#: A rule consists of straight segments of this length, and is longer than any glyph.
_SEGMENT_LENGTH, _MIN_HORIZONTAL_LENGTH, _MIN_VERTICAL_LENGTH = 25, 90, 58
_MAX_RULE_THICKNESS = 8


def normalize_background(image: np.ndarray) -> np.ndarray:
    """Return `image` as dark text on white, with shadows and shading removed."""
    background = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
    normalized: np.ndarray = cv2.divide(image, background, scale=255)
    # Invert each dark band that has light text, and draw a border around it.
    is_dark = (image < 0.55 * np.median(image)).astype(np.uint8)
    dark_regions = cv2.medianBlur(is_dark, _SEGMENT_LENGTH)
    for contour in cv2.findContours(dark_regions, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        corners = cv2.boxPoints(cv2.minAreaRect(contour)).round().astype(np.int32)
        if max(cv2.boundingRect(corners)[2:]) < 2 * _MIN_HORIZONTAL_LENGTH:
            continue
        inside = cv2.fillConvexPoly(np.zeros_like(image), corners, [1]) > 0
        if is_dark[inside].mean() > 0.7:
            negative = 255 - image[inside].astype(float)
            normalized[inside] = np.minimum(negative * 255 / np.median(negative), 255)
            cv2.polylines(normalized, [corners], True, [0], 5)
    return normalized


def binarize_image(image: np.ndarray) -> np.ndarray:
    return (image < _BINARY_THRESHOLD).astype(np.uint8)


def find_components(mask: np.ndarray) -> list[Any]:
    """Return the left, top, width, height and area of each connected component."""
    return list(cv2.connectedComponentsWithStats(mask)[2][1:].tolist())


def deskew_image(image: np.ndarray) -> np.ndarray:
    """Rotate `image` by the small angle that gives the sharpest horizontal projection profile."""
    ys, xs = np.nonzero(binarize_image(image))
    ys, xs = ys[::3], xs[::3]

    def score_angle(degrees: float) -> float:
        rows = np.rint(ys - xs * np.tan(np.radians(degrees)) + image.shape[1]).astype(int)
        return float(np.square(np.bincount(rows).astype(float)).sum())

    coarse_angle = max(np.arange(-_MAX_SKEW_DEGREES, _MAX_SKEW_DEGREES, 0.25), key=score_angle)
    angle = max(coarse_angle + np.arange(-0.2, 0.21, 0.04), key=score_angle)
    height, width = image.shape
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    size = (width, height)
    return np.asarray(
        cv2.warpAffine(image, rotation, size, flags=cv2.INTER_CUBIC, borderValue=[255])
    )


def extract_rules(image: np.ndarray) -> tuple[list[RulingLine], list[RulingLine]]:
    """Erase the horizontal and vertical rules from `image` and return them, in points."""
    mask = binarize_image(image)
    horizontals, horizontal_mask = _find_horizontal_rules(mask, _MIN_HORIZONTAL_LENGTH)
    verticals, vertical_mask = _find_horizontal_rules(
        np.ascontiguousarray(mask.T), _MIN_VERTICAL_LENGTH
    )
    image[cv2.dilate(horizontal_mask | vertical_mask.T, np.ones((3, 3), np.uint8)) > 0] = 255
    return horizontals, verticals


def _find_horizontal_rules(
    mask: np.ndarray, min_length: int
) -> tuple[list[RulingLine], np.ndarray]:
    segments = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((1, _SEGMENT_LENGTH), np.uint8))
    closed = cv2.morphologyEx(segments, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    _, labels, stats, centroids = cv2.connectedComponentsWithStats(closed)
    lefts, _, widths, _, areas = stats.T
    is_rule = (widths >= min_length) & (areas < _MAX_RULE_THICKNESS * widths)
    is_rule[0] = False
    rules = [
        RulingLine(
            centroids[label, 1] / PIXELS_PER_POINT,
            lefts[label] / PIXELS_PER_POINT,
            (lefts[label] + widths[label]) / PIXELS_PER_POINT,
        )
        for label in np.flatnonzero(is_rule)
    ]
    return merge_rules(rules), is_rule[labels].astype(np.uint8)
