"""OCR of a scanned page into the same `Page` model that a text layer produces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from statistics import mean, median
from typing import Any, NamedTuple

import cv2
import numpy as np
import pypdfium2 as pdfium
from rapidocr import RapidOCR

from skillway_skills.documents._page import (
    SNAP_TOLERANCE,
    Page,
    RulingLine,
    TextBox,
    group_consecutive,
)
from skillway_skills.documents._pdf_file import render_page
from skillway_skills.documents._preprocessing import (
    PIXELS_PER_POINT,
    binarize_image,
    deskew_image,
    extract_rules,
    find_components,
    normalize_background,
)

#: A page with a longer side is assumed to be a photo of an A4 sheet with an arbitrary page size.
_MAX_PAGE_SIDE, _A4_HEIGHT = 1250, 842
_MIN_SCORE, _MIN_SCORE_UNDETECTED = 0.3, 0.8
_SAMPLED_LINES = 6
#: The height of 10-point text in pixels.
_TEXT_HEIGHT = 22
#: The model outputs ASCII parentheses for the full-width ones used in Chinese text.
_BRACKETED_CHINESE_PATTERN = re.compile(r" ?[(（]([^()（）]*[\u4e00-\u9fff][^()（）]*)[)）] ?")


class _PixelBox(NamedTuple):
    """A rectangle in pixel coordinates."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def crop(self, image: np.ndarray) -> np.ndarray:
        return image[self.top : self.bottom, self.left : self.right]


