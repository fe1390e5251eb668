"""Text and tables from PDFs that have a text layer."""

import io
import runpy
import sys

import pandas
import pytest

from skills.documents.layouts import GROUPED, LAYOUTS
from skills.documents.pdf_builders import (
    PROSE,
    SALES,
    compile_pdf,
    concatenate_pdfs,
    format_table,
    rasterize_pdf,
    read_rows,
)
from support import ROOT, SHARED_DIRECTORY

SAMPLES = SHARED_DIRECTORY / "samples/pdf"


def read_rows_with_headings(handle):
    headings = pandas.read_feather(handle["path"]).attrs.get("headings", {})
    header = [headings.get(name, name) for name in handle["columns"]]
    return [header, *read_rows(handle)[1:]]


def encrypt_pdf(pdf, password, owner_password=None):
    writer = pytest.importorskip("pypdf").PdfWriter(clone_from=io.BytesIO(pdf))
    writer.encrypt(password, owner_password)
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_yields_exactly_expected_tables(run_on_file, layout):
    source, expected = LAYOUTS[layout]
    tables = run_on_file("pdf_tables", compile_pdf(source)).outputs["tables"]
    assert list(map(read_rows_with_headings, tables)) == expected


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples")
def test_sample_documents_match_expected_tables(engine):
    scoring = runpy.run_path(ROOT / "benchmarks/pdf_tables.py")
    paths = [path for path in SAMPLES.glob("*.pdf") if not path.name.startswith("scan_")]
    assert paths
    for path in paths:
        tables = map(read_rows, engine.run("pdf_tables", {"path": str(path)}).outputs["tables"])
        assert scoring["compute_f1"](tables, scoring["read_expected_tables"](path)) > 0.95, (
            path.name
        )


def test_tables_have_page_numbers_and_unique_column_names(run_on_file):
    repeated = [["Item", "Sum", "Sum"], ["Tea", "1", "2"]]
    pdf = compile_pdf(
        f"{PROSE}\n#pagebreak(){format_table(GROUPED)}\n#pagebreak(){format_table(repeated)}"
    )
    outputs = run_on_file("pdf_tables", pdf).outputs
    assert outputs["pages"] == [2, 3]
    assert [handle["columns"] for handle in outputs["tables"]] == [
        ["Country", "Exports", "column_3", "Imports", "column_5"],
        ["Item", "Sum", "Sum_3"],
    ]


def test_first_row_of_values_is_not_used_as_header(run_on_file):
    (handle,) = run_on_file("pdf_tables", compile_pdf(format_table(SALES[1:]))).outputs["tables"]
    assert read_rows(handle) == [["column_1", "column_2", "column_3", "column_4"], *SALES[1:]]


def test_no_tables_fails_only_without_allow_none(run_on_file):
    assert run_on_file("pdf_tables", compile_pdf(PROSE)).outputs == {"tables": [], "pages": []}
    assert (
        run_on_file("pdf_tables", compile_pdf(PROSE), allow_none=False).error["code"] == "NO_TABLES"
    )


def test_text_separates_pages_with_form_feed(run_on_file):
    outputs = run_on_file(
        "pdf_text", compile_pdf("An office, 华东\\ second line #pagebreak() Café")
    ).outputs
    assert outputs == {"text": "An office, 华东\nsecond line\fCafé", "page_count": 2}


@pytest.mark.parametrize("skill", ["pdf_text", "pdf_tables"])
def test_need_ocr_error_lists_scanned_pages(run_on_file, skill):
    pytest.importorskip("PIL")
    text = compile_pdf(format_table(SALES))
    scan = rasterize_pdf(text)
    error = run_on_file(skill, concatenate_pdfs(text, scan, scan, text, scan)).error
    assert error["code"] == "NEED_OCR"
    assert f"pages 2-3, 5; read it with {skill}_ocr" in error["message"]


def test_scan_with_text_stamp_requires_ocr(run_on_file):
    pypdf = pytest.importorskip("pypdf")
    pytest.importorskip("PIL")
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(rasterize_pdf(compile_pdf(format_table(SALES)))))
    stamp = pypdf.PdfReader(
        io.BytesIO(compile_pdf("#set page(fill: none)\n#v(9cm) Received 2 May"))
    )
    writer.pages[0].merge_page(stamp.pages[0])
    writer.write(buffer := io.BytesIO())
    assert run_on_file("pdf_tables", buffer.getvalue()).error["code"] == "NEED_OCR"


def test_blank_scanned_page_does_not_require_ocr(run_on_file):
    pytest.importorskip("PIL")
    pdf = concatenate_pdfs(
        compile_pdf(format_table(SALES)), rasterize_pdf(compile_pdf("#set page(fill: luma(240))"))
    )
    assert list(map(read_rows, run_on_file("pdf_tables", pdf).outputs["tables"])) == [SALES]


@pytest.mark.parametrize("skill", ["pdf_text", "pdf_tables"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"<html>Not found</html>", "is not a PDF"), (b"%PDF-1.7\n1 0", "damaged")],
)
def test_invalid_file_error_states_cause(run_on_file, skill, content, cause):
    error = run_on_file(skill, content).error
    assert error["code"] == "PARSE_FAILED"
    assert error["message"].startswith("report.pdf") and cause in error["message"]


def test_encrypted_pdf_requires_correct_password(run_on_file):
    pdf = encrypt_pdf(compile_pdf(format_table(SALES)), "sesame")
    missing, wrong = (
        run_on_file("pdf_tables", pdf).error,
        run_on_file("pdf_tables", pdf, password="x").error,
    )
    assert missing["code"] == wrong["code"] == "NEED_PASSWORD"
    assert "give its password" in missing["message"]
    assert "does not open it" in wrong["message"]
    assert (
        read_rows(run_on_file("pdf_tables", pdf, password="sesame").outputs["tables"][0]) == SALES
    )


def test_pdf_with_only_owner_password_opens_without_password(run_on_file):
    assert (
        run_on_file("pdf_text", encrypt_pdf(compile_pdf("Hello"), "", "owner")).outputs["text"]
        == "Hello"
    )


def test_too_many_pages_are_rejected(run_on_file):
    error = run_on_file("pdf_text", compile_pdf("#for _ in range(5000) { pagebreak() }")).error
    assert error["code"] == "TOO_LARGE"
    assert "5,001 pages" in error["message"]


@pytest.mark.parametrize(
    ("skill", "module", "extra"),
    [("pdf_tables", "pypdfium2", "pdf"), ("pdf_tables_ocr", "rapidocr", "ocr")],
)
def test_missing_extra_error_has_install_command(run_on_file, monkeypatch, skill, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    error = run_on_file(skill, b"").error
    assert error["code"] == "NOT_CONFIGURED"
    assert f'pip install "skillway[{extra}]"' in error["message"]
