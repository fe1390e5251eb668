"""Persisted deadlines, and the timer service that resumes their runs."""

import sqlite3
import time
from contextlib import closing

import pytest

from server.harness import ServerProcess, requires_server
from support import wait_until


def start_approval(project, timeout):
    return project.run(
        f"""
        steps:
          pay:
            approval: {{text: Go, timeout: {timeout}}}
            skill: charge
            with: {{name: pay}}
        """
    ).run_id


def execute_sql(project, statement, parameters=()):
    with closing(sqlite3.connect(project.engine.store.database.path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def assert_approval_expires(project, run_id):
    engine = project.engine
    wait_until(lambda: engine.result(run_id).status == "failed")
    verdicts = [e["verdict"] for e in engine.timeline(run_id) if e["event"] == "decision"]
    assert (engine.result(run_id).error.code, verdicts) == ("APPROVAL_DENIED", ["expire"])
    assert project.read_calls() == []


@requires_server
def test_server_expires_approvals_due_before_and_after_its_start(sample_project):
    pending_id = start_approval(sample_project, "1h")
    overdue_id = start_approval(sample_project, "500ms")
    wait_until(lambda: sample_project.engine.store.runs.list_due_run_ids(time.time()))
    assert sample_project.reopen().result(overdue_id).status == "waiting"
    with ServerProcess(sample_project) as server:
        assert_approval_expires(sample_project, overdue_id)
        assert_approval_expires(sample_project, start_approval(sample_project, "500ms"))
        assert server.owner.get_run(pending_id)["status"] == "waiting"
    assert execute_sql(sample_project, "SELECT id FROM waits JOIN runs ON runs.number = run") == [
        (pending_id,)
    ]


@pytest.mark.both_hosts
def test_approval_expires_without_a_decision(sample_project):
    sample_project.engine.start_timers()
    assert_approval_expires(sample_project, start_approval(sample_project, "300ms"))


@pytest.mark.parametrize(
    ("decision", "expected_status"),
    [("approve", "ok"), ("deny", "failed"), ("cancel", "cancelled")],
)
def test_decision_before_the_deadline_removes_the_wait(sample_project, decision, expected_status):
    run_id = start_approval(sample_project, "1h")
    query = "SELECT key, reason, deadline FROM waits"
    ((key, reason, deadline),) = waits = execute_sql(sample_project, query)
    assert (key, reason) == ("pay!approval", "approval")
    engine = sample_project.reopen()
    assert (engine.resume(run_id).status, execute_sql(sample_project, query)) == ("waiting", waits)
    assert engine.store.runs.list_due_run_ids(deadline - 1) == []
    assert engine.store.runs.list_due_run_ids(deadline) == [run_id]
    if decision == "cancel":
        result = engine.cancel(run_id)
    else:
        result = engine.approve(run_id, "pay", deny=decision == "deny")
    assert (result.status, execute_sql(sample_project, query)) == (expected_status, [])


@pytest.mark.parametrize("stored_request", ["{", "{}"])
def test_damaged_run_does_not_stop_the_timer_service(sample_project, stored_request):
    damaged_id, run_id = (start_approval(sample_project, "500ms") for _ in range(2))
    statement = "UPDATE runs SET request = ? WHERE id = ?"
    execute_sql(sample_project, statement, (stored_request, damaged_id))
    sample_project.engine.start_timers()
    assert_approval_expires(sample_project, run_id)
