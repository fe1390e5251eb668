"""Write a small database of synthetic sales: python examples/sales_database.py sales.sqlite"""

import argparse
import random
import sqlite3
import tempfile
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

#: The relative frequency of sales in each region.
REGION_WEIGHTS = {
    "华东": 10,
    "华南": 8,
    "华北": 6,
    "西南": 3,
    "North America": 9,
    "Western Europe": 7,
    "Nordics": 2,
    "São Paulo": 3,
    "Southeast Asia": 4,
    "Oceania": 2,
}
START_DATE = date(2026, 1, 1)
SALE_COUNT = 2000
REFUND_RATE = 0.03


def generate_sales() -> list[tuple[str, str, float]]:
    rng = random.Random(2026)
    rows = []
    for region in rng.choices(list(REGION_WEIGHTS), list(REGION_WEIGHTS.values()), k=SALE_COUNT):
        # The exponent skews the dates towards the end of the year.
        day = START_DATE + timedelta(days=int(365 * rng.random() ** 0.8))
        amount = round(rng.lognormvariate(5, 0.7), 2)
        rows.append((str(day), region, -amount if rng.random() < REFUND_RATE else amount))
    return sorted(rows)


def write_database(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        with closing(sqlite3.connect(temporary_path)) as database, database:
            database.execute(
                "CREATE TABLE sales (id INTEGER PRIMARY KEY, date TEXT, region TEXT, amount REAL)"
            )
            database.executemany("INSERT INTO sales VALUES (NULL, ?, ?, ?)", generate_sales())
        temporary_path.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the SQLite file, which is replaced")
    write_database(parser.parse_args().path)
