"""The migration from format 1 takes effect completely or not at all."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from shutil import copytree

import pytest

from migration.v1_project import restore_database
from skillway import Engine, StoreError
from support import wait_for_exit, wait_until


def connect_database(directory, name="store.sqlite"):
    return closing(sqlite3.connect(Path(directory, ".skillway", name), isolation_level=None))


def dump_databases(directory):
    """Map each database file's name to its format version and its SQL dump."""
    dumps = {}
    for path in Path(directory).glob(".skillway/*.sqlite"):
        with connect_database(directory, path.name) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            dumps[path.name] = version, list(connection.iterdump())
    return dumps


def list_database_files(directory):
    return sorted(path.name for path in Path(directory).glob(".skillway/*.sqlite*"))


def migrate_project(directory):
    """Return the results, the database files and their contents after opening the project."""
    with Engine(directory) as engine:
        results = [result.to_dict() for result in engine.runs()]
    return results, list_database_files(directory), dump_databases(directory)


@pytest.fixture
def expected_state(v1_project, tmp_path):
    """The state after an uninterrupted migration of a copy of `v1_project`."""
    return migrate_project(copytree(v1_project.directory, tmp_path / "uninterrupted"))


def test_legacy_databases_are_merged_into_the_store_and_removed(v1_project):
    legacy_rows = {}
    for name, old_table, new_table in [
        ("conversations.sqlite", "conversations", "conversations"),
        ("conversations.sqlite", "events", "conversation_events"),
        ("schedules.sqlite", "schedules", "schedules"),
    ]:
        with connect_database(v1_project.directory, name) as connection:
            legacy_rows[new_table] = connection.execute(f"SELECT * FROM {old_table}").fetchall()
    assert migrate_project(v1_project.directory)[1] == ["store.sqlite"]
    with connect_database(v1_project.directory) as connection:
        for table, rows in legacy_rows.items():
            assert connection.execute(f"SELECT * FROM {table}").fetchall() == rows != []


def test_killed_migration_is_completed_by_the_next_process(v1_project, expected_state):
    original = dump_databases(v1_project.directory)
    script = Path(__file__).with_name("kill_migration.py")
    output = subprocess.check_output([sys.executable, script, v1_project.directory], timeout=300)
    killed, versions = json.loads(output), set()
    assert {"COMMIT", "remove conversations.sqlite", "remove schedules.sqlite"} <= {
        *killed.values()
    }
    for directory, operation in killed.items():
        dumps = dump_databases(directory)
        versions.add(version := dumps["store.sqlite"][0])
        assert version == 2 or dumps == original, operation
        assert migrate_project(directory) == expected_state, operation
    assert versions == {1, 2}


def test_concurrent_processes_migrate_once(v1_project, expected_state):
    for process in [v1_project.start("runs", "--json") for _ in range(4)]:
        result = wait_for_exit(process)
        assert (result.status, result.stderr, result.json) == (0, "", expected_state[0])
    assert migrate_project(v1_project.directory) == expected_state


def test_failed_migration_keeps_format_1_and_names_the_damaged_file(v1_project, expected_state):
    original = dump_databases(v1_project.directory)
    path = v1_project.directory / ".skillway/schedules.sqlite"
    content = path.read_bytes()
    path.write_bytes(b"not a database" * 1000)
    result = v1_project.run_cli("runs")
    assert (result.status, "Traceback" in result.stderr) == (2, False)
    assert f"{path} failed: it is damaged" in result.stderr
    path.write_bytes(content)
    assert dump_databases(v1_project.directory) == original
    assert migrate_project(v1_project.directory) == expected_state


@pytest.mark.parametrize("stored_result", ["{", "[]", "{}"])
def test_damaged_result_does_not_block_the_migration_of_other_runs(v1_project, stored_result):
    with connect_database(v1_project.directory) as connection:
        connection.execute("UPDATE runs SET result = ? WHERE id = 'files'", [stored_result])
    assert v1_project.engine.result("waiting-approval").status == "waiting"
    with pytest.raises(StoreError, match="damaged"):
        v1_project.engine.result("files")


def test_migration_is_refused_while_an_owner_lock_is_held(v1_project, expected_state):
    original = dump_databases(v1_project.directory)
    (v1_project.directory / ".skillway/owners").mkdir(exist_ok=True)
    with connect_database(v1_project.directory, "owners/4242-0123456789ab") as lock:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
        result = v1_project.run_cli("runs")
    assert (result.status, "stop process 4242 and try again" in result.stderr) == (2, True)
    assert dump_databases(v1_project.directory) == original
    assert migrate_project(v1_project.directory) == expected_state


def test_newer_format_is_refused_and_no_database_is_modified(v1_project):
    with connect_database(v1_project.directory) as connection:
        connection.execute("PRAGMA user_version = 99")
    original = dump_databases(v1_project.directory)
    result = v1_project.run_cli("runs")
    assert (result.status, "has format 99, from a newer skillway" in result.stderr) == (2, True)
    assert dump_databases(v1_project.directory) == original


def test_legacy_database_written_after_the_migration_is_retained(v1_project):
    migrate_project(v1_project.directory)
    restore_database("local/schedules.sql", v1_project.directory, "schedules.sqlite")
    with connect_database(v1_project.directory, "schedules.sqlite") as connection:
        connection.execute("UPDATE schedules SET reached = reached + 1")
    assert migrate_project(v1_project.directory)[1] == ["schedules.sqlite", "store.sqlite"]


def test_migrated_approval_expires_without_a_decision(v1_project):
    engine = v1_project.engine
    engine.start_timers()
    wait_until(lambda: engine.result("waiting-expired").status == "degraded")
    wait_until(lambda: not engine.store.runs.list_due_run_ids(time.time()))
    assert engine.result("waiting-expired", accept="low").outputs == "expired"
    assert v1_project.read_calls() == []
    assert engine.result("waiting-timeout").status == "waiting"
