"""Runs and conversations that 697bb6f stored continue, and repeat no `once` call."""

import json

import pytest

from migration.v1_project import API_TOKEN, URL_PASSWORD, read_fixture
from skillway import Agent, Caller, ScriptedModel, UsageError

RECEIPTS = ["receipt for deposit", "receipt for pay"]


@pytest.fixture
def engine(v1_project):
    v1_project.write("calls.log", "release\n")
    return v1_project.engine


def get_new_calls(project):
    return project.read_calls()[1:]


def load_runs(project):
    return json.loads(read_fixture("local/expected.json", project.directory))["runs"]


def test_resuming_without_a_decision_keeps_each_run_waiting(v1_project, engine):
    for run_id, run in load_runs(v1_project).items():
        if run["result"]["status"] == "waiting" and run_id != "waiting-expired":
            expected = [(wait["step"], wait["reason"]) for wait in run["result"]["waiting"]]
            assert [(wait.step, wait.reason) for wait in engine.resume(run_id).waiting] == expected
    assert get_new_calls(v1_project) == []


@pytest.mark.parametrize(
    ("run_id", "steps", "status", "outputs", "calls"),
    [
        ("waiting-approval", ["pay"], "ok", RECEIPTS, ["pay"]),
        ("waiting-fed", ["pay"], "degraded", RECEIPTS, ["pay"]),
        ("waiting-timeout", ["pay"], "ok", "receipt for pay", ["pay"]),
        ("waiting-expired", ["pay"], "degraded", "expired", []),
        ("waiting-child", ["group/child/pay"], "degraded", RECEIPTS, ["pay"]),
        (
            "waiting-loop",
            ["orders[2]", "orders[0]"],
            "ok",
            [f"receipt for {name}" for name in "abc"],
            ["c", "a"],
        ),
        (
            "waiting-credentials",
            ["after"],
            "ok",
            [[len(URL_PASSWORD), len(API_TOKEN)]] * 2,
            ["after"],
        ),
    ],
)
def test_approval_completes_the_run(v1_project, engine, run_id, steps, status, outputs, calls):
    for step in steps:
        result = engine.approve(run_id, step, accept="low")
    assert (result.status, result.outputs, get_new_calls(v1_project)) == (status, outputs, calls)
    assert v1_project.reopen().result(run_id).to_dict() == result.to_dict()


@pytest.mark.parametrize(
    "run_id", ["waiting-denial", "waiting-expression-error", "waiting-invalid-output"]
)
def test_run_that_passed_an_error_message_to_a_skill_resumes(v1_project, engine, run_id):
    """The stored digest covers the message as 697bb6f worded it."""
    timeline = load_runs(v1_project)[run_id]["timeline"]
    message = [event["output"] for event in timeline if event["event"] == "call"][-1]
    result = engine.approve(run_id, "pay", accept="low")
    assert (result.outputs, get_new_calls(v1_project)) == (message, ["pay"])


def test_approval_still_requires_its_role(engine):
    with pytest.raises(UsageError, match="manager"):
        engine.approve("waiting-approval", "pay", by=Caller("clerk"))
    assert engine.approve("waiting-approval", "pay", by=Caller("bo", ["manager"])).status == "ok"


def test_denial_and_cancellation_run_the_stored_undo(v1_project, engine):
    assert engine.approve("waiting-approval", "pay", deny=True).error.code == "APPROVAL_DENIED"
    assert engine.cancel("waiting-child").status == "cancelled"
    assert get_new_calls(v1_project) == ["refund deposit"] * 2


def test_waiting_run_uses_its_pinned_plan(v1_project):
    (v1_project.directory / "workflows/approve_payment.yaml").unlink()
    approved = v1_project.run_cli("approve", "waiting-child", "group/child/pay", "--json")
    assert (approved.json["outputs"], v1_project.read_calls()) == (RECEIPTS, ["pay"])


def test_waiting_run_reads_its_artifact_output_file_and_table(v1_project, engine):
    (v1_project.directory / "stock.csv").unlink()
    outputs = engine.approve("waiting-files", "send").outputs
    assert outputs["texts"] == ["artifact text", "report text"]
    assert outputs["rows"] == [{"code": "007", "count": "2"}, {"code": "010", "count": "5"}]
    assert get_new_calls(v1_project) == ["upload", "read_text"]


def test_table_of_an_ended_run_is_a_valid_input(engine):
    table = engine.result("files").outputs["table"]
    assert engine.run("table_rows", {"table": table}).outputs["rows"][0]["code"] == "007"


