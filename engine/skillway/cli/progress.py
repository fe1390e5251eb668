"""Live terminal display of a run's step statuses."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from skillway.cli.summary import STATUS_COLOURS
from skillway.common.confidence import get_confidence_tag
from skillway.engine import Engine
from skillway.runs.result import Result

_STATUS_ICONS = {
    "ok": "✓",
    "degraded": "!",
    "failed": "✗",
    "cancelled": "✗",
    "running": "▸",
    "waiting": "?",
    "undoing": "◂",
    "undone": "↩",
}
_LOW_PRIORITY_STATUSES = ("ok", "not_run", "skipped")


def _build_table(steps: dict[str, dict[str, Any]], max_rows: int) -> Table:
    table = Table.grid(padding=(0, 2))
    # If the steps exceed `max_rows`, drop those in `_LOW_PRIORITY_STATUSES` first.
    by_priority = sorted(steps, key=lambda name: steps[name]["status"] in _LOW_PRIORITY_STATUSES)
    visible = set(by_priority[:max_rows])
    hidden = Counter[str]()
    for name, step in steps.items():
        status, label = step["status"], step["status"].replace("_", " ")
        if name not in visible:
            hidden[label] += 1
            continue
        style = STATUS_COLOURS.get(status, "bold" if status == "running" else "dim")
        seconds = "" if status in ("not_run", "skipped") else f"{step['seconds']:.1f}s"
        cells = f"{_STATUS_ICONS.get(status, '·')} {name}", label, seconds, _format_detail(step)
        table.add_row(*(Text(cell, style, no_wrap=True, overflow="ellipsis") for cell in cells))
    if hidden:
        table.add_row("…", ", ".join(f"{count} {label}" for label, count in hidden.items()))
    return table


def _format_detail(step: dict[str, Any]) -> str:
    if step["status"] in ("ok", "degraded", "skipped") and step["confidence"] < 1:
        return f"{get_confidence_tag(step['confidence'])} confidence"
    if step.get("message"):
        return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", step["message"])
    is_retrying = step["status"] == "running" and step["attempts"] > 1
    return f"attempt {step['attempts']}" if is_retrying else ""


@contextmanager
def show_progress(engine: Engine) -> Iterator[None]:
    console = Console(file=sys.stderr)

    def render_table() -> Table:
        return _build_table(next(iter(engine.progress().values()), {}), console.height - 4)

    with Live(get_renderable=render_table, console=console, transient=True, refresh_per_second=8):
        yield


def print_steps(result: Result) -> None:
    Console(file=sys.stderr).print(_build_table(result.to_dict()["steps"], 30))
