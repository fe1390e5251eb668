import pytest

from skillway import UsageError

pytestmark = pytest.mark.both_hosts


FAILING_WORKFLOW = """
    inputs: {who: {type: string, default: pay}}
    steps:
      fetch: {skill: count, with: {name: fetch}}
      pay: {needs: [fetch], approval: Pay, skill: charge, with: {name: "${{ inputs.who }}"}}
      report: {needs: [pay], skill: log_name, with: {name: report}}
      last: {needs: [report], skill: fail}
    finally:
      cleanup: {skill: log_name, with: {name: cleanup}}
    """
FIXED_WORKFLOW = FAILING_WORKFLOW.replace("skill: fail", "skill: charge, with: {name: last}")


@pytest.fixture
def failed_run_id(sample_project):
    run_id = sample_project.engine.approve(
        sample_project.run(FAILING_WORKFLOW).run_id, "pay"
    ).run_id
    sample_project.write("workflows/w.yaml", FIXED_WORKFLOW)
    (sample_project.directory / "calls.log").write_text("")
    return run_id


def test_finished_steps_and_their_approvals_are_reused(sample_project, failed_run_id):
    cli_result = sample_project.run_cli("rerun", failed_run_id, "--json")
    assert (cli_result.status, sample_project.read_calls()) == (0, ["last", "cleanup"])
    assert cli_result.json["run_id"] != failed_run_id


def test_related_runs_never_repeat_a_once_call(sample_project, failed_run_id):
    rerun_id = sample_project.engine.rerun(failed_run_id).run_id
    assert [sample_project.engine.rerun(run_id).status for run_id in (failed_run_id, rerun_id)] == [
        "ok",
        "ok",
    ]
    assert sample_project.read_calls() == ["last", "cleanup", "cleanup", "cleanup"]


def test_renamed_once_step_is_not_repeated(sample_project, failed_run_id):
    sample_project.write("workflows/w.yaml", "steps: {renamed: {skill: charge, with: {name: pay}}}")
    assert (sample_project.engine.rerun(failed_run_id).status, sample_project.read_calls()) == (
        "ok",
        [],
    )


def test_once_call_with_changed_arguments_requires_approval(sample_project, failed_run_id):
    run_id = sample_project.engine.rerun(failed_run_id, {"who": "other"}).run_id
    result = sample_project.engine.approve(run_id, "pay")
    assert (
        "already ran with other arguments" in result.waiting[0].text,
        sample_project.read_calls(),
    ) == (
        True,
        [],
    )
    assert (sample_project.engine.approve(run_id, "pay").status, sample_project.read_calls()) == (
        "ok",
        ["other", "last", "cleanup"],
    )


def test_from_step_repeats_the_step_and_its_dependents_except_once_calls(
    sample_project, failed_run_id
):
    assert sample_project.engine.rerun(failed_run_id, from_step="fetch").status == "ok"
    assert sample_project.read_calls() == ["fetch", "report", "last", "cleanup"]
    with pytest.raises(UsageError, match='did you mean "fetch"'):
        sample_project.engine.rerun(failed_run_id, from_step="fecth")


def test_from_step_repeats_the_named_once_step(sample_project, failed_run_id):
    sample_project.engine.rerun(failed_run_id)
    sample_project.engine.rerun(failed_run_id, from_step="last")
    assert sample_project.read_calls().count("last") == 2


def test_calls_that_were_undone_or_failed_expect_are_repeated(sample_project):
    run_id = sample_project.run(
        """
        steps:
          pay: {skill: charge, with: {name: pay}, undo: {skill: charge, with: {name: refund}}}
          poll: {needs: [pay], skill: count, with: {name: poll}, expect: output.total == 3}
        """
    ).run_id
    assert [sample_project.engine.rerun(run_id).status for _ in range(2)] == ["failed", "ok"]
    assert sample_project.read_calls() == ["pay", "poll", "refund"] * 2 + ["pay", "poll"]


def test_rerun_inherits_an_unknown_outcome_and_cancels_the_original(sample_project):
    original_id = sample_project.run(
        "steps: {pay: {skill: charge, with: {name: pay, end: drop once}}}"
    ).run_id
    rerun = sample_project.engine.rerun(original_id)
    assert (rerun.waiting[0].reason, sample_project.engine.resume(original_id).status) == (
        "outcome_unknown",
        "cancelled",
    )
    assert sample_project.engine.resume(rerun.run_id, done={"pay": {"text": "x"}}).status == "ok"
    assert (sample_project.engine.rerun(original_id).status, sample_project.read_calls()) == (
        "ok",
        ["pay"],
    )
