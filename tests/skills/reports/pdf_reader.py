"""PDF inspection with PDFium, which is independent of the renderer under test."""

from contextlib import closing

import pypdfium2


def read_pages(pdf):
    """Return the text lines of each page."""
    with closing(pypdfium2.PdfDocument(pdf)) as document:
        return [page.get_textpage().get_text_range().splitlines() for page in document]


def read_lines(pdf):
    return [line.strip() for page in read_pages(pdf) for line in page]


def read_text(pdf):
    return " ".join(read_lines(pdf))


def find_text_box(pdf, text):
    """Return (left, bottom, right, top) of the last character of `text` on the first page."""
    with closing(pypdfium2.PdfDocument(pdf)) as document:
        page = document[0].get_textpage()
        start, length = page.search(text).get_next()
        return page.get_charbox(start + length - 1, loose=True)