class OcrReader:
    """Text detection and recognition with the PP-OCR models bundled in rapidocr."""

    def __init__(self) -> None:
        # By default each crop is padded to 320 pixels, several times the width of most cells.
        settings = {"Global.log_level": "error", "Rec.rec_img_shape": [3, 48, 64]}
        self._models: Any = RapidOCR(params=settings | {"Global.max_side_len": 1600})

    def read_page(self, page: pdfium.PdfPage) -> Page:
        longest_side = max(page.get_size())
        image = render_page(
            page,
            PIXELS_PER_POINT * (_A4_HEIGHT / longest_side if longest_side > _MAX_PAGE_SIDE else 1),
        )
        image = normalize_background(image)
        for is_last_attempt in (False, False, True):
            cleaned = deskew_image(image)
            horizontals, verticals = extract_rules(cleaned)
            lines = self._detect_lines(cleaned)
            quarter_turns = self._detect_rotation(cleaned, lines)
            if not quarter_turns or is_last_attempt:
                break
            image = np.ascontiguousarray(np.rot90(image, quarter_turns))
        words = self._read_words(cleaned, lines, verticals)
        words = [word for word in words if not _is_rule_fragment(word, horizontals)]
        return Page(cleaned.shape[0] / PIXELS_PER_POINT, words, horizontals, verticals)

    def _detect_lines(self, image: np.ndarray) -> list[_PixelBox]:
        detection = self._models(image, use_det=True, use_cls=False, use_rec=False)
        corners = [] if getattr(detection, "boxes", None) is None else detection.boxes.astype(int)
        return [_PixelBox(*box.min(axis=0).tolist(), *box.max(axis=0).tolist()) for box in corners]

    def _recognize_text(self, crops: list[np.ndarray]) -> list[tuple[str, float]]:
        if not crops:
            return []
        padded = [np.pad(crop, max(len(crop) // 4, 4), constant_values=255) for crop in crops]
        results = self._models.recognize_txt([cv2.cvtColor(c, cv2.COLOR_GRAY2BGR) for c in padded])
        return [
            (text.strip(), score) for text, score in zip(results.txts, results.scores, strict=True)
        ]

    def _detect_rotation(self, image: np.ndarray, lines: list[_PixelBox]) -> int:
        """Return the counterclockwise quarter turns with the best score on the longest lines."""
        long_lines = [line for line in lines if max(line.size) > 2 * min(line.size)]
        if not long_lines:
            return 0
        is_sideways = sum(line.height for line in long_lines) > sum(
            line.width for line in long_lines
        )
        longest = sorted(long_lines, key=lambda line: -max(line.size))[:_SAMPLED_LINES]

        def score_rotation(quarter_turns: int) -> float:
            crops = [np.rot90(line.crop(image), quarter_turns) for line in longest]
            results = self._recognize_text([crop[:, : 6 * len(crop)] for crop in crops])
            return mean(score for _, score in results) + (0.05 if quarter_turns == 0 else 0)

        return max((1, 3) if is_sideways else (0, 2), key=score_rotation)

    def _read_words(
        self, image: np.ndarray, lines: list[_PixelBox], verticals: list[RulingLine]
    ) -> list[TextBox]:
        mask = binarize_image(image)
        cells = [
            cell
            for line in lines
            for cell in _iter_cell_boxes(line, _extract_components(line, mask), verticals)
        ]
        text_height = median(cell.height for cell in cells) if cells else _TEXT_HEIGHT
        undetected = list(_iter_undetected_boxes(mask, text_height))
        dashes = [
            box
            for box in cells + undetected
            if box.height < 0.3 * text_height and box.width > 2 * box.height
        ]
        min_scores = dict.fromkeys(cells, _MIN_SCORE) | dict.fromkeys(
            undetected, _MIN_SCORE_UNDETECTED
        )
        boxes = [box for box in min_scores if box.height >= 0.45 * text_height]
        results = self._recognize_text([box.crop(image) for box in boxes])
        texts = {
            box: text
            for box, (text, score) in zip(boxes, results, strict=True)
            if score > min_scores[box]
        }
        for dash in dashes:
            if 0.25 * text_height < dash.width < 1.8 * text_height:
                texts[dash] = "—" if dash.width > 0.7 * text_height else "-"
        return [_build_text_box(text, box, text_height) for box, text in texts.items() if text]


def _extract_components(line: _PixelBox, mask: np.ndarray) -> list[_PixelBox]:
    """Return the connected components centered in `line`, and erase them from `mask`.

    Detector boxes overlap and include the edges of neighboring characters.
    """
    if line.height > max(2 * line.width, 3 * _TEXT_HEIGHT):
        # The detector mistakes a column of single digits for vertical text.
        return []
    left, top = max(line.left - line.height, 0), max(line.top - line.height, 0)
    window = _PixelBox(left, top, line.right + line.height, line.bottom + line.height).crop(mask)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(window))
    components = {}
    for label, (x, y, width, height, area) in enumerate(stats.tolist()):
        component = _PixelBox(left + x, top + y, left + x + width, top + y + height)
        is_within_x = line.left < component.left + width / 2 < line.right
        is_within_y = (
            abs(component.top + height / 2 - (line.top + line.bottom) / 2) < 0.4 * line.height
        )
        if label and is_within_x and is_within_y and area > 2 and height < 1.2 * line.height:
            components[label] = component
    window[np.isin(labels, list(components))] = 0
    return sorted(components.values())


def _iter_cell_boxes(
    line: _PixelBox, components: list[_PixelBox], verticals: list[RulingLine]
) -> Iterator[_PixelBox]:
    """Group `components`, splitting at rules and wide gaps: the detector merges close cells."""
    if not components:
        return
    max_height = max(component.height for component in components)
    center_y = (line.top + line.bottom) / 2 / PIXELS_PER_POINT
    rule_xs = [rule.position * PIXELS_PER_POINT for rule in verticals if rule.covers(center_y)]

    def continues_cell(run: list[_PixelBox], component: _PixelBox) -> bool:
        end = max(other.right for other in run)
        is_near = component.left - end < max(1.1 * max_height, 0.55 * line.height)
        return is_near and not any(end <= x <= component.left for x in rule_xs)

    for run in group_consecutive(components, continues_cell):
        lefts, tops, rights, bottoms = zip(*run, strict=True)
        yield _PixelBox(min(lefts), min(tops), max(rights), max(bottoms))


def _iter_undetected_boxes(mask: np.ndarray, text_height: float) -> Iterator[_PixelBox]:
    """Yield the remaining text-sized components: the detector misses single digits and dashes."""
    closed = cv2.morphologyEx(
        mask, cv2.MORPH_CLOSE, np.ones((1, int(text_height / 4) * 2 + 1), np.uint8)
    )
    for left, top, width, height, area in find_components(closed):
        is_sliver = width < 4 and height > 1.1 * text_height
        if height < 1.4 * text_height and area > text_height / 2 and not is_sliver:
            yield _PixelBox(left, top, left + width, top + height)


def _is_rule_fragment(word: TextBox, rules: list[RulingLine]) -> bool:
    return word.text in "-—" and any(
        abs(rule.position - word.center_y) < SNAP_TOLERANCE for rule in rules
    )


def _build_text_box(text: str, box: _PixelBox, text_height: float) -> TextBox:
    """Use `text_height` for everything except headings, since glyph heights vary by letter."""
    center_y = (box.top + box.bottom) / 2
    size = 1.15 * text_height if box.height < 1.5 * text_height else box.height
    edges = (box.left, center_y - size / 2, box.right, center_y + size / 2)
    left, top, right, bottom = (edge / PIXELS_PER_POINT for edge in edges)
    return TextBox(_BRACKETED_CHINESE_PATTERN.sub(r"（\1）", text), left, top, right, bottom)
