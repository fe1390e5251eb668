"""Routes for a run's events, as a list or as a stream.

The stream polls the store, so it works whichever process drives the run.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from skillway.common.errors import SkillwayError
from skillway.interpreter.keys import parse_address
from skillway.runs.result import Result
from skillway.server.access import JsonResponse
from skillway.server.api.context import ContextDependency, RequestContext

router = APIRouter(prefix="/api", tags=["runs"])
EventOffset = Annotated[int, Query(ge=0, le=10**12, description="How many events to skip.")]

_PAGE_SIZE = 5000
_POLL_SECONDS = 0.15
#: The ratio of the polling delay to the time a poll took, which bounds the load on a long run.
_POLL_BACKOFF_FACTOR = 10


def _read_events(context: RequestContext, run_id: str, after: int) -> list[dict[str, Any]]:
    events = list(islice(context.engine.timeline(run_id, after=after), _PAGE_SIZE))
    for event in events:
        # The key without item indices and attempts, which identifies the step in the graph.
        event["place"] = parse_address(event["key"])
        if not context.policy.is_owner:
            # A traceback quotes the skill's source.
            event.pop("traceback", None)
    return events


@router.get("/runs/{run_id}/timeline", response_model=list[dict[str, Any]])
def get_timeline(context: ContextDependency, run_id: str, after: EventOffset = 0) -> JsonResponse:
    """Up to 5,000 of the calls, branches, questions and decisions that a run has recorded."""
    context.policy.get_result(run_id)
    return JsonResponse(_read_events(context, run_id, after))


async def _admit_stream(context: ContextDependency, run_id: str) -> AsyncIterator[None]:
    """Run as a dependency, so that an error is raised before the stream's status is sent."""
    await asyncio.to_thread(context.policy.get_result, run_id)
    with context.state.acquire_slot("streams"):
        yield


@router.get(
    "/runs/{run_id}/events",
    response_class=EventSourceResponse,
    dependencies=[Depends(_admit_stream)],
)
async def stream_events(
    context: ContextDependency,
    run_id: str,
    after: EventOffset = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=10**12)] = None,
) -> AsyncIterator[ServerSentEvent]:
    """The timeline's events, numbered, with `progress` and `result` whenever those change.

    It ends with the `result` of a run that has ended, waits or is interrupted.
    """
    state, event_id = context.state, after if last_event_id is None else last_event_id
    sent: dict[str, Any] = {"progress": None, "result": None}

    def poll_run() -> tuple[Result, list[dict[str, Any]]]:
        # Read the result first, so that a final result comes with all of its events.
        return context.policy.get_result(run_id), _read_events(context, run_id, event_id)

    while True:
        started, is_last_poll = time.monotonic(), state.closing.is_set()
        try:
            result, events = await asyncio.to_thread(poll_run)
        except SkillwayError:
            # The run was deleted or is no longer visible. A client that reconnects gets the error.
            return
        for event in events:
            event_id += 1
            payload = json.dumps(event)
            yield ServerSentEvent(raw_data=payload, event=event["event"], id=str(event_id))
        if len(events) == _PAGE_SIZE:
            continue
        progress = await asyncio.to_thread(_get_progress, context, result)
        for kind, data in (("progress", progress), ("result", result.to_dict())):
            if data is not None and data != sent[kind]:
                sent[kind] = data
                yield ServerSentEvent(raw_data=json.dumps(data), event=kind)
        if result.status != "running" or is_last_poll:
            return
        delay = _POLL_BACKOFF_FACTOR * (time.monotonic() - started)
        await state.sleep_unless_closing(min(2, max(_POLL_SECONDS, delay)))


def _get_progress(context: RequestContext, result: Result) -> dict[str, Any] | None:
    """Return the active top-level steps, without the elapsed time, which always changes."""
    is_running = result.status == "running"
    steps = context.engine.progress(result.run_id).get(result.run_id) if is_running else None
    return steps and {
        name: {key: step[key] for key in ("status", "message", "fraction")}
        for name, step in steps.items()
        if step["status"] in ("running", "waiting", "undoing")
    }
