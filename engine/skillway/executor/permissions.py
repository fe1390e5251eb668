"""Which skills a caller may call, and which calls need a person's approval."""

from __future__ import annotations

from collections.abc import Iterable

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.common.errors import SkillError
from skillway.executor.run_context import RunContext
from skillway.interpreter.requests import EFFECT_TOPIC, CallSkill
from skillway.settings.model import SETTINGS_FILE, Settings


def get_permissions(settings: Settings, caller: Caller) -> frozenset[str]:
    return frozenset(settings.get_role_values(caller, "permissions") or ())


def describe_missing_permissions(caller: Caller, permissions: Iterable[str]) -> str:
    return (
        f'the caller "{caller.id}" lacks the permission {", ".join(sorted(permissions))}; add it '
        f'to one of its roles under "roles" in {SETTINGS_FILE}'
    )


def check_permissions(settings: Settings, caller: Caller, signatures: Iterable[Signature]) -> None:
    if not caller.trusted:
        required = {name for signature in signatures for name in signature.permissions}
        if missing := required - get_permissions(settings, caller):
            raise SkillError("PERMISSION_DENIED", describe_missing_permissions(caller, missing))


def requires_approval(request: CallSkill, run: RunContext) -> bool:
    signature = request.call.signature
    if run.caller.trusted or signature.effect == "read" or EFFECT_TOPIC in request.approved_topics:
        return False
    # A plan that the caller supplied could take the name of an allowed workflow.
    installed = request.workflow_stack[1:] if run.is_foreign else request.workflow_stack
    return not any(item.name in run.settings.allow.effects for item in (*installed, signature))
