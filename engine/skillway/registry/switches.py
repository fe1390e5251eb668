"""The disabled names and domains and the reload token, shared by all engines of a project."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from skillway.authoring.signature import Signature
from skillway.common.errors import StoreError
from skillway.common.files import create_private_directory, write_text_atomically
from skillway.common.records import Record


@dataclass(frozen=True)
class SwitchState(Record):
    names: Sequence[str] = ()
    domains: Sequence[str] = ()
    #: A token that changes with each reload.
    reloaded: str = ""

    def get_disabled_reasons(self, signatures: Iterable[Signature]) -> dict[str, str]:
        """An error message by name for each of `signatures` that is disabled."""
        reasons = {}
        for signature in signatures if self.names or self.domains else ():
            if (name := signature.name) in self.names or signature.domain in self.domains:
                argument = name if name in self.names else f"--domain {signature.domain}"
                reasons[name] = f'{name} is disabled; "skillway enable {argument}" undoes that'
        return reasons


class Switches:
    """Stored in a small, atomically replaced file, so that polling it costs one `stat`."""

    def __init__(self, directory: Path, *, shared: bool) -> None:
        """If `shared` is false, the file is read but changes stay in memory."""
        self._path, self._shared = directory / "switches.json", shared
        self._file_id: tuple[int, int] | None = None
        self._lock, self._state = threading.RLock(), SwitchState()

    def read_state(self) -> SwitchState:
        if not os.access(self._path, os.F_OK):
            return self._state
        with self._lock:
            try:
                stat = self._path.stat()
                if self._file_id != (file_id := (stat.st_ino, stat.st_mtime_ns)):
                    self._state = SwitchState(**json.loads(self._path.read_text()))
                    self._file_id = file_id
            except (OSError, ValueError, TypeError) as error:
                raise StoreError(f"{self._path} cannot be read: {error}; remove it") from None
            return self._state

    def _write_state(self, state: SwitchState) -> None:
        self._state = state
        if self._shared:
            create_private_directory(self._path.parent)
            try:
                write_text_atomically(self._path, json.dumps(state.to_dict()))
            except OSError as error:
                raise StoreError(f"{self._path} cannot be written: {error.strerror}") from None

    def set_disabled(self, kind: Literal["names", "domains"], name: str, *, disabled: bool) -> None:
        with self._lock:
            others = {*(state := self.read_state())[kind]} - {name}
            names = sorted(others | {name} if disabled else others)
            is_name = kind == "names"
            self._write_state(
                replace(state, names=names) if is_name else replace(state, domains=names)
            )

    def request_reload(self) -> str:
        with self._lock:
            self._write_state(replace(self.read_state(), reloaded=os.urandom(8).hex()))
            return self._state.reloaded
