"""One execution of a plan, advanced by its host."""

from __future__ import annotations

from skillway.common.status import RunStatus
from skillway.common.values import JsonObject
from skillway.interpreter.fallbacks import run_with_fallback
from skillway.interpreter.frame import Frame, RunState
from skillway.interpreter.groups import run_group
from skillway.interpreter.keys import ROOT_KEY, StepKey
from skillway.interpreter.overrides import StepOverrides
from skillway.interpreter.provenance import Provenance, join_provenances
from skillway.interpreter.requests import Host, RequestResult
from skillway.interpreter.scheduler import Scheduler, Scope
from skillway.interpreter.state import Cancelled, StepError, StepResult
from skillway.interpreter.undo_log import UndoLog
from skillway.language.workflow import Workflow


class Execution:
    """Each method returns when all work has finished or is blocked on the host."""

    def __init__(
        self,
        workflow: Workflow,
        host: Host,
        *,
        inputs: JsonObject,
        run: dict[str, str],
        now: float,
        overrides: StepOverrides | None,
        provenance: Provenance,
    ) -> None:
        """`run` is the value of `run` in expressions; `provenance` is that of `inputs`."""
        scheduler = self._scheduler = Scheduler(host, now)
        self.state = state = RunState(run["id"], scheduler, run_group, run_with_fallback, overrides)
        names, scope = {"inputs": inputs, "run": run}, Scope(scheduler, None)
        self._root, stack = workflow.root, (workflow.signature,)
        self._frame = Frame(state, ROOT_KEY, "", names, {}, scope, provenance, UndoLog(), stack)
        #: The requests that have no result yet.
        self.pending = scheduler.pending
        #: None until the execution has finished.
        self.status: RunStatus | None = None
        self.result: StepResult | None = None
        self.error: StepError | None = None

    def start(self) -> None:
        self._scheduler.schedule_fiber(self._run())
        self._scheduler.run_until_blocked()

    def deliver_result(self, key: StepKey, result: RequestResult, now: float) -> None:
        scheduler = self._scheduler
        scheduler.now = now
        scheduler.deliver_result(key, result)
        scheduler.run_until_blocked()

    def cancel(self, message: str, now: float) -> None:
        self._scheduler.now = now
        self._frame.scope.cancel(StepError("CANCELLED", message, self._frame.label))
        self._scheduler.run_until_blocked()

    @property
    def provenance(self) -> Provenance:
        """That of the outputs or, without outputs, of the steps that have a result."""
        if self.result:
            return self.result.provenance
        states = self.state.top_level_steps.values()
        return self._frame.provenance & join_provenances(state.provenance for state in states)

    async def _run(self) -> None:
        try:
            self.result = await run_with_fallback(self._root, self._frame)
        except StepError as error:
            self.status, self.error = RunStatus.FAILED, error
        except Cancelled:
            self.status, self.error = RunStatus.CANCELLED, self._frame.scope.cancel_reason
        else:
            self.status = RunStatus.DEGRADED if self.result.provenance.degraded else RunStatus.OK
        # Break the reference cycle with the host, so the run is freed without a collection.
        del self._scheduler.host
