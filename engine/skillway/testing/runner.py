"""Discovering and running test case files."""

from __future__ import annotations

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.backends.memory.simulation import Simulation, create_temporary_artifacts
from skillway.common.errors import UsageError
from skillway.common.schemas import inline_references
from skillway.common.threads import EventLoopThread
from skillway.executor.attempt import SkillExecutor
from skillway.interpreter.fallbacks import get_branch_label
from skillway.interpreter.keys import parse_address
from skillway.interpreter.overrides import StepOverrides, StepPathMap
from skillway.interpreter.sites import iter_sites
from skillway.language.findings import Source
from skillway.language.reading.values import read_literal
from skillway.language.workflow import Workflow
from skillway.registry.discovery import CASE_SUFFIXES, find_bundled_directory, format_path
from skillway.registry.launch import prepare_run
from skillway.registry.project import ProjectSnapshot, Target
from skillway.registry.registry import get_signature
from skillway.registry.selectors import SelectorResolver
from skillway.runs.result import Result
from skillway.testing.cases import TestCase, TestCaseFile, find_case_files, read_cases
from skillway.testing.mocks import MockBuilder, MockResults
from skillway.testing.report import CaseResult, TestReport, find_mismatches

_CASE_DIRECTORIES = ("workflows", "skills", "tests")


