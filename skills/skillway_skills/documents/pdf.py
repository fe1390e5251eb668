"""Skills that extract text and tables from a PDF."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from skillway import Context, InputPath, SkillError, Table, skill

if TYPE_CHECKING:
    from skillway_skills.documents._page import Page

_ERRORS = ["FILE_NOT_FOUND", "PARSE_FAILED", "NEED_PASSWORD", "TOO_LARGE"]
# PDFium is not thread-safe, and a corrupt file can hang it.
_PDFIUM_OPTIONS: dict[str, Any] = {"effect": "read", "domain": "documents", "isolation": "process"}
_TEXT_LAYER_OPTIONS: dict[str, Any] = _PDFIUM_OPTIONS | {
    "weight": "medium",
    "timeout": "10m",
    "requires": {"pypdfium2": "skillway[pdf]"},
}
_OCR_OPTIONS: dict[str, Any] = _PDFIUM_OPTIONS | {
    "weight": "heavy",
    "timeout": "1h",
    "requires": dict.fromkeys(["pypdfium2", "rapidocr", "onnxruntime"], "skillway[ocr]"),
}


class PdfText(BaseModel):
    text: str = Field(description="The text of all pages, with a form feed between pages.")
    page_count: int


class PdfTables(BaseModel):
    tables: list[Table] = Field(description="From top to bottom. Every cell is text, as printed.")
    pages: list[int] = Field(description="The page that each table starts on.")


def _has_every_page(result: PdfText) -> bool:
    return result.text.count("\f") == result.page_count - 1


def _has_valid_tables(result: PdfTables) -> bool:
    return all(len(table.columns) > 1 and table.columns.is_unique for table in result.tables)


@skill(
    **_TEXT_LAYER_OPTIONS,
    errors=[*_ERRORS, "NEED_OCR"],
    expect=_has_every_page,
    use_when=["someone wants to read, search, quote or summarise what a PDF says"],
    avoid_when=["they want its tables; use pdf_tables", "it is a scan; use pdf_text_ocr"],
    examples=["What does contract.pdf say?", "提取这个PDF的文字"],
)
def pdf_text(path: InputPath, ctx: Context, password: str | None = None) -> PdfText:
    """Read the text of a PDF. If any page is a scan, it fails with NEED_OCR.

    Args:
        path: The PDF file.
        password: The password, if one is needed to open it.
    """
    from skillway_skills.documents._extraction import iter_page_texts

    return _build_text_result(iter_page_texts(path, password, "none", ctx))


@skill(
    **_OCR_OPTIONS,
    errors=_ERRORS,
    expect=_has_every_page,
    use_when=["someone wants the text of a scanned PDF, or pdf_text gave NEED_OCR"],
    avoid_when=[
        "the PDF has real text; pdf_text is exact and far faster",
        "they want its tables; use pdf_tables_ocr",
    ],
    examples=["OCR this scanned letter", "识别扫描件里的文字"],
)
def pdf_text_ocr(
    path: InputPath, ctx: Context, password: str | None = None, every_page: bool = False
) -> PdfText:
    """Read the text of a scanned PDF by OCR, which may misread characters.

    Args:
        path: The PDF file.
        password: The password, if one is needed to open it.
        every_page: Use OCR on pages that have real text too, to read the pictures on them.
    """
    from skillway_skills.documents._extraction import iter_page_texts

    return _build_text_result(
        iter_page_texts(path, password, "all" if every_page else "scans", ctx)
    )


@skill(
    **_TEXT_LAYER_OPTIONS,
    errors=[*_ERRORS, "NEED_OCR", "NO_TABLES"],
    expect=_has_valid_tables,
    use_when=["someone wants the tables of a PDF as rows and columns to work on"],
    avoid_when=[
        "they want them as an Excel file; use pdf_tables_to_excel",
        "it is a scan; use pdf_tables_ocr",
        "they want the prose; use pdf_text",
    ],
    examples=["Extract the tables from annual-report.pdf", "提取PDF里的表格"],
)
def pdf_tables(
    path: InputPath, ctx: Context, password: str | None = None, allow_none: bool = True
) -> PdfTables:
    """Extract the tables of a PDF, ruled or not. If any page is a scan, it fails with NEED_OCR.

    Args:
        path: The PDF file.
        password: The password, if one is needed to open it.
        allow_none: If false, a PDF without tables fails with NO_TABLES.
    """
    from skillway_skills.documents._extraction import iter_page_layouts

    return _build_tables_result(iter_page_layouts(path, password, "none", ctx), path, allow_none)


@skill(
    **_OCR_OPTIONS,
    errors=[*_ERRORS, "NO_TABLES"],
    expect=_has_valid_tables,
    use_when=["someone wants the tables of a scanned PDF, or pdf_tables gave NEED_OCR"],
    avoid_when=[
        "the PDF has real text; pdf_tables is exact and far faster",
        "they want the prose; use pdf_text_ocr",
    ],
    examples=["Get the table out of this scanned invoice", "识别扫描版PDF中的表格"],
)
def pdf_tables_ocr(
    path: InputPath,
    ctx: Context,
    password: str | None = None,
    allow_none: bool = True,
    every_page: bool = False,
) -> PdfTables:
    """Extract the tables of a scanned or partly scanned PDF by OCR, which may misread characters.

    Args:
        path: The PDF file.
        password: The password, if one is needed to open it.
        allow_none: If false, a PDF without tables fails with NO_TABLES.
        every_page: Use OCR on pages that have real text too, to read the pictures on them.
    """
    from skillway_skills.documents._extraction import iter_page_layouts

    pages = iter_page_layouts(path, password, "all" if every_page else "scans", ctx)
    return _build_tables_result(pages, path, allow_none)


def _build_text_result(pages: Iterable[str]) -> PdfText:
    texts = [text.replace("\f", "\n") for text in pages]
    return PdfText(text="\f".join(texts), page_count=len(texts))


def _build_tables_result(pages: Iterable["Page"], path: Path, allow_none: bool) -> PdfTables:
    from skillway_skills.documents._dataframe import build_dataframe
    from skillway_skills.documents._tables import find_tables

    tables = find_tables(pages)
    if not tables and not allow_none:
        hint = "if one is a picture on a page of text, use pdf_tables_ocr with every_page"
        raise SkillError("NO_TABLES", f"no table was found in {path.name}; {hint}")
    return PdfTables(
        tables=[build_dataframe(cells) for _, cells in tables],
        pages=[number for number, _ in tables],
    )
