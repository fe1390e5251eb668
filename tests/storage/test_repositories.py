"""The repositories of a project's store, on a SQLite file."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from hashlib import sha256

import pytest

from skillway import StoreError
from skillway.common.files import FileRef
from skillway.common.status import RunStatus
from skillway.storage.store import Store

FILE_WORKFLOW = """
    inputs: {text: string}
    steps:
      artifact: {skill: make_file, with: {text: "${{ inputs.text }}"}}
      report: {skill: file_write, with: {text: "${{ inputs.text }}!", path: output/report.txt}}
    outputs: {artifact: "${{ steps.artifact.text }}"}
"""


def count_rows(store):
    tables = store.database.query("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {
        name: row_count
        for (name,) in tables
        if (row_count := store.database.query(f"SELECT count(*) FROM {name}")[0][0])
    }


@pytest.mark.both_hosts
def test_timeline_resumes_from_every_cursor(sample_project):
    run_id = sample_project.run(
        """
        steps:
          each: {foreach: [1, 2, 3], skill: echo_value, with: {value: "${{ item }}"}}
          flaky: {skill: count, with: {name: flaky, fail_until: 2}, retry: {delay: 0}}
          pay: {needs: [each, flaky], approval: Go, skill: charge, with: {name: pay}}
        """
    ).run_id
    engine = sample_project.engine
    prefix = list(engine.timeline(run_id))
    engine.approve(run_id, "pay")
    timeline = list(engine.timeline(run_id))
    assert (timeline[: len(prefix)], timeline[len(prefix)]["event"]) == (prefix, "decision")
    for after in range(len(timeline) + 2):
        assert list(engine.timeline(run_id, after=after)) == timeline[after:], after


def test_timeline_does_not_decode_commits_before_the_cursor(sample_project):
    run_id = sample_project.run(
        "steps: {a: {skill: echo_value}, b: {needs: [a], skill: echo_value}, c: {needs: [b], skill: echo_value}}"
    ).run_id
    engine = sample_project.engine
    timeline = list(engine.timeline(run_id))
    engine.store.database.execute("UPDATE events SET body = '{' WHERE timeline_count < 3")
    assert list(engine.timeline(run_id, after=len(timeline) - 1)) == timeline[-1:]
    with pytest.raises(StoreError, match="damaged"):
        list(engine.timeline(run_id))


def test_listing_does_not_load_outputs(sample_project):
    run_id = sample_project.run("echo_value", {"value": 1}).run_id
    sample_project.engine.store.database.execute("UPDATE outputs SET body = '{'")
    (listed,) = sample_project.engine.runs()
    assert (listed.run_id, listed.status) == (run_id, "ok")
    cli_result = sample_project.run_cli("runs")
    assert (cli_result.status, run_id in cli_result.stdout) == (0, True)
    with pytest.raises(StoreError, match="damaged"):
        listed.to_dict()


def test_inbox_rejects_a_duplicate_id_before_and_after_consumption(project):
    inbox = project.engine.store.inbox
    number = inbox.add_message("signal", "paid", {"amount": 1}, "id-1")
    assert inbox.add_message("signal", "other", {"amount": 2}, "id-1") is None
    assert [message.body for message in inbox.list_messages("signal")] == [{"amount": 1}]
    assert (inbox.consume_message(number), inbox.consume_message(number)) == (True, False)
    inbox = project.reopen().store.inbox
    assert inbox.add_message("signal", "paid", {"amount": 1}, "id-1") is None
    assert inbox.list_messages("signal") == []
    for message_id in ("id-1", None, None):
        inbox.add_message("webhook", "paid", None, message_id)
    assert len(inbox.list_messages("webhook")) == 3


def test_concurrent_connections_add_and_consume_each_message_once(tmp_path):
    def deliver_messages(_):
        store = Store(tmp_path / ".skillway")
        with closing(store.database):
            numbers = [store.inbox.add_message("signal", "paid", i, str(i)) for i in range(20)]
            messages = store.inbox.list_messages("signal")
            consumed = [m.body for m in messages if store.inbox.consume_message(m.number)]
        return len(list(filter(None, numbers))), consumed

    with ThreadPoolExecutor(4) as pool:
        added_counts, consumed = zip(*pool.map(deliver_messages, range(4)), strict=True)
    assert sum(added_counts) == 20
    assert sorted(body for bodies in consumed for body in bodies) == list(range(20))


@pytest.mark.parametrize("is_committed", [True, False])
def test_outbox_message_is_atomic_with_the_end_of_a_run(sample_project, is_committed):
    run_id = sample_project.run("steps: {a: {approval: Go, skill: echo_value}}").run_id
    store = sample_project.engine.store
    run = store.runs.get_run(run_id)
    with suppress(StoreError), store.transaction():
        store.runs.save_summary(run, replace(run.summary, status=RunStatus.FAILED, waits=()), None)
        store.outbox.add_message("notification", run_id, {"type": "failed"}, due=10)
        if not is_committed:
            store.database.execute("INSERT INTO runs (number) VALUES (NULL)")
    engine = sample_project.reopen()
    result, outbox = engine.result(run_id), engine.store.outbox
    messages = outbox.list_due_messages(10)
    assert (result.status, len(result.waiting), [message.body for message in messages]) == (
        ("failed", 0, [{"type": "failed"}]) if is_committed else ("waiting", 1, [])
    )
    assert outbox.list_due_messages(9) == []
    for message in messages:
        outbox.delete_message(message.number)
    assert outbox.list_due_messages(10) == []


def test_each_run_records_the_digest_of_the_content_that_it_wrote(sample_project):
    results = {text: sample_project.run(FILE_WORKFLOW, {"text": text}) for text in ("old", "new")}
    store, report = sample_project.reopen().store, sample_project.directory / "output/report.txt"
    for text, result in results.items():
        number = store.runs.get_run(result.run_id).number
        for path, content in [(result.outputs["artifact"], text), (str(report), f"{text}!")]:
            expected = FileRef(path, sha256(content.encode()).hexdigest())
            assert store.files.find_file(number, path) == expected
    assert store.files.find_file(number, results["old"].outputs["artifact"]) is None


def test_pruning_removes_a_run_from_every_table(sample_project):
    engine, store = sample_project.engine, sample_project.engine.store
    waiting_id = sample_project.run("steps: {a: {approval: Go, skill: echo_value}}").run_id
    expected_counts = count_rows(store)
    run_id = sample_project.run(FILE_WORKFLOW, {"text": "x"}).run_id
    store.inbox.add_message("decision", run_id, [])
    number = store.runs.get_run(run_id).number
    store.database.execute("INSERT INTO permits VALUES (?, 'w', 1)", [number])
    assert {"outputs", "artifacts", "events", "plans"} <= count_rows(store).keys()
    assert (store.artifacts.root / run_id).is_dir()
    assert engine.prune(0) == [run_id]
    counts = count_rows(store)
    assert counts.pop("audit") > 0
    for row_counts in (counts, expected_counts):
        row_counts.pop("sqlite_sequence", None)
    assert (counts, (store.artifacts.root / run_id).exists()) == (expected_counts, False)
    assert engine.approve(waiting_id, "a").status == "ok"
