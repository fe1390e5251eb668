"""From a caller's request to a run that is ready to start. Invalid requests raise UsageError."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from skillway.authoring.context import Caller
from skillway.common.errors import SkillError, UsageError, suggest_name
from skillway.common.status import SUCCEEDED
from skillway.common.values import JsonObject, to_jsonable
from skillway.executor.preflight import register_secrets
from skillway.language.compiler import build_single_call_plan
from skillway.language.findings import Source
from skillway.language.pinning import serialize_plan
from skillway.language.workflow import Workflow
from skillway.registry.project import ProjectSnapshot, Target
from skillway.runs.backend import Launch
from skillway.runs.result import Result
from skillway.settings.stored_inputs import conceal_inputs
from skillway.storage.artifacts import ArtifactStore
from skillway.storage.records import Rerun, RunRecord, RunRequest, Upstream
from skillway.storage.store import Store

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:@+=-]{0,127}")
_get_pinned_plan = lru_cache(maxsize=256)(serialize_plan)
_get_single_call_plan = lru_cache(maxsize=256)(build_single_call_plan)


def generate_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(5).hex()}"


def prepare_run(
    project: ProjectSnapshot,
    artifacts: ArtifactStore,
    target: Target,
    inputs: Mapping[str, Any] | None,
    caller: Caller,
    run_id: str | None = None,
    fail: Mapping[str, str] | None = None,
    conversation: str | None = None,
    fed_by: Sequence[Result] = (),
) -> Launch:
    if not isinstance(caller, Caller):
        raise UsageError('name the caller as in caller=Caller("id")')
    if fail is not None and not isinstance(fail, Mapping):
        raise UsageError('give each step its code, as in fail={"step": "UNAVAILABLE"}')
    if run_id is not None and not (isinstance(run_id, str) and _RUN_ID.fullmatch(run_id)):
        raise UsageError("a run's id is up to 128 letters, digits and marks such as - _ . :")
    if not isinstance(inputs, Mapping | None):
        raise UsageError('inputs are a mapping of names to values, such as {"year": 2026}')
    run_id, source = run_id or generate_run_id(), project.normalize_target(target)
    workflow = project.resolve_target(source, caller, conversation)
    settings, secrets = project.settings, project.settings.secrets

    def store_input_table(frame: Any) -> JsonObject:
        from skillway.executor.tables import store_table

        (directory := artifacts.allocate_directory(run_id, "input")).mkdir(parents=True)
        return store_table(frame, directory / "table.arrow", secrets.mask)

    try:
        values = dict(to_jsonable(dict(inputs or {}), store_input_table))
    except ValueError as error:
        raise UsageError(f"the inputs must be JSON values: {error}") from None
    if not isinstance(workflow, Workflow):
        workflow = _get_single_call_plan(workflow, tuple(values))
    is_file = isinstance(source, Source) and source is not target
    is_foreign = isinstance(source, Source) and not (is_file and caller.trusted)
    is_untrusted_plan = is_foreign and not caller.trusted
    if is_untrusted_plan and any(path[0] == "secrets" for path in workflow.root.references):
        raise UsageError("a plan from an untrusted caller cannot use secrets", "PERMISSION_DENIED")
    register_secrets(settings, workflow.secrets)
    try:
        stored_inputs, passwords = conceal_inputs(workflow.bind_inputs(values), secrets)
    except SkillError as error:
        raise UsageError(secrets.mask(error.message)) from None
    faults, now = {}, time.time()
    if fail:
        from skillway.registry.selectors import SelectorResolver

        faults = SelectorResolver(workflow).resolve_faults(fail)
    request = RunRequest(
        target=source if isinstance(source, str) else None,
        file=str(project.locate_file(str(target))) if is_file else None,
        inputs=stored_inputs,
        given=list(values),
        caller=caller,
        is_foreign=is_foreign,
        started_at=datetime.fromtimestamp(now).astimezone().isoformat(timespec="seconds"),
        faults=faults,
        disabled=project.switches.get_disabled_reasons(workflow.signatures),
        conversation=conversation,
        fed_by=_join_results(fed_by),
    )
    digest, plan = _get_pinned_plan(workflow)
    run = RunRecord(run_id, workflow.signature.name, now, digest, request, passwords=passwords)
    return Launch(run, workflow, plan, settings)


def _join_results(results: Sequence[Result]) -> Upstream:
    usable = [result for result in results if result.status in SUCCEEDED]
    return Upstream(
        [result.run_id for result in usable],
        min((result.confidence for result in usable), default=1.0),
        list(dict.fromkeys(item for result in usable for item in result.degradations)),
        list(dict.fromkeys(note for result in usable for note in result.notes)),
    )


def get_run_target(store: Store, run: RunRecord) -> Target:
    if file := run.request.file:
        return Path(file)
    return run.request.target or Source(*store.runs.get_plan(run)["sources"][0])


def prepare_rerun(
    project: ProjectSnapshot,
    store: Store,
    original: RunRecord,
    run_id: str | None,
    changes: Mapping[str, Any],
    from_step: str | None,
) -> Launch:
    """A new run of the current workflow, with the request of `original`."""
    request, target, caller = original.request, get_run_target(store, original), original.caller
    # Defaults come from the current file, and an input that it no longer declares is dropped.
    parameters = project.get_signature(target, caller, request.conversation).parameters
    names = [name for name in request.given if name in parameters and name not in changes]
    passwords = store.load_passwords(original)
    inputs = {**request.inputs.reveal_values(project.settings.secrets, passwords, names), **changes}
    launch = prepare_run(
        project, store.artifacts, target, inputs, caller, run_id, None, request.conversation
    )
    run, fresh = launch.run, _list_dependents(launch.workflow, from_step) if from_step else []
    run.family, run.request.fed_by = original.family or original.id, request.fed_by
    run.request.inputs = run.request.inputs.with_mark_of(request.inputs)
    run.request.rerun = Rerun(original.id, from_step, fresh)
    return launch


def _list_dependents(workflow: Workflow, step: str) -> list[str]:
    """`step`, then the steps that depend on it."""
    import networkx

    if step not in (steps := workflow.group.steps):
        raise UsageError(f'the workflow has no top-level step "{step}"{suggest_name(step, steps)}')
    graph = workflow.group.graph.to_networkx()
    return [step, *sorted(networkx.ancestors(graph, step) if step in graph else ())]
