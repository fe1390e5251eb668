"""The store's schema. Append a migration for each change; never edit a released one."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from skillway.common.errors import StoreError
from skillway.common.values import encode_json
from skillway.storage.database import Database, Migration, create_store_error
from skillway.storage.locks import OwnerLocks

STORE_FILE = "store.sqlite"

_FORMAT_1 = """
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, status TEXT NOT NULL,
    started REAL NOT NULL, caller TEXT NOT NULL, family TEXT, owner TEXT,
    unattended INTEGER NOT NULL, touched REAL, plan TEXT NOT NULL, request TEXT NOT NULL,
    result TEXT);
CREATE TABLE journal (position INTEGER PRIMARY KEY, entries TEXT NOT NULL);
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL, message TEXT NOT NULL);
-- The sources of a workflow and of those that it calls, with every version resolved.
CREATE TABLE plans (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE last_good (
    identity TEXT PRIMARY KEY, stored REAL NOT NULL, folder TEXT, kept TEXT NOT NULL);
-- The audit entries that no run's events imply.
CREATE TABLE audit (at REAL NOT NULL, entry TEXT NOT NULL);
CREATE INDEX audit_by_time ON audit (at)
"""

_FORMAT_2 = """
ALTER TABLE runs RENAME TO runs_v1;
ALTER TABLE inbox RENAME TO inbox_v1;
-- `updated` is when `summary` was written, so it is an ended run's end time. `family` is the
-- id of the first run in a chain of reruns. `usage`, `summary` and `request` are JSON.
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, status TEXT NOT NULL,
    started REAL NOT NULL, updated REAL, caller TEXT NOT NULL, family TEXT, owner TEXT,
    unattended INTEGER NOT NULL, plan TEXT NOT NULL, usage TEXT, summary TEXT,
    request TEXT NOT NULL);
CREATE TABLE outputs (run INTEGER PRIMARY KEY, body TEXT NOT NULL);
-- One row per commit. `position` is run * 2**32 plus the run's event count after the commit, so
-- an append writes one page and needs no index. `timeline_count` counts only timeline events.
CREATE TABLE events (
    position INTEGER PRIMARY KEY, timeline_count INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE artifacts (
    run INTEGER NOT NULL, path TEXT NOT NULL, digest TEXT, PRIMARY KEY (run, path)) WITHOUT ROWID;
CREATE INDEX artifacts_by_path ON artifacts (path);
-- `topic` is the key of a signal, or of a concurrency queue, that ends the wait.
CREATE TABLE waits (
    number INTEGER PRIMARY KEY, run INTEGER NOT NULL, key TEXT, reason TEXT NOT NULL,
    deadline REAL, topic TEXT, body TEXT NOT NULL);
CREATE INDEX waits_by_run ON waits (run);
CREATE INDEX waits_by_deadline ON waits (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX waits_by_topic ON waits (reason, topic) WHERE topic IS NOT NULL;
-- A consumed message with a `message_id` remains, without its `body`, to reject duplicates.
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, topic TEXT NOT NULL,
    message_id TEXT, received REAL, expires REAL, body TEXT, UNIQUE (kind, message_id));
CREATE INDEX inbox_by_topic ON inbox (kind, topic) WHERE body IS NOT NULL;
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, topic TEXT NOT NULL,
    due REAL NOT NULL, attempts INTEGER NOT NULL DEFAULT 0, body TEXT NOT NULL);
CREATE INDEX outbox_by_due ON outbox (due);
-- A workflow's `state`, and the runs that hold or await its `concurrency` permits.
CREATE TABLE workflow_state (
    workflow TEXT NOT NULL, key TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (workflow, key));
CREATE TABLE permits (run INTEGER PRIMARY KEY, topic TEXT NOT NULL, is_granted INTEGER NOT NULL);
CREATE TABLE conversations (id TEXT PRIMARY KEY, caller TEXT, started_at TEXT);
CREATE TABLE conversation_events (number INTEGER PRIMARY KEY, conversation TEXT, event TEXT);
CREATE INDEX conversation_events_by_id ON conversation_events (conversation);
CREATE TABLE schedules (
    name TEXT PRIMARY KEY, timetable TEXT NOT NULL, reached REAL NOT NULL, due INTEGER,
    outcome TEXT, note TEXT, run_id TEXT);
ALTER TABLE last_good ADD COLUMN expires REAL;

INSERT INTO runs SELECT number, id, name, status, started, touched, caller, family, owner,
    unattended, plan, NULL, result, request FROM runs_v1;
