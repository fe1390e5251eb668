"""A skill that renders a table as a PDF report."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from skillway import Context, InputPath, SkillError, Table, skill

MAX_IMAGE_BYTES = 100 * 2**20
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_MAX_FOOTER_EMS = 35


class Report(BaseModel):
    path: Path


def _is_pdf(report: Report) -> bool:
    with report.path.open("rb") as file:
        return file.read(5) == b"%PDF-"


@skill(
    effect="read",
    domain="reports",
    weight="medium",
    timeout="5m",
    errors=["PARSE_FAILED", "TOO_LARGE"],
    expect=_is_pdf,
    use_when=["someone wants a table, with any charts, as a PDF report to read, print or send"],
    avoid_when=[
        "they want to work on the rows in a spreadsheet; use table_write",
        "they want a Word document as a PDF; use document_to_pdf",
    ],
    examples=["Make a PDF report of this table", "把这张表做成PDF报告"],
)
def pdf_report(
    title: Annotated[str, Field(max_length=500)],
    table: Table,
    ctx: Context,
    subtitle: Annotated[str, Field(max_length=500)] = "",
    figures: Annotated[dict[str, str | int | float], Field(max_length=24)] | None = None,
    text: Annotated[str, Field(max_length=100_000)] = "",
    images: Sequence[InputPath] = (),
    money: Sequence[str] = (),
    totals: Sequence[str] = (),
    notice: bool = True,
) -> Report:
    """Print a table as a PDF report, with a title and numbered pages, and keep it with the run.

    Args:
        title: The heading, which also names the file.
        subtitle: A line below the title, such as the period.
        figures: Key figures by name, shown large at the top.
        text: Plain text to print before the images and the table.
        images: Charts or pictures to print before the table: PNG, JPEG, GIF, WebP or SVG.
        money: The columns to print to the cent.
        totals: The columns to add up in a last row.
        notice: Whether to open the report with a notice when its inputs are degraded.
    """
    from typst import TypstError

    from skillway_skills.reports._formatting import format_value, truncate_text
    from skillway_skills.reports._layout import build_layout
    from skillway_skills.reports._typesetting import render_template

    image_files = _read_images(images)
    short_title = truncate_text(title, _MAX_FOOTER_EMS)
    data = build_layout(table, money, totals) | {
        "title": title,
        "subtitle": subtitle,
        "notice": ctx.notice if notice else [],
        "figures": [[name, format_value(value)] for name, value in (figures or {}).items()],
        "text": text,
        "images": list(image_files),
        "footer": f"{short_title} · Prepared {datetime.now():%Y-%m-%d %H:%M}",
    }
    try:
        document = render_template("report.typ", data, "pdf", ctx, image_files)
    except TypstError as error:
        if not images:
            raise
        message = f"one of {', '.join(path.name for path in images)} cannot be decoded as an image"
        raise SkillError("PARSE_FAILED", f"{message}: {error.message}") from error
    name = "-".join(re.findall(r"[^\W_]+", title.lower()))[:50].strip("-") or "report"
    path = ctx.artifact(f"{name}.pdf")
    path.write_bytes(document)
    return Report(path=path)


def _read_images(paths: Sequence[Path]) -> dict[str, bytes]:
    """Return the images under generated file names, so the template can read no other file."""
    for path in paths:
        if path.suffix.lower() not in _IMAGE_SUFFIXES or not path.is_file():
            message = f"{path.name} is not an image file; give one of {', '.join(_IMAGE_SUFFIXES)}"
            raise SkillError("INVALID_PARAMS", message)
    if sum(path.stat().st_size for path in paths) > MAX_IMAGE_BYTES:
        message = f'"images" exceed {MAX_IMAGE_BYTES // 2**20} MiB in total; use smaller files'
        raise SkillError("TOO_LARGE", message)
    return {
        f"image{index}{path.suffix.lower()}": path.read_bytes() for index, path in enumerate(paths)
    }
