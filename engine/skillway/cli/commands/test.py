from __future__ import annotations

import argparse
from pathlib import Path

from skillway.cli.options import Argument
from skillway.cli.output import print_json, print_result, write_file
from skillway.common.formatting import format_count
from skillway.engine import Engine
from skillway.testing.report import TestReport

ARGUMENTS = [
    Argument(
        "targets", nargs="*", metavar="NAME_OR_FILE", help="default: all of the project's cases"
    ),
    Argument("--junit", metavar="FILE", type=Path, help="also write JUnit XML"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    report = TestReport()
    for target_report in map(engine.test, arguments.targets or [None]):
        report.cases += target_report.cases
        report.unreached += target_report.unreached
    if arguments.junit:
        write_file(arguments.junit, report.to_junit_xml())
    if arguments.json:
        print_json(report.to_dict())
    else:
        _print_report(report)
    return 1 if report.failed else 0


def _print_report(report: TestReport) -> None:
    for case in report.cases:
        if case.passed:
            print_result(f"pass  {case.target}: {case.name}", "green")
            continue
        print_result(f"FAIL  {case.target}: {case.name}  ({case.file}:{case.line})", "red")
        for failure in case.problems:
            print_result(f"        {failure}")
    if report.unreached:
        print_result("\nFallback branches that no case reached:", "yellow")
        for branch in report.unreached:
            print_result("  {file}:{line}: {branch} ({used})".format_map(branch))
    passed, total = len(report.cases) - len(report.failed), format_count(len(report.cases), "case")
    # Round down, so that one failure among many cases never prints as 100%.
    pass_rate, mean_ms = 100 * passed // len(report.cases), report.mean_seconds * 1000
    summary = f"\n{passed} of {total} passed ({pass_rate}%), in a mean of {mean_ms:.0f} ms."
    print_result(summary, "bold")
    if codes := report.failures_by_code:
        print_result(f"Failures: {', '.join(f'{count} {code}' for code, count in codes.items())}.")
