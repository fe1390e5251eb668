"""The options of a skill declaration, and their validation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from skillway.authoring.signature import (
    DEFAULT_SLOTS,
    EFFECTS,
    VERSION_PATTERN,
    Weight,
    find_name_error,
)
from skillway.common.durations import parse_duration
from skillway.common.errors import ERROR_CODE_PATTERN, suggest_name


class SkillOptions(TypedDict, total=False):
    """Every skill option except `effect`. See `Signature` for their meanings."""

    name: str
    description: str
    version: str
    author: str
    domain: str
    aliases: Sequence[str]
    use_when: Sequence[str]
    avoid_when: Sequence[str]
    examples: Sequence[Any]
    errors: Sequence[str]
    permissions: Sequence[str]
    env: Sequence[str]
    optional_env: Sequence[str]
    requires: Mapping[str, str]
    timeout: float | str | None
    #: Called with the return value; a false result or a failed assertion is `INVALID_OUTPUT`.
    expect: Callable[[Any], object]
    #: Raises `NOT_CONFIGURED` if another dependency, such as an executable, is missing. Called
    #: before a run starts, in a dry run and by `doctor`. A parameter named `env` receives the
    #: environment variables that the skill declares.
    preflight: Callable[..., object]
    weight: Weight
    concurrency: int | None
    isolation: Literal["process"] | None
    model_written: bool


OPTION_NAMES = ("effect", *SkillOptions.__annotations__)
_SEQUENCES = ("aliases", "use_when", "avoid_when", "errors", "permissions", "env", "optional_env")
_CHOICES = {"effect": EFFECTS, "weight": tuple(DEFAULT_SLOTS), "isolation": ("process", None)}


def validate_options(raw_options: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `raw_options` and normalize them to `Signature` field types. Raises ValueError."""
    options = {"timeout": 30.0, **raw_options}
    for name in options.keys() - OPTION_NAMES:
        raise ValueError(f'there is no option "{name}"{suggest_name(name, OPTION_NAMES)}')
    if options.get("effect") is None:
        raise ValueError(
            'declare its effect: "read" (it changes nothing), "idempotent" (twice is the same '
            'as once) or "once" (twice does harm)'
        )
    for name, allowed in _CHOICES.items():
        if name in options and options[name] not in allowed:
            allowed_text = ", ".join(map(repr, allowed))
            raise ValueError(f"{name} must be one of {allowed_text}, not {options[name]!r}")
    for name in options.keys() & {*_SEQUENCES, "examples"}:
        value = options[name] or ()
        options[name] = (value,) if isinstance(value, str) else tuple(value)
    if error_message := find_name_error(str(options["name"])):
        raise ValueError(error_message)
    if "version" in options and not VERSION_PATTERN.fullmatch(options["version"]):
        raise ValueError(f'version must look like "1.2.0", not {options["version"]!r}')
    for code in options.get("errors", ()):
        if not ERROR_CODE_PATTERN.fullmatch(code):
            raise ValueError(f"an error code is upper-case, such as NEED_OCR, not {code!r}")
    if options["timeout"] is not None:
        options["timeout"] = parse_duration(options["timeout"])
        if not options["timeout"]:
            raise ValueError("timeout must be more than 0; use None for no limit")
    concurrency = options.get("concurrency")
    if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
        raise ValueError(f"concurrency must be an integer from 1, not {concurrency!r}")
    for hook in ("expect", "preflight"):
        if not callable(options.get(hook, bool)):
            raise ValueError(f"{hook} must be a function")
    return options
