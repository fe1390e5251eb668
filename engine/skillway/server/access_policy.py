"""The permissions of a token's caller. The rules for runs are those of `runs.authorization`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from skillway.authoring.context import Caller
from skillway.common.errors import UsageError
from skillway.engine import Engine
from skillway.executor.permissions import describe_missing_permissions
from skillway.runs.authorization import (
    APPROVE,
    MANAGE,
    READ_ALL,
    Action,
    Principal,
    RunScope,
    find_denial,
)
from skillway.runs.result import Result
from skillway.settings.model import OWNER
from skillway.storage.records import PendingDecision

MONITOR = "server.monitor"
PERMISSIONS = (READ_ALL, APPROVE, MANAGE, MONITOR)


@dataclass
class AccessPolicy:
    engine: Engine
    caller: Caller

    @property
    def is_owner(self) -> bool:
        return self.caller.id == OWNER

    @cached_property
    def principal(self) -> Principal:
        """The owner decides as a trusted caller, although the runs that it starts are untrusted."""
        return self.engine.get_principal(replace(self.caller, trusted=self.is_owner))

    def has_permission(self, permission: str) -> bool:
        return self.is_owner or permission in self.principal.permissions

    def require_permission(self, permission: str) -> None:
        if not self.has_permission(permission):
            message = describe_missing_permissions(self.caller, [permission])
            raise UsageError(message, "PERMISSION_DENIED")

    def owns_run(self, run_id: str) -> bool:
        return self.caller.owns_runs_of(self.engine.get_caller(run_id))

    def is_allowed(self, action: Action, run_id: str, *decisions: PendingDecision) -> bool:
        scope = RunScope(self.engine.get_caller(run_id), decisions)
        return find_denial(self.principal, action, scope) is None

    def can_read(self, result: Result) -> bool:
        """The first test saves a query per listed run."""
        has_all = self.has_permission(READ_ALL)
        return has_all or self.is_allowed(Action.READ, result.run_id, *result.waiting)

    def get_result(self, run_id: str) -> Result:
        """Raises the same `NOT_FOUND` for a forbidden run as for one that does not exist."""
        try:
            if self.can_read(result := self.engine.result(run_id)):
                return result
        except UsageError as error:
            if error.code != "NOT_FOUND":
                raise
        raise UsageError(f'there is no run "{run_id[:128]}" that this caller may see', "NOT_FOUND")
