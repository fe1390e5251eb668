"""Routes that describe and check skills and workflows without running them."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query

from skillway.authoring.signature import Signature
from skillway.common.errors import UsageError
from skillway.language.findings import Finding
from skillway.server.access import JsonResponse
from skillway.server.access_policy import MONITOR
from skillway.server.api.context import ContextDependency, RequestContext, serialize_findings
from skillway.server.api.schemas import CheckRequest, validate_name

router = APIRouter(prefix="/api", tags=["catalogue"])
_MAX_MATCHES = 20


def _get_permitted_signature(context: RequestContext, name: str) -> Signature:
    signature = context.engine.signature(validate_name(name), context.policy.caller)
    permitted_names = {item.name for item in context.engine.catalogue(context.policy.caller)}
    if signature.name not in permitted_names:
        message = f"this caller's roles do not let it run {signature.name}"
        raise UsageError(message, "PERMISSION_DENIED")
    return signature


@router.get("/catalogue", response_model=list[dict[str, Any]])
def list_catalogue(
    context: ContextDependency, q: Annotated[str, Query(max_length=2000)] = ""
) -> JsonResponse:
    """The signatures of what the caller may run or, with `q`, of the best matches."""
    engine, caller = context.engine, context.policy.caller
    matches = engine.find(q, _MAX_MATCHES, caller=caller) if q.strip() else engine.catalogue(caller)
    return JsonResponse([signature.to_dict() for signature in matches])


@router.get("/catalogue/{name}", response_model=dict[str, Any])
def get_signature(context: ContextDependency, name: str) -> JsonResponse:
    return JsonResponse(_get_permitted_signature(context, name).to_dict())


@router.get("/catalogue/{name}/graph", response_model=dict[str, Any])
def get_graph(context: ContextDependency, name: str) -> JsonResponse:
    """A workflow's steps and fallbacks, laid out."""
    reference = _get_permitted_signature(context, name).reference
    return JsonResponse(context.engine.graph(reference).to_dict())


@router.get("/catalogue/{name}/drill", response_model=list[dict[str, Any]])
def get_drill(context: ContextDependency, name: str) -> JsonResponse:
    """What the failure of each step would do to the result. No skill is called."""
    reference = _get_permitted_signature(context, name).reference
    return JsonResponse([row.to_dict() for row in context.engine.drill(reference)])


@router.post("/check", response_model=list[Finding])
def check_workflow(context: ContextDependency, body: CheckRequest) -> JsonResponse:
    """The findings in a workflow. It can run if none has the severity `error`."""
    findings = context.engine.check(body.get_target())
    return JsonResponse(serialize_findings(findings, context.engine.mask))


@router.get("/findings", response_model=list[Finding])
def list_findings(context: ContextDependency) -> JsonResponse:
    """The findings in all of the project's files. What has an error is not in the catalogue."""
    context.policy.require_permission(MONITOR)
    return JsonResponse(serialize_findings(context.engine.check(), context.engine.mask))
