"""A project's state directory: one database with its repositories, and the files of runs."""

from __future__ import annotations

import threading
from pathlib import Path

from skillway.common.errors import StoreError
from skillway.common.files import create_private_directory
from skillway.common.values import encode_json
from skillway.storage.artifacts import ArtifactStore, FileIndex
from skillway.storage.database import Database
from skillway.storage.events import EventRepository
from skillway.storage.messages import InboxRepository, OutboxRepository
from skillway.storage.migrations import MIGRATIONS, STORE_FILE, remove_merged_files
from skillway.storage.records import RunRecord
from skillway.storage.runs import RunRepository


class Store:
    """Opened on first use. Without `directory` it is in memory, and its files are temporary."""

    def __init__(self, directory: Path | None, mirror_file: str | None = None) -> None:
        """With `mirror_file` it is a cache of remote runs, which arrive in no particular order."""
        self._directory, self._lock = directory, threading.Lock()
        path = directory and directory / (mirror_file or STORE_FILE)
        self.database = database = Database(path, MIGRATIONS)
        self.transaction, database.on_open = database.transaction, remove_merged_files
        self.runs = RunRepository(database, "started" if mirror_file else "number")
        self.events, self.files = EventRepository(database), FileIndex(database)
        self.inbox, self.outbox = InboxRepository(database), OutboxRepository(database)
        self.artifacts = ArtifactStore(lambda: self.create_directory() / "files")

    def create_directory(self) -> Path:
        with self._lock:
            if self._directory is None:
                import tempfile

                self._directory = Path(tempfile.mkdtemp(prefix="skillway-")).resolve()
            return create_private_directory(self._directory)

    def _get_passwords_path(self, run: RunRecord) -> Path:
        """Passwords are stored in a file, since SQLite would retain their bytes after deletion."""
        return self.create_directory() / "passwords" / run.id

    def save_passwords(self, run: RunRecord) -> None:
        path = self._get_passwords_path(run)
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.write_text(encode_json(run.passwords))
        except OSError as error:
            message = f"the store in {self._directory} cannot be written: {error.strerror}"
            raise StoreError(message) from None

    def load_passwords(self, run: RunRecord) -> dict[str, str]:
        path = self._get_passwords_path(run) if run.request.inputs.mark else None
        return dict(self.database.decode_json(path.read_text())) if path and path.exists() else {}

    def delete_passwords(self, run: RunRecord) -> None:
        self._get_passwords_path(run).unlink(missing_ok=True)