INSERT INTO inbox (kind, topic, body) SELECT 'decision', run, message FROM inbox_v1;
-- Every format 1 event is a timeline event. A damaged row is copied, and reported when it is read.
INSERT INTO events SELECT (run << 32) + total, total, entries FROM (
    SELECT run, entries, size, sum(size) OVER (PARTITION BY run ORDER BY position) AS total FROM (
        SELECT position, position >> 32 AS run, entries,
            CASE WHEN json_valid(entries) THEN json_array_length(entries) ELSE 1 END AS size
        FROM journal)) WHERE size;
INSERT OR IGNORE INTO artifacts SELECT position >> 32, path.value, NULL
    FROM journal, json_each(entries) AS event, json_each(event.value, '$[3].wrote') AS path
    WHERE instr(entries, '"wrote":') AND json_valid(entries);
DROP TABLE runs_v1;
DROP TABLE inbox_v1;
DROP TABLE journal;
CREATE INDEX runs_by_name ON runs (name);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_family ON runs (family) WHERE family IS NOT NULL
"""

#: The separate databases of format 1: for each file, its tables and their new names.
_MERGED_FILES = {
    "conversations.sqlite": {"conversations": "conversations", "events": "conversation_events"},
    "schedules.sqlite": {"schedules": "schedules"},
}


def _execute_script(database: Database, script: str) -> None:
    # `executescript` would commit the migration's transaction.
    for statement in script.split(";"):
        database.execute(statement)


def _get_state_directory(database: Database) -> Path | None:
    """None for a database in memory or a mirror, which have no owner locks or legacy files."""
    return database.path.parent if database.path and database.path.name == STORE_FILE else None


def _list_legacy_files(database: Database) -> list[Path]:
    directory = _get_state_directory(database)
    return list(filter(Path.exists, map(directory.joinpath, _MERGED_FILES))) if directory else []


def _upgrade_to_format_2(database: Database) -> None:
    directory = _get_state_directory(database)
    is_new = database.query("PRAGMA user_version") == [(0,)]
    if directory and not is_new and (process_ids := OwnerLocks(directory).list_process_ids()):
        raise StoreError(
            f"the store {database.path} must be migrated to format 2, but an older skillway is "
            f"using it; stop process {', '.join(process_ids)} and try again"
        )
    _execute_script(database, _FORMAT_2)
    _split_results(database)
    for legacy_path in _list_legacy_files(database):
        for table, rows in _read_legacy_tables(legacy_path):
            for row in rows:
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _split_results(database: Database) -> None:
    """Move each result's outputs and waits to their own tables."""
    for (number,) in database.query("SELECT number FROM runs WHERE summary IS NOT NULL"):
        ((text,),) = database.query("SELECT summary FROM runs WHERE number = ?", [number])
        try:
            summary = json.loads(text)
            outputs, waits = summary.pop("outputs"), summary.pop("waiting")
        except (ValueError, LookupError, TypeError, AttributeError):
            # A damaged result is reported when its run is read.
            continue
        if outputs is not None:
            database.execute("INSERT INTO outputs VALUES (?, ?)", (number, encode_json(outputs)))
        for wait in waits:
            statement = "INSERT INTO waits (run, reason, body) VALUES (?, ?, ?)"
            database.execute(statement, (number, wait["reason"], encode_json(wait)))
        statement = "UPDATE runs SET summary = ? WHERE number = ?"
        database.execute(statement, (encode_json(summary), number))
    # Format 1 stored no deadlines. The timer service resumes these runs once, which stores them.
    database.execute(
        "UPDATE waits SET deadline = 0 WHERE reason = 'approval' AND run IN "
        "(SELECT number FROM runs JOIN plans ON digest = plan WHERE instr(body, 'timeout'))"
    )


def _read_legacy_tables(path: Path) -> Iterator[tuple[str, list[Any]]]:
    """The rows of each table in `path`, with the table's name in the store."""
    try:
        with closing(sqlite3.connect(path)) as source:
            # Version 0 is a file whose creator crashed before it had tables.
            has_tables = source.execute("PRAGMA user_version").fetchone()[0]
            for old_name, new_name in _MERGED_FILES[path.name].items() if has_tables else ():
                yield (
                    new_name,
                    source.execute(f"SELECT * FROM {old_name} ORDER BY rowid").fetchall(),
                )
    except sqlite3.Error as error:
        raise create_store_error(path, error) from None


def remove_merged_files(database: Database) -> None:
    """Runs on every open, since a crash can follow the commit of the migration.

    A file with a row that the store lacks was written later by an older skillway, and is retained.
    """
    for path in _list_legacy_files(database):
        with suppress(StoreError, OSError), database.transaction():
            if all(
                set(rows) <= set(database.query(f"SELECT * FROM {table}"))
                for table, rows in list(_read_legacy_tables(path))
            ):
                for suffix in ("-shm", "-wal", ""):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)


MIGRATIONS: list[Migration] = [partial(_execute_script, script=_FORMAT_1), _upgrade_to_format_2]
