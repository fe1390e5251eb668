"""Routes for natural-language requests. The model acts as the token's caller."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter

from skillway.common.values import JsonObject
from skillway.server.access import JsonResponse
from skillway.server.api.context import ContextDependency, RequestContext
from skillway.server.api.schemas import AskRequest, AskResponse, ContinueRequest, PlanRequest

router = APIRouter(prefix="/api", tags=["agent"])


async def _call_agent(context: RequestContext, call: Callable[[], JsonObject]) -> JsonResponse:
    with context.state.acquire_slot("asks"):
        return JsonResponse(await asyncio.to_thread(call))


@router.post("/ask", response_model=AskResponse)
async def ask_agent(context: ContextDependency, body: AskRequest) -> JsonResponse:
    """Let the model run what it needs to answer. A call that changes something waits for a yes."""

    def build_response() -> JsonObject:
        agent, caller = context.state.agent, context.policy.caller
        return agent.conversation(body.conversation, caller=caller).ask(body.request).to_dict()

    return await _call_agent(context, build_response)


@router.post("/ask/resume", response_model=AskResponse)
async def resume_conversation(context: ContextDependency, body: ContinueRequest) -> JsonResponse:
    """Go on with a request that waited, once its runs are decided."""

    def build_response() -> JsonObject:
        agent, caller = context.state.agent, context.policy.caller
        return agent.conversation(body.conversation, caller=caller).resume().to_dict()

    return await _call_agent(context, build_response)


@router.post("/plan", response_model=dict[str, Any])
async def plan_workflow(context: ContextDependency, body: PlanRequest) -> JsonResponse:
    """Draft a checked workflow, and run nothing. To run it, start its `yaml`."""

    def build_response() -> JsonObject:
        draft = context.state.agent.plan(body.goal, caller=context.policy.caller)
        return draft.to_dict() | {"graph": context.engine.graph(draft.source).to_dict()}

    return await _call_agent(context, build_response)
