"""The store's format and failure modes, and run history."""

import json
import resource
import sqlite3
from contextlib import closing

import pytest

from skillway import StoreError
from skillway.storage import database
from support import wait_for_exit

PAYMENT_WORKFLOW = "steps: {first: {skill: block_until_logged, with: {name: first, until: first}}, pay: {needs: [first], skill: charge, with: {name: pay}}}"


def get_store_path(project):
    return project.directory / ".skillway/store.sqlite"


def test_state_directory_is_private_git_ignored_and_created_lazily(sample_project):
    assert (
        sample_project.run_cli("runs", "--json").json,
        get_store_path(sample_project).parent.exists(),
    ) == ([], False)
    sample_project.run(PAYMENT_WORKFLOW)
    assert [
        path.stat().st_mode & 0o077
        for path in (get_store_path(sample_project), get_store_path(sample_project).parent)
    ] == [0, 0]
    assert (get_store_path(sample_project).parent / ".gitignore").read_text() == "*\n"


def test_migrations_apply_once_in_order_and_roll_back_on_failure(tmp_path):
    def migrate(*scripts):
        def create_migration(statements):
            return lambda opened: [opened.execute(statement) for statement in statements] and []

        migrations = list(map(create_migration, scripts))
        with closing(database.Database(tmp_path / "x.sqlite", migrations)) as opened:
            return opened.query("SELECT a FROM t") + opened.query("PRAGMA user_version")

    initial = ["CREATE TABLE t (a)", "INSERT INTO t VALUES (1)"]
    assert migrate(initial) == [(1,), (1,)]
    with pytest.raises(StoreError):
        migrate(initial, ["UPDATE t SET a = 99"], ["nonsense"])
    assert migrate(initial, ["UPDATE t SET a = a + 1"], ["UPDATE t SET a = a * 10"]) == [
        (20,),
        (3,),
    ]


@pytest.mark.parametrize(
    ("defect", "expected_message"), [("newer", "upgrade skillway"), ("damaged", "damaged")]
)
def test_newer_or_corrupt_store_is_rejected_unmodified(sample_project, defect, expected_message):
    sample_project.write("workflows/w.yaml", PAYMENT_WORKFLOW)
    sample_project.run_cli("run", "echo_value")
    with closing(sqlite3.connect(get_store_path(sample_project))) as connection:
        connection.execute("PRAGMA user_version = 99")
    if defect == "damaged":
        get_store_path(sample_project).write_bytes(b"not a database" * 1000)
    original_bytes = get_store_path(sample_project).read_bytes()
    for cli_result in (sample_project.run_cli("run", "w"), sample_project.run_cli("runs")):
        assert (
            cli_result.status,
            expected_message in cli_result.stderr,
            "Traceback" in cli_result.stderr,
        ) == (
            2,
            True,
            False,
        )
    assert (get_store_path(sample_project).read_bytes(), sample_project.read_calls()) == (
        original_bytes,
        [],
    )


def test_locked_store_prevents_once_calls_and_leaves_the_run_resumable(sample_project, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    sample_project.write(
        "skills/locker.py",
        """
        import sqlite3
        from skillway import Context, skill
        from .sample import PROJECT, append_call_log

        @skill(effect="read")
        async def lock(ctx: Context):
            if append_call_log("lock") == 1:
                path = PROJECT / ".skillway/store.sqlite"
                ctx.resource("other", lambda: sqlite3.connect(path, check_same_thread=False)).execute("BEGIN IMMEDIATE")
        """,
    )
    with pytest.raises(StoreError, match="locked"):
        sample_project.run(
            "steps: {a: {skill: lock}, pay: {needs: [a], skill: charge, with: {name: pay}}}",
            run_id="r",
        )
    assert sample_project.read_calls() == ["lock"]
    assert (sample_project.reopen().resume("r").status, sample_project.read_calls()) == (
        "ok",
        ["lock", "lock", "pay"],
    )


def test_full_disk_is_reported_and_every_once_call_is_journaled(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        "steps: {each: {foreach: '${{ range(60) }}', concurrency: 1, skill: charge, with: {name: 'n${{ item }}'}}}",
    )
    sample_project.run_cli("run", "echo_value")
    limit_file_size = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))  # noqa: E731
    cli_result = sample_project.run_cli("run", "w", "--run-id", "r", preexec_fn=limit_file_size)
    assert (
        "disk" in cli_result.stderr,
        "Traceback" in cli_result.stderr,
        0 < len(sample_project.read_calls()) < 60,
    ) == (
        True,
        False,
        True,
    )
    result = sample_project.engine.resume("r")
    for wait in result.waiting:
        result = sample_project.engine.resume("r", done=wait.step)
    assert (result.status, sample_project.read_calls()) == ("ok", [f"n{n}" for n in range(60)])


