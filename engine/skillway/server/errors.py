"""Maps each exception to an HTTP status and to the error that the CLI prints with `--json`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from skillway.common.errors import SkillError, SkillwayError, StoreError
from skillway.server.access import HttpError, JsonResponse
from skillway.server.api.context import serialize_findings

_STATUS_BY_CODE = {
    "NOT_FOUND": 404,
    "FILE_NOT_FOUND": 404,
    "PERMISSION_DENIED": 403,
    "NOT_WAITING": 409,
    "RUN_BUSY": 409,
    "REPLAY_DIFFERS": 409,
    "TOO_LARGE": 413,
    "NOT_CONFIGURED": 501,
    "ENGINE_CLOSED": 503,
    "UNAVAILABLE": 503,
}
_MODEL_ERROR_CODES = ("UNAVAILABLE", "TIMEOUT", "RATE_LIMITED", "PERMISSION_DENIED", "NOT_FOUND")
_MAX_VALIDATION_ERRORS = 5


def add_error_handlers(app: FastAPI, mask: Callable[[str], str]) -> None:
    async def handle_error(request: Request, error: Exception) -> JsonResponse:
        response = _to_http_error(error, mask).response
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    for error_type in (HttpError, SkillwayError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(error_type, handle_error)


def _to_http_error(error: Exception, mask: Callable[[str], str]) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, StoreError):
        return HttpError(503, "STORE_FAILED", mask(str(error)))
    if isinstance(error, SkillError) and error.code in _MODEL_ERROR_CODES:
        # Here only the agent raises these codes, so the upstream model server has failed.
        return HttpError(502, error.code, mask(error.message))
    if isinstance(error, SkillwayError):
        code = getattr(error, "code", "INTERNAL")
        raw_findings = getattr(error, "findings", ())
        # `error.message` quotes source lines that a client may not read.
        message = mask("\n".join(map(str, raw_findings)) or getattr(error, "message", str(error)))
        findings = serialize_findings(raw_findings, mask)
        return HttpError(_STATUS_BY_CODE.get(code, 422), code, message, findings)
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return HttpError(415, "USAGE", 'send the body as "Content-Type: application/json"')
        details = "; ".join(map(_format_validation_error, error.errors()[:_MAX_VALIDATION_ERRORS]))
        return HttpError(422, "INVALID_PARAMS", mask(details))
    if isinstance(error, HTTPException):
        code = "NOT_FOUND" if error.status_code == 404 else "USAGE"
        message = f"{error.detail}; /openapi.json describes the API"
        return HttpError(error.status_code, code, message)
    return HttpError(500, "INTERNAL", "the server failed; its stderr has the details")


def _format_validation_error(detail: Mapping[str, Any]) -> str:
    if detail["type"] == "json_invalid":
        return f"the body is not JSON: {detail['ctx']['error']} at character {detail['loc'][1]}"
    location = ".".join(map(str, detail["loc"][1:]))[:100] or "the body"
    if detail["type"] == "extra_forbidden":
        return f'there is no field "{location}"; /openapi.json lists them'
    return f"{location}: {detail['msg'].removeprefix('Value error, ')}"
