"""Running a model's calls through the executor, as an untrusted caller."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from skillway.agent.history import truncate_json
from skillway.agent.tool_selection import RESULT_BUDGET, build_rejection
from skillway.agent.toolset import FIND_TOOL, Decision, Toolset
from skillway.agent.transcript import Outcome, Transcript
from skillway.common.errors import SkillError, UsageError
from skillway.common.values import JsonObject
from skillway.models.model import ToolCall
from skillway.runs.result import Result

if TYPE_CHECKING:
    from skillway.engine import Engine

#: Per turn.
MAX_CALLS = 32
#: The number of skills offered for an error message, such as an OCR skill after NEED_OCR.
RECOVERY_SKILL_COUNT = 2


@dataclass
class CallDispatcher:
    engine: Engine
    transcript: Transcript
    toolset: Toolset
    #: Takes a decision and the results whose confidence it inherits.
    run_decision: Callable[[Decision, list[Result]], Result]
    #: The untruncated results, by run id.
    _results: dict[str, Result] = field(default_factory=dict)

    def dispatch_calls(self, calls: Sequence[ToolCall]) -> None:
        """Run one turn's `calls` concurrently, and record their outcomes in order."""
        if len(calls) > MAX_CALLS:
            message = f"the model made {len(calls)} calls at once; the limit is {MAX_CALLS}"
            raise SkillError("TOO_LARGE", message)
        turn = len(self.transcript.events)
        fed_by = self.get_results([o for o in self.transcript.outcomes if o.succeeded])
        executed = [o for o in self.transcript.latest_outcomes if o.has_run and not o.failed]
        accepted: list[tuple[Outcome, Decision]] = []
        for call in calls:
            outcome = Outcome(call.id, turn, call.name, call.parse_arguments(), {})
            try:
                decision = self.toolset.parse_call(call)
            except SkillError as error:
                self.transcript.add_outcome(replace(outcome, report=build_rejection(error)))
                continue
            outcome = replace(outcome, skill=decision.skill or "", arguments=decision.arguments)
            if decision.skill == FIND_TOOL:
                report = self.toolset.handle_search(decision)
                self.transcript.add_outcome(replace(outcome, report=report))
            elif self._is_duplicate_effect(outcome, executed):
                note = "This same call was already made for this request, and is not made twice."
                self.transcript.add_outcome(replace(outcome, report={"note": note}))
            else:
                accepted.append((outcome, decision))
                executed.append(outcome)

        pool = ThreadPoolExecutor(MAX_CALLS)
        try:
            # A single call runs in this thread, so that Ctrl-C interrupts it.
            map_calls = pool.map if len(accepted) > 1 else map
            # Copy the context to each thread, since it carries the turn's tracing span.
            tasks = [(copy_context(), decision) for _, decision in accepted]
            reports = map_calls(lambda t: t[0].run(self._execute_call, t[1], fed_by), tasks)
            for (outcome, _), report in zip(accepted, reports, strict=True):
                self._record_outcome(replace(outcome, report=report))
        finally:
            pool.shutdown(wait=False)

    def _is_duplicate_effect(self, outcome: Outcome, executed: Sequence[Outcome]) -> bool:
        signature = self.toolset.allowed.get(outcome.skill)
        return (signature is None or signature.effect == "once") and any(
            (previous.skill, previous.arguments) == (outcome.skill, outcome.arguments)
            for previous in executed
        )

    def _execute_call(self, decision: Decision, fed_by: list[Result]) -> JsonObject:
        try:
            return self._build_report(self.run_decision(decision, fed_by))
        except (UsageError, SkillError) as error:
            return build_rejection(error)

    def _build_report(self, result: Result) -> JsonObject:
        self._results[result.run_id] = result
        report = result.to_dict()
        return report | {"outputs": truncate_json(report["outputs"], RESULT_BUDGET)}

    def _record_outcome(self, outcome: Outcome) -> None:
        self.transcript.add_outcome(outcome)
        if outcome.failed:
            query = f"{outcome.error['code']} {outcome.error['message']}"
            self.toolset.offer_matches(query, max_count=RECOVERY_SKILL_COUNT)

    def refresh_pending(self) -> None:
        """Update the outcomes of pending calls from the current results of their runs."""
        for outcome in self.transcript.outcomes:
            if outcome.is_pending:
                # If the run has been deleted, the outcome retains its last recorded report.
                with suppress(UsageError):
                    report = self._build_report(self.engine.result(outcome.report["run_id"]))
                    if report != outcome.report:
                        self._record_outcome(replace(outcome, report=report))

    def get_results(self, outcomes: Sequence[Outcome]) -> list[Result]:
        reports = (outcome.report for outcome in outcomes if outcome.has_run)
        return [self._results.get(report["run_id"], Result.from_dict(report)) for report in reports]
