"""End-to-end tests of the sales report, with a real database, PDF and SMTP server."""

import json
import re
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from skills.mail.mock_smtp import find_free_port, get_body_text, parse_mail, serve_smtp
from skills.reports.pdf_reader import read_lines, read_text
from skillway import UsageError
from support import ROOT, SHARED_DIRECTORY

CHINOOK_DIR = SHARED_DIRECTORY / "samples/sales"
RECIPIENTS = ["ann@example.com"]
STALE_NOTICE = r"medium confidence\.\s+The database was missing.*last good figures\. \(Age: .+\.\)"


class SalesProject:
    """A project with a sales database."""

    def __init__(self, project):
        self.project, self.database = project, project.directory / "sales #1 (100%).sqlite"
        self.execute_sql(
            """CREATE TABLE sales (date TEXT, region TEXT, amount REAL);
            INSERT INTO sales VALUES ('2026-01-05', '华东', 1200.1), ('2026-03-31', '华东', 0.2),
                ('2026-02-01', 'North', 99.99), ('2026-02-02', NULL, -10)"""
        )

    def execute_sql(self, sql):
        with closing(sqlite3.connect(self.database)) as connection:
            connection.executescript(sql)

    def export_report(self, **inputs):
        inputs = {"database": str(self.database), **inputs}
        return self.project.run("export_sales_report", inputs, accept="low")

    def run_cli(self, *argv):
        database = f"database={self.database}"
        process = self.project.run_cli("run", "export_sales_report", database, "--json", *argv)
        return process.status, process.json


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.setenv("SKILLWAY_MAIL_FROM", "reports@example.com")
    return SalesProject(project)


@pytest.fixture
def inbox(shop, monkeypatch):
    with serve_smtp() as inbox:
        monkeypatch.setenv("SKILLWAY_SMTP_URL", f"smtp://127.0.0.1:{inbox.port}")
        yield inbox


def get_attachment(message):
    (attachment,) = message.iter_attachments()
    return attachment.get_content()


@pytest.mark.skipif(not CHINOOK_DIR.exists(), reason="the Chinook sample is not in ../shared")
def test_chinook_totals_match_expected(shop):
    shop.database = CHINOOK_DIR / "chinook.sqlite"
    status, result = shop.run_cli(
        "query=SELECT InvoiceDate AS date, BillingCountry AS region, Total AS amount FROM Invoice"
    )
    assert (status, result["status"], result["outputs"]["total"]) == (0, "ok", 2328.6)
    _, *expected = json.loads((CHINOOK_DIR / "chinook.by_country.expected.json").read_text())
    lines = read_lines(result["outputs"]["report"])
    assert [line.rsplit(" ", 2)[:2] for line in lines if line.endswith("%")] == expected
    assert "Total 2,328.60" in lines


def test_default_query_runs_on_sample_database(shop):
    sample = runpy.run_path(str(ROOT / "examples/sales_database.py"))
    sample["write_database"](shop.database)
    result = shop.export_report()
    cents = sum(round(amount * 100) for _, _, amount in sample["generate_sales"]())
    assert (result.status, result.outputs["total"]) == ("ok", cents / 100)
    assert "华南" in read_text(result.outputs["report"])


def test_successful_report_is_sent_without_notice(shop, inbox):
    result = shop.export_report(title="一季度销售", to=RECIPIENTS)
    assert (result.status, result.outputs["total"], result.outputs["draft"]) == (
        "ok",
        1290.29,
        None,
    )
    report = Path(result.outputs["report"])
    lines = read_lines(report)
    assert lines[:2] == ["一季度销售", "2026-01-05 to 2026-03-31"]
    rows = ["华东 1,200.30 93.0%", "North 99.99 7.7%", "(no region) -10.00 -0.8%", "Total 1,290.29"]
    assert lines[-5:-1] == rows
    (message,) = inbox.messages
    assert (message["Subject"], get_attachment(message)) == ("一季度销售", report.read_bytes())
    assert "Total: 1,290.29" in get_body_text(message)
    assert "confidence" not in read_text(report) + get_body_text(message)


