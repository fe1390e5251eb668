"""Building the input of a run's workflow, with copies of the caller's files that it names."""

from __future__ import annotations

import os
import re
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from skillway.backends.temporal import messages
from skillway.backends.temporal.connection import TemporalConnection
from skillway.backends.temporal.file_transfer import FileTransfer
from skillway.backends.temporal.messages import Job
from skillway.common.errors import SkillError, UsageError
from skillway.common.schemas import GUARD_KEYWORD
from skillway.common.values import collect_strings, encode_json
from skillway.executor.confinement import FileRules, RoleScope
from skillway.executor.preflight import GetDeclaration, find_preflight_error, list_unavoidable_calls
from skillway.interpreter.sites import iter_sites
from skillway.language.plan import SkillCall, collect_references
from skillway.language.templates import Template
from skillway.language.workflow import Workflow
from skillway.runs.backend import Launch
from skillway.storage.events import EncodedEvent
from skillway.storage.records import FORMAT_VERSION, RunRecord

_PATH_GUARDS = ("input_path", "output_path", "table", "database")
_MAX_UPLOAD_BYTES = 2 * 2**30
_SQLITE_HEADER = b"SQLite format 3\0"


def build_job(
    launch: Launch,
    connection: TemporalConnection,
    transfer: FileTransfer,
    get_declaration: GetDeclaration,
    related_runs: Iterable[tuple[RunRecord, Iterable[EncodedEvent]]],
) -> Job:
    """Blocks while the input files are uploaded."""
    run, workflow, inputs = launch.run, launch.workflow, launch.run.request.inputs
    error = find_preflight_error(launch.settings, run, workflow, None)
    # An input that reaches a path parameter is a file reference even if the file does not exist.
    path_inputs = _find_file_inputs(workflow, _PATH_GUARDS, through_loops=False)
    values = {
        name: transfer.to_portable(value, bool if name in path_inputs else os.path.lexists)
        for name, value in inputs.values.items()
    }
    file = transfer.to_portable(run.request.file)
    request = replace(run.request, inputs=replace(inputs, values=values), file=file)
    transfer.upload_artifacts(values)
    if run.passwords and not error:
        connection.shared.write_bytes(f"passwords/{run.id}", encode_json(run.passwords).encode())
    relatives = [
        (other.id, [_to_portable_event(event, other, transfer) for event in events])
        for other, events in related_runs
    ]
    outputs = [payload.get("output") for _, events in relatives for *_, payload in events]
    checks = []
    for step, call in list_unavoidable_calls(run, workflow):
        skill = call.signature
        has_requirements = call.secrets or skill.env or skill.requires
        if call.workflow is None and (has_requirements or get_declaration(skill).preflight):
            queue = messages.get_task_queue(connection.queue, skill)
            checks.append((queue, step, skill.reference, list(call.secrets)))
    return {
        "format": FORMAT_VERSION,
        "id": run.id,
        "name": run.name,
        "started": run.start_time,
        "family": run.family,
        "digest": run.plan_digest,
        "request": request.to_dict(),
        "plan": launch.plan,
        "signatures": messages.encode_signatures(workflow),
        "refusal": (error.code, error.message, error.step) if error else None,
        "checks": checks,
        "sent": {} if error else _upload_input_files(launch, transfer),
        "relatives": relatives,
        "lost": transfer.find_missing_artifacts(outputs),
        "store": connection.shared.identity,
        "queue": connection.queue,
        "heartbeat": connection.settings.heartbeat,
        "events_per_part": connection.settings.events_per_part,
    }


def _to_portable_event(event: EncodedEvent, run: RunRecord, transfer: FileTransfer) -> EncodedEvent:
    paths = {file["path"] for file in event[3].get("files", ())}
    # Format 1 did not record which values are file references.
    is_file_ref = bool if run.request.format == 1 else paths.__contains__
    return event[0], event[1], event[2], transfer.to_portable(event[3], is_file_ref)


def _upload_input_files(launch: Launch, transfer: FileTransfer) -> dict[str, str]:
    """The URI of each uploaded copy, by the portable form of the input that names the file."""
    run, workflow, uploads = launch.run, launch.workflow, {}
    # Changes to a copy of a database would be lost.
    writes_database = any(
        call.effect != "read" and _list_guarded_arguments(call, ("database",))
        for call in workflow.calls
    )
    guards = ("input_path", "table") if writes_database else ("input_path", "table", "database")
    names = sorted(_find_file_inputs(workflow, guards, through_loops=True))
    texts = collect_strings([run.request.inputs.values.get(name) for name in names])
    for text in dict.fromkeys(texts) if transfer.is_enabled else ():
        path = None if text in launch.settings.databases else _find_upload(text, launch, transfer)
        if path and not (writes_database and _is_sqlite(path)):
            copy = transfer.artifacts.allocate_directory(run.id, "input") / path.name
            _copy_path(path, copy)
            uploads[transfer.to_portable(text)] = uri = transfer.artifact_to_uri(str(copy))
            transfer.upload_artifacts(uri)
            shutil.rmtree(copy.parent)
    return uploads


def _list_guarded_arguments(call: SkillCall, guards: tuple[str, ...]) -> list[str]:
    marker = re.compile(f'"{GUARD_KEYWORD}":"({"|".join(guards)})"')
    schemas = call.signature.parameters
    return [name for name in call.arguments.fields if marker.search(encode_json(schemas.get(name)))]


def _find_file_inputs(
    workflow: Workflow, guards: tuple[str, ...], *, through_loops: bool
) -> set[str]:
    """The inputs read by a parameter with one of `guards` or, optionally, by a loop's items."""
    templates: list[Template] = []
    is_guarded = any(_list_guarded_arguments(call, guards) for call in workflow.calls)
    for site in iter_sites(workflow, follow_calls=False) if is_guarded else ():
        if site.step.loop and through_loops:
            templates.append(site.step.loop.items)
        if site.action and isinstance(call := site.action.body, SkillCall):
            names = set(_list_guarded_arguments(call, guards))
            if call.workflow:
                names |= _find_file_inputs(call.workflow, guards, through_loops=through_loops)
            templates += [value for name, value in call.arguments.fields.items() if name in names]
    references = collect_references(*templates)
    return {path[1] for path in references if path[0] == "inputs" and len(path) > 1}


def _find_upload(text: str, launch: Launch, transfer: FileTransfer) -> Path | None:
    """Only files that a confined call may read, or a trusted caller's outside the project."""
    settings, caller = launch.settings, launch.run.caller
    with suppress(OSError, ValueError, RuntimeError, SkillError):
        path = (settings.directory / Path(text).expanduser()).resolve()
        if not text or not (path.is_file() or path.is_dir()):
            return None
        is_outside = caller.trusted and not path.is_relative_to(settings.directory)
        root = path.parent if is_outside else settings.directory
        rules = FileRules(root, transfer.artifacts, lambda _: False)
        rules.check_read(path, text)
        if not caller.trusted:
            RoleScope(settings, caller, rules).check_path(path, text)
        files = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
        if sum(file.stat().st_size for file in files) > _MAX_UPLOAD_BYTES:
            message = f"{text} is over {_MAX_UPLOAD_BYTES >> 30} GB, too much to send"
            hint = "have the workflow name a path that the workers can read"
            raise UsageError(f"{message}; {hint}", "TOO_LARGE")
        return path
    return None


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _copy_path(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True)
    if _is_sqlite(source):
        # Its latest commits may be in the write-ahead log, and it may be written concurrently.
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            original.backup(copy)
            return
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
