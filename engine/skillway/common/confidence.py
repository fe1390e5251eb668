"""Confidence tags, degradations, and the user-facing notice for a degraded result."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from skillway.common.durations import describe_duration
from skillway.common.errors import suggest_name
from skillway.common.records import Record

CONFIDENCE_TAGS = {"full": 1.0, "high": 0.8, "medium": 0.5, "low": 0.2}
MAX_NOTES = 10


def get_confidence_tag(confidence: float) -> str:
    """Return the highest tag that `confidence` reaches. Never `none`, which marks a failure."""
    for tag, threshold in CONFIDENCE_TAGS.items():
        if confidence >= threshold:
            return tag
    return "low"


def parse_confidence(value: object) -> float:
    """Parse a tag or a number from 0 to 1. Raises ValueError for any other `value`."""
    if isinstance(value, str):
        if value in CONFIDENCE_TAGS:
            return CONFIDENCE_TAGS[value]
        try:
            value = float(value)
        except ValueError:
            raise ValueError(
                f'"{value}" is not a confidence{suggest_name(str(value), CONFIDENCE_TAGS)}'
            ) from None
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1:
        return float(value)
    raise ValueError(
        f"a confidence is a number from 0 to 1 or one of {', '.join(CONFIDENCE_TAGS)}: {value!r}"
    )


@dataclass(frozen=True, slots=True)
class Degradation(Record):
    """One reason why a result has reduced confidence."""

    step: str
    cause: str
    #: The fallback skill's name, or the branch type: `last_good`, `value`, `steps` or `skip`.
    used: str
    confidence: float
    note: str
    #: The age in seconds of the cached `last_good` value, if one was used.
    age: float | None = None

    def format_note(self) -> str:
        """Return `note`, followed by `age` if it is set."""
        if self.age is None:
            return self.note
        return f"{self.note} (Age: {describe_duration(self.age)}.)"


def format_notice(
    confidence: float, degradations: Iterable[Degradation], extra_notes: Iterable[str] = ()
) -> list[str]:
    """Return a heading with the confidence tag, then one line per note; `[]` at full confidence."""
    if confidence >= 1:
        return []
    reasons = (reason.format_note() for reason in degradations if reason.confidence < 1)
    notes = list(dict.fromkeys([*reasons, *extra_notes]))
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"There are {len(notes) - MAX_NOTES} more such notes."]
    return [f"This result has {get_confidence_tag(confidence)} confidence.", *notes]
