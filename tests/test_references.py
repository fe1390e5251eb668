import runpy

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("skill", ["| **folder** | input path |", "### export_sales_report"]),
        ("command", ["`skillway run NAME_OR_FILE [key=value …]`", "| `--fail STEP[=CODE]` |"]),
    ],
)
def test_generated_reference_is_up_to_date(kind, expected):
    generator = f"docs/generate_{kind}_reference.py"
    script = runpy.run_path(str(ROOT / generator))
    page = script["OUTPUT_PATH"].read_text(encoding="utf-8")
    assert script["render_reference"]() == page, f"the page is out of date; run python {generator}"
    assert [text for text in expected if text not in page] == []
