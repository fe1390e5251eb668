"""The exception hierarchy, the built-in error codes, and name suggestions for error messages.

SkillwayError
├── SkillError      a skill call failed
├── UsageError      an invalid call, workflow, setting or skill declaration
│   └── WorkflowError   (in `language`) carries the checker's findings
├── StoreError      the store cannot be read or written
└── ResultError     outputs were read from a run that has none, or that is too degraded
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

ERROR_CODE_PATTERN = re.compile(r"[A-Z][A-Z0-9_]*")

#: A fallback branch catches these codes only if it lists them in `errors`.
EXPLICIT_CATCH_CODES = frozenset(
    {
        "INVALID_PARAMS",
        "EXPRESSION_ERROR",
        "PERMISSION_DENIED",
        "LOW_CONFIDENCE",
        "APPROVAL_DENIED",
        "OUTCOME_UNKNOWN",
    }
)
TRANSIENT_CODES = frozenset({"TIMEOUT", "UNAVAILABLE", "RATE_LIMITED"})
BUILT_IN_CODES = (
    EXPLICIT_CATCH_CODES
    | TRANSIENT_CODES
    | {
        "NOT_FOUND",
        "FILE_NOT_FOUND",
        "PARSE_FAILED",
        "INVALID_OUTPUT",
        "NOT_CONFIGURED",
        "TOO_LARGE",
        "NOT_DONE",
        "CANCELLED",
        "INTERNAL",
    }
)


class SkillwayError(Exception):
    """The base class of all skillway exceptions."""


class SkillError(SkillwayError):
    """A failure reported by a skill. From a `once` skill, it guarantees no side effect occurred.

    Args:
        code: An upper-case identifier that retries and fallbacks match, such as `UNAVAILABLE`.
        message: The cause and, if there is one, the fix.
        retry_after: The minimum delay in seconds before the next attempt.
    """

    def __init__(self, code: str, message: str = "", retry_after: float | None = None) -> None:
        if not isinstance(code, str) or not ERROR_CODE_PATTERN.fullmatch(code):
            raise ValueError(
                f"{code!r} is not an error code; write SkillError('NOT_FOUND', 'what went wrong')"
            )
        super().__init__(code, message, retry_after)
        self.code = code
        self.message = str(message) or code
        self.retry_after = None if retry_after is None else float(retry_after)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class UsageError(SkillwayError):
    """An error that the caller must fix. The call executed nothing."""

    def __init__(self, message: str, code: str = "INVALID_PARAMS") -> None:
        super().__init__(message)
        self.message = message
        self.code = code


class StoreError(SkillwayError):
    """A store operation failed. An interrupted run can be resumed once the store is available."""

    def __init__(self, message: str, run_id: str | None = None) -> None:
        super().__init__(f'{message}; then "skillway resume {run_id}"' if run_id else message)
        self.run_id = run_id


class ResultError(SkillwayError):
    """Outputs were read from a run that has none, or whose confidence is below the minimum."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def find_closest_name(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the candidate most similar to `name`, or None if none reaches `cutoff`."""
    from difflib import get_close_matches

    by_casefold = {candidate.casefold(): candidate for candidate in candidates}
    matches = get_close_matches(name[:100].casefold().replace("-", "_"), by_casefold, 1, cutoff)
    return by_casefold[matches[0]] if matches else None


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Return an error-message suffix with the closest candidate, or all of them if at most 12."""
    names = list(candidates)
    if match := find_closest_name(name, names):
        return f'; did you mean "{match}"?'
    return f"; choose from {', '.join(names)}" if 0 < len(names) <= 12 else ""
