"""The per-call context passed to a skill, and the caller's identity."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from skillway.common.records import Record

if TYPE_CHECKING:
    from logging import Logger, LoggerAdapter
    from pathlib import Path

    from skillway.common.confidence import Degradation

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Caller(Record):
    """The identity that starts a run or submits a decision for one. Untrusted by default."""

    id: str
    roles: Sequence[str] = ()
    trusted: bool = False

    def __post_init__(self) -> None:
        roles = (self.roles,) if isinstance(self.roles, str) else tuple(self.roles)
        object.__setattr__(self, "roles", roles)

    def owns_runs_of(self, run_caller: Caller) -> bool:
        # Compare `trusted` too: a local OS account may have the same id as a remote caller.
        return (self.id, self.trusted) == (run_caller.id, run_caller.trusted)


class Context(Protocol):
    """Injected into a skill that has a parameter of this type. Valid for one attempt."""

    @property
    def run_id(self) -> str: ...

    @property
    def step(self) -> str:
        """The step's path, such as `each[3]/fetch`."""

    @property
    def caller(self) -> Caller: ...

    @property
    def confidence(self) -> float:
        """The confidence of this call's inputs."""

    @property
    def degradations(self) -> Sequence[Degradation]:
        """The degradations that affect this call's inputs."""

    @property
    def notice(self) -> list[str]:
        """A heading with the inputs' confidence tag, then each note; empty at full confidence."""

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that the skill declared, from the environment, `.env` or the settings."""

    @property
    def idempotency_key(self) -> str:
        """Stable across attempts and resumes of this step; changes after an undo."""

    @property
    def workdir(self) -> Path:
        """A temporary directory for this attempt, created on first use and removed afterwards."""

    @property
    def log(self) -> LoggerAdapter[Logger]:
        """A logger whose records carry the run's id and the step, with secrets masked."""

    def artifact(self, name: str) -> Path:
        """Return a path, unique to this call, for a file that is stored with the run."""

    def resource(
        self, key: Hashable, create: Callable[[], T], close: Callable[[Any], object] | None = None
    ) -> T:
        """Return the engine-wide singleton for `key`, calling `create` on first use.

        If `create` is async, await the result. When the engine closes, it calls `close` with the
        object or, if `close` is None, the object's `aclose`, `close` or `dispose` method.
        """

    def degrade(self, confidence: float | str, note: str) -> None:
        """Report an incomplete result, with its `confidence` and a `note` that gives the reason."""

    def progress(self, message: str, fraction: float | None = None) -> None:
        """Emit a progress event with `message` and the completed `fraction`."""

    def check_url(self, url: str) -> list[str]:
        """Raise `PERMISSION_DENIED` unless this call may access `url`. May block on DNS.

        `Url` parameters are checked before the call. Call this for each redirect and any other URL
        that the skill discovers. Connect to one of the returned IP addresses, because a second DNS
        lookup could resolve differently. An empty list means that any address is allowed.
        """
