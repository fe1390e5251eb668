"""The facade over a project, an executor and a backend."""

from __future__ import annotations

import asyncio
import getpass
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypedDict, Unpack

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.backends.local.backend import LocalBackend
from skillway.common.confidence import parse_confidence
from skillway.common.durations import parse_duration
from skillway.common.errors import SkillError, UsageError, find_closest_name, suggest_name
from skillway.common.logs import logger
from skillway.common.spans import get_otlp_endpoint, get_tracer
from skillway.common.status import RunStatus
from skillway.common.threads import EventLoopThread
from skillway.common.values import JsonObject, to_jsonable
from skillway.executor.attempt import SkillExecutor
from skillway.executor.circuit_breakers import CircuitBreakers
from skillway.executor.limits import ConcurrencyLimits
from skillway.executor.permissions import get_permissions
from skillway.executor.skill_pool import SkillPool
from skillway.interpreter.requests import Verdict
from skillway.language.findings import Finding, WorkflowError
from skillway.language.pinning import get_pinned_skill
from skillway.language.workflow import Workflow
from skillway.registry.launch import get_run_target, prepare_rerun, prepare_run
from skillway.registry.project import Project, Target
from skillway.runs.authorization import Action, Principal, RunScope, authorize
from skillway.runs.backend import Backend, Launch, WorkerConfig
from skillway.runs.decisions import OperatorDecision
from skillway.runs.events import Event
from skillway.runs.ports import ListenerFactory, RunListener
from skillway.runs.result import RESULT_FIELDS, Result
from skillway.settings.model import Settings
from skillway.storage.audit import AuditEntry, create_entry
from skillway.storage.locks import OwnerLocks
from skillway.storage.records import RunRecord
from skillway.storage.runs import RunFilter
from skillway.storage.store import Store

if TYPE_CHECKING:
    from skillway.observability.diagram import Diagram
    from skillway.observability.doctor import Check
    from skillway.observability.stats import SkillStats
    from skillway.registry.catalogue import CatalogueSearch
    from skillway.registry.export.writer import Exported
    from skillway.testing.drill import DrillRow
    from skillway.testing.exporting import ExportedCase
    from skillway.testing.report import TestReport
    from skillway.testing.runner import TestRunner

Accept: TypeAlias = str | float
Inputs: TypeAlias = Mapping[str, Any] | None


class RunOptions(TypedDict, total=False):
    #: The minimum confidence at which a degraded run's outputs can be read. Default: `full`.
    accept: Accept
    #: Default: the user who runs this program, trusted.
    caller: Caller | None
    #: If a run already has this id, its result is returned and nothing starts.
    run_id: str | None
    #: The error code to inject into each of these steps.
    fail: Mapping[str, str] | None
    #: An id that the run and its log records carry.
    conversation: str | None
    #: The results that the inputs came from. The run inherits their confidence and their files.
    fed_by: Sequence[Result]


