"""A skill that renders a table as a chart."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from skillway import Context, Table, skill


class Chart(BaseModel):
    path: Path


@skill(
    effect="read",
    domain="reports",
    weight="medium",
    timeout="1m",
    errors=["PARSE_FAILED", "TOO_LARGE"],
    expect=lambda result: result.path.stat().st_size > 0,
    use_when=["someone wants a table's figures as a bar, column or line chart, a graph or a plot"],
    avoid_when=[
        "the rows must be added up first; use table_pivot before it",
        "they want a document with the figures in it; use pdf_report",
    ],
    examples=["Plot revenue by month as a line", "把各地区销量画成柱状图"],
)
def chart(
    table: Table,
    ctx: Context,
    x: str | None = None,
    y: str | list[str] | None = None,
    kind: Literal["bar", "column", "line"] = "bar",
    title: Annotated[str, Field(max_length=500)] = "",
    top: Annotated[int, Field(ge=1, le=100)] = 20,
    format: Literal["png", "svg"] = "png",
    notice: bool = True,
) -> Chart:
    """Draw a table as a chart, with a mark for each row, and keep the image with the run.

    Args:
        x: The column of labels; by default the first.
        y: The column or columns of values; by default every other that holds numbers.
        kind: `bar` compares named things, side-on; `column` and `line` follow a sequence.
        title: Shown above the chart.
        top: The most rows of a `bar` chart. It keeps the largest, and says so.
        format: `svg` stays sharp in a report; `png` opens anywhere.
        notice: Whether to print a notice below the chart when its inputs are degraded.
    """
    from skillway_skills.reports._plot import build_chart_data
    from skillway_skills.reports._typesetting import render_template

    data = build_chart_data(
        table, x, [y] if isinstance(y, str) else y or [], top if kind == "bar" else None
    )
    if notice:
        data["notes"] += ctx.notice
    # An SVG is meant to be embedded in a page, which has its own margins.
    data |= {"kind": kind, "title": title, "margin": 12 if format == "png" else 2}
    path = ctx.artifact(f"chart.{format}")
    path.write_bytes(render_template("chart.typ", data, format, ctx))
    return Chart(path=path)
