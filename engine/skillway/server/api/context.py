"""The request context, shared parameter types and response helpers of the routes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request

from skillway.engine import Engine
from skillway.language.findings import Finding
from skillway.runs.result import Result
from skillway.server.access import JsonResponse
from skillway.server.access_policy import AccessPolicy
from skillway.server.state import ServerState


@dataclass
class RequestContext:
    state: ServerState
    engine: Engine
    policy: AccessPolicy


async def _create_context(request: Request) -> RequestContext:
    state: ServerState = request.app.state.server
    return RequestContext(state, state.engine, AccessPolicy(state.engine, request.state.caller))


ContextDependency = Annotated[RequestContext, Depends(_create_context)]
Limit = Annotated[int, Query(ge=1, le=1000)]
_WAIT_DESCRIPTION = "Seconds to wait for the run to end, or to wait for a person."
WaitSeconds = Annotated[float, Query(ge=0, le=300, description=_WAIT_DESCRIPTION)]


def build_run_response(result: Result) -> JsonResponse:
    return JsonResponse(result.to_dict(), 202 if result.status == "running" else 200)


def serialize_findings(
    findings: Iterable[Finding], mask: Callable[[str], str]
) -> list[dict[str, Any]]:
    return [finding.to_dict() | {"message": mask(finding.message)} for finding in findings]
