"""The connection to Temporal and to the shared store."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, TLSConfig, WorkflowExecution, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.backends.temporal.file_transfer import FileTransfer
from skillway.backends.temporal.messages import get_task_queue
from skillway.backends.temporal.payloads import create_converter
from skillway.backends.temporal.shared_store import SharedStore
from skillway.common.errors import StoreError, UsageError
from skillway.common.files import create_private_directory
from skillway.settings.model import DEFAULT_QUEUE, SETTINGS_FILE, Settings, TlsSettings
from skillway.storage.artifacts import ArtifactStore

_CONNECT_TIMEOUT = 10
_AUTH_FAILURES = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_UNREACHABLE = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)


class TemporalConnection:
    def __init__(self, settings: Settings) -> None:
        assert settings.temporal
        self.settings = section = settings.temporal
        references = section.address, section.namespace, section.queue, section.api_key
        self.address, self.namespace, self.queue, self._api_key = map(
            settings.resolve_secret, references
        )
        if not self.address:
            message = f'"temporal" in {SETTINGS_FILE} needs an "address", or SKILLWAY_TEMPORAL'
            raise UsageError(message, "NOT_CONFIGURED")
        if not re.fullmatch(r"[\w-]{1,100}", self.queue):
            message = f'the Temporal queue "{self.queue}" may contain only letters, digits, - and _'
            raise UsageError(message, "NOT_CONFIGURED")
        #: Precedes a run's id in its workflow's id, since projects may share a namespace.
        self.id_prefix = "" if self.queue == DEFAULT_QUEUE else f"{self.queue}/"
        self._project, self._mask = settings.directory, settings.secrets.mask
        self.state_directory = settings.directory / ".skillway"
        self._store_url = settings.resolve_secret(section.store)
        location = self._store_url or str(self.state_directory / "shared")
        self.shared = SharedStore(location, settings.directory, settings.environment)
        self._client: Client | None = None
        self._connect_lock = asyncio.Lock()

    def create_file_transfer(self, *, for_worker: bool) -> FileTransfer:
        """With a shared store a worker holds only copies, in a directory that it can evict."""
        is_enabled = bool(self._store_url)
        root = self.state_directory / ("cache" if for_worker and is_enabled else "files")
        return FileTransfer(self.shared, ArtifactStore(lambda: root), self._project, is_enabled)

    async def get_client(self) -> Client:
        """Raises UsageError."""
        async with self._connect_lock:
            self._client = self._client or await self._connect()
        return self._client

    async def get_handle(self, name: str) -> WorkflowHandle[Any, Any]:
        """`name` is the id of a run, or of one of its parts."""
        return (await self.get_client()).get_workflow_handle(self.id_prefix + name)

    async def describe_workflow(self, name: str) -> WorkflowExecution | None:
        try:
            return await (await self.get_handle(name)).describe()
        except RPCError as error:
            if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
                raise
        return None

    async def find_caller(self, run_id: str) -> Caller | None:
        with suppress(RPCError):
            info = await self.describe_workflow(run_id)
            if info and (caller := (await info.memo()).get("caller")):
                return Caller(**caller)
        return None

    async def check_pollers(self, signatures: Iterable[Signature]) -> str:
        """An error message if a queue has had no poller in the last minutes, or else ""."""
        service, idle = (await self.get_client()).workflow_service, []
        skill_queues = {get_task_queue(self.queue, s) for s in signatures if s.kind == "skill"}
        for queue in [self.queue, *sorted(skill_queues)]:
            request = DescribeTaskQueueRequest(
                namespace=self.namespace,
                task_queue=TaskQueue(name=queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            )
            if not (await service.describe_task_queue(request)).pollers:
                if queue == self.queue:
                    return 'no worker is running; start "skillway worker"'
                _, weight, domain = queue.split(".", 2)
                idle.append(f"{weight} skills of the domain {domain}")
        message = f'no worker serves {" or ".join(idle)}; start "skillway worker" for them'
        return message if idle else ""

    async def _connect(self) -> Client:
        create_private_directory(self.state_directory)
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                client = await Client.connect(
                    self.address,
                    namespace=self.namespace,
                    api_key=self._api_key or None,
                    tls=self._load_tls_config(),
                    data_converter=create_converter(self.shared),
                )
                await client.count_workflows('WorkflowId = ""')
        except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
            raise UsageError(self._describe_error(error), "UNAVAILABLE") from None
        return client

    def _load_tls_config(self) -> TLSConfig | bool | None:
        if not isinstance(tls := self.settings.tls, TlsSettings):
            return tls
        try:
            ca, cert, key = (
                None if path is None else (self._project / Path(path).expanduser()).read_bytes()
                for path in (tls.ca, tls.cert, tls.key)
            )
        except OSError as error:
            message = f'{error.filename}, which "temporal.tls" names, cannot be read'
            raise UsageError(f"{message}: {error.strerror}", "NOT_CONFIGURED") from None
        return TLSConfig(ca, tls.server_name, cert, key)

    def _describe_error(self, error: Exception) -> str:
        server, status = f"the Temporal server at {self.address}", getattr(error, "status", None)
        if status == RPCStatusCode.NOT_FOUND and "namespace" in str(error).lower():
            return f'{server} has no namespace "{self.namespace}"; create it, or name another'
        if status in _AUTH_FAILURES:
            return f"{server} refused the credentials; check the API key and the certificate"
        if status is not None and status not in _UNREACHABLE:
            return self._mask(f"{server} failed: {error}")
        cause = " (its certificate is not trusted)" if "Certificate" in str(error) else ""
        hint = f'start it, or check SKILLWAY_TEMPORAL and "temporal" in {SETTINGS_FILE}'
        return f"{server} cannot be reached{cause}; {hint}"

    @contextmanager
    def translate_errors(self, run_id: str | None = None) -> Iterator[None]:
        """Convert failures of the server or the shared store to StoreError."""
        try:
            yield
        except RPCError as error:
            raise StoreError(self._describe_error(error), run_id) from None
        except OSError as error:
            message = f"the shared store failed: {self._mask(str(error))}"
            raise StoreError(f"{message}; check SKILLWAY_STORE on every machine", run_id) from None
