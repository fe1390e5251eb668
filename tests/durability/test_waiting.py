"""Approvals, and calls with an unknown outcome."""

import getpass
import time

import pytest

from skillway import Caller, UsageError
from support import wait_for_exit, wait_until

pytestmark = pytest.mark.both_hosts


def test_approval_reports_arguments_and_degradations_while_other_steps_continue(sample_project):
    waiting_run = sample_project.run(
        """
        steps:
          weak: {skill: degrade_output, with: {confidence: 0.5, value: pay}}
          pay:
            approval: Pay ${{ steps.weak.value }}?
            skill: count
            with: {name: "${{ steps.weak.value }}", fail_until: 2}
            retry: {delay: 0}
          other: {skill: log_name, with: {name: other}}
        """
    )
    (wait,) = waiting_run.waiting
    assert (wait.step, wait.reason, wait.text, wait.arguments["name"]) == (
        "pay",
        "approval",
        "Pay pay?",
        "pay",
    )
    assert wait.degradations[0]["note"] == "Some of it is missing."
    assert (
        sample_project.read_calls(),
        sample_project.reopen().resume(waiting_run.run_id).status,
    ) == (
        ["other"],
        "waiting",
    )
    assert sample_project.engine.approve(waiting_run.run_id, "pay").status == "degraded"
    assert sample_project.read_calls() == ["other", "pay", "pay"]
    (decision,) = [
        event
        for event in sample_project.engine.timeline(waiting_run.run_id)
        if event["event"] == "decision"
    ]
    assert (decision["by"], decision["time"][:10]) == (
        getpass.getuser(),
        waiting_run.started_at[:10],
    )


def test_loop_items_are_approved_separately_and_invalid_decisions_have_no_effect(sample_project):
    run_id = sample_project.run(
        """
        steps:
          each:
            foreach: [a, b]
            approval: {text: Go, role: boss}
            skill: charge
            with: {name: "${{ item }}"}
            fallback: [{errors: [APPROVAL_DENIED], skip: true}]
        """
    ).run_id
    engine = sample_project.engine
    with pytest.raises(UsageError, match=r"these wait: each\[0\], each"):
        engine.approve(run_id, "each")
    with pytest.raises(UsageError, match='use "approve"'):
        engine.resume(run_id, done="each[0]")
    with pytest.raises(UsageError, match='the role "boss"'):
        engine.approve(run_id, "each[0]", by=Caller("clerk"))
    assert [wait.step for wait in engine.approve(run_id, "each[0]", deny=True).waiting] == [
        "each[1]"
    ]
    assert engine.approve(run_id, "each[1]", by=Caller("chief", ["boss"])).status == "degraded"
    with pytest.raises(UsageError, match="has ended"):
        engine.approve(run_id, "each[1]")
    assert sample_project.read_calls() == ["b"]


def test_approval_timeout_is_evaluated_when_the_run_resumes(sample_project):
    run_id = sample_project.run(
        "steps: {a: {approval: {text: Go, timeout: 200ms}, skill: charge, with: {name: a}}}"
    ).run_id
    time.sleep(0.2)
    result = (
        sample_project.engine.approve(run_id, "a")
        if sample_project.engine.result(run_id).waiting
        else sample_project.engine.result(run_id)
    )
    assert (result.error.code, sample_project.read_calls()) == ("APPROVAL_DENIED", [])


def test_group_timeout_pauses_during_an_approval(sample_project):
    waiting_run = sample_project.run(
        """
        steps:
          group: {timeout: 50ms, steps: {a: {approval: Go, value: 1}}}
          slower: {skill: count, with: {name: n, fail_until: 2}, retry: {delay: 150ms}}
        """
    )
    assert sample_project.engine.approve(waiting_run.run_id, "group/a").status == "ok"


def test_sibling_failure_cancels_a_pending_approval(sample_project):
    result = sample_project.run("steps: {a: {approval: Go, value: 1}, bad: {skill: fail}}")
    assert (result.status, result.waiting) == ("failed", [])


def test_step_can_be_approved_while_another_process_owns_the_run(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        "steps: {a: {approval: Go, skill: charge, with: {name: a}}, b: {skill: block_until_logged, with: {name: b, until: a}}}",
    )
    process = sample_project.start("run", "w", "--run-id", "live")
    wait_until(sample_project.read_calls)
    with pytest.raises(UsageError, match="not waiting"):
        sample_project.engine.approve("live", "b")
    assert (sample_project.engine.approve("live", "a").status, wait_for_exit(process).status) == (
        "ok",
        0,
    )


