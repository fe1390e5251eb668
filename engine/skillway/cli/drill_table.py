"""Text report of a drill: the effect of each step's failure on the run."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest
from textwrap import fill, wrap

from skillway.authoring.signature import Signature
from skillway.cli.output import get_result_stream, print_result
from skillway.cli.summary import STATUS_COLOURS
from skillway.common.formatting import truncate_list
from skillway.testing.drill import DrillRow

_HEADERS = ("IF THIS STEP", "FAILS WITH", "THE RUN IS", "BECAUSE", "OUTPUTS HIT", "CHANGES MADE")
_FALLBACK_LABELS = {
    "last_good": "its last good value is used",
    "skip": "it is left out",
    "value": "a fixed value stands in",
    "steps": "other steps stand in",
    "cases": "a substitute stands in",
}
_MAX_LISTED = 5
_NON_TTY_WIDTH = 150


def print_drill(workflow: Signature, rows: list[DrillRow]) -> None:
    width = shutil.get_terminal_size().columns if get_result_stream().isatty() else _NON_TTY_WIDTH

    def print_wrapped(text: str, indent: str = "") -> None:
        text = fill(text, min(width, 100), initial_indent=indent, subsequent_indent=indent * 2)
        print_result(text)

    print_result(workflow.name, "bold")
    if workflow.description:
        print_wrapped(workflow.description)
    print_result("")
    _print_table(list(_build_table_rows(rows, workflow)), width)
    all_rows = [variant for row in rows for variant in (row, *row.otherwise)]
    if notes := dict.fromkeys(branch["note"] for row in all_rows for branch in row.branches):
        print_result("\nWhat a reader of a degraded result is told", "bold")
        for note in notes:
            print_wrapped(note, "  ")
    print_result("\nSingle points of failure", "bold")
    for line in _describe_failure_points(rows):
        print_wrapped(line, "  ")
    print_result("")
    print_wrapped(
        "No skill was called. Conditions on data are taken to hold, people to say yes, and other "
        f"steps to succeed. To try a row for real: skillway run {workflow.name} --fail STEP=CODE"
    )


def _describe_failure_points(rows: list[DrillRow]) -> Iterator[str]:
    fatal = ", ".join(row.step for row in rows if row.single_point)
    yield f"The run fails if any of these is unavailable: {fatal}." if fatal else "None."
    cache_dependent = (
        row.step
        for row in rows
        if row.status != "failed"
        and row.otherwise
        and all("last good" in str(variant.also) for variant in row.otherwise)
        and row.otherwise[-1].status == "failed"
    )
    if steps := list(dict.fromkeys(cache_dependent)):
        outermost = [step for step in steps if step.rpartition("/")[0] not in steps]
        yield f"Until a good run has left values to fall back on: {', '.join(outermost)}."
    expression_steps = (row.step for row in rows if row.status == "failed" and not row.calls_skills)
    if steps := list(dict.fromkeys(expression_steps)):
        yield f"These call no skill, so only a wrong expression can fail them: {', '.join(steps)}."


def _build_table_rows(rows: list[DrillRow], workflow: Signature) -> Iterator[tuple[list[str], str]]:
    """Yield `(cells, status)` per table row, merging causes that have the same outcome."""
    for step, step_rows in groupby(rows, lambda row: row.step):
        causes: dict[tuple[tuple[str, ...], ...], list[str]] = {}
        for row in step_rows:
            outcomes = tuple(
                (variant.also or "", variant.status, *_format_cells(variant, workflow))
                for variant in (row, *row.otherwise)
            )
            causes.setdefault(outcomes, []).append(row.cause)
        for outcomes, codes in causes.items():
            for extra_failure, status, *cells in outcomes:
                if extra_failure:
                    yield ["", f"… and {extra_failure}", *cells], status
                else:
                    yield [step, ", ".join(codes), *cells], status


def _format_cells(row: DrillRow, workflow: Signature) -> list[str]:
    result = row.status if row.tag in ("full", "none") else f"{row.status}, {row.tag}"
    output_names = list(workflow.output_schema.get("properties", ()))
    affects_all = len(row.outputs) > 1 and row.outputs == output_names
    outputs = "all" if affects_all else _join_truncated(row.outputs)
    effect_labels = [f"{effect['step']} ({effect['skill']})" for effect in row.effects]
    effects = [_join_truncated(effect_labels)] if effect_labels else []
    if row.undone:
        effects.append(f"undone: {_join_truncated(effect['step'] for effect in row.undone)}")
    return [result, _format_reason(row), outputs, "; ".join(effects) or "none"]


def _format_reason(row: DrillRow) -> str:
    if not row.reached:
        return "it runs only after another failure"
    reasons = []
    for branch in row.branches:
        fallback = _FALLBACK_LABELS.get(branch["used"]) or f"{branch['used']} stands in"
        prefix = "" if branch["step"] == row.step else f"for {branch['step']}, "
        reasons.append(prefix + fallback)
    if row.error == {"step": row.step, "code": row.cause}:
        reasons.append("nothing stands in")
    elif row.error:
        reasons.append(f"{row.error['step']} fails with {row.error['code']}")
    return _join_truncated(reasons, "; ")


def _join_truncated(names: Iterable[str], separator: str = ", ") -> str:
    return separator.join(truncate_list(names, _MAX_LISTED)) or "none"


def _print_table(rows: list[tuple[list[str], str]], max_width: int) -> None:
    """Shrink the widest columns, wrapping at spaces, until the table fits `max_width`."""
    table = [(list(_HEADERS), ""), *rows]
    columns = list(zip(*(cells for cells, _ in table), strict=True))
    widths = [max(map(len, column)) for column in columns]
    min_widths = [max(len(word) for cell in column for word in cell.split()) for column in columns]
    while sum(widths) + 2 * (len(widths) - 1) > max_width:
        shrinkable = [index for index, width in enumerate(widths) if width > min_widths[index]]
        if not shrinkable:
            break
        widths[max(shrinkable, key=widths.__getitem__)] -= 1
    for cells, status in table:
        for segments in zip_longest(*map(wrap, cells, widths), fillvalue=""):
            line = "  ".join(map(str.ljust, segments, widths))
            print_result(line.rstrip(), STATUS_COLOURS.get(status, "bold"))
