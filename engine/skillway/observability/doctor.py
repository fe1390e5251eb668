"""Checks that this machine can run a project, and suggests a fix for each failure."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.backends.memory.simulation import Simulation, create_temporary_artifacts
from skillway.common.errors import SkillError, SkillwayError, UsageError
from skillway.common.records import Record
from skillway.common.schemas import get_guard
from skillway.common.spans import get_otlp_endpoint, get_tracer
from skillway.common.status import RunStatus
from skillway.executor.attempt import SkillExecutor
from skillway.executor.preflight import check_installed
from skillway.interpreter.overrides import StepOverrides, StepPathMap
from skillway.language.findings import Finding
from skillway.language.workflow import Workflow
from skillway.observability.tracing import NOT_INSTALLED
from skillway.registry.launch import prepare_run
from skillway.registry.project import ProjectSnapshot
from skillway.runs.backend import Backend
from skillway.settings.model import SETTINGS_FILE
from skillway.storage.runs import RunFilter

Status: TypeAlias = Literal["ok", "note", "problem"]


@dataclass(frozen=True)
class Check(Record):
    subject: str
    #: `note` marks a missing dependency that the project's skills and workflows do not use.
    status: Status
    message: str


class Doctor:
    def __init__(self, project: ProjectSnapshot, executor: SkillExecutor, backend: Backend) -> None:
        self._project, self._executor, self._backend = project, executor, backend
        self._settings, registry = project.settings, project.registry
        self._signatures, self._findings = registry.load_all()
        resolved = [
            registry.resolve_target(s.reference) for s in registry.load_all(project_only=True)[0]
        ]
        self._workflows = [item for item in resolved if isinstance(item, Workflow)]
        self._required = {item for item in resolved if isinstance(item, Signature)}
        self._required.update(item for workflow in self._workflows for item in workflow.signatures)
        self._ready: list[Signature] = []

    def run_static_checks(self, findings: list[Finding]) -> list[Check]:
        """Run the checks that call no skill. `findings` are the checker's, for the project."""
        errors = [f for f in dict.fromkeys(findings + self._findings) if f.severity == "error"]
        file_checks = [Check(f.file, "problem", f"line {f.line}: {f.message}") for f in errors]
        summary = f"{len(self._signatures)} skills and workflows, with no errors"
        return [
            *(file_checks or [Check("files", "ok", summary)]),
            self._check_store(),
            *self._check_settings(),
            *self._check_skills(),
        ]

    async def run_live_checks(self, caller: Caller) -> list[Check]:
        """Run the skills' health checks, query each database, and look for workers."""
        stateful = [s for s in self._ready if self._executor.skills.get_invoker(s).has_state]
        pending = list(map(self._check_health, stateful))
        pending += [self._check_database(name, caller) for name in self._settings.databases]
        checks = list(await asyncio.gather(*pending))
        for name, reason in self._executor.breakers.list_open_circuits().items():
            checks.append(Check(name, "problem", f"it is not called: {reason}"))
        try:
            message = await self._backend.check_workers(self._required)
        except SkillwayError as error:
            message = str(error)
        if message is not None:
            checks.append(
                Check("temporal", "problem" if message else "ok", message or "it has workers")
            )
        return checks

    def list_disabled(self) -> Iterator[Check]:
        for kind, flag in (("names", ""), ("domains", "--domain ")):
            for name in self._project.switches[kind]:
                yield Check(
                    name, "note", f'it is disabled; "skillway enable {flag}{name}" undoes that'
                )

    def _check_store(self) -> Check:
        if not (store := self._backend.store).database.exists:
            return Check("store", "ok", "no run is stored yet")
        try:
            with store.transaction():
                running = list(store.runs.list_runs(RunFilter(status=RunStatus.RUNNING)))
        except SkillwayError as error:
            return Check("store", "problem", str(error))
        if count := sum(not self._backend.is_running(run) for run in running):
            listing = '"skillway runs --status interrupted" lists them'
            return Check("store", "note", f"runs to resume or cancel: {count}; {listing}")
        return Check("store", "ok", "it can be read and written")

    def _check_settings(self) -> Iterator[Check]:
        settings, environment = self._settings, self._settings.environment
        for workflow in self._workflows:
            for name in workflow.secrets:
                yield from self._check_secret(workflow.signature.name, name)
            for name in dict.fromkeys(_iter_database_names(workflow)):
                if name not in settings.databases and not (settings.directory / name).exists():
                    hint = f'add it under "databases" in {SETTINGS_FILE}'
                    message = f'no database is called "{name}"; {hint}'
                    yield Check(workflow.signature.name, "problem", message)
        for section, name in settings.list_secret_names():
            yield from self._check_secret(f"{SETTINGS_FILE}: {section}", name)
        for role, config in settings.roles.items():
            for name in config.databases or ():
                if name not in settings.databases:
                    message = f'it names the database "{name}"; add that under "databases"'
                    yield Check(f"{SETTINGS_FILE}: roles.{role}", "problem", message)
        model = environment.get("SKILLWAY_MODEL")
        if model and (environment.get("OPENAI_BASE_URL") or environment.get("OPENAI_API_KEY")):
            yield Check("model", "ok", f"{model} is set")
        elif model:
            message = "set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server"
            yield Check("model", "problem", message)
        else:
            message = 'ask, chat and plan need one; set SKILLWAY_MODEL, or "model" in the settings'
            yield Check("model", "note", message)
        if get_otlp_endpoint(environment) and not get_tracer():
            yield Check("tracing", "problem", NOT_INSTALLED)

    def _check_secret(self, subject: str, name: str) -> Iterator[Check]:
        try:
            self._settings.secrets.get_value(name)
        except SkillError as error:
            yield Check(subject, "problem", error.message)

    def _check_skills(self) -> Iterator[Check]:
        """Yield one check per distinct error, naming all the skills that have it."""
        names_by_error: dict[tuple[Status, str], list[str]] = defaultdict(list)
        for signature in [s for s in self._signatures if s.kind == "skill"]:
            try:
                check_installed(self._settings, self._executor.skills.get_declaration(signature))
                self._ready.append(signature)
            except SkillError as error:
                message = error.message.removeprefix(f"{signature.name} ")
                names_by_error[self._get_severity(signature), message].append(signature.name)
        for (status, message), names in names_by_error.items():
            yield Check(", ".join(dict.fromkeys(names)), status, message)

    def _get_severity(self, signature: Signature) -> Status:
        return "problem" if signature in self._required else "note"

    async def _check_health(self, signature: Signature) -> Check:
        if error_message := await self._executor.skills.check_health(signature):
            return Check(signature.name, self._get_severity(signature), error_message)
        return Check(signature.name, "ok", "it is healthy")

    async def _check_database(self, name: str, caller: Caller) -> Check:
        subject, arguments = f"database {name}", {"database": name, "query": "SELECT 1"}
        try:
            with create_temporary_artifacts() as artifacts:
                launch = prepare_run(self._project, artifacts, "sql_query", arguments, caller)
                # Empty overrides let the query run even if `sql_query` is disabled.
                overrides = StepOverrides(StepPathMap({}))
                run = Simulation(launch, arguments, self._executor, artifacts, overrides=overrides)
                result = await run.run_with_calls()
        except UsageError as error:
            return Check(subject, "note", f"it was not tried: {error.message}")
        if result.error:
            return Check(subject, "problem", result.error.message)
        return Check(subject, "ok", "it responds")


def _iter_database_names(workflow: Workflow) -> Iterator[str]:
    for call in workflow.calls:
        for name in call.literal_parameters:
            if get_guard(call.signature.parameters.get(name, {})) == "database":
                value = call.arguments.fields[name].render({})
                yield from [value] if isinstance(value, str) and value.isidentifier() else []
