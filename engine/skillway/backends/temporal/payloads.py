"""The serialization of payloads. A large one is offloaded to the shared store."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Self

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    BinaryNullPayloadConverter,
    CompositePayloadConverter,
    DataConverter,
    EncodingPayloadConverter,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

from skillway.backends.temporal.shared_store import SharedStore
from skillway.common.values import encode_json

#: Far below Temporal's 2 MB, since a task's payloads share 4 MB and a history's 50 MB.
MAX_INLINE_BYTES = 64 * 2**10
_OFFLOADED_ENCODING = b"skillway/shared"


class _JsonConverter(EncodingPayloadConverter):
    """Temporal's default converter sorts object keys, whose order is part of a user's data."""

    encoding = "json/plain"

    def to_payload(self, value: Any) -> Payload:
        return Payload(metadata={"encoding": b"json/plain"}, data=encode_json(value).encode())

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        return json.loads(payload.data)


class _Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(BinaryNullPayloadConverter(), _JsonConverter())


@dataclass(frozen=True)
class _OffloadingCodec(PayloadCodec, WithSerializationContext):
    shared: SharedStore
    run_id: str = "other"

    def with_context(self, context: SerializationContext) -> Self:
        workflow_id = str(getattr(context, "workflow_id", "other"))
        return replace(self, run_id=workflow_id.rpartition("/")[2].partition("~")[0])

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            await asyncio.to_thread(self._store_payload, p) if len(p.data) > MAX_INLINE_BYTES else p
            for p in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._load_payload(payload) for payload in payloads]

    def _store_payload(self, payload: Payload) -> Payload:
        # Content-addressed, so that the events passed to each later part are stored once.
        name = f"values/{self.run_id}/{sha256(payload.data).hexdigest()}"
        if not self.shared.list_versions(name):
            self.shared.write_bytes(name, payload.data)
        return Payload(metadata={"encoding": _OFFLOADED_ENCODING}, data=name.encode())

    async def _load_payload(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") != _OFFLOADED_ENCODING:
            return payload
        data = await asyncio.to_thread(self.shared.read_bytes, payload.data.decode())
        return Payload(metadata={"encoding": b"json/plain"}, data=data)


def create_converter(shared: SharedStore) -> DataConverter:
    return DataConverter(payload_converter_class=_Converter, payload_codec=_OffloadingCodec(shared))
