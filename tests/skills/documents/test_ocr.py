"""OCR with the real models. Pages are small because each one takes seconds."""

from skills.documents.pdf_builders import (
    SALES,
    compile_pdf,
    format_table,
    rasterize_pdf,
    read_rows,
    requires_ocr,
)

pytestmark = requires_ocr

SMALL_PAGE = "#set page(width: 9cm, height: 8cm, margin: 8mm)\n"


def test_rotated_skewed_grid_with_dark_header(run_on_file):
    white_header_text = "#show table.cell.where(y: 0): set text(white)\n"
    pdf = compile_pdf(
        SMALL_PAGE + white_header_text + format_table(SALES, "fill: (_, y) => if y == 0 { navy }")
    )
    tables = run_on_file("pdf_tables_ocr", rasterize_pdf(pdf, 92)).outputs["tables"]
    assert list(map(read_rows, tables)) == [SALES]


def test_unruled_table_with_single_digits_dashes_and_chinese(run_on_file):
    rows = [
        ["地区", "数量（台）", "差额"],
        ["上海", "7", "-3"],
        ["北京", "—", "12.5"],
        ["杭州", "1", "0"],
    ]
    pdf = compile_pdf(SMALL_PAGE + format_table(rows, "stroke: none, column-gutter: 5mm"))
    tables = run_on_file("pdf_tables_ocr", rasterize_pdf(pdf, -1)).outputs["tables"]
    assert list(map(read_rows, tables)) == [rows]


def test_ocr_text_preserves_lines(run_on_file):
    pdf = compile_pdf(SMALL_PAGE + "Please pay 1,204.50 by Friday.\n\nThank you.")
    text = run_on_file("pdf_text_ocr", rasterize_pdf(pdf)).outputs["text"]
    assert text == "Please pay 1,204.50 by Friday.\nThank you."
