"""One VEVENT's occurrences: icalendar parses the times, and dateutil expands the rules."""

from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, TypeGuard

from dateutil.rrule import rrulestr
from icalendar import Component, vRecur

from skillway_skills.calendars._file import ZoneResolver

_RULE_PARTS = ("FREQ", "INTERVAL", "COUNT", "WKST")
_SUBDAILY_FREQUENCIES = ("MINUTELY", "HOURLY")


def is_date_only(value: object) -> TypeGuard[date]:
    return isinstance(value, date) and not isinstance(value, datetime)


def _is_supported(rule: vRecur) -> bool:
    frequency, scale = rule["FREQ"][0], rule.get("RSCALE", ["GREGORIAN"])[0]
    # For these rules, dateutil could search for hours for the next occurrence.
    is_too_fine = frequency == "SECONDLY" or (
        frequency in _SUBDAILY_FREQUENCIES and "BYSETPOS" in rule
    )
    return not is_too_fine and scale == "GREGORIAN" and rule.get("INTERVAL", [1])[0] >= 1


def _format_rule(parts: Mapping[str, Any]) -> str:
    return str(vRecur(parts).to_ical().decode())  # type: ignore[no-untyped-call]


class Event:
    """A VEVENT. An invalid or unsupported property raises ValueError."""

    def __init__(self, component: Component, resolver: ZoneResolver) -> None:
        self._component, self._resolver = component, resolver
        if "DTSTART" not in component:
            raise ValueError("it has no DTSTART")
        self.summary = str(self._get_first("SUMMARY") or "")
        self.is_all_day = is_date_only(self._get_first("DTSTART").dt)
        self.start = self._get_datetime("DTSTART")
        #: The start of the series occurrence that this event overrides.
        self.recurrence_id = (
            self._get_datetime("RECURRENCE-ID") if "RECURRENCE-ID" in component else None
        )

    @property
    def sequence(self) -> int:
        return int(self._get_first("SEQUENCE") or 0)

    @property
    def is_busy(self) -> bool:
        free_values = {
            "STATUS": "CANCELLED",
            "TRANSP": "TRANSPARENT",
            "X-MICROSOFT-CDO-BUSYSTATUS": "FREE",
        }
        return all(
            str(self._get_first(name)).upper() != value for name, value in free_values.items()
        )

    @property
    def overrides_date(self) -> bool:
        return is_date_only(self._get_first("RECURRENCE-ID").dt)

    @property
    def overrides_future(self) -> bool:
        return str(self._get_first("RECURRENCE-ID").params.get("RANGE")).upper() == "THISANDFUTURE"

    def compute_end(self, start: datetime) -> datetime:
        """Add the duration to `start`: days in wall-clock time, the rest in elapsed time."""
        days, elapsed = timedelta(int(self.is_all_day)), timedelta()
        if "DTEND" in self._component:
            end = self._get_datetime("DTEND")
            if self.is_all_day:
                days = max(days, end.date() - self.start.date())
            else:
                elapsed = end.astimezone(UTC) - self.start.astimezone(UTC)
        elif "DURATION" in self._component:
            duration = self._get_first("DURATION").dt
            if not isinstance(duration, timedelta):
                raise ValueError("its DURATION is not a duration")
            if duration:
                days = timedelta(duration.days)
                elapsed = duration - days
        return (start + days).astimezone(UTC) + elapsed

    def iter_rule_starts(self, horizon: datetime) -> Iterator[datetime]:
        """Yield DTSTART, then the RRULE occurrences up to `horizon`."""
        yield self.start
        for rule in filter(None, self._get_all("RRULE")):
            yield from self._expand_rule(rule, horizon)

    def _expand_rule(self, rule: Any, horizon: datetime) -> Iterator[datetime]:
        if not isinstance(rule, vRecur) or "FREQ" not in rule:
            raise ValueError("its RRULE is invalid")
        if not _is_supported(rule):
            raise ValueError(f"its rule {_format_rule(rule)} is not supported")
        parts = {k: v for k, v in rule.items() if k in _RULE_PARTS or k.startswith("BY")}
        if parts.get("COUNT", [1])[0] < 1:
            del parts["COUNT"]
        zone = self.start.tzinfo
        last_start = horizon.astimezone(zone).replace(tzinfo=None)
        # Producers write UNTIL as a date, a local time or UTC, regardless of DTSTART's form.
        for until in rule.get("UNTIL", ()):
            last_start = min(last_start, self._to_wall_time(until))
        wall_start = self.start.replace(tzinfo=None)
        starts = rrulestr(_format_rule(parts), dtstart=wall_start)
        if next(iter(starts), None) is None:
            raise ValueError("its RRULE has no occurrences")
        for start in starts:
            if start > last_start:
                return
            yield start.replace(tzinfo=zone)

    def _to_wall_time(self, until: object) -> datetime:
        if is_date_only(until):
            return datetime.combine(until, time.max)
        if not isinstance(until, datetime):
            raise ValueError("its rule's UNTIL is not a date")
        # In the year 9999, a conversion could overflow.
        if until.tzinfo and not self.is_all_day and until.year < date.max.year:
            until = until.astimezone(self.start.tzinfo)
        return until.replace(tzinfo=None)

    def iter_rdates(self) -> Iterator[tuple[datetime, datetime | None]]:
        """Yield each RDATE's start, and its end if it is a period."""
        for value, zone in self._iter_dates("RDATE"):
            if isinstance(value, tuple):
                yield parse_period(value, zone, self._resolver)
            elif is_date_only(value):
                yield datetime.combine(value, self.start.timetz()), None
            else:
                yield self._resolver.localize(value, zone), None

    def has_deleted(self, recurrence_id: datetime, override: "Event") -> bool:
        """Whether the overridden occurrence was later deleted from this series."""
        return override.sequence < self.sequence and bool(
            self.excluded_keys & {self.get_occurrence_key(recurrence_id), recurrence_id.date()}
        )

    @cached_property
    def excluded_keys(self) -> set[date]:
        """The keys of the EXDATE occurrences, as `get_occurrence_key` returns them."""
        return {
            self.get_occurrence_key(self._resolver.localize(value, zone), is_date_only(value))
            for value, zone in self._iter_dates("EXDATE")
        }

    def get_occurrence_key(self, start: datetime, is_date: bool = False) -> date:
        """Identify an occurrence by its date if it is all-day, else by its UTC instant."""
        return start.date() if is_date or self.is_all_day else start.astimezone(UTC)

    def _iter_dates(self, name: str) -> Iterator[tuple[Any, str | None]]:
        for prop in self._get_all(name):
            for item in prop.dts:
                yield item.dt, prop.params.get("TZID")

    def _get_datetime(self, name: str) -> datetime:
        value = self._get_first(name)
        return self._resolver.localize(value.dt, value.params.get("TZID"))

    def _get_first(self, name: str) -> Any:
        return next(iter(self._get_all(name)), None)

    def _get_all(self, name: str) -> list[Any]:
        return get_properties(self._component, name)


def get_properties(component: Component, name: str) -> list[Any]:
    value = component.get(name, [])
    return value if isinstance(value, list) else [value]


def parse_period(
    value: tuple[Any, Any], zone: str | None, resolver: ZoneResolver
) -> tuple[datetime, datetime]:
    start, end = resolver.localize(value[0], zone), value[1]
    return start, start + end if isinstance(end, timedelta) else resolver.localize(end, zone)
