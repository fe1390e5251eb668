"""A worker's activities: an attempt, a preflight check, and access to last good values."""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import tenacity
from temporalio import activity

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.backends.temporal import messages
from skillway.backends.temporal.connection import TemporalConnection
from skillway.backends.temporal.file_transfer import FileTransfer, find_call_directories
from skillway.backends.temporal.messages import CallMessage, LastGoodMessage
from skillway.backends.temporal.shared_store import SharedFallbackCache
from skillway.common.errors import SkillError, UsageError
from skillway.common.files import FileRef
from skillway.common.logs import logger
from skillway.common.values import JsonObject, collect_strings, map_strings
from skillway.executor.attempt import Attempt, SkillExecutor
from skillway.executor.guards import map_guarded
from skillway.executor.preflight import check_installed, register_secrets
from skillway.executor.run_context import RunContext
from skillway.interpreter.requests import (
    CallCancelled,
    CallFailed,
    CallResult,
    CallSkill,
    CallSucceeded,
    LastGoodValue,
)
from skillway.runs.codec import encode_call_result, encode_last_good
from skillway.settings.model import Settings
from skillway.settings.stored_inputs import StoredInputs
from skillway.storage.last_good import LastGoodValues

T = TypeVar("T")

#: A cancellation reaches a worker in the response to a heartbeat, so heartbeats are frequent.
HEARTBEAT_INTERVAL = 0.3
_STORE_MISMATCH = (
    "this worker and the caller have different stores, so files cannot pass between them; set "
    "SKILLWAY_STORE to the same directory or bucket on every machine"
)
_retry_os_errors = tenacity.retry(
    retry=tenacity.retry_if_exception_type(OSError),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_exponential(multiplier=0.2),
    reraise=True,
)


