"""Word extraction from a PDF page's text layer."""

from __future__ import annotations

import ctypes
import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple, TypeAlias

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from skillway_skills.documents._page import Box, Page, RulingLine, TextBox
from skillway_skills.documents._vector_graphics import read_rules

#: Left, bottom, right and top.
Bounds: TypeAlias = tuple[float, float, float, float]

#: The gap between characters that ends a word, as a fraction of their height.
_WORD_GAP = 0.15
#: Text rotated further from an axis than this, in quarter turns, is treated as a watermark.
_MAX_SLANT = 0.1
_ASCENT = 0.8
_TEXT_RULE_PATTERN = re.compile(r"[-_=+─━═]{5,}")
# PDFium reports a hyphen at the end of a line as U+0002.
_NORMALIZATION_TABLE = str.maketrans(
    {2: "-", 0xAD: "-"}
    | {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
    | {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0x2F00, 0x2FD6)}
)


class _RawWord(NamedTuple):
    """A word in PDF coordinates, where y increases upwards."""

    text: str
    bounds: Bounds
    origin: tuple[float, float]
    size: float
    #: Counterclockwise rotation.
    quarter_turns: int


def read_page(page: pdfium.PdfPage) -> Page:
    """Return the words and rules of `page`, rotated so that most of the text is upright."""
    with closing(page.get_textpage()) as text_page:
        words = list(filter(None, _iter_words(text_page)))
    quarter_turns = (
        Counter(word.quarter_turns for word in words).most_common(1)[0][0] if words else 0
    )
    transform = pdfium.PdfMatrix().rotate(90 * quarter_turns).scale(1, -1)
    left, top, right, bottom = transform.on_rect(*page.get_bbox())
    transform = transform.translate(-left, -top)
    page_box = Box(0, 0, right - left, bottom - top)
    # Deduplicate by position: some PDFs simulate bold by drawing a word twice.
    unique_words = {}
    for word in words:
        left, top, right, bottom = transform.on_rect(*word.bounds)
        text = TextBox(
            word.text, left, top, right, bottom, (quarter_turns - word.quarter_turns) % 4
        )
        if not text.quarter_turns:
            text.top = transform.on_point(*word.origin)[1] - _ASCENT * word.size
            text.bottom = text.top + word.size
        if page_box.contains(text):
            unique_words[text.text, round(text.left), round(text.top)] = text
    horizontals, verticals = read_rules(page, transform)
    text_rules = {text for text in unique_words.values() if _TEXT_RULE_PATTERN.fullmatch(text.text)}
    horizontals += [
        RulingLine(text.center_y, text.left - text.size, text.right + text.size)
        for text in text_rules
    ]
    return Page(
        page_box.bottom,
        [t for t in unique_words.values() if t not in text_rules],
        horizontals,
        verticals,
    )


def read_page_text(page: pdfium.PdfPage) -> str:
    with closing(page.get_textpage()) as text_page:
        text: str = text_page.get_text_range()
    return (
        text.replace("\r\n", "\n").replace("\ufffe", "-\n").translate(_NORMALIZATION_TABLE).strip()
    )


def _iter_words(text_page: pdfium.PdfTextPage) -> Iterator[_RawWord | None]:
    handle, box = text_page.raw, raw.FS_RECTF()
    characters: list[str] = []
    start_index, bounds = 0, (0.0, 0.0, 0.0, 0.0)
    for index in range(text_page.count_chars()):
        character = chr(min(raw.FPDFText_GetUnicode(handle, index), sys.maxunicode))
        if character.isspace() or character == "\0":
            continue
        raw.FPDFText_GetLooseCharBox(handle, index, box)
        character_bounds = box.left, box.bottom, box.right, box.top
        if (
            characters
            and index == start_index + len(characters)
            and (extended := _extend_bounds(bounds, character_bounds))
        ):
            characters.append(character)
            bounds = extended
            continue
        if characters:
            yield _build_word(handle, start_index, characters, bounds)
        characters, start_index, bounds = [character], index, character_bounds
    if characters:
        yield _build_word(handle, start_index, characters, bounds)


def _extend_bounds(word: Bounds, character: Bounds) -> Bounds | None:
    """Return the `word` bounds extended by `character`, or None if they are not adjacent."""
    left, bottom, right, top = word
    x0, y0, x1, y1 = character
    tolerance = _WORD_GAP * (y1 - y0)
    if abs(y0 - bottom) < tolerance and abs(y1 - top) < tolerance:
        is_adjacent = x0 < right + tolerance and left - tolerance < x1
        return (min(left, x0), bottom, max(right, x1), top) if is_adjacent else None
    # Rotated text runs vertically.
    is_stacked = abs(x0 - left) + abs(x1 - right) < 0.01
    is_adjacent = is_stacked and max(y0 - top, bottom - y1) < _WORD_GAP * (x1 - x0)
    return (left, min(bottom, y0), right, max(top, y1)) if is_adjacent else None


def _build_word(
    handle: object, start_index: int, characters: list[str], bounds: Bounds
) -> _RawWord | None:
    raw.FPDFText_GetMatrix(handle, start_index, matrix := raw.FS_MATRIX())
    quarter_turns = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
    left, bottom, right, top = bounds
    height = right - left if round(quarter_turns) % 2 else top - bottom
    if abs(quarter_turns - round(quarter_turns)) > _MAX_SLANT or height <= 0:
        return None
    size = abs(raw.FPDFText_GetFontSize(handle, start_index)) * math.hypot(matrix.c, matrix.d)
    # A bitmap (Type 3) font can report an arbitrary size.
    size = size if 0.15 < size / height < 2 else height
    raw.FPDFText_GetCharOrigin(handle, start_index, x := ctypes.c_double(), y := ctypes.c_double())
    text = "".join(characters).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _RawWord(
        text.translate(_NORMALIZATION_TABLE),
        bounds,
        (x.value, y.value),
        size,
        round(quarter_turns) % 4,
    )
