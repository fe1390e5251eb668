"""Checks that a run's calls have their secrets, variables, modules and programs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import TypeAlias

from skillway.authoring.signature import Signature
from skillway.authoring.skill import SkillDeclaration
from skillway.common.errors import SkillError
from skillway.common.status import RunError
from skillway.executor.permissions import check_permissions
from skillway.language.plan import SkillCall
from skillway.language.workflow import Workflow
from skillway.settings.model import Settings
from skillway.storage.records import RunRecord

GetDeclaration: TypeAlias = Callable[[Signature], SkillDeclaration]


def resolve_environment(settings: Settings, signature: Signature) -> dict[str, str]:
    """The variables that a skill declares. Raises `NOT_CONFIGURED` for a missing requirement."""
    for module, package in signature.requires.items():
        if find_spec(module.partition(".")[0]) is None:
            message = f'{signature.name} needs {module}; run: pip install "{package}"'
            raise SkillError("NOT_CONFIGURED", message)
    environment = settings.environment
    if missing := ", ".join(name for name in signature.env if not environment.get(name)):
        message = f"{signature.name} needs {missing}; set each in the environment or in .env"
        raise SkillError("NOT_CONFIGURED", message)
    names = signature.env + signature.optional_env
    variables = {name: environment[name] for name in names if environment.get(name)}
    for name, value in variables.items():
        settings.secrets.register(name, value)
    return variables


def check_installed(settings: Settings, declaration: SkillDeclaration) -> None:
    """Raise `NOT_CONFIGURED` if a skill lacks a variable, a module or a program."""
    env = resolve_environment(settings, declaration.signature)
    if preflight := declaration.preflight:
        preflight(**{"env": env} if "env" in inspect.signature(preflight).parameters else {})


def check_configured(settings: Settings, get_declaration: GetDeclaration, call: SkillCall) -> None:
    """As `check_installed`, and also for the secrets in the arguments of `call`."""
    for name in call.secrets:
        settings.secrets.get_value(name)
    if call.workflow is None:
        check_installed(settings, get_declaration(call.signature))


def register_secrets(settings: Settings, names: Iterable[str]) -> None:
    """Mask a plan's secrets from before its first call, since any step could return them."""
    for name in names:
        if value := settings.environment.get(name):
            settings.secrets.register(name, value, is_secret=True)


def list_unavoidable_calls(run: RunRecord, workflow: Workflow) -> list[tuple[str, SkillCall]]:
    """The calls that every execution makes, with their step paths."""
    return [] if _may_skip_calls(run) else workflow.required_calls


def _may_skip_calls(run: RunRecord) -> bool:
    """An injected fault or a reused result can replace a call that could not be made."""
    return bool(run.request.faults or run.request.rerun)


def find_preflight_error(
    settings: Settings, run: RunRecord, workflow: Workflow, get_declaration: GetDeclaration | None
) -> RunError | None:
    """Why the run must fail. Without `get_declaration`, this machine's setup is not checked."""
    step, disabled = run.name, run.request.disabled
    try:
        check_permissions(settings, run.caller, workflow.signatures)
        if get_declaration:
            for step, call in list_unavoidable_calls(run, workflow):  # noqa: B007
                check_configured(settings, get_declaration, call)
    except SkillError as error:
        return RunError(error.code, error.message, step)
    if run.name in disabled:
        return RunError("UNAVAILABLE", disabled[run.name], run.name)
    if disabled and not _may_skip_calls(run):
        for step, call in workflow.find_unprotected_calls("UNAVAILABLE"):
            if reason := disabled.get(call.signature.name):
                return RunError("UNAVAILABLE", reason, step)
    return None
