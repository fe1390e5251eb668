"""The skill that reads a calendar's busy times and free days."""

from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, Field

from skillway import InputPath, SkillError, skill

MAX_BUSY_TIMES = 50_000
_YEARS = range(1900, 3000)


class BusyTime(BaseModel):
    start: datetime
    end: datetime
    summary: str
    all_day: bool


class Agenda(BaseModel):
    busy: list[BusyTime] = Field(description="In order of their starts.")
    free_days: list[date] = Field(description="The days without any busy time.")


@skill(
    effect="read",
    domain="calendars",
    weight="medium",
    timeout="2m",
    errors=["PARSE_FAILED", "TOO_LARGE"],
    expect=lambda agenda: bool(agenda.busy or agenda.free_days),
    use_when=["someone asks when they are busy or free, or what is on in their calendar file"],
    avoid_when=["they want the best day for a trip, given the weather; use pick_travel_day"],
    examples=["Which days next week are free in work.ics?", "看看我日历里这周哪天有空"],
)
def calendar_read(
    path: InputPath,
    start: date | None = None,
    days: Annotated[int, Field(ge=1, le=3660)] = 7,
    timezone: str | None = None,
) -> Agenda:
    """List the busy times and the free days in an .ics calendar, with repeating events spelt out.

    Cancelled events and those marked as free are left out.

    Args:
        path: An iCalendar file, as Google Calendar, Outlook and Apple Calendar export.
        start: The first day, such as 2026-03-02. Default: today.
        days: How many days to read.
        timezone: The zone of the days and times, such as Europe/Berlin. Default: the calendar's
            own, or else this machine's.
    """
    from dateutil.tz import tzlocal

    from skillway_skills.calendars._busy import BusySpanFinder, Span
    from skillway_skills.calendars._file import ZoneResolver, find_zone, parse_calendars

    requested_zone = find_zone(timezone) if timezone else None
    if timezone and not requested_zone:
        message = f'there is no time zone "{timezone}"; write one such as Europe/Berlin or UTC'
        raise SkillError("INVALID_PARAMS", message)
    if start and start.year not in _YEARS:
        raise SkillError(
            "INVALID_PARAMS", f"start must be in the years {_YEARS[0]} to {_YEARS[-1]}"
        )
    approximate_start = start or date.today()
    calendars = parse_calendars(path, approximate_start, approximate_start + timedelta(days))
    zone = requested_zone or find_zone(calendars[0].get("X-WR-TIMEZONE", "")) or tzlocal()
    first_day = start or datetime.now(zone).date()
    finder = BusySpanFinder(
        _get_midnight(first_day, zone), _get_midnight(first_day + timedelta(days), zone)
    )
    spans: list[Span] = []
    for calendar in calendars:
        spans += islice(
            finder.iter_spans(calendar, ZoneResolver(calendar, zone)), MAX_BUSY_TIMES + 1
        )
        if len(spans) > MAX_BUSY_TIMES:
            message = f"there are over {MAX_BUSY_TIMES:,} busy times; ask for fewer days"
            raise SkillError("TOO_LARGE", message)
    busy = [
        BusyTime(
            start=span.start.astimezone(zone),
            end=span.end.astimezone(zone),
            summary=span.summary,
            all_day=span.is_all_day,
        )
        for span in sorted(spans)
    ]
    return Agenda(busy=busy, free_days=_find_free_days(busy, first_day, days))


def _get_midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone)


def _find_free_days(busy: list[BusyTime], first_day: date, days: int) -> list[date]:
    free_ordinals: list[int] = []
    day, end = first_day.toordinal(), first_day.toordinal() + days
    for item in busy:
        free_ordinals += range(day, item.start.toordinal())
        # An event that ends at midnight leaves the next day free.
        last_instant = max(item.start, item.end - timedelta.resolution)
        day = max(day, last_instant.toordinal() + 1)
    return [date.fromordinal(item) for item in (*free_ordinals, *range(day, end))]
