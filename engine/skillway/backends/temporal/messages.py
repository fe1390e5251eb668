"""The payloads between an engine, a run's workflow and a worker.

They are stored in histories, so their field names are part of the format. None contains a secret.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

from skillway.authoring.signature import Signature
from skillway.common.confidence import Degradation
from skillway.common.values import (
    JsonObject,
    SecretName,
    SecretTemplate,
    collect_strings,
    encode_json,
    map_strings,
)
from skillway.executor.run_context import get_authored_parameters
from skillway.interpreter.keys import StepKey
from skillway.interpreter.provenance import MODEL_WRITTEN, restore_provenance
from skillway.interpreter.requests import CallSkill, Purpose
from skillway.language.findings import Source, SourceLocation
from skillway.language.pinning import restore_plan
from skillway.language.plan import SkillCall
from skillway.language.templates import ObjectTemplate
from skillway.language.workflow import Workflow
from skillway.storage.events import EncodedEvent
from skillway.storage.records import RunRecord, RunRequest

RUN, PART, LEASE = "skillway.run", "skillway.part", "skillway.lease"
CALL, CHECK, LAST_GOOD = "skillway.call", "skillway.check", "skillway.last_good"


class Job(TypedDict):
    """A workflow's input: all that it needs to execute a plan without any skill's code."""

    format: int
    id: str
    name: str
    started: float
    family: str | None
    digest: str
    request: JsonObject
    plan: str
    #: The signatures of the plan's skills by reference, as JSON.
    signatures: str
    #: The preflight error, if the engine found one: code, message and step.
    refusal: tuple[str, str, str | None] | None
    #: The preflight checks for workers: queue, step, skill and secret names.
    checks: list[tuple[str, str, str, list[str]]]
    #: For each input that names a file of the caller, the URI of its uploaded copy.
    sent: dict[str, str]
    #: For a rerun: the events of related runs, and the URIs in them of missing files.
    relatives: list[tuple[str, list[EncodedEvent]]]
    lost: list[str]
    #: The identity of the shared store.
    store: str
    queue: str
    heartbeat: float
    events_per_part: int


class PartResult(TypedDict):
    entries: list[EncodedEvent]
    #: The run's result. Empty if the run continues in another part.
    result: JsonObject
    #: The start time of each pending group timeout, by key.
    timers: NotRequired[dict[str, float]]


class UpdateReply(TypedDict, total=False):
    #: The part has ended, so the update must go to its successor.
    moved: bool
    #: A UsageError's message and code.
    refusal: list[str]


class LastGoodMessage(TypedDict):
    identity: Any
    run_id: str
    caller: JsonObject
    #: To load a value, or the value to save.
    max_age: NotRequired[float]
    kept: NotRequired[JsonObject]


class CallMessage(TypedDict):
    """A `CallSkill` with its `RunContext`."""

    skill: str
    step: str
    arguments: JsonObject
    #: The JSON path and segments of each secret template. They are sent beside `arguments`, so
    #: that no data can imitate one.
    references: list[Any]
    authored: list[str]
    key: str
    timeout: float | None
    protected: bool
    purpose: Purpose
    generation: int
    consents: list[str]
    within: list[tuple[str, tuple[str, ...]]]
    quality: tuple[float, list[JsonObject], list[str]]
    model_written: bool
    run_id: str
    caller: JsonObject
    conversation: str | None
    secrets: list[str]
    is_foreign: bool
    fed_by: list[str]
    mark: str | None
    #: The placeholders in the inputs. An expression could build others, which are not resolved.
    concealed: list[str]
    sent: dict[str, str]
    has_written: bool
    store: str


def decode_run(job: Job) -> RunRecord:
    request = RunRequest.from_dict(job["request"])
    return RunRecord(job["id"], job["name"], job["started"], job["digest"], request, job["family"])


def get_task_queue(base: str, signature: Signature) -> str:
    return f"{base}.{signature.weight}.{signature.domain or 'other'}"


def encode_signatures(workflow: Workflow) -> str:
    omitted = {"description": "", "use_when": (), "avoid_when": (), "examples": ()}
    skills = (signature for signature in workflow.signatures if signature.kind == "skill")
    return encode_json({skill.reference: skill.to_dict() | omitted for skill in skills})


@dataclass
class _EncodedCatalogue:
    signatures: dict[str, JsonObject]

    def look_up(self, name: str) -> Signature:
        return Signature.from_dict(self.signatures[name])


@lru_cache(maxsize=128)
def compile_plan(plan: str, signatures: str, input_names: tuple[str, ...]) -> Workflow:
    catalogue = _EncodedCatalogue(json.loads(signatures))
    return restore_plan("", json.loads(plan), list(input_names), catalogue)


def pack_call(
    request: CallSkill, run: RunRecord, workflow: Workflow, job: Job, *, has_written: bool
) -> CallMessage:
    provenance, inputs, mark = request.provenance, run.request.inputs, run.request.inputs.mark
    texts = collect_strings(request.arguments) if job["sent"] else []
    degradations = [degradation.to_dict() for degradation in provenance.list_degradations()]
    placeholders = re.findall(f"{mark}(.+?){mark}", encode_json(inputs.values)) if mark else []
    return {
        "skill": request.call.signature.reference,
        "step": request.step,
        "arguments": map_strings(request.arguments, str, SecretTemplate),
        "references": list(_find_secrets(request.arguments, [])) if workflow.secrets else [],
        "authored": sorted(get_authored_parameters(run, workflow, request.call)),
        "key": str(request.key),
        "timeout": request.timeout,
        "protected": request.is_protected,
        "purpose": request.purpose,
        "generation": request.generation,
        "consents": sorted(request.approved_topics),
        "within": [(outer.name, outer.permissions) for outer in request.workflow_stack],
        "quality": (provenance.confidence, degradations, provenance.list_notes()),
        "model_written": provenance.model_written,
        "run_id": run.id,
        "caller": run.caller.to_dict(),
        "conversation": run.request.conversation,
        "secrets": list(workflow.secrets),
        "is_foreign": run.request.is_foreign,
        "fed_by": list(run.request.fed_by.runs),
        "mark": mark,
        "concealed": sorted(set(placeholders)),
        "sent": {text: job["sent"][text] for text in texts if text in job["sent"]},
        "has_written": has_written,
        "store": job["store"],
    }


def _find_secrets(value: Any, path: list[str | int]) -> Iterator[list[Any]]:
    if type(value) is SecretTemplate:
        segments = [
            s if isinstance(s, str) else [s.name, s.percent_encoded] for s in value.segments
        ]
        yield [path, segments]
    elif type(value) in (list, dict):
        for key, child in enumerate(value) if type(value) is list else value.items():
            yield from _find_secrets(child, [*path, key])


def unpack_call(message: CallMessage, signature: Signature) -> CallSkill:
    arguments = message["arguments"]
    for (*path, last), encoded_segments in message["references"]:
        container = arguments
        for key in path:
            container = container[key]
        segments = (s if isinstance(s, str) else SecretName(*s) for s in encoded_segments)
        container[last] = SecretTemplate(tuple(segments))
    location = SourceLocation(Source(signature.name, ""), 0, 0, 0)
    confidence, degradations, notes = message["quality"]
    provenance = restore_provenance(confidence, [Degradation(**d) for d in degradations], notes)
    return CallSkill(
        StepKey.parse(message["key"]),
        message["step"],
        SkillCall(location, signature.reference, signature, ObjectTemplate(location, {}, {})),
        arguments,
        message["timeout"],
        provenance & MODEL_WRITTEN if message["model_written"] else provenance,
        message["protected"],
        message["purpose"],
        tuple(
            Signature(name, "read", {}, {}, permissions=tuple(permissions))
            for name, permissions in message["within"]
        ),
        frozenset(message["consents"]),
        message["generation"],
    )
