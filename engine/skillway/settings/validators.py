"""Validators for the annotations in `model`. Declaring one does not import pydantic."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from skillway.common.durations import parse_duration
from skillway.common.errors import suggest_name
from skillway.common.schemas import Schema

_NON_SECRET_EXPRESSION = re.compile(r"\$\{\{(?!\s*secrets\.\w+\s*\}\})")
_CRON_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Validator:
    """`Annotated` metadata that applies `function` to a value.

    Args:
        function: Returns the new value, or raises ValueError with a message that is appended to
            the setting's path, such as "must be at least 1".
        mode: Whether it runs before, after or instead of ("plain") the type's own validation.
        schema: JSON Schema keywords that override those of the type.
    """

    def __init__(
        self,
        function: Callable[[Any], Any] = lambda value: value,
        mode: Literal["before", "after", "plain"] = "after",
        **schema: Any,
    ) -> None:
        self._function, self._mode, self._schema = function, mode, schema

    def __get_pydantic_core_schema__(self, source: Any, handler: Callable[[Any], Any]) -> Any:
        from pydantic_core import core_schema

        wrap = getattr(core_schema, f"no_info_{self._mode}_validator_function")
        return wrap(self._function, *([] if self._mode == "plain" else [handler(source)]))

    def __get_pydantic_json_schema__(self, core: Any, handler: Callable[[Any], Schema]) -> Schema:
        return ({} if self._mode == "plain" else handler(core)) | self._schema


def require(predicate: Callable[[Any], object], message: str) -> Validator:
    def validate(value: Any) -> Any:
        if not predicate(value):
            raise ValueError(message)
        return value

    return Validator(validate)


def allow_shorthand(key: str, **schema: Any) -> Validator:
    """Accept a value that is not a mapping as `{key: value}`."""
    return Validator(lambda raw: raw if isinstance(raw, dict) else {key: raw}, "before", **schema)


def validate_duration(value: object) -> float:
    try:
        return parse_duration(value)
    except ValueError:
        raise ValueError("must be a duration, such as 30s, 5m or 12h") from None


def validate_schedule_input(value: Any) -> Any:
    if _NON_SECRET_EXPRESSION.search(json.dumps(value)):
        hint = "compute it in the workflow, where run.date is the date"
        raise ValueError(f"can contain no expression but secrets.NAME; {hint}")
    return value


def split_cron(cron: str) -> list[str]:
    return _CRON_MACROS.get(cron.strip().lower(), cron).split()


def validate_cron(cron: str) -> str:
    try:
        from cronsim import CronSim, CronSimError
    except ModuleNotFoundError:
        return cron  # Only `serve` needs the extra, and reports that it is missing.
    try:
        next(CronSim(" ".join(split_cron(cron)), datetime.now(UTC)))
    except CronSimError as error:
        hint = 'its fields are minute, hour, day, month and weekday, as in "30 7 * * MON-FRI"'
        raise ValueError(f"is not a cron expression ({str(error).lower()}); {hint}") from None
    except StopIteration:
        raise ValueError("matches no future time") from None
    return cron


def validate_timezone(name: str) -> str:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggest_name(name, available_timezones())
        raise ValueError(f"must be a time zone such as Europe/Berlin{hint}") from None
    return name