def test_unwritable_state_directory_is_reported(sample_project):
    sample_project.write(".skillway", "a file, not a directory")
    cli_result = sample_project.run_cli("run", "charge", "name=pay")
    assert (
        cli_result.status,
        "cannot be made" in cli_result.stderr,
        sample_project.read_calls(),
    ) == (
        2,
        True,
        [],
    )


def test_concurrent_processes_in_a_new_project_store_every_run(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        "steps: {each: {foreach: '${{ range(25) }}', concurrency: 2, skill: charge, with: {name: '${{ run.id }} ${{ item }}'}}}",
    )
    cli_results = [
        wait_for_exit(process)
        for process in [sample_project.start("run", "w", "--json") for _ in range(8)]
    ]
    assert [(cli_result.status, cli_result.stderr) for cli_result in cli_results] == [(0, "")] * 8
    assert (
        len(set(sample_project.read_calls())),
        [run.status for run in sample_project.engine.runs()],
    ) == (200, ["ok"] * 8)


def test_runs_are_listed_newest_first_and_filtered(sample_project):
    for name in ("echo_value", "fail", "echo_value"):
        sample_project.run(name, run_id=f"{name}{len(sample_project.engine.runs())}")

    def list_run_ids(*arguments):
        return [run["run_id"] for run in sample_project.run_cli("runs", "--json", *arguments).json]

    assert list_run_ids("--since", "1h") == ["echo_value2", "fail1", "echo_value0"]
    assert list_run_ids("--name", "echo_value", "--limit", "1") == ["echo_value2"]
    assert list_run_ids("--status", "failed") == ["fail1"]
    assert (
        sample_project.engine.runs(caller="nobody")
        == sample_project.engine.runs(since=0.000001)
        == []
    )


def test_runs_show_prints_attempts_arguments_errors_and_branches(sample_project):
    step = "{skill: fail, with: {code: TIMEOUT}, retry: {attempts: 2, delay: 0}, fallback: [{skill: echo_value, with: {value: 7}}]}"
    run_id = sample_project.run(f"steps: {{a: {step}}}").run_id
    text = sample_project.run_cli("runs", "show", run_id).stdout
    for expected_text in (
        "a#2  fail@1.0.0",
        'with: {"code": "TIMEOUT"}',
        "TIMEOUT: the raw error",
        "fallback to echo_value after TIMEOUT",
        'gave: {"value": 7}',
    ):
        assert expected_text in text
    events = [
        event["event"]
        for event in sample_project.run_cli("runs", "show", run_id, "--json").json["timeline"]
    ]
    assert events == ["call", "sleep", "call", "call", "branch", "step"]


def test_prune_retains_files_that_waiting_runs_reference(sample_project):
    unreferenced_run, referenced_run = (
        sample_project.run("make_file", {"text": "x"}) for _ in range(2)
    )
    workflow = "inputs: {p: string}\nsteps: {a: {approval: Go, skill: read_file, with: {path: '${{ inputs.p }}'}}}"
    waiting_run = sample_project.run(workflow, {"p": referenced_run.outputs["text"]})
    assert sample_project.run_cli("runs", "prune", "--json").json == {"removed": []}
    assert sample_project.run_cli("runs", "prune", "--older-than", "0s", "--json").json == {
        "removed": [unreferenced_run.run_id]
    }
    assert [path.name for path in (sample_project.directory / ".skillway/files").iterdir()] == [
        referenced_run.run_id
    ]
    assert sample_project.engine.approve(waiting_run.run_id, "a").status == "ok"


def test_log_records_are_json_and_include_the_run_id(sample_project):
    records = map(
        json.loads,
        sample_project.run_cli(
            "run", "crash", "message=x", "--run-id", "r", "--json", "--log", "-"
        ).stderr.splitlines(),
    )
    assert [(record["run_id"], record["event"], record.get("code")) for record in records] == [
        ("r", "run_started", None),
        ("r", "call", "INTERNAL"),
        ("r", "run_stopped", None),
    ]