class Engine:
    """Checks and runs a project's skills and workflows. Any thread or event loop may use it.

    Args:
        project: The project's directory. Default: the current one, unless `skills` is given.
        skills: Additional skills. Without `project`, the engine has only these.
        durable: If false, nothing is written to the project and no run outlives the engine.
    """

    def __init__(
        self,
        project: str | os.PathLike[str] | None = None,
        *,
        skills: Iterable[Any] | None = None,
        durable: bool = True,
    ) -> None:
        if not (
            isinstance(project, str | os.PathLike | None) and isinstance(skills, Iterable | None)
        ):
            raise UsageError('write Engine("a directory"), or Engine(skills=[one, another])')
        self.directory = directory = Path(project or ".").expanduser().resolve()
        if not directory.is_dir():
            raise UsageError(f"there is no project folder {directory}", "FILE_NOT_FOUND")
        has_files = project is not None or skills is None
        self._project = Project(directory, skills or (), has_files=has_files, durable=durable)
        self._project.on_reload = lambda replaced: self._loop.submit(self._retire_skills(replaced))
        self._registry, get_settings = self._project.registry, self._project.get_settings
        self._loop = EventLoopThread()
        self._executor = SkillExecutor(
            SkillPool(self._registry.get_declaration, get_settings, self._loop.thread_pool),
            ConcurrencyLimits(self.settings.limits),
            CircuitBreakers(get_settings),
        )
        #: The project's own store, which holds conversations and schedules on every backend.
        self.store = Store(directory / ".skillway" if durable else None)
        self._backend = self._create_backend(durable)
        if endpoint := get_otlp_endpoint(self.environment):
            from skillway.observability.tracing import start_exporting

            start_exporting(endpoint, self.environment)

    def _create_backend(self, durable: bool) -> Backend:
        if durable and self.settings.temporal:
            if not (find_spec("temporalio") and find_spec("fsspec")):
                message = 'Temporal is set; run: pip install "skillway[temporal]"'
                raise UsageError(message, "NOT_CONFIGURED")
            from skillway.backends.temporal.backend import TemporalBackend

            try:
                return TemporalBackend(self._loop, self._executor, self._project.get_settings)
            except SkillError as error:
                raise UsageError(error.message, error.code) from None
        if durable:
            backend_type, locks = LocalBackend, OwnerLocks(self.directory / ".skillway")
        else:
            from skillway.backends.memory.backend import MemoryBackend

            backend_type, locks = MemoryBackend, None
        backend = backend_type(self.store, locks, self._executor, self._project.restore_launch)
        backend.listener_factories.append(_create_trace)
        return backend

    @property
    def settings(self) -> Settings:
        return self._project.get_settings()

    @property
    def environment(self) -> Mapping[str, str]:
        """The process's variables, then those of `.env`, then those that settings define."""
        return self.settings.environment

    @cached_property
    def _user(self) -> Caller:
        try:
            return Caller(getpass.getuser(), trusted=True)
        except (KeyError, OSError):
            return Caller("local", trusted=True)

    def mask(self, text: str) -> str:
        """Replace every known secret in `text` by `***`."""
        return self.settings.secrets.mask(text)

    def get_principal(self, caller: Caller) -> Principal:
        return Principal(caller, get_permissions(self.settings, caller))

    def add_listener(self, factory: ListenerFactory) -> None:
        """Observe each run that this engine starts or resumes from now on."""
        self._backend.listener_factories.append(factory)

    # Starting runs.

    def run(self, target: Target, inputs: Inputs = None, **options: Unpack[RunOptions]) -> Result:
        """Run a skill or a workflow, by name or `Path`, until it ends or waits for a person.

        Raises UsageError, before any step runs, if the call or the workflow is invalid.
        """
        accept, launch = self._prepare_run(target, inputs, options)
        future = self._start_run(launch, persist=options.get("run_id") is not None)
        return self._wait_for_result(launch.run.id, future).with_accept(accept)

    async def arun(
        self, target: Target, inputs: Inputs = None, **options: Unpack[RunOptions]
    ) -> Result:
        """As `run`. Cancelling the task cancels the run, which then unwinds."""
        accept, launch = self._prepare_run(target, inputs, options)
        future = self._start_run(launch, persist=options.get("run_id") is not None)
        try:
            return (await asyncio.shield(asyncio.wrap_future(future))).with_accept(accept)
        except asyncio.CancelledError:
            self.request_cancel(launch.run.id)
            await asyncio.wait([asyncio.wrap_future(future)])
            raise

    async def astart(
        self, target: Target, inputs: Inputs = None, **options: Unpack[RunOptions]
    ) -> Result:
        """Start a run in the background. Once this returns, a crash cannot lose it."""
        accept, launch = self._prepare_run(target, inputs, options)
        launch.run.is_unattended = True
        future = asyncio.wrap_future(self._start_run(launch, persist=True))
        return (await asyncio.shield(future)).with_accept(accept)

    async def ajoin(self, run_id: str, *, accept: Accept = "full") -> Result:
        """A run's result, once it has ended, waits for a person or is interrupted."""
        result = await asyncio.wrap_future(self._loop.submit(self._backend.join_run(run_id)))
        return result.with_accept(_parse_accept(accept))

    def dry_run(
        self, target: Target, inputs: Inputs = None, **options: Unpack[RunOptions]
    ) -> Result:
        """Check arguments, permissions, secrets and dependencies, and call no skill.

        Raises UsageError for what would stop the run. Avoidable errors are in `notes`.
        """
        from skillway.registry.dry_run import check_launch

        _, launch = self._prepare_run(target, inputs, options)
        return check_launch(launch, self.store.artifacts, self._registry.get_declaration)

    def rerun(
        self,
        run_id: str,
        inputs: Inputs = None,
        *,
        from_step: str | None = None,
        accept: Accept = "full",
    ) -> Result:
        """Start a new run of the current workflow, reusing calls whose arguments are unchanged.

        Args:
            inputs: The inputs to change.
            from_step: A top-level step to run again in any case, with its dependents.
        """
        minimum, backend = _parse_accept(accept), self._backend
        project, original = self._project.take_snapshot(), backend.get_run(run_id)
        new_id = backend.allocate_rerun_id(original.family or run_id)
        launch = prepare_rerun(project, backend.store, original, new_id, inputs or {}, from_step)
        self._loop.run_blocking(backend.supersede_run(run_id, launch))
        future = self._start_run(launch, persist=True)
        return self._wait_for_result(launch.run.id, future).with_accept(minimum)

    def _prepare_run(
        self, target: Target, inputs: Inputs, options: RunOptions
    ) -> tuple[float, Launch]:
        for name in options.keys() - RunOptions.__annotations__.keys():
            match = find_closest_name(name, RunOptions.__annotations__)
            hint = f'did you mean "{match}"?' if match else f'inputs go in a dict: {{"{name}": …}}'
            raise TypeError(f'there is no option "{name}"; {hint}')
        accept = _parse_accept(options.get("accept", "full"))
        project, caller = self._project.take_snapshot(), options.get("caller") or self._user
        artifacts, fed_by = self.store.artifacts, options.get("fed_by", ())
        request = options.get("run_id"), options.get("fail"), options.get("conversation"), fed_by
        try:
            launch = prepare_run(project, artifacts, target, inputs, caller, *request)
        except UsageError as error:
            self._audit_refusal(error, caller, getattr(target, "name", str(target)))
            raise
        return accept, launch

    def _start_run(self, launch: Launch, *, persist: bool) -> Future[Result]:
        return self._loop.submit(self._backend.start_run(launch, persist=persist))

    def _wait_for_result(self, run_id: str, future: Future[Result]) -> Result:
        try:
            return self._loop.wait_for(future)
        except KeyboardInterrupt:
            self.request_cancel(run_id)
            future.result()
            raise

    # Continuing and ending runs.

    def resume(
        self,
        run_id: str,
        *,
        done: Mapping[str, Any] | Iterable[str] | str = (),
        failed: Iterable[str] | str = (),
        repeat: Iterable[str] | str = (),
        by: Caller | None = None,
        accept: Accept = "full",
        wait: bool = True,
    ) -> Result:
        """Continue a run that was interrupted or is waiting. An ended run is only reported.

        Args:
            done: The steps of unknown outcome that took effect; as a mapping, with their outputs.
            failed: Those that did not take effect.
            repeat: Those to call again.
            wait: If false, return once the decisions are recorded.
        """
        decisions: list[tuple[Verdict, str, Any]] = []
        steps_by_verdict = {Verdict.DONE: done, Verdict.FAILED: failed, Verdict.REPEAT: repeat}
        for verdict, steps in steps_by_verdict.items():
            for step in [steps] if isinstance(steps, str) else steps:
                output = to_jsonable(steps[step]) if isinstance(steps, Mapping) else None
                decisions.append((verdict, step, output))
        if by and not decisions:
            authorize(self.get_principal(by), Action.MANAGE, RunScope(self.get_caller(run_id)))
        return self._resume_run(run_id, decisions, by, accept, wait)

    def approve(
        self,
        run_id: str,
        step: str,
        *,
        deny: bool = False,
        by: Caller | None = None,
        accept: Accept = "full",
        wait: bool = True,
    ) -> Result:
        """Approve or deny a step that waits for approval, and continue the run."""
        verdict = Verdict.DENY if deny else Verdict.APPROVE
        return self._resume_run(run_id, [(verdict, step, None)], by, accept, wait)

    def cancel(self, run_id: str, *, by: Caller | None = None, wait: bool = True) -> Result:
        """Cancel a run, whichever process owns it, and wait until it has unwound."""
        return self._resume_run(run_id, [(Verdict.CANCEL, "", None)], by, "full", wait)

    def request_cancel(self, run_id: str | None = None) -> None:
        """Start to cancel one of this engine's active runs, or all of them, without waiting."""
        decision = OperatorDecision(Verdict.CANCEL, "", Principal(self._user))
        self._loop.submit(self._backend.cancel_active_runs(run_id, decision))

    def resume_interrupted(self) -> list[str]:
        """Resume each interrupted run that no caller was awaiting, and return their ids."""
        run_filter, resumed = RunFilter(status=RunStatus.RUNNING, is_unattended=True), []
        for run in list(self._backend.store.runs.list_runs(run_filter))[::-1]:
            try:
                if not self._backend.is_running(run):
                    resumed.append(self.resume(run.id, wait=False).run_id)
            except UsageError as error:
                logger.warning("%s", error.message, extra={"run_id": run.id})
        return resumed

    def start_timers(self) -> None:
        """Until the engine closes, continue each waiting run whose deadline passes."""
        self._loop.submit(self._backend.start_timers())

    def _resume_run(
        self,
        run_id: str,
        verdicts: list[tuple[Verdict, str, Any]],
        by: Caller | None,
        accept: Accept,
        wait: bool,
    ) -> Result:
        self._project.take_snapshot()
        minimum, principal = _parse_accept(accept), self.get_principal(by or self._user)
        decisions = [
            OperatorDecision(kind, step, principal, value) for kind, step, value in verdicts
        ]
        future = self._loop.submit(self._backend.resume_run(run_id, decisions, wait=wait))
        try:
            return self._wait_for_result(run_id, future).with_accept(minimum)
        except UsageError as error:
            for verdict, step, _ in verdicts[:1]:
                self._audit_refusal(error, principal.caller, str(verdict), run_id=run_id, step=step)
            raise

    def _audit_refusal(self, error: UsageError, by: Caller, what: str, **location: str) -> None:
        if error.code == "PERMISSION_DENIED":
            fields = {"reason": error.message, **location}
            entry = create_entry(time.time(), by.id, "refusal", what, error.code, **fields)
            self._backend.audit.add_entry(entry)

    # Reading runs.

    def result(self, run_id: str, *, accept: Accept = "full") -> Result:
        result = self._backend.get_result(self._backend.get_run(run_id))
        return result.with_accept(_parse_accept(accept))

    def runs(
        self,
        *,
        name: str | None = None,
        status: str | None = None,
        caller: str | None = None,
        since: str | float | None = None,
        before: str | None = None,
        limit: int | None = 1000,
        accept: Accept = "full",
    ) -> list[Result]:
        """Stored runs, newest first. `since` is a duration, such as `2h`; `before` a run's id."""
        if status not in (None, *RunStatus):
            raise UsageError(f'there is no status "{status}"{suggest_name(str(status), RunStatus)}')
        # An interrupted run is stored as running.
        is_derived = status in (RunStatus.RUNNING, RunStatus.INTERRUPTED)
        stored = RunStatus.RUNNING if is_derived else RunStatus(status) if status else None
        run_filter = RunFilter(
            None, name, stored, caller, started_since=_parse_since(since), before=before
        )
        runs = self._backend.list_runs(run_filter, None if is_derived else limit)
        results = (self._backend.get_result(run, is_lazy=True) for run in runs)
        minimum, matches = _parse_accept(accept), (r for r in results if status in (None, r.status))
        return [result.with_accept(minimum) for result in islice(matches, limit)]

    def list_active_runs(self) -> list[str]:
        """The ids of the runs that this engine started or resumed, and that have not stopped."""
        return self._backend.list_active_run_ids()

    def progress(self, run_id: str | None = None) -> dict[str, dict[str, JsonObject]]:
        """The state of the top-level steps of each active run, or only of `run_id`."""
        run_ids = self.list_active_runs() if run_id is None else [run_id]
        progress = {active_id: self._backend.get_progress(active_id) for active_id in run_ids}
        return {active_id: steps for active_id, steps in progress.items() if steps is not None}

    def timeline(self, run_id: str, *, after: int = 0) -> Iterator[JsonObject]:
        """A run's calls, branches, questions and decisions in order, less the first `after`."""
        return self._backend.read_timeline(self._backend.get_run(run_id, with_events=True), after)

    def read_events(self, run_id: str) -> Iterator[Event]:
        return self._backend.read_events(self._backend.get_run(run_id, with_events=True))

    def get_caller(self, run_id: str) -> Caller:
        return self._backend.get_cached_run(run_id).caller

    def get_target(self, run_id: str) -> Target:
        """The name, file or workflow text that a run was started with."""
        return get_run_target(self._backend.store, self._backend.get_cached_run(run_id))

    def get_inputs(self, run_id: str) -> JsonObject:
        """A run's inputs, including defaults, with `***` for each secret."""
        inputs = self._backend.get_cached_run(run_id).request.inputs
        return dict(self.settings.secrets.mask_data(inputs.mask_placeholders(inputs.values)))

    def fetch_file(self, run_id: str, path: str | Path) -> Path:
        """An artifact of a run, or a file that it wrote under `output/`. Raises UsageError."""
        run = self._backend.get_run(run_id, with_events=True)
        resolved = None if "\0" in str(path) else (self.directory / path).resolve()
        if not (file := resolved and self._backend.fetch_file(run, resolved, self.directory)):
            raise UsageError(f'run {run_id} has no file "{path}"', "FILE_NOT_FOUND")
        return file

    def audit(
        self,
        *,
        who: str | None = None,
        action: str | None = None,
        what: str | None = None,
        run_id: str | None = None,
        since: str | float | None = None,
        limit: int = 1000,
    ) -> list[AuditEntry]:
        """Runs, calls, refusals, decisions and switches, newest first. `prune` retains them."""
        from skillway.observability.audit import read_audit_trail

        fields = {"who": who, "action": action, "what": what, "run_id": run_id}
        return read_audit_trail(self._backend, _parse_since(since) or 0, limit, **fields)

    def stats(self, since: str | float | None = None) -> list[SkillStats]:
        """Call statistics for each version of each skill, from the stored runs."""
        from skillway.observability.stats import compute_stats

        return compute_stats(self._backend, _parse_since(since) or 0)

    def prune(self, older_than: str | float = "30d", *, keep: int = 0) -> list[str]:
        """Delete ended runs and their files, except the newest `keep`, and return their ids."""
        from skillway.observability.audit import list_run_entries

        run_ids = self._backend.list_expired_run_ids(_parse_seconds(older_than), keep)
        self._backend.delete_runs(run_ids, partial(list_run_entries, self._backend))
        return run_ids

    # Inspecting skills and workflows.

    def check(self, target: Target | None = None) -> list[Finding]:
        """The findings in one workflow or, without `target`, in all of the project's files."""
        from skillway.registry.versions import check_versions, find_breaking_changes

        project, registry = self._project.take_snapshot(), self._registry
        if target is None:
            signatures, findings = registry.load_all(project_only=True)
            version_findings = check_versions(signatures, registry, project.settings)
            return list(dict.fromkeys(findings + version_findings))
        try:
            resolved = project.resolve_target(target, self._user)
        except WorkflowError as error:
            return error.findings
        name = (resolved.signature if isinstance(resolved, Workflow) else resolved).name
        warnings = resolved.warnings if isinstance(resolved, Workflow) else ()
        return [*warnings, *find_breaking_changes(registry.list_versions(name), registry)]

    def check_descriptions(self, target: Target | None = None) -> list[Finding]:
        """The descriptions, of `target` or of the project's names, that could mislead a model."""
        from skillway.registry.descriptions import check_descriptions

        registry = self._registry
        checked = [self.signature(target)] if target else registry.load_all(project_only=True)[0]
        return check_descriptions(checked, self.catalogue(), registry.get_location)

    def list_load_errors(self) -> list[Finding]:
        """The errors that exclude skills and workflows from the catalogue."""
        return self._registry.get_listing().errors

    def signature(self, target: Target, caller: Caller | None = None) -> Signature:
        """The signature of the version that `caller` would get."""
        return self._project.take_snapshot().get_signature(target, caller or self._user)

    def catalogue(
        self, caller: Caller | None = None, *, conversation: str | None = None
    ) -> list[Signature]:
        """Each skill and workflow that `caller` may run, in the version that it would get."""
        from skillway.registry.catalogue import Catalogue

        project = self._project.take_snapshot()
        return Catalogue(project, caller or self._user, conversation).list_signatures()

    @cached_property
    def _search(self) -> CatalogueSearch:
        from skillway.registry.catalogue import CatalogueSearch

        return CatalogueSearch(self.store.create_directory)

    def find(
        self, query: str, limit: int = 5, *, domain: str | None = None, caller: Caller | None = None
    ) -> list[Signature]:
        """The skills and workflows that best match `query`. It uses no language model."""
        project = self._project.take_snapshot()
        return self._search.find_signatures(project, caller or self._user, query, limit, domain)

    def schema(self, of: str = "workflows") -> JsonObject:
        """A JSON Schema for editors, of this project's `workflows`, test `cases` or `settings`."""
        from skillway.language import editor_schemas as schemas
        from skillway.settings.schema import build_settings_schema

        if of not in schemas.KINDS:
            raise UsageError(f'there is no schema of "{of}"{suggest_name(of, schemas.KINDS)}')
        if of == "workflows":
            return schemas.DRAFT | schemas.build_workflow_schema(self._registry.load_all()[0])
        if of == "cases":
            return schemas.DRAFT | schemas.build_case_schema(RESULT_FIELDS, map(str, RunStatus))
        return schemas.DRAFT | build_settings_schema()

    def export(
        self, target: Target, folder: str | Path, *, link: bool = False, replace: bool = False
    ) -> Exported:
        """Write a workflow as an Agent Skills directory inside `folder`."""
        from skillway.registry.export.writer import export_workflow

        project = self._project.take_snapshot()
        resolved, settings = project.resolve_target(target, self._user), project.settings
        return export_workflow(
            resolved, self._registry, settings, Path(folder), link=link, replace=replace
        )

    def tool_schemas(self, caller: Caller | None = None) -> list[JsonObject]:
        """What `caller` may run, as Chat Completions `tools`. Default: an untrusted caller."""
        from skillway.registry.tools import MODEL_CALLER, build_tool_schema

        return list(map(build_tool_schema, self.catalogue(caller or MODEL_CALLER)))

    def call_tool(
        self, name: str, arguments: Mapping[str, Any] | str | None, caller: Caller | None = None
    ) -> JsonObject:
        """Run a model's tool call. The result is JSON, even if the call is invalid."""
        from skillway.registry.tools import MODEL_CALLER, call_tool

        run = partial(self.run, caller=(caller := caller or MODEL_CALLER))
        return call_tool(name, arguments, self.catalogue(caller), run, self.mask)

    # Drills, tests and diagrams.

    def drill(self, target: Target) -> list[DrillRow]:
        """The effect of each step's failure on the result. It needs no inputs or skill calls."""
        from skillway.testing.drill import Drill

        project = self._project.take_snapshot()
        workflow = project.get_workflow(target, self._user)
        return Drill(workflow, project.settings, self._executor, self.store.artifacts).list_rows()

    def _create_test_runner(self) -> TestRunner:
        from skillway.testing.runner import TestRunner

        return TestRunner(self._project.take_snapshot(), self._executor, self._user, self._loop)

    def test(self, target: str | Path | None = None) -> TestReport:
        """Run the cases of a name or a file or, without `target`, all of the project's."""
        return self._create_test_runner().run_tests(target)

    def export_case(self, run_id: str) -> ExportedCase:
        """A run as a test case, with secrets and personal details masked."""
        from skillway.testing.exporting import export_case

        run, runner = self._backend.get_run(run_id, with_events=True), self._create_test_runner()
        result, events = self._backend.get_result(run), self._backend.read_events(run)
        return export_case(runner, run, self.get_target(run_id), result, events)

    def graph(self, target: Target | None = None, *, run: str | None = None) -> Diagram:
        """The diagram of a workflow or, given the id `run`, of that run with its statuses."""
        from skillway.observability.diagram import Diagram
        from skillway.observability.diagram.model import apply_statuses, build_sections

        project, backend = self._project.take_snapshot(), self._backend
        if run is None:
            if target is None:
                raise UsageError("name a workflow, or a run")
            workflow = project.get_workflow(target, self._user)
            return Diagram(workflow.signature.name, build_sections(workflow))
        result = backend.get_result(record := backend.get_run(run, with_events=True), is_lazy=True)
        if target is not None and (name := self.signature(target).name) != result.name:
            raise UsageError(f'run {run} is of "{result.name}", not "{name}"; leave the name out')
        launch = self._project.restore_launch(record, backend.store.runs.get_plan(record))
        sections = build_sections(launch.workflow)
        apply_statuses(sections, backend.load_view(record, result.summary.status), result)
        tag = f", {result.tag} confidence" if result.notice else ""
        return Diagram(result.name, sections, result.status + tag)

    # Operating.

    def doctor(self) -> list[Check]:
        """Run the health checks, and find the missing extras, programs and settings."""
        from skillway.observability.doctor import Doctor

        findings = self.check()
        doctor = Doctor(self._project.take_snapshot(), self._executor, self._backend)
        checks = doctor.run_static_checks(findings)
        checks += self._loop.run_blocking(doctor.run_live_checks(self._user))
        checks += doctor.list_disabled()
        return [replace(check, message=self.mask(check.message)) for check in checks]

    def down(self) -> dict[str, str]:
        """The skills whose circuit breakers are open in this engine, each with the reason."""
        return self._executor.breakers.list_open_circuits()

    def disable(self, name: str | None = None, *, domain: str | None = None) -> None:
        """Disable a skill, a workflow or a domain for new runs in every engine of the project."""
        subject = self._project.set_disabled(name, domain, self._user, disabled=True)
        self._audit_switch(subject, "disabled")

    def enable(self, name: str | None = None, *, domain: str | None = None) -> None:
        subject = self._project.set_disabled(name, domain, self._user, disabled=False)
        self._audit_switch(subject, "enabled")

    def list_disabled(self) -> dict[str, list[str]]:
        switches = self._project.take_snapshot().switches
        return {"names": list(switches.names), "domains": list(switches.domains)}

    def reload(self) -> None:
        """Make every engine of the project read its skills and settings again.

        Active runs keep the skills and settings that they started with. Raises WorkflowError, and
        keeps the current skills, if a file that worked is now broken.
        """
        self._project.reload()
        self._audit_switch(None, "reloaded")

    def _audit_switch(self, subject: str | None, outcome: str) -> None:
        entry = create_entry(time.time(), self._user.id, "switch", subject, outcome)
        self._backend.audit.add_entry(entry)

    async def _retire_skills(self, signatures: list[Signature]) -> None:
        await self._backend.await_active_runs()
        for signature in signatures:
            self._executor.breakers.reset_skill(signature)
        await self._executor.skills.shut_down_skills(signatures)

    def run_worker(
        self,
        *,
        weights: Collection[str] = (),
        domains: Collection[str] = (),
        without_domains: Collection[str] = (),
        on_ready: Callable[[Collection[Signature]], object] = id,
    ) -> None:
        """Be a Temporal worker for the skills that pass all filters, until Ctrl-C or `close`."""
        from skillway.registry.catalogue import filter_skills

        reload_token = None

        def poll_skills() -> list[Signature] | None:
            nonlocal reload_token
            if reload_token == (reload_token := self._project.take_snapshot().switches.reloaded):
                return None
            return filter_skills(self._registry.load_all()[0], weights, domains, without_domains)

        get_signature = partial(get_pinned_skill, catalogue=self._registry)
        self._backend.serve_worker(WorkerConfig(get_signature, poll_skills, on_ready))

    def close(self) -> None:
        """Shut down skills and shared resources. An active run is left to be resumed."""
        try:
            self._loop.close(self._shut_down)
        finally:
            self._backend.close()
            self.store.database.close()
            self._registry.close()

    async def _shut_down(self) -> None:
        await self._backend.stop_runs()
        self._executor.breakers.stop_health_checks()
        await self._executor.skills.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)


def _create_trace(run: RunRecord) -> RunListener | None:
    if (tracer := get_tracer()) is None:
        return None
    from skillway.observability.tracing import RunTrace

    return RunTrace(tracer, run)


def _parse_accept(accept: Accept) -> float:
    try:
        return parse_confidence(accept)
    except ValueError as error:
        raise UsageError(f"accept: {error}") from None


def _parse_seconds(duration: str | float) -> float:
    try:
        return parse_duration(duration)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _parse_since(duration: str | float | None) -> float | None:
    """The Unix time that lies `duration` in the past."""
    return None if duration is None else time.time() - _parse_seconds(duration)
