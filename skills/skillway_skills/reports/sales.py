"""A skill that aggregates sales for a report."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from skillway import Table, skill


class SalesSummary(BaseModel):
    total: float = Field(description="The sum of every amount, to the cent.")
    total_text: str = Field(description="The total as it is printed: 2,328.60.")
    first_day: date | None
    last_day: date | None
    period: str = Field(description="The first and the last day, in words.")
    figures: dict[str, str] = Field(description="Key figures by name, as they are printed.")
    remarks: str = Field(description="What a reader should know about blank cells and rounding.")
    regions: Table = Field(description="Region, exact Amount and Share, largest first.")
    unit: Literal["day", "month", "year"] = Field(description="What one row of `trend` covers.")
    trend: Table = Field(description="Period and Amount, in order and without gaps.")


@skill(
    effect="read",
    domain="reports",
    weight="medium",
    timeout="5m",
    errors=["PARSE_FAILED"],
    expect=lambda summary: summary.regions["Region"].notna().all(),
    use_when=["a table of date, region and amount is to be totalled by region and over time"],
    avoid_when=[
        "they want the finished sales report as a PDF; use export_sales_report",
        "the table has other columns to group by; use table_pivot",
    ],
    examples=["Total these sales rows by region and by month"],
)
def sales_summary(table: Table) -> SalesSummary:
    """Add up rows of date, region and amount, exactly: in all, by region and over time.

    Args:
        table: One row for each sale. The three names may be in any letter case.
    """
    from skillway_skills.reports._sales import summarize_sales

    return SalesSummary(**summarize_sales(table))
