"""Builders for test PDFs."""

import io
from contextlib import closing
from functools import cache
from importlib.resources import files
from importlib.util import find_spec

import pandas
import pytest
import typst

pypdfium2 = pytest.importorskip("pypdfium2", reason="needs skillway[pdf]")

PROSE = (
    "The committee met in the spring and agreed that the figures for each of the regions should "
    "be published together with an account of how they were collected, what was left out of "
    "them and why, so that readers of the report can judge the results for themselves. "
) * 2
SALES = [
    ["Region", "Units", "Revenue", "Code"],
    ["North", "1,204", "$18,060.00", "007"],
    ["South East", "87", "$1,305.50", "012"],
    ["West", "430", "(6,450.25)", "140"],
    ["Islands", "9", "$135.00", "003"],
]


@cache
def _load_fonts():
    directory = files("weblate_fonts") / "static/weblate_fonts/kurinto/ttf"
    return typst.Fonts(include_system_fonts=False, font_paths=[str(directory)])


def compile_pdf(source):
    return typst.compile(source.encode(), font_paths=_load_fonts())


def format_cells(rows):
    return "".join(f'"{cell}", ' for row in rows for cell in row)


def format_table(rows, options=""):
    return f"\n#table(columns: {len(rows[0])}, {format_cells(rows)} {options})\n"


def rasterize_pdf(pdf, degrees=0.0):
    """Return `pdf` as grayscale page images without a text layer, rotated by `degrees`."""
    with closing(pypdfium2.PdfDocument(pdf)) as document:
        images = [page.render(scale=200 / 72, grayscale=True).to_pil() for page in document]
    images = [image.rotate(degrees, 3, expand=True, fillcolor=255) for image in images]
    images[0].save(
        buffer := io.BytesIO(), "pdf", save_all=True, append_images=images[1:], dpi=(200, 200)
    )
    return buffer.getvalue()


def concatenate_pdfs(*pdfs):
    """Return one PDF with the pages of all `pdfs`."""
    with closing(pypdfium2.PdfDocument.new()) as merged:
        for pdf in pdfs:
            with closing(pypdfium2.PdfDocument(pdf)) as document:
                merged.import_pages(document)
        merged.save(buffer := io.BytesIO())
    return buffer.getvalue()


def read_rows(handle):
    """Return the column names and then the rows of the table `handle`."""
    frame = pandas.read_feather(handle["path"])
    return [list(frame.columns), *frame.to_numpy().tolist()]


requires_ocr = pytest.mark.skipif(not find_spec("rapidocr"), reason="needs skillway[ocr]")
