"""Call statistics for each version of each skill, from the stored runs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from skillway.authoring.signature import parse_version
from skillway.common.records import Record
from skillway.interpreter.events import BranchFinished
from skillway.interpreter.keys import ROOT_KEY, StepKey
from skillway.interpreter.requests import CallFailed
from skillway.observability.audit import get_call_outcome
from skillway.runs.backend import Backend
from skillway.runs.events import CallFinished, Event
from skillway.storage.runs import RunFilter


@dataclass(frozen=True, slots=True)
class SkillStats(Record):
    skill: str
    version: str
    #: Attempts, so a retried call counts more than once.
    calls: int
    error_rate: float
    #: The number of attempts by error code.
    errors: dict[str, int]
    #: In seconds, including any wait for a permit. None if no call was made.
    p50: float | None
    p95: float | None
    #: The share of the calling steps and items whose failure a fallback branch handled.
    fallback_rate: float


@dataclass
class _Counters:
    call_count: int = 0
    step_count: int = 0
    fallback_count: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    #: A histogram of rounded durations, so that memory does not grow with the number of calls.
    durations: Counter[float] = field(default_factory=Counter)

    def get_percentile(self, fraction: float) -> float | None:
        rank = math.ceil(fraction * self.durations.total())
        for seconds, count in sorted(self.durations.items()):
            if (rank := rank - count) <= 0:
                return seconds
        return None

    def to_stats(self, reference: str) -> SkillStats:
        skill, _, version = reference.partition("@")
        error_rate = round(self.errors.total() / self.call_count, 4)
        fallback_rate = round(self.fallback_count / self.step_count, 4)
        p50, p95 = self.get_percentile(0.5), self.get_percentile(0.95)
        calls, errors = self.call_count, dict(self.errors.most_common())
        return SkillStats(skill, version, calls, error_rate, errors, p50, p95, fallback_rate)


def compute_stats(backend: Backend, since: float) -> list[SkillStats]:
    by_skill: dict[str, _Counters] = defaultdict(_Counters)
    for run in backend.list_runs(RunFilter(active_since=since), with_events=True):
        _count_events(backend.read_events(run, ["call", "branch"]), since, by_skill)
    stats = (counters.to_stats(reference) for reference, counters in by_skill.items())
    return sorted(stats, key=lambda item: (item.skill, parse_version(item.version)))


def _count_events(events: Iterable[Event], since: float, by_skill: dict[str, _Counters]) -> None:
    counted: set[StepKey] = set()
    failed: dict[StepKey, _Counters] = {}
    failed_inside: dict[StepKey, list[StepKey]] = defaultdict(list)
    for event in events:
        key = event.key.identity
        if isinstance(event, BranchFinished) and event.error is None:
            for inner_key in failed_inside.pop(key.branch_owner, ()):
                if handled := failed.pop(inner_key, None):
                    handled.fallback_count += 1
        if not isinstance(event, CallFinished) or event.time < since:
            continue
        if get_call_outcome(result := event.result) in (None, "cancelled"):
            continue
        counters = by_skill[str(event.call.skill)]
        error = result if isinstance(result, CallFailed) else None
        counters.call_count += 1
        counters.step_count += key not in counted
        counted.add(key)
        if result.seconds is not None and not (error and error.is_rejected):
            counters.durations[result.seconds] += 1
        if error:
            counters.errors[error.code] += 1
            failed[key] = counters
            for enclosing_key in (ROOT_KEY, *key.iter_enclosing_keys()):
                failed_inside[enclosing_key].append(key)
        else:
            failed.pop(key, None)
