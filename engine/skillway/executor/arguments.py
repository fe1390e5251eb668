"""From a request to the arguments and the context that a skill receives."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from skillway.common.values import JsonObject
from skillway.executor.call_context import CallContext
from skillway.executor.confinement import FileRules, RoleScope
from skillway.executor.guards import Guards, get_guarded_parameters, map_guarded
from skillway.executor.permissions import check_permissions
from skillway.executor.preflight import resolve_environment
from skillway.executor.resources import Resources
from skillway.executor.run_context import RunContext
from skillway.interpreter.requests import CallSkill


def prepare_call(
    request: CallSkill, run: RunContext, resources: Resources
) -> tuple[JsonObject, CallContext]:
    """Authorize the call, resolve its secrets and convert its arguments. Raises SkillError."""
    signature, settings = request.call.signature, run.settings
    if not run.caller.trusted:
        check_permissions(settings, run.caller, (*request.workflow_stack, signature))
    is_confined = request.provenance.model_written or not run.caller.trusted
    has_requirements = signature.env or signature.optional_env or signature.requires
    context = CallContext(
        run.run_id,
        run.caller,
        run.conversation,
        request.step,
        signature.name,
        request.key,
        request.generation,
        request.provenance,
        resolve_environment(settings, signature) if has_requirements else {},
        run.artifacts,
        settings.allow.hosts if is_confined else None,
        resources,
        settings.secrets.mask,
        run.report_progress,
    )
    arguments = request.arguments
    if run.secret_names:
        arguments = settings.secrets.resolve_arguments(arguments)
    return signature.coerce_arguments(arguments), context


def apply_guards(
    request: CallSkill, run: RunContext, arguments: JsonObject, context: CallContext
) -> Guards:
    """Resolve and check the guarded `arguments` in place. Blocks on the disk and on DNS."""
    signature, rules = request.call.signature, None
    guards = Guards(run.settings, signature.effect != "read", fetch_file=run.fetch_file)
    if context.allowed_hosts is not None:
        rules = FileRules(run.settings.directory, run.artifacts, run.owns_run)
        guards.scope = None if run.caller.trusted else RoleScope(run.settings, run.caller, rules)
    authored = run.get_authored_parameters(request.call)

    def apply_guard(guard: str, value: Any) -> Any:
        resolved = guards.apply_guard(guard, value)
        if guard == "url" and guards.rules is None and context.allowed_hosts is not None:
            # The author chose this host, so `ctx.check_url` must accept it too.
            url = urlsplit(resolved)
            port = url.port or (80 if url.scheme == "http" else 443)
            context.allowed_hosts = [*context.allowed_hosts, f"{url.hostname}:{port}"]
        return resolved

    for name, schema in get_guarded_parameters(signature).items():
        guards.rules = None if name not in arguments or name in authored else rules
        if (value := arguments.get(name, schema.get("default"))) is not None:
            arguments[name] = map_guarded(schema, value, apply_guard)
    return guards
