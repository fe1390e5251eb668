from __future__ import annotations

import argparse
from collections.abc import Iterator

from skillway.cli.options import Argument
from skillway.cli.output import print_records
from skillway.engine import Engine
from skillway.observability.stats import SkillStats

ARGUMENTS = [
    Argument("names", nargs="*", metavar="SKILL", help="default: all that were called"),
    Argument("--since", metavar="DURATION", help="only calls within, say, 7d"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    stats = engine.stats(arguments.since)
    if arguments.names:
        stats = [stat for stat in stats if stat.skill in arguments.names]
    print_records(stats, _format_rows(stats), arguments.json, "The stored runs have no such calls.")


def _format_rows(stats: list[SkillStats]) -> Iterator[tuple[str, ...]]:
    yield "SKILL", "VERSION", "CALLS", "P50", "P95", "FALLBACKS", "ERRORS", "BY CODE"
    for stat in stats:
        latencies = _format_duration(stat.p50), _format_duration(stat.p95)
        rates = f"{stat.fallback_rate:.1%}", f"{stat.error_rate:.1%}"
        codes = ", ".join(f"{code} {count / stat.calls:.1%}" for code, count in stat.errors.items())
        yield stat.skill, stat.version, f"{stat.calls:,}", *latencies, *rates, codes


def _format_duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1000:.1f}ms" if seconds < 1 else f"{seconds:.2f}s"
