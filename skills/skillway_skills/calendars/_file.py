"""Parsing an .ics file, and resolving its time zones."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from icalendar import Calendar, Component
from icalendar.timezone import tzp

from skillway import SkillError, decode_text

MAX_BYTES = 100 * 2**20
_FOLD = r"\r?\n[ \t]"
_UNUSED_PROPERTY = re.compile(
    r"^(?:DESCRIPTION|ATTENDEE|ATTACH|ORGANIZER|LOCATION|CREATED|DTSTAMP|X-ALT-DESC)[;:].*\n", re.M
)
_EVENT = re.compile(r"^BEGIN:VEVENT\r?\n(?:(?!BEGIN:VEVENT|END:VEVENT).*\n)*+END:VEVENT", re.M)
_DATE_PROPERTY = re.compile(r"^DT(?:START|END)[;:](?:.*:)?([0-9]{8})(?:T[0-9]{6}Z?)?\r?$", re.M)
_RECURRENCE_PROPERTY = re.compile(r"^(?:RRULE|RDATE|RECURRENCE-ID)", re.M | re.I)
#: Exceeds the offset between any two time zones.
ZONE_MARGIN = timedelta(days=2)


def parse_calendars(path: Path, first_day: date, last_day: date) -> list[Component]:
    """Parse the file's calendars, keeping at least the events that may overlap these days."""
    if not path.is_file():
        raise SkillError("INVALID_PARAMS", f"{path} is a directory; give an .ics file")
    if path.stat().st_size > MAX_BYTES:
        raise SkillError("TOO_LARGE", f"{path.name} is over {MAX_BYTES // 2**20} MiB")
    try:
        # A line may be folded inside a UTF-8 character, whereas UTF-16 must be decoded first.
        text = decode_text(re.sub(_FOLD.encode(), b"", path.read_bytes()))
    except SkillError as error:
        raise SkillError(error.code, f"{path.name} is not a calendar: {error.message}") from None
    text = re.sub(_FOLD, "", text.replace("\r\n", "\n").replace("\r", "\n"))
    text = "\n".join(map(str.rstrip, text.strip().split("\n")))
    if not text[:15].upper().startswith("BEGIN:VCALENDAR"):
        message = f"{path.name} is not a calendar; export one as an .ics (iCalendar) file"
        raise SkillError("PARSE_FAILED", message)
    try:
        calendars = Calendar.from_ical(
            _prune_events(text, first_day, last_day).encode(), multiple=True
        )
    except (ValueError, TypeError, KeyError) as error:
        raise SkillError("PARSE_FAILED", f"{path.name} is corrupt: {error}") from None
    if len(calendars) < len(re.findall(r"^BEGIN:VCALENDAR", text, re.M | re.I)):
        raise SkillError("PARSE_FAILED", f"{path.name} is truncated; export it again")
    return list(calendars)


def _prune_events(text: str, first_day: date, last_day: date) -> str:
    """Drop out-of-range single events and unused properties before the slow parse."""
    earliest, latest = f"{first_day - ZONE_MARGIN:%Y%m%d}", f"{last_day + ZONE_MARGIN:%Y%m%d}"

    def prune_event(event: re.Match[str]) -> str:
        days = _DATE_PROPERTY.findall(event[0])
        is_out_of_range = len(days) == 2 and (max(days) < earliest or min(days) > latest)
        return (
            ""
            if is_out_of_range and not _RECURRENCE_PROPERTY.search(event[0])
            else _UNUSED_PROPERTY.sub("", event[0])
        )

    return _EVENT.sub(prune_event, text)


def find_zone(name: object) -> ZoneInfo | None:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(str(name).strip())
    return None


class ZoneResolver:
    """Localizes one calendar's times. Dates and naive times use `default_zone`."""

    def __init__(self, calendar: Component, default_zone: tzinfo) -> None:
        self.default_zone = default_zone
        # icalendar caches a file's VTIMEZONEs by name for the entire process, and Outlook names
        # every custom zone "Customized Time Zone".
        self._definitions = {
            str(definition.get("TZID")): definition for definition in calendar.walk("VTIMEZONE")
        }
        self._zones: dict[str, tzinfo | None] = {}

    def localize(self, value: Any, zone_name: str | None = None) -> datetime:
        """Convert `value` to an aware datetime. Raises ValueError."""
        if not isinstance(value, date):
            raise ValueError(f"{value} is not a date")
        if not isinstance(value, datetime):
            return datetime.combine(value, time(), self.default_zone)
        if zone_name is None:
            return value.replace(tzinfo=value.tzinfo or self.default_zone)
        if (zone := self._resolve_zone(zone_name) or value.tzinfo) is None:
            raise ValueError(f'its time zone "{zone_name}" is neither known nor defined')
        return value.replace(tzinfo=zone)

    def _resolve_zone(self, name: str) -> tzinfo | None:
        if name not in self._zones:
            definition: Any = self._definitions.get(name)
            self._zones[name] = find_zone(name) or (definition and tzp.create_timezone(definition))
        return self._zones[name]
