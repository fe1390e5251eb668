"""Who may read, manage and decide on a run. Every interface and backend uses these rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from skillway.authoring.context import Caller
from skillway.common.errors import UsageError
from skillway.executor.permissions import describe_missing_permissions
from skillway.interpreter.requests import WaitReason
from skillway.storage.records import PendingDecision

READ_ALL, APPROVE, MANAGE = "runs.read_all", "runs.approve", "runs.manage"


class Action(Enum):
    READ = auto()
    #: Cancel, or resume without a decision.
    MANAGE = auto()
    #: Any decision other than a denial.
    APPROVE = auto()
    DENY = auto()


@dataclass(frozen=True)
class Principal:
    caller: Caller
    #: Those that its roles grant. A trusted caller needs none.
    permissions: frozenset[str] = frozenset()


@dataclass(frozen=True)
class RunScope:
    starter: Caller
    #: For `READ`, all pending decisions. For `APPROVE` and `DENY`, those being decided.
    decisions: Sequence[PendingDecision] = ()


def authorize(principal: Principal, action: Action, run: RunScope) -> None:
    if message := find_denial(principal, action, run):
        raise UsageError(message, "PERMISSION_DENIED")


def find_denial(principal: Principal, action: Action, run: RunScope) -> str | None:
    """The reason why `action` is forbidden, or None if it is allowed."""
    caller = principal.caller
    if caller.trusted:
        return None
    denials = [_find_decision_denial(principal, action, run, item) for item in run.decisions]
    if action in (Action.APPROVE, Action.DENY):
        return next(filter(None, denials), None)
    permission = READ_ALL if action is Action.READ else MANAGE
    # An approver can read a run for as long as it awaits their decision.
    is_approver = action is Action.READ and None in denials
    if caller.owns_runs_of(run.starter) or permission in principal.permissions or is_approver:
        return None
    reason = describe_missing_permissions(caller, [permission])
    return f"a caller can access only its own runs: {reason}"


def _find_decision_denial(
    principal: Principal, action: Action, run: RunScope, decision: PendingDecision
) -> str | None:
    caller, role = principal.caller, decision.role
    is_starter = caller.id == run.starter.id
    is_withdrawal = action is Action.DENY and decision.reason == WaitReason.APPROVAL
    if is_starter and not (is_withdrawal and caller.owns_runs_of(run.starter)):
        return "a caller cannot approve its own call"
    if role in caller.roles if role else is_starter or APPROVE in principal.permissions:
        return None
    required = f'the role "{role}"' if role else f"a caller with the permission {APPROVE}"
    return f'step "{decision.step}" can only be decided by {required}'
