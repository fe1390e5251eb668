"""Routes for the files that a run wrote. `Engine.fetch_file` decides which those are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse

from skillway.authoring.types import TABLE_HANDLE_SCHEMA
from skillway.common.errors import UsageError
from skillway.interpreter.requests import CallSucceeded, Decision
from skillway.runs.events import ResultEvent
from skillway.server.access import JsonResponse
from skillway.server.api.context import ContextDependency

router = APIRouter(prefix="/api", tags=["runs"])
_MAX_FILES = 1000
_MAX_PATH_LENGTH = 4096


def _iter_paths(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) < _MAX_PATH_LENGTH and value.startswith("/") and value.isprintable():
            yield value
    elif isinstance(value, list):
        for item in value:
            yield from _iter_paths(item)
    # Skip table handles, whose files are in the engine's internal format.
    elif isinstance(value, dict) and value.keys() != TABLE_HANDLE_SCHEMA["properties"].keys():
        yield from _iter_paths(list(value.values()))


@router.get("/runs/{run_id}/files", response_model=list[dict[str, Any]])
def list_files(context: ContextDependency, run_id: str) -> JsonResponse:
    """The files that a run's outputs name, then those of its calls: `path`, `name` and `bytes`."""
    result = context.policy.get_result(run_id).to_dict()
    results = (e.result for e in context.engine.read_events(run_id) if isinstance(e, ResultEvent))
    calls = [item.output for item in results if isinstance(item, CallSucceeded | Decision)]
    paths = dict.fromkeys(_iter_paths([result["outputs"], result["waiting"], calls]))

    def iter_files() -> Iterator[dict[str, Any]]:
        for path in paths:
            with suppress(UsageError, OSError):
                size = context.engine.fetch_file(run_id, path).stat().st_size
                yield {"path": path, "name": Path(path).name, "bytes": size}

    return JsonResponse(list(islice(iter_files(), _MAX_FILES)))


@router.get("/runs/{run_id}/file", response_class=FileResponse)
def download_file(
    context: ContextDependency,
    run_id: str,
    path: Annotated[str, Query(max_length=_MAX_PATH_LENGTH)],
) -> FileResponse:
    """One file, as an attachment. The headers say whether its run is degraded."""
    result = context.policy.get_result(run_id)
    file = context.engine.fetch_file(run_id, path)
    headers = {"skillway-status": result.status, "skillway-confidence": result.tag}
    return FileResponse(file, filename=file.name, headers=headers)
