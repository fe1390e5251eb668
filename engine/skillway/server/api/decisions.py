"""Routes for operator decisions: approving, resuming and cancelling runs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from fastapi import APIRouter

from skillway.runs.authorization import READ_ALL, Action
from skillway.runs.result import Result
from skillway.server.access import JsonResponse
from skillway.server.api.context import (
    ContextDependency,
    Limit,
    RequestContext,
    WaitSeconds,
    build_run_response,
)
from skillway.server.api.runs import acquire_wait_slot, iter_visible_runs, serialize_run
from skillway.server.api.schemas import RUN_RESPONSES, ApproveRequest, ResumeRequest

router = APIRouter(prefix="/api", tags=["decisions"])
_PAGE_SIZE = 1000


async def _submit_decision(
    context: RequestContext, run_id: str, wait: float, engine_method: Callable[..., Result]
) -> JsonResponse:
    with acquire_wait_slot(context, wait):
        before = await asyncio.to_thread(context.policy.get_result, run_id)
        by = context.policy.principal.caller
        after = await asyncio.to_thread(engine_method, run_id, by=by, wait=False)
        if context.policy.has_permission(READ_ALL) or context.policy.owns_run(run_id):
            return build_run_response(await context.state.wait_for_run(after, wait))
    # A caller who is only an approver may not see the run's later state or outputs.
    redacted: dict[str, Any] = {"status": "running", "waiting": [], "outputs": None}
    return JsonResponse(before.to_dict() | redacted, 202)


@router.post("/runs/{run_id}/approve", responses=RUN_RESPONSES)
async def approve_step(
    context: ContextDependency, run_id: str, body: ApproveRequest, wait: WaitSeconds = 0
) -> JsonResponse:
    """Say yes, or with `deny` no, to a step that waits, and continue the run."""
    context.state.reject_if_draining()
    approve = partial(context.engine.approve, step=body.step, deny=body.deny)
    return await _submit_decision(context, run_id, wait, approve)


@router.post("/runs/{run_id}/resume", responses=RUN_RESPONSES)
async def resume_run(
    context: ContextDependency,
    run_id: str,
    body: ResumeRequest | None = None,
    wait: WaitSeconds = 0,
) -> JsonResponse:
    """Settle calls whose outcome is unknown, or continue a run that was interrupted."""
    context.state.reject_if_draining()
    resume = partial(context.engine.resume, **dict(body or {}))
    return await _submit_decision(context, run_id, wait, resume)


@router.post("/runs/{run_id}/cancel", responses=RUN_RESPONSES)
async def cancel_run(
    context: ContextDependency, run_id: str, wait: WaitSeconds = 0
) -> JsonResponse:
    """Cancel a run. It unwinds: undos run, then `finally`."""
    return await _submit_decision(context, run_id, wait, context.engine.cancel)


@router.get("/inbox", response_model=list[dict[str, Any]])
def list_inbox(
    context: ContextDependency, run_id: str | None = None, limit: Limit = 200
) -> JsonResponse:
    """The runs that wait for a person, newest first, or the one run if it does.

    Each entry of `waiting` also says whether this caller `may_approve` and `may_deny` it.
    """
    policy, entries = context.policy, []
    results = _list_waiting_runs(context, limit) if run_id is None else [policy.get_result(run_id)]
    for result in results:
        waits = [
            wait.to_dict()
            | {"may_approve": policy.is_allowed(Action.APPROVE, result.run_id, wait)}
            | {"may_deny": policy.is_allowed(Action.DENY, result.run_id, wait)}
            for wait in result.waiting
        ]
        if waits:
            entries.append(serialize_run(context, result) | {"waiting": waits})
    return JsonResponse(entries)


def _list_waiting_runs(context: RequestContext, limit: int) -> list[Result]:
    policy, waiting = context.policy, list[Result]()
    caller = None if policy.is_owner or policy.caller.roles else policy.caller.id
    # A run is still `running` if one step waits for a person while others continue.
    for status in ("running", "waiting"):
        results = iter_visible_runs(context, _PAGE_SIZE, None, status=status, caller=caller)
        waiting += islice((result for result in results if result.waiting), limit)
    unique = {result.run_id: result for result in waiting}.values()
    return sorted(unique, key=lambda result: result.started_at, reverse=True)[:limit]
