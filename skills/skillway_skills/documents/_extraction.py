"""Page-by-page extraction from a PDF's text layer or by OCR."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

import pypdfium2 as pdfium

from skillway import Context, SkillError
from skillway_skills.documents._lines import group_phrases
from skillway_skills.documents._page import Page
from skillway_skills.documents._pdf_file import format_page_ranges, is_scan, iter_pages, open_pdf
from skillway_skills.documents._regions import iter_regions
from skillway_skills.documents._text_layer import read_page, read_page_text

if TYPE_CHECKING:
    from skillway_skills.documents._ocr import OcrReader

T = TypeVar("T")
#: Which pages to process with OCR.
OcrMode: TypeAlias = Literal["none", "scans", "all"]

MAX_OCR_PAGES = 300


def iter_page_layouts(
    path: Path, password: str | None, ocr_mode: OcrMode, ctx: Context
) -> Iterator[Page]:
    return _extract_pages(
        path, password, ocr_mode, ctx, "pdf_tables_ocr", read_page, lambda page: page
    )


def iter_page_texts(
    path: Path, password: str | None, ocr_mode: OcrMode, ctx: Context
) -> Iterator[str]:
    return _extract_pages(
        path, password, ocr_mode, ctx, "pdf_text_ocr", read_page_text, _get_reading_order_text
    )


def _extract_pages(
    path: Path,
    password: str | None,
    ocr_mode: OcrMode,
    ctx: Context,
    ocr_skill: str,
    read_text_layer: Callable[[pdfium.PdfPage], T],
    convert_ocr_page: Callable[[Page], T],
) -> Iterator[T]:
    with open_pdf(path, password) as document:
        ocr_pages = [
            number for number, page in iter_pages(document) if ocr_mode == "all" or is_scan(page)
        ]
        if ocr_pages and ocr_mode == "none":
            message = f"{path.name} has no readable text layer on {format_page_ranges(ocr_pages)}"
            raise SkillError("NEED_OCR", f"{message}; read it with {ocr_skill}")
        if len(ocr_pages) > MAX_OCR_PAGES:
            message = f"{path.name} has {len(ocr_pages):,} pages for OCR"
            raise SkillError("TOO_LARGE", f"{message}, and the limit is {MAX_OCR_PAGES}; split it")
        for number, page in iter_pages(document):
            ctx.progress(f"page {number} of {len(document)}", (number - 1) / len(document))
            if number in ocr_pages:
                yield convert_ocr_page(ctx.resource("ocr reader", _load_reader).read_page(page))
            else:
                yield read_text_layer(page)


def _load_reader() -> OcrReader:
    from skillway_skills.documents._ocr import OcrReader

    return OcrReader()


def _get_reading_order_text(page: Page) -> str:
    regions = iter_regions(group_phrases(page.words, page.verticals), page)
    return "\n".join(line.text for lines in regions for line in lines)
