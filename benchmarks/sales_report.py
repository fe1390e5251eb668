"""Time export_sales_report end to end against an equivalent standalone script.

    pip install matplotlib reportlab
    python benchmarks/sales_report.py [ROWS ...]

The script uses pandas, matplotlib and ReportLab. It sums floats and cannot render Chinese.
"""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tables import compare_timings, measure_process

ROUND_COUNT = 3
BASELINE_SCRIPT = """
import io, sqlite3, sys
import matplotlib.pyplot as plt
import pandas as pd
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Image, Paragraph, SimpleDocTemplate, Table

connection = sqlite3.connect(sys.argv[1])
sales = pd.read_sql("SELECT date, region, amount FROM sales", connection, parse_dates="date")
regions = sales.groupby("region").amount.sum().sort_values(ascending=False)
months = sales.groupby(sales.date.dt.to_period("M")).amount.sum()
story = [Paragraph("Sales report", getSampleStyleSheet()["Title"])]
for totals, kind in (months, "bar"), (regions[:10], "barh"):
    image = io.BytesIO()
    totals.plot(kind=kind, ax=plt.subplots(figsize=(7, 3))[1]).figure.savefig(image)
    story.append(Image(image, 420, 180))
rows = [[name, f"{amount:,.2f}"] for name, amount in regions.items()]
SimpleDocTemplate("report.pdf").build([*story, Table([["Region", "Amount"], *rows], repeatRows=1)])
"""


def write_sales(path: Path, row_count: int) -> float:
    """Write `row_count` sales to `path` and return their total, summed in integer cents."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE sales (date TEXT, region TEXT, amount REAL)")
        database.execute(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)
            INSERT INTO sales SELECT datetime(1700000000 + i * 7919 % 60000000, 'unixepoch'),
                'Region ' || (i * i % 101), i * 104729 % 99991 / 100.0 FROM n""",
            [row_count],
        )
        cents = database.execute("SELECT sum(CAST(round(amount * 100) AS INT)) FROM sales")
        return int(cents.fetchone()[0]) / 100


def benchmark_report(row_count: int, directory: Path) -> None:
    database = directory / f"{row_count}.sqlite"
    expected_total = write_sales(database, row_count)
    skillway = str(Path(sys.executable).with_name("skillway"))
    skillway_command = [skillway, "run", "export_sales_report", f"database={database}", "--json"]
    baseline_command = [sys.executable, "-c", BASELINE_SCRIPT, str(database)]
    compare_timings(
        f"{row_count:,} rows",
        lambda command: measure_process(command, directory),
        skillway_command,
        baseline_command,
        ROUND_COUNT,
    )
    stdout = subprocess.run(skillway_command, cwd=directory, check=True, capture_output=True).stdout
    assert json.loads(stdout)["outputs"]["total"] == expected_total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[2_000, 500_000, 5_000_000])
    with tempfile.TemporaryDirectory() as temporary_directory:
        for count in parser.parse_args().rows:
            benchmark_report(count, Path(temporary_directory))
