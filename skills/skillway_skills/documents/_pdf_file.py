"""Opening a PDF and detecting the pages that require OCR."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from skillway import SkillError
from skillway_skills.documents._page import group_consecutive
from skillway_skills.documents._text_layer import read_page_text
from skillway_skills.documents._vector_graphics import iter_page_objects

MAX_PAGES = 5000
#: A scanned page can have this many text-layer characters, such as a stamp or page number.
_MAX_STAMP_CHARACTERS = 200
#: On a page without text, more paths than this are assumed to be glyphs drawn as outlines.
_OUTLINED_GLYPH_THRESHOLD = 50
_THUMBNAIL_PIXELS = 600
_MAX_LISTED_RANGES = 10


@contextmanager
def open_pdf(path: Path, password: str | None) -> Iterator[pdfium.PdfDocument]:
    if not path.is_file():
        raise SkillError("INVALID_PARAMS", f"{path.name} is not a file; give the path of one PDF")
    try:
        with closing(pdfium.PdfDocument(path, password)) as document:
            if len(document) > MAX_PAGES:
                message = f"{path.name} has {len(document):,} pages, and the limit is {MAX_PAGES:,}"
                raise SkillError("TOO_LARGE", f"{message}; split it")
            yield document
    except pdfium.PdfiumError as error:
        raise _convert_error(error, path, password) from error


def iter_pages(document: pdfium.PdfDocument) -> Iterator[tuple[int, pdfium.PdfPage]]:
    """Yield each page number and page, keeping only one page in memory."""
    for number in range(1, len(document) + 1):
        with closing(document[number - 1]) as page:
            yield number, page


def is_scan(page: pdfium.PdfPage) -> bool:
    """Return whether `page` displays text that is missing from its text layer."""
    characters = "".join(read_page_text(page).split())
    invalid_count = sum(unicodedata.category(c) in ("Cc", "Co", "Cn") for c in characters[:1000])
    if invalid_count > max(10, min(len(characters), 1000) / 4):
        return True
    if len(characters) > _MAX_STAMP_CHARACTERS:
        return False
    identity = pdfium.PdfMatrix()
    width, height = page.get_size()
    images = [matrix for _, matrix in iter_page_objects(page, raw.FPDF_PAGEOBJ_IMAGE, identity)]
    image_coverage = sum(abs(m.a * m.d - m.b * m.c) for m in images) / (width * height)
    if characters:
        return image_coverage > 0.5 and _has_visible_text(page)
    paths = (path for path, _ in iter_page_objects(page, raw.FPDF_PAGEOBJ_PATH, identity))
    is_outlined = (
        sum(raw.FPDFPath_CountSegments(path) // 10 for path in paths) > _OUTLINED_GLYPH_THRESHOLD
    )
    return (image_coverage > 0.03 or is_outlined) and _has_visible_text(page)


def render_page(page: pdfium.PdfPage, scale: float) -> np.ndarray:
    """Render `page` in grayscale at `scale` pixels per point."""
    with closing(page.render(scale=scale, grayscale=True)) as bitmap:
        return np.array(bitmap.to_numpy()).reshape(bitmap.height, bitmap.width)


def format_page_ranges(numbers: Sequence[int]) -> str:
    """Format page `numbers` as ranges, such as `pages 1-3, 7`."""
    spans = group_consecutive(numbers, lambda run, number: number == run[-1] + 1)
    ranges = [f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans]
    suffix = " and more" if ranges[_MAX_LISTED_RANGES:] else ""
    return f"{'pages' if numbers[1:] else 'page'} {', '.join(ranges[:_MAX_LISTED_RANGES])}{suffix}"


def _has_visible_text(page: pdfium.PdfPage) -> bool:
    """Return whether `page` is a uniform background with edges, unlike a photo or a blank page."""
    pixels = render_page(page, _THUMBNAIL_PIXELS / max(page.get_size())).astype(int)
    margin = min(pixels.shape) // 25
    pixels = pixels[margin : -margin or None, margin : -margin or None]
    is_edge = np.abs(np.diff(pixels, axis=1)) > 30
    return bool(is_edge.sum() > 100 and (np.abs(pixels - np.median(pixels)) < 50).mean() > 0.5)


def _convert_error(error: pdfium.PdfiumError, path: Path, password: str | None) -> SkillError:
    if error.err_code == raw.FPDF_ERR_PASSWORD:
        hint = "that password does not open it" if password else "give its password"
        return SkillError("NEED_PASSWORD", f"{path.name} is password-protected; {hint}")
    with path.open("rb") as file:
        header = file.read(1024)
    if not header:
        message = "is empty; download or export it again"
    elif b"%PDF-" not in header:
        message = "is not a PDF; for a Word document, use document_to_pdf first"
    elif error.err_code == raw.FPDF_ERR_SECURITY:
        message = "is protected by a certificate or a rights service; save an unprotected copy"
    else:
        message = "is damaged, truncated or has no pages; download or export it again"
    return SkillError("PARSE_FAILED", f"{path.name} {message}")
