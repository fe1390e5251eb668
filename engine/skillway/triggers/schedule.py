"""A configured schedule, validated against its workflow, and the Unix times at which it is due."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from zoneinfo import ZoneInfo

from skillway.authoring.context import Caller
from skillway.common.errors import SkillError, UsageError
from skillway.common.values import JsonObject, map_strings
from skillway.engine import Engine
from skillway.settings.model import SETTINGS_FILE, ScheduleSettings, SecretRef, Settings
from skillway.settings.validators import split_cron


class Schedule:
    """Raises UsageError if the schedule is enabled and its workflow or inputs are invalid."""

    def __init__(self, engine: Engine, name: str, config: ScheduleSettings) -> None:
        try:
            from cronsim import CronSim
        except ModuleNotFoundError:
            message = 'schedules need cronsim; run: pip install "skillway[server]"'
            raise UsageError(message, "NOT_CONFIGURED") from None
        self.name, self.config = name, config
        self.inputs = _resolve_inputs(engine, name, config) if config.enabled else {}
        #: Trusted, since only the project's owner writes the settings.
        self.caller = Caller(f"schedule:{name}", trusted=True)
        self._zone = ZoneInfo(config.timezone)
        # cronsim applies cron's DST rules only to five-field expressions, so expand the seconds
        # field separately.
        second, *fields = ["0", *split_cron(config.cron)][-6:]
        self._iter_minutes = partial(CronSim, " ".join(fields))
        first_minute = CronSim(f"{second} * * * * *", datetime.fromtimestamp(59, UTC))
        self._seconds = [t.second for t in takewhile(lambda t: t.minute == 1, first_minute)]

    def iter_due_times(self, timestamp: float) -> Iterator[int]:
        start = datetime.fromtimestamp(timestamp - 60, self._zone)
        for minute in self._iter_minutes(start):
            # In a repeated DST hour, cronsim yields the first occurrence, which may be in the past.
            times = (int(minute.timestamp()) + second for second in self._seconds)
            yield from (due for due in times if due > timestamp)

    def find_latest_due(self, since: float, until: float) -> int | None:
        """Return the last due time after `since`, up to and including `until`."""
        # Search backwards in growing windows, so that a long downtime stays cheap.
        start, window = until, 60
        while start > since:
            start, window = max(since, until - window), window * 4
            if due_times := list(takewhile(lambda due: due <= until, self.iter_due_times(start))):
                return due_times[-1]
        return None

    def format_time(self, timestamp: float) -> str:
        return datetime.fromtimestamp(timestamp, self._zone).isoformat(timespec="seconds")

    def get_run_id(self, due: int) -> str:
        return f"{self.name}@{datetime.fromtimestamp(due, UTC):%Y%m%dT%H%M%SZ}"


def _resolve_inputs(engine: Engine, name: str, config: ScheduleSettings) -> JsonObject:
    resolve_input = partial(_resolve_input, engine.settings)
    try:
        inputs: JsonObject = map_strings(config.inputs, resolve_input, SecretRef)
        engine.signature(config.workflow).coerce_arguments(inputs)
    except (SkillError, UsageError) as error:
        message = f'the schedule "{name}" in {SETTINGS_FILE} cannot run: {error.message}'
        raise UsageError(engine.mask(message), error.code) from None
    return inputs


def _resolve_input(settings: Settings, reference: SecretRef) -> str:
    value = settings.resolve_secret(reference)
    stored_by_name = {name for _, name in settings.secrets.list_named_secrets()}
    for name in set(reference.secret_names) - stored_by_name:
        hint = 'name it in the "with" of the step that needs it'
        raise UsageError(f"the secret {name} is too short to be kept out of stored inputs; {hint}")
    return value
