"""Stores in format 1 give the responses that 697bb6f gave. New fields and events are allowed."""

import json
import os
from datetime import datetime
from hashlib import sha256

import pytest

from migration.v1_project import (
    API_TOKEN,
    URL_PASSWORD,
    read_fixture,
    restore_database,
    restore_files,
    write_schedules,
)
from skillway import Agent, ScriptedModel
from support import wait_for_exit, wait_until

#: These fields hold user data, to which nothing may be added.
DATA_FIELDS = ("inputs", "outputs", "output", "arguments")


def load_expected(project, name="local"):
    return json.loads(read_fixture(f"{name}/expected.json", project.directory))


def select_recorded(actual, expected, field=None):
    """Return `actual` without the fields that `expected` lacks."""
    if field in DATA_FIELDS:
        return actual
    if field == "time":
        # Timestamps are formatted in the local time zone.
        is_same_instant = datetime.fromisoformat(actual) == datetime.fromisoformat(expected)
        return expected if is_same_instant else actual
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {k: select_recorded(actual[k], v, k) for k, v in expected.items() if k in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [select_recorded(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def assert_matches(actual, expected):
    assert select_recorded(json.loads(json.dumps(actual)), expected) == expected


def assert_store_matches(engine, expected):
    results = [run["result"] for run in expected["runs"].values()]
    assert_matches([run.to_dict() for run in engine.runs()], results)
    for run_id, run in expected["runs"].items():
        assert_matches(engine.result(run_id).to_dict(), run["result"])
        assert_matches(engine.graph(run=run_id).to_dict()["nodes"], run["graph"])
        recorded = {(event["event"], event["key"]) for event in run["timeline"]}
        timeline = [e for e in engine.timeline(run_id) if (e["event"], e.get("key")) in recorded]
        assert_matches(timeline, run["timeline"])
    assert_matches([entry.to_dict() for entry in engine.audit()], expected["audit"])
    assert_matches([entry.to_dict() for entry in engine.stats()], expected["stats"])


def test_runs_audit_trail_and_statistics_are_unchanged_on_first_and_second_open(v1_project):
    for _ in range(2):
        assert_store_matches(v1_project.reopen(), load_expected(v1_project))


def test_processes_that_open_the_store_concurrently_all_list_every_run(v1_project):
    expected = load_expected(v1_project)
    for process in [v1_project.start("runs", "--json") for _ in range(4)]:
        assert_matches(
            wait_for_exit(process).json, [run["result"] for run in expected["runs"].values()]
        )
    assert_store_matches(v1_project.engine, expected)


@pytest.mark.parametrize(
    "status", ["ok", "degraded", "failed", "cancelled", "waiting", "interrupted"]
)
def test_runs_are_filtered_by_status(v1_project, status):
    runs = load_expected(v1_project)["runs"]
    expected = [run_id for run_id, run in runs.items() if run["result"]["status"] == status]
    assert [run.run_id for run in v1_project.engine.runs(status=status)] == expected != []


def test_conversations_are_listed_and_replayed(v1_project):
    expected = load_expected(v1_project)
    assert_matches(v1_project.run_cli("conversations", "--json").json, expected["conversations"])
    agent = Agent(v1_project.engine, ScriptedModel([]))
    for name, exchanges in expected["replays"].items():
        assert_matches([exchange.to_dict() for exchange in agent.replay(name)], exchanges)


def test_disabled_skill_stays_disabled(v1_project):
    assert "is disabled" in v1_project.run_cli("run", "calculator", "expression=1").stderr


def test_opening_the_store_writes_no_secret_to_a_database(v1_project):
    v1_project.engine.runs()
    stored = b"".join(p.read_bytes() for p in v1_project.directory.glob(".skillway/*.sqlite*"))
    assert (URL_PASSWORD.encode() in stored, API_TOKEN.encode() in stored) == (False, False)


def test_temporal_mirror_keeps_runs_that_the_server_no_longer_has(
    source_project, temporal, monkeypatch
):
    queue, directory = f"test-{os.urandom(4).hex()}", source_project.directory
    monkeypatch.setenv("SKILLWAY_TEMPORAL", temporal)
    monkeypatch.setenv("SKILLWAY_TEMPORAL_QUEUE", queue)
    source_digest = sha256(f"{temporal} default {queue}".encode()).hexdigest()[:12]
    restore_files("mirror/files.json", directory)
    restore_database("mirror/mirror.sql", directory, f"temporal-{source_digest}.sqlite")
    assert_store_matches(source_project.engine, load_expected(source_project, "mirror"))


@pytest.fixture
def start_server(v1_project):
    """A function that starts `skillway serve`, and returns its process and an API client."""
    httpx2 = pytest.importorskip("httpx2")
    pytest.importorskip("fastapi")
    clients = []

    def start():
        process = v1_project.start("serve", "--port", 0, "--json")
        server = json.loads(process.stdout.readline())
        headers = {"Authorization": f"Bearer {server['token']}"}
        url = f"{server['url'].rstrip('/')}/api"
        clients.append(httpx2.Client(base_url=url, headers=headers, timeout=60))
        return process, clients[-1]

    yield start
    for client in clients:
        client.close()


def test_server_returns_stored_inputs_and_files(v1_project, start_server):
    _, api = start_server()
    runs = load_expected(v1_project)["runs"]
    for run_id, run in runs.items():
        assert api.get(f"/runs/{run_id}/request").json()["inputs"] == run["inputs"]
    contents = {
        file["name"]: api.get("/runs/files/file", params={"path": file["path"]}).text.split()
        for file in api.get("/runs/files/files").json()
    }
    assert contents == {
        "artifact.txt": ["artifact", "text"],
        "files.txt": ["report", "text"],
        "files.csv": ["code,count", "007,2", "010,5"],
    }


def test_server_resumes_only_the_unattended_run(v1_project, start_server):
    v1_project.write("calls.log", "release\n")
    _, api = start_server()
    wait_until(lambda: api.get("/runs/interrupted-unattended").json()["status"] == "ok")
    assert v1_project.read_calls() == ["release", "ship b", "pay c", "ship c"]


def test_each_due_time_fires_exactly_once(v1_project, start_server):
    """Two schedules have fired, one was claimed by a server that crashed, and one is overdue."""
    write_schedules(v1_project.directory, ["pruned", "fired", "claimed", "overdue"])
    run_ids = [f"{name}@20240229T000000Z" for name in ("claimed", "overdue")]
    for _ in range(2):
        process, api = start_server()
        for run_id in run_ids:
            wait_until(lambda: api.get(f"/runs/{run_id}").json().get("status") == "ok")  # noqa: B023
        schedules = api.get("/schedules").json()
        assert_matches(schedules[:2], load_expected(v1_project)["schedules"])
        process.kill()
        process.wait()
    # The server also resumes the unattended run, whose calls are named `ship b`.
    assert sorted(call for call in v1_project.read_calls() if call != "ship b") == [
        "claimed",
        "overdue",
    ]
