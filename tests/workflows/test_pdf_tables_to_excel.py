"""Converts PDFs to workbooks and verifies them with openpyxl."""

import openpyxl

from skills.documents.pdf_builders import (
    PROSE,
    compile_pdf,
    concatenate_pdfs,
    format_table,
    rasterize_pdf,
    requires_ocr,
)

STOCK = [["Part", "Count", "Code"], ["Bolt", "14", "007"], ["=1+1", "-3", "012"]]
PRICES = [["Item", "Price"], ["Desk", "420.50"], ["Lamp", "35.25"]]
STOCK_SHEET = [("Part", "Count", "Code"), ("Bolt", 14, "007"), ("=1+1", -3, "012")]
PRICES_SHEET = [("Item", "Price"), ("Desk", 420.5), ("Lamp", 35.25)]
SMALL_PAGE = "#set page(width: 8cm, height: 8cm, margin: 8mm)\n"


def convert_pdf(project, pdf, *arguments):
    (project.directory / "in.pdf").write_bytes(pdf)
    return project.run_cli("run", "pdf_tables_to_excel", "path=in.pdf", "--json", *arguments)


def read_sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


def test_each_table_becomes_sheet(project):
    process = convert_pdf(
        project,
        compile_pdf(format_table(STOCK) + PROSE + format_table(PRICES)),
        "output_path=out.xlsx",
    )
    assert (process.status, process.json["outputs"]["table_count"]) == (0, 2)
    path = project.directory / "out.xlsx"
    assert read_sheets(path) == {"Table 1": STOCK_SHEET, "Table 2": PRICES_SHEET}
    assert openpyxl.load_workbook(path)["Table 1"]["A3"].data_type == "s"


@requires_ocr
def test_scanned_page_falls_back_to_ocr_with_notice(project):
    pdf = concatenate_pdfs(
        compile_pdf(format_table(STOCK)),
        rasterize_pdf(compile_pdf(SMALL_PAGE + format_table(PRICES)), 1),
    )
    process = convert_pdf(project, pdf)
    assert (process.status, process.json["tag"]) == (3, "medium")
    (degradation,) = process.json["degradations"]
    assert (degradation["cause"], degradation["used"]) == ("NEED_OCR", "pdf_tables_ocr")
    sheets = read_sheets(process.json["outputs"]["workbook"])
    assert "read by OCR" in str(sheets.pop("Notice"))
    assert sheets == {"Table 1": STOCK_SHEET, "Table 2": PRICES_SHEET}


def test_pdf_without_tables_writes_no_workbook(project):
    process = convert_pdf(project, compile_pdf(PROSE), "output_path=out.xlsx")
    assert (process.status, process.json["error"]["code"]) == (1, "NO_TABLES")
    assert not (project.directory / "out.xlsx").exists()
