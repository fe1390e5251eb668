"""Time the table skills against pandas on generated orders.

    python benchmarks/tables.py clean     csv_clean end to end, in a subprocess
    python benchmarks/tables.py memory    its peak memory as the file grows
    python benchmarks/tables.py skills    each skill's function, in this process

After one warm-up run, rounds of the two implementations are interleaved, so that system load
affects both. Results are medians.
"""

import argparse
import filecmp
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASELINE_SCRIPT = """
import sys
import pandas as pd

table = pd.read_csv(sys.argv[1], dtype=str)
for name in table:
    table[name] = table[name].str.strip()
table.dropna(how="all").drop_duplicates().to_csv(sys.argv[2], index=False)
"""


def write_orders(path, row_count):
    """Write six CSV columns with padded and quoted cells, 5% duplicate rows and 1% empty rows."""
    rng = random.Random(1)
    with path.open("w", encoding="utf-8") as file:
        file.write("id,date,customer,region,amount,note\n")
        line = ""
        for row_index in range(row_count):
            if not line or rng.random() > 0.05:
                cells = [
                    f"{row_index:08}",
                    f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
                    f" Customer {rng.randrange(50_000)} ",
                    rng.choice(["North", "South", "East", "Zürich"]),
                    f"{rng.randrange(-9_999, 999_999) / 100:.2f}",
                    rng.choice(["", "ok", '"late, paid"', "call back"]),
                ]
                line = ",".join(cells) + "\n"
            file.write(line if rng.random() > 0.01 else ",,,,,\n")


def measure_process(command, directory):
    """Return the wall seconds, CPU seconds and peak MiB of `command`."""
    # Enable bytecode caching, as for installed packages.
    env = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(directory / "pyc"),
    }
    start_time = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=directory, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(process.stderr.read().decode())
    return time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_call(function):
    """Return the wall seconds and CPU seconds of `function()`."""
    wall, cpu = time.perf_counter(), time.process_time()
    function()
    return time.perf_counter() - wall, time.process_time() - cpu


def compare_timings(label, measure, candidate, baseline, round_count):
    for implementation in (candidate, baseline):
        measure(implementation)
    samples = [(measure(candidate), measure(baseline)) for _ in range(round_count)]
    medians = [
        map(statistics.median, zip(*implementation, strict=True))
        for implementation in zip(*samples, strict=True)
    ]
    cells = [
        f"{unit} {value:.3f} vs {reference:.3f} ({reference / value:.1f}x)"
        for unit, value, reference in zip(("wall", "CPU", "MiB"), *medians, strict=False)
    ]
    print(f"{label:<24}", "   ".join(cells), flush=True)


def benchmark_clean(directory, row_count, round_count):
    write_orders(directory / "orders.csv", row_count)
    command = Path(sys.executable).with_name("skillway")
    skillway_command = [
        command,
        "run",
        "csv_clean",
        "input_path=orders.csv",
        "output_path=ours.csv",
    ]
    baseline_command = [sys.executable, "-c", BASELINE_SCRIPT, "orders.csv", "theirs.csv"]
    compare_timings(
        f"{row_count:,} rows",
        lambda arguments: measure_process(arguments, directory),
        skillway_command,
        baseline_command,
        round_count,
    )
    if not filecmp.cmp(directory / "ours.csv", directory / "theirs.csv", shallow=False):
        sys.exit("the two cleaned files differ")


def benchmark_memory(directory, row_count, _round_count):
    for multiplier in (1, 3, 10):
        benchmark_clean(directory, row_count * multiplier, round_count=1)


def benchmark_skills(directory, row_count, round_count):
    """pandas receives the same string cells, and converts them to floats where required."""
    import pandas as pd

    from skillway import read_table
    from skillway_skills.tables.combine import table_concat, table_join
    from skillway_skills.tables.read import table_rows
    from skillway_skills.tables.reshape import table_compute, table_filter, table_sort
    from skillway_skills.tables.summarise import table_pivot
    from skillway_skills.tables.write import table_write

    source, workbook, output_path = (
        directory / "orders.csv",
        directory / "orders.xlsx",
        directory / "out",
    )
    write_orders(source, row_count)
    table = read_table(source)
    subset = table.head(row_count // 10)
    subset.to_excel(workbook, index=False)
    customers = table[["customer", "region"]].drop_duplicates("customer")

    def convert_amounts():
        return table.assign(amount=table["amount"].astype(float))

    cases = {
        "read CSV": (lambda: read_table(source), lambda: pd.read_csv(source, dtype=str)),
        "read Excel (a tenth)": (
            lambda: read_table(workbook),
            lambda: pd.read_excel(workbook, dtype=str, engine="openpyxl"),
        ),
        "write CSV": (
            lambda: table_write(table, None, output_path, "csv"),
            lambda: table.to_csv(output_path, index=False),
        ),
        "write JSON": (
            lambda: table_write(table, None, output_path, "json"),
            lambda: table.to_json(output_path, orient="records"),
        ),
        "write Excel (a tenth)": (
            lambda: table_write(subset, None, output_path, "xlsx"),
            lambda: subset.to_excel(output_path.with_suffix(".xlsx"), index=False),
        ),
        "rows (a tenth)": (lambda: table_rows(subset), lambda: subset.to_dict("records")),
        "pivot": (
            lambda: table_pivot(table, "customer", "amount", "region"),
            lambda: convert_amounts().pivot_table("amount", "customer", "region", "sum"),
        ),
        "filter": (
            lambda: table_filter(table, "amount", "at_least", 5000),
            lambda: table[convert_amounts()["amount"] >= 5000],
        ),
        "sort": (
            lambda: table_sort(table, "amount"),
            lambda: convert_amounts().sort_values("amount", kind="stable"),
        ),
        "compute": (
            lambda: table_compute(table, "gross", "round(amount * 1.19, 2)"),
            lambda: table.assign(gross=(convert_amounts()["amount"] * 1.19).round(2)),
        ),
        "join": (
            lambda: table_join(table, customers, "customer"),
            lambda: table.merge(customers, "left", "customer"),
        ),
        "concat": (lambda: table_concat([table, table]), lambda: pd.concat([table, table])),
    }
    for label, (skill_call, pandas_call) in cases.items():
        compare_timings(label, measure_call, skill_call, pandas_call, round_count)


def main():
    benchmarks = {"clean": benchmark_clean, "memory": benchmark_memory, "skills": benchmark_skills}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("skillway vs pandas; times in seconds")
    with tempfile.TemporaryDirectory() as directory:
        benchmarks[options.benchmark](Path(directory), options.rows, options.rounds)


if __name__ == "__main__":
    main()
