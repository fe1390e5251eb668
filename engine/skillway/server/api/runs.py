"""Routes that start and read runs."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Query

from skillway.common.errors import UsageError
from skillway.runs.authorization import READ_ALL, Action
from skillway.runs.result import Result
from skillway.server.access import HttpError, JsonResponse
from skillway.server.api.context import (
    ContextDependency,
    Limit,
    RequestContext,
    WaitSeconds,
    build_run_response,
)
from skillway.server.api.schemas import RUN_RESPONSES, ListedRun, StartRequest

router = APIRouter(prefix="/api", tags=["runs"])


def acquire_wait_slot(context: RequestContext, timeout: float) -> AbstractContextManager[None]:
    """Acquire this before any side effect, so that a rejected request changes nothing."""
    return context.state.acquire_slot("streams") if timeout else nullcontext()


@router.post("/runs", responses=RUN_RESPONSES)
async def start_run(
    context: ContextDependency, body: StartRequest, wait: WaitSeconds = 0
) -> JsonResponse:
    """Start a run. Once this answers, the run is stored and survives the server."""
    with acquire_wait_slot(context, wait):
        try:
            with context.state.acquire_slot("runs"):
                result = await _launch_run(context, body)
        except HttpError as rejection:
            result = await _get_existing_run(context, body.run_id, rejection)
        return build_run_response(await context.state.wait_for_run(result, wait))


async def _launch_run(context: RequestContext, body: StartRequest) -> Result:
    engine, policy = context.engine, context.policy
    if body.fail and not policy.is_owner:
        # `fail` would let a caller bypass a validation step that has a fallback.
        raise UsageError("only the owner may make a step fail", "PERMISSION_DENIED")
    target = body.get_target()
    if body.name is None:
        # Compile in a thread, since it can be slow. The engine caches the result.
        await asyncio.to_thread(engine.signature, target)
    result = await engine.astart(
        target, body.inputs, caller=policy.caller, run_id=body.run_id, fail=body.fail
    )
    if body.run_id is not None and not policy.owns_run(body.run_id):
        raise UsageError(f'the id "{body.run_id}" is taken; choose another', "PERMISSION_DENIED")
    return result


async def _get_existing_run(
    context: RequestContext, run_id: str | None, rejection: HttpError
) -> Result:
    """Return the run of a retried start request, or raise `rejection` if it does not exist."""
    with suppress(UsageError):
        if run_id is not None and context.policy.owns_run(run_id):
            return await asyncio.to_thread(context.engine.result, run_id)
    raise rejection


@router.get("/runs", response_model=list[ListedRun])
def list_runs(
    context: ContextDependency,
    name: str | None = None,
    status: str | None = None,
    caller: str | None = None,
    since: Annotated[str | None, Query(description="A duration, such as 2h.")] = None,
    before: Annotated[str | None, Query(description="The last run of the page before.")] = None,
    limit: Limit = 50,
) -> JsonResponse:
    """The runs that the caller may see, newest first."""
    policy = context.policy
    if not policy.has_permission(READ_ALL):
        if caller not in (None, policy.caller.id):
            policy.require_permission(READ_ALL)
        caller = policy.caller.id
    if before is not None:
        policy.get_result(before)
    results = iter_visible_runs(
        context, limit, before, name=name, status=status, caller=caller, since=since
    )
    return JsonResponse([serialize_run(context, result) for result in islice(results, limit)])


def iter_visible_runs(
    context: RequestContext, page_size: int, before: str | None, **filters: Any
) -> Iterator[Result]:
    """Yield the runs that the caller may see, newest first, reading `page_size` at a time."""
    while True:
        results = context.engine.runs(before=before, limit=page_size, **filters)
        yield from filter(context.policy.can_read, results)
        if len(results) < page_size:
            return
        before = results[-1].run_id


def serialize_run(context: RequestContext, result: Result) -> dict[str, Any]:
    return result.to_dict() | {"caller": context.engine.get_caller(result.run_id).id}


@router.get("/runs/{run_id}", responses={200: RUN_RESPONSES[200] | {"description": "The run."}})
async def get_run(context: ContextDependency, run_id: str, wait: WaitSeconds = 0) -> JsonResponse:
    result = await asyncio.to_thread(context.policy.get_result, run_id)
    if wait and result.status == "running":
        with acquire_wait_slot(context, wait):
            await context.state.wait_for_run(result, wait)
        # Check again: an approver loses access once the run no longer waits for them.
        result = await asyncio.to_thread(context.policy.get_result, run_id)
    return JsonResponse(result.to_dict())


@router.get("/runs/{run_id}/request", response_model=dict[str, Any])
def get_request(context: ContextDependency, run_id: str) -> JsonResponse:
    """Who started a run, and with what. `name` is null for a workflow given as text or a file."""
    engine = context.engine
    context.policy.get_result(run_id)
    target = engine.get_target(run_id)
    request = {
        "name": target if isinstance(target, str) else None,
        "inputs": engine.get_inputs(run_id),
        "caller": engine.get_caller(run_id).id,
        "may_manage": context.policy.is_allowed(Action.MANAGE, run_id),
    }
    return JsonResponse(request)


@router.get("/runs/{run_id}/graph", response_model=dict[str, Any])
def get_run_graph(context: ContextDependency, run_id: str) -> JsonResponse:
    """The workflow as the run has it, laid out, with each step's status and confidence."""
    context.policy.get_result(run_id)
    return JsonResponse(context.engine.graph(run=run_id).to_dict())
