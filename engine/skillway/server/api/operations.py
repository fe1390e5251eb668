"""Routes for health, metrics, the caller's identity, schedules, statistics and the audit log."""

from __future__ import annotations

from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from skillway.runs.authorization import READ_ALL
from skillway.server.access import JsonResponse
from skillway.server.access_policy import MONITOR, PERMISSIONS
from skillway.server.api.context import ContextDependency, Limit

router = APIRouter(tags=["server"])


@router.get("/health", response_model=dict[str, str], openapi_extra={"security": []})
async def get_health(request: Request) -> JsonResponse:
    """`ok`, or `draining` with the status 503. It needs no token."""
    if request.app.state.server.is_draining:
        return JsonResponse({"status": "draining"}, 503)
    return JsonResponse({"status": "ok"})


@router.get("/metrics", response_class=Response)
def get_metrics(context: ContextDependency, request: Request) -> Response:
    """Prometheus metrics since the server started."""
    context.policy.require_permission(MONITOR)
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/api/me", response_model=dict[str, Any])
async def get_caller(context: ContextDependency) -> JsonResponse:
    """The token's caller, and what it may do here."""
    policy = context.policy
    return JsonResponse(
        {
            "id": policy.caller.id,
            "roles": policy.caller.roles,
            "is_owner": policy.is_owner,
            "permissions": list(filter(policy.has_permission, PERMISSIONS)),
            "project": context.engine.directory.name,
            "has_model": bool(context.engine.environment.get("SKILLWAY_MODEL")),
        }
    )


@router.get("/api/schedules", response_model=list[dict[str, Any]])
def list_schedules(context: ContextDependency) -> JsonResponse:
    """Each schedule, and when it fires next."""
    context.policy.require_permission(READ_ALL)
    return JsonResponse(context.state.scheduler.list_schedules())


@router.get("/api/stats", response_model=list[dict[str, Any]])
def get_stats(context: ContextDependency, since: str = "24h") -> JsonResponse:
    """For each version of each skill, how its calls went."""
    context.policy.require_permission(MONITOR)
    return JsonResponse([row.to_dict() for row in context.engine.stats(since)])


@router.get("/api/audit", response_model=list[dict[str, Any]])
def get_audit(
    context: ContextDependency,
    who: str | None = None,
    action: str | None = None,
    run_id: str | None = None,
    since: str | None = None,
    limit: Limit = 100,
) -> JsonResponse:
    """Runs, calls, refusals and decisions, newest first."""
    context.policy.require_permission(READ_ALL)
    entries = context.engine.audit(who=who, action=action, run_id=run_id, since=since, limit=limit)
    return JsonResponse([entry.to_dict() for entry in entries])