@pytest.mark.parametrize("run_id", ["waiting-unknown", "interrupted-once"])
@pytest.mark.parametrize(
    ("decision", "outputs", "calls"),
    [({"done": {"pay": "manual"}}, "manual", []), ({"repeat": "pay"}, "receipt for pay", ["pay"])],
)
def test_unknown_outcome_waits_for_a_decision(v1_project, engine, run_id, decision, outputs, calls):
    assert [wait.reason for wait in engine.resume(run_id).waiting] == ["outcome_unknown"]
    assert engine.resume(run_id, **decision).outputs == outputs
    assert get_new_calls(v1_project) == calls


@pytest.mark.parametrize(
    ("run_id", "outputs", "calls"),
    [
        (
            "interrupted-loop",
            [f"receipt for pay {name}" for name in "abc"],
            ["ship b", "pay c", "ship c"],
        ),
        ("interrupted-retry", "ship", ["ship"]),
    ],
)
def test_interrupted_run_resumes_at_its_unfinished_call(v1_project, engine, run_id, outputs, calls):
    assert (engine.resume(run_id).outputs, get_new_calls(v1_project)) == (outputs, calls)


def test_interrupted_undo_is_completed(v1_project, engine):
    result = engine.resume("interrupted-undo")
    assert (result.error.step, result.error.code) == ("ship", "UNAVAILABLE")
    assert get_new_calls(v1_project) == ["refund pay", "refund deposit", "cleanup"]


def test_pending_inbox_message_is_delivered(v1_project):
    """The message approves `pay`, without which `ship` blocks."""
    assert v1_project.run_cli("resume", "interrupted-inbox", "--json").json["status"] == "ok"
    assert sorted(v1_project.read_calls()) == ["pay", "ship"]


@pytest.mark.parametrize("index", [0, 1], ids=["rerun", "original"])
def test_rerun_reuses_finished_calls_of_related_runs(v1_project, engine, index):
    result = engine.rerun(engine.runs(name="pay_and_ship")[index].run_id)
    assert result.outputs == [5, "label", "receipt for ann", "ship"]
    assert get_new_calls(v1_project) == ["ship"]


def test_rerun_with_changed_arguments_requires_approval_of_the_once_call(v1_project, engine):
    result = engine.rerun("original", {"customer": "bo"})
    assert ([wait.step for wait in result.waiting], get_new_calls(v1_project)) == (["pay"], [])


def test_rerun_repeats_a_call_that_was_undone(v1_project, engine):
    assert engine.rerun("failed-undone").status == "ok"
    assert get_new_calls(v1_project) == ["pay", "ship"]


def test_rerun_inherits_an_unknown_outcome(v1_project, engine):
    result = engine.rerun("interrupted-once")
    assert (result.waiting[0].reason, get_new_calls(v1_project)) == ("outcome_unknown", [])


def test_last_good_value_and_its_file_are_used_after_pruning(engine):
    assert "last-good-source" in engine.prune(0)
    result = engine.run("use_last_good", accept="medium")
    assert (result.outputs, result.degradations[0].used) == ("downloaded text", "last_good")


def test_pruning_keeps_the_audit_trail_and_unfinished_runs(v1_project, engine):
    def list_audit_entries():
        return sorted(json.dumps(entry.to_dict()) for entry in engine.audit())

    entries = list_audit_entries()
    assert set(engine.prune(0)) == {
        run_id
        for run_id, run in load_runs(v1_project).items()
        if run["result"]["status"] not in ("waiting", "interrupted")
    }
    assert list_audit_entries() == entries
    assert engine.approve("waiting-files", "send").status == "ok"


def test_existing_run_id_starts_nothing(v1_project, engine):
    result = engine.run("succeed", {"customer": "bo"}, run_id="ok")
    assert (result.outputs["receipt"], get_new_calls(v1_project)) == ("receipt for Zoë 李", [])


def test_conversation_continues_with_its_history_and_owner(engine):
    model = ScriptedModel(["Yesterday."])
    agent = Agent(engine, model)
    assert agent.conversation("answered", caller=Caller("ann")).ask("When?").status == "ok"
    assert "Order 7 has shipped." in str(model.requests[0])
    with pytest.raises(UsageError) as raised:
        agent.conversation("answered", caller=Caller("bo")).ask("When?")
    assert raised.value.code == "PERMISSION_DENIED"


def test_conversation_resumes_after_its_waiting_call_is_approved(v1_project, engine):
    (run,) = engine.runs(caller="bo")
    engine.approve(run.run_id, run.waiting[0].step)
    model = ScriptedModel(["Order 8 is paid."])
    reply = Agent(engine, model).conversation("waiting", caller=Caller("bo")).resume()
    assert (reply.status, get_new_calls(v1_project)) == ("ok", ["order 8"])
    assert "receipt for order 8" in str(model.requests[0])
