"""Conversion of the exceptions that skills raise to error codes."""

from __future__ import annotations

import errno
import json
import os
import socket
import traceback
from collections.abc import Callable
from math import inf
from pathlib import Path

from skillway.common.errors import SkillError
from skillway.interpreter.requests import OUTCOME_UNKNOWN, CallFailed

_ENGINE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"
_MAX_MESSAGE_LENGTH = 4000
_CODES: list[tuple[type[BaseException] | tuple[type[BaseException], ...], str]] = [
    (TimeoutError, "TIMEOUT"),
    ((ConnectionError, socket.gaierror), "UNAVAILABLE"),
    (FileNotFoundError, "FILE_NOT_FOUND"),
    (PermissionError, "PERMISSION_DENIED"),
    ((json.JSONDecodeError, UnicodeDecodeError), "PARSE_FAILED"),
    (ModuleNotFoundError, "NOT_CONFIGURED"),
    (MemoryError, "TOO_LARGE"),
]
_UNREACHABLE_ERRNOS = (errno.ENETUNREACH, errno.ENETDOWN, errno.EHOSTUNREACH, errno.EHOSTDOWN)


class CallError(Exception):
    """A failed call. Unlike a SkillError, it does not guarantee that the call had no effect."""

    def __init__(self, code: str, message: str, trace: str | None = None) -> None:
        super().__init__(code, message, trace)
        self.code, self.message, self.trace = code, message, trace


def to_call_error(error: BaseException) -> SkillError | CallError:
    if isinstance(error, SkillError | CallError):
        return error
    code = _get_error_code(error)
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = traceback.extract_tb(error.__traceback__)
    # The first frame that is not the engine's is the skill's, whose author can fix it.
    skill_files = [f.filename for f in frames if not f.filename.startswith(_ENGINE_DIRECTORY)]
    if code == "INTERNAL" and skill_files:
        last_frame = next(frame for frame in reversed(frames) if frame.filename == skill_files[0])
        message += f" (at {Path(last_frame.filename).name}:{last_frame.lineno})"
        if isinstance(error, KeyError) and "environ[" in (last_frame.line or ""):
            message += '; for a variable from .env, declare env=["NAME"] and read ctx.env'
    return CallError(code, message, "".join(traceback.format_exception(error)))


def _get_error_code(error: BaseException) -> str:
    for error_types, code in _CODES:
        if isinstance(error, error_types):
            return code
    if isinstance(error, OSError) and error.errno in _UNREACHABLE_ERRNOS:
        return "UNAVAILABLE"
    # urllib wraps the real cause.
    reason = getattr(error, "reason", None)
    return _get_error_code(reason) if isinstance(reason, OSError) else "INTERNAL"


def to_call_failed(
    error: BaseException, mask: Callable[[str], str], *, is_unknown: bool
) -> CallFailed:
    """Pass `is_unknown` for a `once` call that has started."""
    call_error = to_call_error(error)
    code, message = call_error.code, mask(call_error.message)[:_MAX_MESSAGE_LENGTH]
    if isinstance(call_error, SkillError):
        delay = call_error.retry_after
        return CallFailed(code, message, delay if delay is None or 0 <= delay < inf else None)
    if is_unknown:
        code, message = OUTCOME_UNKNOWN, f"it may or may not have happened: {message}"
    return CallFailed(code, message, traceback=call_error.trace and mask(call_error.trace))
