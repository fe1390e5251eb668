"""Operators' decisions, and their validation against the decisions that a run awaits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from skillway.authoring.context import Caller
from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.errors import UsageError
from skillway.common.status import RunStatus
from skillway.interpreter.requests import Decision, Prompt, Verdict, WaitReason
from skillway.runs.authorization import Action, Principal, RunScope, authorize
from skillway.settings.secrets import Secrets
from skillway.storage.records import PendingDecision

_MAX_LISTED_STEPS = 20


@dataclass(frozen=True)
class OperatorDecision:
    """A decision on a step or, with `Verdict.CANCEL`, on the whole run."""

    verdict: Verdict
    step: str
    by: Principal
    #: The call's output, with `Verdict.DONE`.
    output: Any = None

    def to_message(self) -> list[Any]:
        caller, permissions = self.by.caller.to_dict(), sorted(self.by.permissions)
        return [self.verdict, self.step, caller, self.output, *permissions]

    @classmethod
    def from_message(cls, message: list[Any]) -> OperatorDecision:
        verdict, step, caller, output, *permissions = message
        principal = Principal(Caller(**caller), frozenset(permissions))
        return cls(Verdict(verdict), step, principal, output)

    def to_result(self, prompt: Prompt, secrets: Secrets) -> Decision:
        output = None
        if self.output is not None and (signature := prompt.signature):
            try:
                output = secrets.mask_data(compile_coercer(signature.output_schema)(self.output))
            except SchemaMismatchError as mismatch:
                message = (
                    f"that is not an output of {signature.name}: {mismatch.format_message('it')}"
                )
                raise UsageError(message) from None
        return Decision(self.verdict, self.by.caller.id, output)


def match_decisions(
    decisions: Iterable[OperatorDecision],
    pending: Sequence[PendingDecision],
    starter: Caller,
    end_status: RunStatus | None = None,
) -> list[int | None]:
    """For each decision its index in `pending`, or None for a cancellation. Raises UsageError."""
    unmatched, indexes = dict(enumerate(pending)), list[int | None]()
    for decision in decisions:
        if decision.verdict is Verdict.CANCEL:
            authorize(decision.by, Action.MANAGE, RunScope(starter))
            indexes.append(None)
            continue
        index = next((i for i, item in unmatched.items() if item.step == decision.step), None)
        if index is None:
            # No "did you mean": the nearest name could be another payment.
            steps = ", ".join([item.step for item in unmatched.values()][:_MAX_LISTED_STEPS])
            hint = f"these wait: {steps}" if steps else "none does"
            hint = f"the run has ended ({end_status})" if end_status else hint
            message = f'step "{decision.step[:200]}" is not waiting for a person; {hint}'
            raise UsageError(message, "NOT_WAITING")
        _check_decision(decision, unmatched.pop(index), starter)
        indexes.append(index)
    return indexes


def _check_decision(decision: OperatorDecision, pending: PendingDecision, starter: Caller) -> None:
    step, verdict = decision.step, decision.verdict
    is_approval = pending.reason == WaitReason.APPROVAL
    if is_approval != (verdict in (Verdict.APPROVE, Verdict.DENY)):
        hint = 'its outcome is unknown; use "resume" with --done, --failed or --repeat'
        hint = 'it waits for approval; use "approve"' if is_approval else hint
        raise UsageError(f'that does not answer step "{step}": {hint}', "NOT_WAITING")
    action = Action.DENY if verdict is Verdict.DENY else Action.APPROVE
    authorize(decision.by, action, RunScope(starter, [pending]))
    if verdict is Verdict.DONE and pending.needs_output and decision.output is None:
        message = f"the output of step \"{step}\" is read; give it, as in --done '{step}={{…}}'"
        raise UsageError(message)