@dataclass
class TestRunner:
    project: ProjectSnapshot
    executor: SkillExecutor
    caller: Caller
    loop: EventLoopThread

    def run_tests(self, target: str | Path | None) -> TestReport:
        """Raises UsageError, before any case runs, if a case file or its workflow is invalid."""
        files, report = self._find_case_files(target), TestReport()
        loaded = [(file, *self._load_case_file(file)) for file in files]
        coverage: dict[Source | None, set[str]] = defaultdict(set)
        for file, resolved, cases in loaded:
            covered = coverage[resolved.source if isinstance(resolved, Workflow) else None]
            signature = get_signature(resolved)
            report.cases += [self._evaluate_case(file, signature, case, covered) for case in cases]
        workflows = {item.source: item for _, item, _ in loaded if isinstance(item, Workflow)}
        for source, workflow in workflows.items():
            report.unreached += [
                {
                    "target": workflow.signature.name,
                    "branch": site.address,
                    "used": get_branch_label(site.branch),
                    "file": source.name,
                    "line": site.branch.location.line + 1,
                }
                for site in iter_sites(workflow, follow_calls=False)
                if site.branch and site.address not in coverage[source]
            ]
        return report

    def get_case_file_path(self, target: Target, name: str) -> Path:
        """Return the path of the project's case file for `target`. The file may not exist yet."""
        if isinstance(target, Path):
            return target.with_name(f"{target.stem}.test.yaml")
        with suppress(UsageError):
            signature = self.project.get_signature(name, self.caller)
            for file in self._filter_by_target(name, signature, self._list_project_files()):
                return file.path
        return self.project.settings.directory / "workflows" / f"{name}.test.yaml"

    def _list_project_files(self) -> list[TestCaseFile]:
        root = self.project.settings.directory
        return [file for name in _CASE_DIRECTORIES for file in find_case_files(root / name)]

    def _format_path(self, path: Path) -> str:
        return format_path(path, self.project.settings.directory)

    def _load_case_file(self, file: TestCaseFile) -> tuple[Signature | Workflow, list[TestCase]]:
        path = self._format_path(file.path)
        cases = read_cases(Source.read(file.path, path))
        try:
            return self.project.resolve_target(file.target, self.caller), cases
        except UsageError as error:
            if error.code != "NOT_FOUND":
                raise
            message = f"{path} must be named after its skill or workflow: {error.message}"
            raise UsageError(message, error.code) from None

    def _find_case_files(self, target: str | Path | None) -> list[TestCaseFile]:
        project_files = self._list_project_files()
        if target is None:
            files, name = project_files, "NAME"
        elif isinstance(target, Path) or target.endswith((".yaml", ".yml")):
            path = self.project.locate_file(target)
            name = path.stem.removesuffix(".test")
            if path.name.endswith(CASE_SUFFIXES):
                files = [TestCaseFile.from_path(path)]
            else:
                files = [file for file in find_case_files(path.parent) if file.target == path]
        else:
            signature = self.project.get_signature(target, self.caller)
            name, files = signature.name, self._filter_by_target(target, signature, project_files)
            if not files and (directory := find_bundled_directory()):
                files = self._filter_by_target(target, signature, find_case_files(directory))
        if not files:
            raise UsageError(
                f"there are no test cases; write them in workflows/{name}.test.yaml, or make "
                'one from a run with "skillway runs export RUN --save"',
                "NOT_FOUND",
            )
        return files

    def _filter_by_target(
        self, target: str, signature: Signature, files: list[TestCaseFile]
    ) -> list[TestCaseFile]:
        """Select the `files` that test `target`. One next to a workflow file tests only that."""
        matches = []
        for file in files:
            if file.target == signature.name:
                matches.append(TestCaseFile(file.path, target))
            elif isinstance(file.target, Path):
                try:
                    candidate = self.project.get_signature(file.target, self.caller)
                except UsageError:
                    continue
                has_version = "@" not in target or candidate.version == signature.version
                if candidate.name == signature.name and has_version:
                    is_project_file = file.path.is_relative_to(self.project.settings.directory)
                    # A project workflow overrides the bundled one, so bundled cases run against it.
                    matches.append(file if is_project_file else TestCaseFile(file.path, target))
        return matches

    def _evaluate_case(
        self, file: TestCaseFile, signature: Signature, case: TestCase, covered: set[str]
    ) -> CaseResult:
        start_time = time.perf_counter()
        try:
            result, errors = self.run_case(file.target, signature, case, covered)
            code = result.error.code if result.error else "MISMATCH"
            if errors and (error := result.error):
                errors.append(f"the run failed at {error}")
        except UsageError as error:
            code, errors = error.code, [self.project.settings.secrets.mask(error.message)]
        seconds, path = round(time.perf_counter() - start_time, 4), self._format_path(file.path)
        error_code = code if errors else None
        return CaseResult(
            signature.name, case.name, path, case.line, not errors, error_code, errors, seconds
        )

    def run_case(
        self, target: Target, signature: Signature, case: TestCase, covered: set[str]
    ) -> tuple[Result, list[str]]:
        """Return the run's result and its mismatches. Adds the attempted branches to `covered`."""
        inputs = read_literal(case.inputs, {"properties": signature.parameters})
        output_schema = inline_references(signature.output_schema)
        expected = read_literal(case.expect, {"properties": {"outputs": output_schema}})
        with create_temporary_artifacts() as artifacts:
            launch = prepare_run(self.project, artifacts, target, inputs, self.caller)
            request, settings = launch.run.request, launch.settings
            request.started_at = case.started_at or request.started_at
            resolver = SelectorResolver(launch.workflow)
            resolve = resolver.resolve_selector
            nodes = {resolve(name, "mock"): node for name, node in case.mock.items()}
            builder, outputs = MockBuilder(settings.directory, artifacts.root), dict[str, Any]()
            for selector, node in nodes.items():
                outputs |= builder.build_outputs(selector, node, resolver.get_sites(selector))
            faults = StepPathMap(resolver.resolve_faults(case.fail))
            confidences = {resolve(name, "degrade"): value for name, value in case.degrade.items()}
            for selector in confidences:
                if parse_address(selector) not in map(parse_address, nodes):
                    message = f'"degrade" requires a mock; add one for "{selector}"'
                    raise UsageError(message, "MOCK_NEEDED")
            approves = expected.get("status") != "waiting"
            mocks = MockResults(StepPathMap(outputs), StepPathMap(confidences), approves)
            inputs = request.inputs.reveal_values(settings.secrets, launch.run.passwords)
            overrides = StepOverrides(faults, mocks.outputs)
            simulation = Simulation(launch, inputs, self.executor, artifacts, mocks, overrides)
            result = self.loop.run_blocking(simulation.run_with_calls())
        covered.update(simulation.driver.view.branches)
        return result, list(find_mismatches(expected, result.to_dict()))