CONNECTION_RESET_WORKFLOW = """
    steps:
      first: {value: 1, undo: {skill: refund, with: {name: first}}}
      pay:
        needs: [first]
        skill: charge
        with: {name: pay, end: drop once}
        retry: {delay: 0}
        fallback: [{value: {text: unpaid}}]
    outputs: ${{ steps.pay.text }}
    """


@pytest.mark.parametrize(
    ("decision", "outputs", "calls"),
    [
        ({"done": {"pay": {"text": "manual"}}}, "manual", ["pay"]),
        ({"repeat": "pay"}, "pay", ["pay", "pay"]),
        ({"failed": ["pay"]}, "unpaid", ["pay"]),
    ],
)
def test_unknown_outcome_waits_for_an_operator_decision(sample_project, decision, outputs, calls):
    waiting_run = sample_project.run(CONNECTION_RESET_WORKFLOW)
    assert (waiting_run.waiting[0].reason, sample_project.read_calls()) == (
        "outcome_unknown",
        ["pay"],
    )
    assert (
        sample_project.reopen().resume(waiting_run.run_id, accept="low", **decision).outputs
        == outputs
    )
    assert sample_project.read_calls() == calls


def test_done_requires_a_valid_output_if_it_is_referenced(sample_project):
    run_id = sample_project.run(CONNECTION_RESET_WORKFLOW).run_id
    with pytest.raises(UsageError, match="is read"):
        sample_project.engine.resume(run_id, done="pay")
    with pytest.raises(UsageError, match='"text" is required'):
        sample_project.engine.resume(run_id, done={"pay": {}})
    unread_output_run = sample_project.run(
        "steps: {other: {skill: charge, with: {name: other, end: drop}}}"
    )
    assert sample_project.engine.resume(unread_output_run.run_id, done="other").status == "ok"


def test_timed_out_once_call_blocks_undo_until_its_outcome_is_resolved(
    sample_project,
):
    waiting_run = sample_project.run(
        """
        steps:
          early: {value: 1, undo: {skill: refund, with: {name: early}}}
          pay: {skill: charge, with: {name: pay, until: never}, timeout: 50ms, undo: {skill: refund, with: {name: pay}}}
          bad: {skill: fail, with: {after: pay}}
        """
    )
    assert (
        sample_project.engine.cancel(waiting_run.run_id).status,
        sample_project.read_calls(),
    ) == (
        "waiting",
        ["pay"],
    )
    assert sample_project.engine.resume(waiting_run.run_id, done="pay").error.code == "UNAVAILABLE"
    assert sorted(sample_project.read_calls()) == ["pay", "undo early", "undo pay"]


def test_only_the_steps_retry_or_fallback_handles_an_unknown_outcome(sample_project):
    def run_step(step):
        (sample_project.directory / "calls.log").write_text("")
        return sample_project.run(f"steps: {{a: {{{step}}}}}").status, sample_project.read_calls()

    payment, retry = (
        "skill: charge, with: {name: pay, end: drop once}",
        "retry: {errors: [OUTCOME_UNKNOWN], delay: 0}",
    )
    branch = "fallback: [{errors: [OUTCOME_UNKNOWN], skill: charge, with: {name: backup}}]"
    assert run_step(f"{payment}, {retry}") == ("ok", ["pay", "pay"])
    assert run_step(f"{payment}, {branch}") == ("degraded", ["pay", "backup"])
    assert run_step(f"steps: {{b: {{{payment}}}}}, {retry}, {branch}") == ("waiting", ["pay"])
    handled_steps = f"b: {{{payment}, fallback: [{{errors: [OUTCOME_UNKNOWN], skip: true}}]}}, c: {{needs: [b], skill: fail}}"
    assert run_step(f"steps: {{{handled_steps}}}, retry: {{delay: 0}}") == ("failed", ["pay"])


def test_call_in_a_workflow_level_fallback_has_a_step_path(sample_project):
    workflow = "steps: {a: {skill: fail}}\nfallback: [{skill: charge, with: {name: b, end: drop}}]"
    assert (
        sample_project.engine.resume(
            sample_project.run(workflow).run_id, failed="fallback"
        ).error.step
        == "a"
    )
