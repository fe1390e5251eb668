"""The implementation of the `Context` that a skill receives."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from skillway.authoring.context import Caller
from skillway.common.confidence import Degradation, format_notice, parse_confidence
from skillway.common.logs import MaskedLogger
from skillway.common.values import JsonObject
from skillway.executor.confinement import check_address
from skillway.executor.resources import Resources
from skillway.executor.run_context import CallProgress
from skillway.interpreter.keys import StepKey
from skillway.interpreter.provenance import Provenance
from skillway.storage.artifacts import ArtifactStore


@dataclass
class CallContext:
    run_id: str
    caller: Caller
    conversation: str | None
    step: str
    skill: str
    key: StepKey
    generation: int
    provenance: Provenance
    env: Mapping[str, str]
    artifacts: ArtifactStore
    #: None if the call is not confined, and may reach any address.
    allowed_hosts: Sequence[str] | None
    resources: Resources
    mask: Callable[[str], str]
    report_progress: Callable[[StepKey, str, CallProgress], None]
    #: The confidence and note of each `degrade` call.
    incomplete: list[tuple[float, str]] = field(default_factory=list)
    _table_count = 0
    #: Whether `workdir` or `artifact_directory` was used, and whether the latter was.
    has_directories = has_artifacts = False

    @property
    def confidence(self) -> float:
        return self.provenance.confidence

    @cached_property
    def degradations(self) -> Sequence[Degradation]:
        return self.provenance.list_degradations()

    @property
    def notice(self) -> list[str]:
        return format_notice(self.confidence, self.degradations, self.provenance.list_notes())

    @property
    def idempotency_key(self) -> str:
        text = f"{self.run_id} {self.key.identity} {self.generation}"
        return sha256(text.encode()).hexdigest()[:32]

    @cached_property
    def log(self) -> MaskedLogger:
        fields = {"run_id": self.run_id, "conversation": self.conversation}
        return MaskedLogger(self.mask, step=self.step, skill=self.skill, **fields)

    @cached_property
    def workdir(self) -> Path:
        import tempfile

        self.has_directories = True
        return Path(tempfile.mkdtemp(prefix=f"{self.skill[:60]}-{self.run_id}-"))

    @cached_property
    def artifact_directory(self) -> Path:
        self.has_directories = self.has_artifacts = True
        return self.artifacts.allocate_directory(self.run_id, self.step)

    def artifact(self, name: str) -> Path:
        # `name` may be user input, and must not escape the directory.
        segments = [segment for segment in re.split(r"[/\\\0]+", str(name)) if segment.strip(".")]
        path = self.artifact_directory.joinpath(*segments or ["file"])
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def store_table(self, frame: Any) -> JsonObject:
        from skillway.executor.tables import store_table

        self._table_count += 1
        return store_table(frame, self.artifact(f"table-{self._table_count}.arrow"), self.mask)

    def clean_up(self, *, keep_artifacts: bool) -> None:
        if "workdir" in self.__dict__:
            shutil.rmtree(self.workdir, ignore_errors=True)
        if self.has_artifacts and not keep_artifacts:
            shutil.rmtree(self.artifact_directory, ignore_errors=True)

    def resource(
        self, key: Hashable, create: Callable[[], Any], close: Callable[[Any], object] | None = None
    ) -> Any:
        return self.resources.get_or_create(key, create, close)

    def degrade(self, confidence: float | str, note: str) -> None:
        self.incomplete.append((parse_confidence(confidence), str(note)))

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.report_progress(self.key, self.step, CallProgress(self.mask(str(message)), fraction))

    def check_url(self, url: str) -> list[str]:
        return [] if self.allowed_hosts is None else check_address(url, self.allowed_hosts)