def test_report_lists_all_400_regions(shop):
    result = shop.export_report(
        query="""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 400)
        SELECT '2026-01-01' AS DATE, 'Area ' || i AS Region, i / 100.0 AS AMOUNT FROM n"""
    )
    rows = [line.split()[1:3] for line in read_lines(result.outputs["report"]) if "Area" in line]
    assert rows == [[str(number), f"{number / 100:.2f}"] for number in range(400, 0, -1)]


def test_empty_table_produces_report(shop):
    shop.execute_sql("DELETE FROM sales")
    result = shop.export_report()
    assert (result.status, result.outputs["total"]) == ("ok", 0)
    assert "No sales were found" in read_lines(result.outputs["report"])


class TestDatabaseUnavailable:
    @pytest.mark.parametrize("corrupt", [Path.unlink, lambda path: path.write_text("damaged" * 99)])
    def test_last_good_value_is_sent_with_notice(self, shop, inbox, corrupt):
        shop.export_report()
        corrupt(shop.database)
        result = shop.export_report(to=RECIPIENTS)
        assert (result.status, result.tag, result.outputs["total"]) == (
            "degraded",
            "medium",
            1290.29,
        )
        (message,) = inbox.messages
        assert re.search(STALE_NOTICE, get_body_text(message))
        assert re.search(STALE_NOTICE, read_text(get_attachment(message)))
        assert "North 99.99 7.7%" in read_lines(result.outputs["report"])

    def test_last_good_value_of_other_query_is_not_used(self, shop):
        shop.export_report()
        shop.database.unlink()
        result = shop.export_report(query="SELECT * FROM sales WHERE amount > 0")
        assert (result.status, result.error.code) == ("failed", "FILE_NOT_FOUND")
        assert not shop.database.exists()

    @pytest.mark.parametrize(
        ("sql", "message"),
        [
            ("DROP TABLE sales", "no such table: sales"),
            ("ALTER TABLE sales RENAME amount TO sum", 'missing from the rows: "amount"'),
            ("UPDATE sales SET amount = 'tbc' WHERE region = 'North'", '"tbc" in row 3'),
        ],
    )
    def test_schema_or_data_error_does_not_fall_back(self, shop, sql, message):
        shop.export_report(query="SELECT * FROM sales")
        shop.execute_sql(sql)
        result = shop.export_report(query="SELECT * FROM sales")
        assert result.status == "failed"
        assert message in result.error.message


class TestReportStepFails:
    @pytest.mark.parametrize("step", ["report", "report/pdf"])
    def test_previous_report_is_sent(self, shop, inbox, step):
        previous = Path(shop.export_report().outputs["report"]).read_bytes()
        shop.execute_sql("UPDATE sales SET amount = 1000")
        status, result = shop.run_cli("--fail", step, f"to={RECIPIENTS[0]}")
        assert (status, result["tag"], result["outputs"]["total"]) == (3, "low", 4000)
        (message,) = inbox.messages
        assert get_attachment(message) == Path(result["outputs"]["report"]).read_bytes() == previous
        assert re.search(r"low confidence\.\n.*the previous report.*Age", get_body_text(message))
        assert "4,000" not in get_body_text(message)

    def test_report_with_different_title_is_not_sent(self, shop, inbox):
        shop.export_report(title="For the board only")
        status, result = shop.run_cli("--fail", "report", f"to={RECIPIENTS[0]}")
        assert (status, result["status"], inbox.messages) == (1, "failed", [])


class TestSmtpUnavailable:
    @pytest.mark.parametrize("is_set", [False, True])
    def test_send_falls_back_to_draft(self, shop, monkeypatch, is_set):
        if is_set:
            monkeypatch.setenv("SKILLWAY_SMTP_URL", f"smtp://127.0.0.1:{find_free_port()}")
        result = shop.export_report(to=RECIPIENTS)
        (degradation,) = result.degradations
        assert result.status == "degraded"
        assert degradation.note.startswith("Nothing was sent")
        draft = parse_mail(Path(result.outputs["draft"]).read_bytes())
        assert draft["To"] == RECIPIENTS[0]
        assert get_attachment(draft) == Path(result.outputs["report"]).read_bytes()
        assert "confidence" not in get_body_text(draft)

    def test_invalid_address_is_rejected_before_run(self, shop):
        with pytest.raises(UsageError, match=r"ann\.example\.com"):
            shop.export_report(to=["ann.example.com"])
