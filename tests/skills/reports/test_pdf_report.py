from contextlib import closing
from decimal import Decimal

import pandas as pd
import pypdfium2
import pytest

from skills.reports.pdf_reader import find_text_box, read_lines, read_pages, read_text
from skillway import SkillError
from skillway_skills.reports.chart import chart
from skillway_skills.reports.pdf import pdf_report

SALES = pd.DataFrame({"Region": ["North", "South"], "Amount": [1234567.5, -0.25]})


def assert_within_margins(path):
    with closing(pypdfium2.PdfDocument(path)) as document:
        for page in document:
            text = page.get_textpage()
            for left, bottom, right, _ in map(text.get_rect, range(text.count_rects())):
                assert 50 <= left <= right <= page.get_width() - 50
                assert bottom > 20


def test_report_sections_are_in_order(ctx):
    options = {"subtitle": "2026", "figures": {"Mean": 1234.5}, "text": "A good year."}
    path = pdf_report("Sales / Q1", SALES, ctx, totals=["amount"], **options).path
    *lines, footer = read_lines(path)
    assert lines == [
        *("Sales / Q1", "2026", "Mean", "1,234.50", "A good year.", "Region Amount"),
        *("North 1,234,567.50", "South -0.25", "Total 1,234,567.25"),
    ]
    assert footer.endswith("Page 1 of 1")
    assert path.name == "sales-q1.pdf"
    assert find_text_box(path, "567.50")[2] == pytest.approx(
        find_text_box(path, "-0.25")[2], abs=0.1
    )


def test_every_page_has_table_header_and_page_number(ctx):
    table = pd.DataFrame({"Region": [f"Area {n}" for n in range(300)], "Amount": 1.5})
    pages = read_pages(pdf_report("Sales", table, ctx, totals=["Amount"]).path)
    assert len(pages) > 3
    for number, lines in enumerate(pages, 1):
        assert "Region Amount" in lines
        assert lines[-1].endswith(f"Page {number} of {len(pages)}")
    rows = [line for lines in pages for line in lines if line.startswith(("Area", "Total"))]
    assert rows == [*(f"Area {n} 1.50" for n in range(300)), "Total 450.00"]


@pytest.mark.parametrize(
    ("cells", "money", "expected"),
    [
        ([0.1 + 0.2, -0.0], [], ["0.30", "0.00"]),
        ([0.125, 2.0], [], ["0.125", "2.000"]),
        ([10 / 3, 2000 / 3], [], ["3.33", "666.67"]),
        ([Decimal("12345678901234567890.1")], [], ["12,345,678,901,234,567,890.10"]),
        ([2026, 1234567890123456789], [], ["2026", "1234567890123456789"]),
        (["00123", "1.50"], [], ["00123", "1.50"]),
        (pd.to_datetime(["2026-01-02"]), [], ["2026-01-02"]),
        ([2.675, -0.004, 1000], ["x"], ["2.68", "0.00", "1,000.00"]),
        (["1.234,5", "-7"], ["x"], ["1,234.50", "-7.00"]),
    ],
)
def test_cell_formatting(ctx, cells, money, expected):
    path = pdf_report("T", pd.DataFrame({"x": cells}), ctx, money=money).path
    assert read_lines(path)[2:-1] == expected


def test_existing_total_row_is_not_summed(ctx):
    table = pd.DataFrame({"Region": ["a", "b", "Total"], "Units": [1, 2, 3]})
    assert read_lines(pdf_report("T", table, ctx, totals=["Units"]).path)[-3:-1] == [
        "b 2",
        "Total 3",
    ]


def test_text_is_not_parsed_as_markup(ctx):
    text = '#panic("x") *a* _b_ $c$ @d <e> `f` // g \\ ] -- ~'
    path = pdf_report(text, pd.DataFrame({text: [text]}), ctx, subtitle=text, text=text).path
    assert read_lines(path)[:5] == [text] * 5


def test_chinese_and_other_scripts_have_glyphs(ctx):
    names = ["华东", "臺灣", "とうきょう", "서울", "Москва", "Hà Nội"]
    path = pdf_report("销售报告", pd.DataFrame({"地区": names}), ctx).path
    assert read_lines(path)[:-1] == ["销售报告", "地区", *names]
    assert b"KurintoSansSC" in path.read_bytes()
    assert ctx.degradation_notes == []


def test_missing_glyph_renders_code_point_and_degrades(ctx):
    path = pdf_report("T", pd.DataFrame({"x": ["a\U00030edeb\tc"]}), ctx).path
    assert "a[U+30EDE]b c" in read_lines(path)
    assert ctx.degradation_notes == [
        "No font has U+30EDE, so such characters are printed as their codes."
    ]


def test_degraded_inputs_add_notice(ctx):
    assert "confidence" not in read_text(pdf_report("T", SALES, ctx).path)
    ctx.set_stale_notice()
    notice = ["This result has medium confidence.", "These are old figures. (Age: 2 hours.)"]
    assert read_lines(pdf_report("T", SALES, ctx).path)[1:3] == notice
    assert "confidence" not in read_text(pdf_report("T", SALES, ctx, notice=False).path)


def test_wide_table_is_split_with_first_column_repeated(ctx):
    table = pd.DataFrame({"key": ["first"]} | {f"c{n}": [1e6 + n] for n in range(40)})
    path = pdf_report("T", table, ctx).path
    rows = [line.split()[1:] for line in read_lines(path) if line.startswith("first")]
    assert len(rows) > 1
    assert [cell for row in rows for cell in row] == [f"{1e6 + n:,.2f}" for n in range(40)]
    assert_within_margins(path)


def test_long_cells_wrap_and_cross_pages(ctx):
    words = [f"w{n}" for n in range(2500)]
    path = pdf_report("T", pd.DataFrame({"a": [" ".join(words)], "b": ["W" * 300]}), ctx).path
    assert [word for word in read_text(path).split() if word[0] == "w"] == words
    assert read_text(path).count("W") == 300
    assert_within_margins(path)


@pytest.mark.parametrize("table", [SALES[:0], pd.DataFrame()])
def test_empty_table_renders_placeholder(ctx, table):
    assert "The table has no rows." in read_lines(
        pdf_report("T", table, ctx, totals=["Amount"]).path
    )


def test_too_many_rows_are_rejected(ctx):
    with pytest.raises(SkillError, match=r"TOO_LARGE.*20,001 rows.*table_pivot"):
        pdf_report("T", pd.DataFrame({"n": range(20_001)}), ctx)


@pytest.mark.parametrize("image_format", ["png", "svg"])
def test_image_precedes_table(ctx, image_format):
    without_image = pdf_report("T", SALES, ctx).path
    with_image = pdf_report(
        "T", SALES, ctx, images=[chart(SALES, ctx, format=image_format).path]
    ).path
    assert find_text_box(with_image, "Region")[1] < find_text_box(without_image, "Region")[1] - 30


def test_corrupt_image_error_has_file_name(ctx, tmp_path):
    (tmp_path / "logo.png").write_text("not a picture")
    with pytest.raises(SkillError, match=r"PARSE_FAILED.*logo\.png"):
        pdf_report("T", SALES, ctx, images=[tmp_path / "logo.png"])