@dataclass
class Activities:
    connection: TemporalConnection
    executor: SkillExecutor
    transfer: FileTransfer
    get_settings: Callable[[], Settings]
    get_signature: Callable[[str], Signature]

    def _resolve_skill(self, reference: str) -> Signature:
        try:
            return self.get_signature(reference)
        except UsageError as error:
            message = f"a worker cannot run this: {error.message}; give it the same skills"
            raise SkillError("NOT_CONFIGURED", message) from None

    @activity.defn(name=messages.CHECK)
    async def check_skill(self, reference: str, secret_names: list[str]) -> tuple[str, str] | None:
        settings, get_declaration = self.get_settings(), self.executor.skills.get_declaration
        try:
            for name in secret_names:
                settings.secrets.get_value(name)
            check_installed(settings, get_declaration(self._resolve_skill(reference)))
        except SkillError as error:
            return error.code, error.message
        return None

    @activity.defn(name=messages.LAST_GOOD)
    async def access_last_good(self, message: LastGoodMessage) -> JsonObject:
        with _send_heartbeats():
            return await asyncio.to_thread(self._access_cache, message)

    def _access_cache(self, message: LastGoodMessage) -> JsonObject:
        transfer = self.transfer
        transfer.download_artifacts(message)
        # Project files stay URIs, since one value serves machines with different directories.
        message = transfer.to_local(message, artifacts_only=True)
        cache, caller = SharedFallbackCache(transfer.shared), Caller(**message["caller"])
        values = LastGoodValues(cache, transfer.artifacts, caller)
        if "kept" in message:
            values.save_value(message["identity"], LastGoodValue(**message["kept"]))
            return {}
        loaded = values.load_value(message["identity"], message["max_age"], message["run_id"])
        payload: JsonObject = map_strings(encode_last_good(loaded), transfer.artifact_to_uri)
        transfer.upload_artifacts(payload)
        return payload

    @activity.defn(name=messages.CALL)
    async def call_skill(self, message: CallMessage) -> JsonObject:
        """Raises if the call's files cannot be uploaded, which counts as a lost worker."""
        settings = self.get_settings()
        with _send_heartbeats():
            try:
                request, run = await self._prepare_call(message, settings)
            except asyncio.CancelledError:
                return encode_call_result(CallCancelled(), {})
            except (SkillError, UsageError) as error:
                return encode_call_result(CallFailed(error.code, error.message), {})
            except OSError as error:
                text = settings.secrets.mask(f"the shared store failed: {error}")
                return encode_call_result(CallFailed("UNAVAILABLE", text), {})
            future: asyncio.Future[CallResult] = asyncio.get_running_loop().create_future()
            # The server records an activity's start before it dispatches the activity.
            attempt = Attempt(
                self.executor, run, request, copy_context(), lambda _, r: future.set_result(r)
            )
            result = await _await_despite_cancellation(future, attempt.cancel)
            publishing = asyncio.ensure_future(self._publish_result(result, message))
            return await _await_despite_cancellation(publishing)

    async def _prepare_call(
        self, message: CallMessage, settings: Settings
    ) -> tuple[CallSkill, RunContext]:
        transfer, run_id, caller = self.transfer, message["run_id"], Caller(**message["caller"])
        signature, loop = self._resolve_skill(message["skill"]), asyncio.get_running_loop()
        if message["sent"] or message["mark"] or find_call_directories(message["arguments"]):
            await asyncio.to_thread(self._download_arguments, message, signature, settings)
        register_secrets(settings, message["secrets"])

        def owns_run(other_id: str) -> bool:
            if other_id == run_id or other_id in message["fed_by"]:
                return True
            lookup = self.connection.find_caller(other_id)
            return asyncio.run_coroutine_threadsafe(lookup, loop).result() == caller

        run = RunContext(
            run_id,
            caller,
            message["conversation"],
            settings,
            transfer.artifacts,
            message["secrets"],
            message["is_foreign"],
            lambda _: message["authored"],
            owns_run,
            partial(transfer.download_written_files, run_id) if message["has_written"] else None,
        )
        return messages.unpack_call(transfer.to_local(message), signature), run

    @_retry_os_errors
    def _download_arguments(
        self, message: CallMessage, signature: Signature, settings: Settings
    ) -> None:
        """Download the files that the arguments name, and resolve the inputs' placeholders."""
        transfer, arguments, run_id = self.transfer, message["arguments"], message["run_id"]

        def substitute_upload(guard: str, value: Any) -> Any:
            is_read = isinstance(value, str) and guard not in ("output_path", "url", "sql")
            if not (is_read and value in message["sent"]):
                return value
            path = Path(os.path.normpath(transfer.project / transfer.to_local(value)))
            is_rewritten = message["has_written"] and transfer.download_written_files(run_id, path)
            return value if is_rewritten else message["sent"][value]

        for name in arguments if message["sent"] else ():
            schema = signature.parameters.get(name, {})
            arguments[name] = map_guarded(schema, arguments[name], substitute_upload)
        if find_call_directories(arguments) and message["store"] != transfer.shared.identity:
            raise SkillError("NOT_CONFIGURED", _STORE_MISMATCH)
        transfer.download_artifacts(arguments)
        if mark := message["mark"]:
            allowed, passwords = message["concealed"], {}
            if any(map(str.isdecimal, allowed)):
                passwords = json.loads(transfer.shared.read_bytes(f"passwords/{run_id}"))
            pattern = re.compile(f"{mark}(.+?){mark}")
            drop_forged = partial(pattern.sub, lambda match: match[0] * (match[1] in allowed))
            values = map_strings({"fields": [arguments, message["references"]]}, drop_forged)
            revealed = StoredInputs(values, mark).reveal_values(settings.secrets, passwords)
            message["arguments"], message["references"] = revealed["fields"]

    async def _publish_result(self, result: CallResult, message: CallMessage) -> JsonObject:
        """Upload the result's files, and return it with its file references as URIs."""
        transfer = self.transfer
        if not isinstance(result, CallSucceeded):
            return dict(transfer.to_portable(encode_call_result(result, {})))
        files = {file.path: file for file in result.files}
        for text in filter(transfer.is_project_path, collect_strings(result.output)):
            if text not in files and os.path.lexists(text):
                files[text] = FileRef(text)
        result.files = list(files.values())
        encoded = encode_call_result(result, {})
        payload: JsonObject = transfer.to_portable(encoded, files.__contains__)
        directories = find_call_directories(payload["output"])

        def upload_files() -> JsonObject:
            if directories and message["store"] != transfer.shared.identity:
                if not message["protected"]:
                    return encode_call_result(CallFailed("NOT_CONFIGURED", _STORE_MISMATCH), {})
                logger.warning(_STORE_MISMATCH)
            transfer.upload_artifacts(payload["output"])
            transfer.upload_written_files(message["run_id"], result.written_paths)
            return payload

        has_files = result.written_paths or directories
        return await asyncio.to_thread(_retry_os_errors(upload_files)) if has_files else payload


async def _await_despite_cancellation(
    future: asyncio.Future[T], on_cancel: Callable[[], object] = bool
) -> T:
    """A cancelled activity must still report how its call ended."""
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            on_cancel()
    return future.result()


@contextmanager
def _send_heartbeats() -> Iterator[None]:
    async def repeat_heartbeat() -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL)
            activity.heartbeat()

    task = asyncio.create_task(repeat_heartbeat())
    try:
        yield
    finally:
        task.cancel()
