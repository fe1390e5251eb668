"""The busy times of a calendar, with each series' exceptions applied."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import chain

from icalendar import Component

from skillway import SkillError
from skillway_skills.calendars._events import Event, get_properties, parse_period
from skillway_skills.calendars._file import ZONE_MARGIN, ZoneResolver

#: The total for all rules, counted from each series' first occurrence.
MAX_OCCURRENCES = 2_000_000


@dataclass(frozen=True, order=True)
class Span:
    """In UTC, since Python compares datetimes of the same zone by wall-clock time."""

    start: datetime
    end: datetime
    summary: str = ""
    is_all_day: bool = False

    def overlaps(self, since: datetime, until: datetime) -> bool:
        return self.start < until and (self.end > since or self.start >= since)


def _make_span(start: datetime, end: datetime, summary: str = "", is_all_day: bool = False) -> Span:
    start, end = sorted([start.astimezone(UTC), end.astimezone(UTC)])
    return Span(start, end, summary, is_all_day)


class BusySpanFinder:
    """Finds the busy spans that overlap the interval from `since` to `until`."""

    def __init__(self, since: datetime, until: datetime) -> None:
        self._since, self._until = since, until
        self._occurrence_count = 0

    def iter_spans(self, calendar: Component, resolver: ZoneResolver) -> Iterator[Span]:
        by_uid = defaultdict(list)
        for index, component in enumerate(calendar.walk("VEVENT") + calendar.walk("VFREEBUSY")):
            by_uid[component.name, str(component.get("UID", index))].append(component)
        for (component_type, _), components in by_uid.items():
            iter_spans = (
                self._iter_event_spans if component_type == "VEVENT" else _iter_freebusy_spans
            )
            try:
                spans = iter_spans(components, resolver)
                yield from (span for span in spans if span.overlaps(self._since, self._until))
            except (ValueError, OverflowError, IndexError, TypeError) as error:
                # Skipping the event would report a busy day as free.
                name = components[0].get("SUMMARY") or components[0].get("UID", "")
                message = f'the event "{name}" cannot be placed: {error}; correct or remove it'
                raise SkillError("PARSE_FAILED", message) from None

    def _iter_event_spans(
        self, components: list[Component], resolver: ZoneResolver
    ) -> Iterator[Span]:
        """Yield the occurrences of `components`, which share a UID."""
        events = sorted(
            (Event(item, resolver) for item in components), key=lambda item: item.sequence
        )
        originals = [event for event in events if not event.recurrence_id]
        overrides = {event.recurrence_id: event for event in events if event.recurrence_id}
        for original_start, override in overrides.items():
            if override.is_busy and not (
                originals and originals[-1].has_deleted(original_start, override)
            ):
                yield _make_occurrence(override, override.start)
        # Some producers give all events the same UID, so only a higher SEQUENCE supersedes.
        for event in originals:
            if event.sequence == originals[-1].sequence:
                yield from set(self._expand_series(event, overrides))

    def _expand_series(self, event: Event, overrides: dict[datetime, Event]) -> Iterator[Span]:
        excluded = event.excluded_keys | {
            event.get_occurrence_key(original_start, item.overrides_date)
            for original_start, item in overrides.items()
        }
        future_overrides = [
            (original_start, overrides[original_start])
            for original_start in sorted(overrides)
            if overrides[original_start].overrides_future
        ]
        max_shift = max(
            (abs(override.start - original_start) for original_start, override in future_overrides),
            default=timedelta(),
        )
        # Time zone conversion is slow, so past occurrences are skipped by date alone.
        earliest = _compute_earliest_day(self._since, event, future_overrides, max_shift)
        rule_starts = ((start, None) for start in event.iter_rule_starts(self._until + max_shift))
        for start, end in chain(rule_starts, event.iter_rdates()):
            self._count_occurrence()
            if (not end and start.date() < earliest) or excluded & {
                event.get_occurrence_key(start),
                start.date(),
            }:
                continue
            if applicable := [
                (original_start, override)
                for original_start, override in future_overrides
                if original_start < start
            ]:
                original_start, override = applicable[-1]
                if override.is_busy:
                    yield _make_occurrence(
                        override, override.start + (start - original_start.astimezone(start.tzinfo))
                    )
            elif event.is_busy:
                yield _make_occurrence(event, start, end)

    def _count_occurrence(self) -> None:
        self._occurrence_count += 1
        if self._occurrence_count > MAX_OCCURRENCES:
            message = f"the events repeat over {MAX_OCCURRENCES:,} times; remove the most frequent"
            raise SkillError("TOO_LARGE", message)


def _compute_earliest_day(
    since: datetime,
    event: Event,
    future_overrides: list[tuple[datetime, Event]],
    max_shift: timedelta,
) -> date:
    """Return a date such that no occurrence scheduled before it lasts until `since`."""
    versions = [event, *(override for _, override in future_overrides)]
    max_duration = max(abs(item.compute_end(item.start) - item.start) for item in versions)
    return date.fromordinal(
        max(1, since.toordinal() - (max_duration + max_shift + ZONE_MARGIN).days)
    )


def _make_occurrence(event: Event, start: datetime, end: datetime | None = None) -> Span:
    return _make_span(start, end or event.compute_end(start), event.summary, event.is_all_day)


def _iter_freebusy_spans(components: list[Component], resolver: ZoneResolver) -> Iterator[Span]:
    for component in components:
        for prop in get_properties(component, "FREEBUSY"):
            if prop.params.get("FBTYPE", "").upper() != "FREE":
                yield _make_span(*parse_period(prop.dt, None, resolver))
