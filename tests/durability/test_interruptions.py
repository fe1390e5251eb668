"""Signals, cancellation and resumption, with real processes."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillway import UsageError
from support import wait_for_exit, wait_until

BLOCKING_WORKFLOW = """
    steps:
      pay: {skill: charge, with: {name: pay}, undo: {skill: refund, with: {name: pay}}}
      slow: {needs: [pay], skill: block_until_logged, with: {name: slow, until: go}}
    finally:
      cleanup: {skill: log_name, with: {name: cleanup, value: "${{ steps.pay.text | default('') }}"}}
    """


def start_run(sample_project, workflow=BLOCKING_WORKFLOW, blocked_call="slow"):
    sample_project.write("workflows/w.yaml", workflow)
    process = sample_project.start("run", "w", "--run-id", "r", "--json")
    wait_until(lambda: blocked_call in sample_project.read_calls())
    return process


def start_and_kill_run(sample_project, workflow=BLOCKING_WORKFLOW, blocked_call="slow"):
    process = start_run(sample_project, workflow, blocked_call)
    process.kill()
    process.wait()


def unblock_calls(sample_project):
    with (sample_project.directory / "calls.log").open("a") as log:
        log.write("go\n")


def test_killed_run_is_immediately_interrupted_and_resumes_with_its_pinned_plan(sample_project):
    process = start_run(sample_project)
    assert sample_project.engine.result("r").status == "running"
    with pytest.raises(UsageError, match="another process"):
        sample_project.engine.resume("r")
    process.kill()
    process.wait()
    (interrupted_run,) = sample_project.engine.runs(status="interrupted")
    assert (interrupted_run.steps["pay"].status, interrupted_run.steps["slow"].status) == (
        "ok",
        "interrupted",
    )
    (sample_project.directory / "workflows/w.yaml").unlink()
    unblock_calls(sample_project)
    assert [sample_project.reopen().resume("r").status for _ in range(2)] == ["ok", "ok"]
    assert sample_project.read_calls() == ["pay", "slow", "go", "slow", "cleanup"]


def test_second_concurrent_resume_is_rejected(sample_project):
    start_and_kill_run(sample_project)
    processes = [sample_project.start("resume", "r") for _ in range(2)]
    wait_until(lambda: any(process.poll() is not None for process in processes))
    unblock_calls(sample_project)
    assert sorted(wait_for_exit(process).status for process in processes) == [0, 2]
    assert sample_project.read_calls().count("cleanup") == 1


def test_resume_rejects_a_missing_skill_version_without_changing_the_run(sample_project):
    start_and_kill_run(sample_project)
    original_timeline = list(sample_project.engine.timeline("r"))
    skills_path = sample_project.directory / "skills/sample.py"
    original_source = skills_path.read_text()
    skills_path.write_text(
        original_source.replace('@skill(effect="once")', '@skill(effect="once", version="2.0.0")')
    )
    cli_result = sample_project.run_cli("resume", "r")
    assert (cli_result.status, "charge@1.0.0" in cli_result.stderr) == (2, True)
    assert (
        list(sample_project.engine.timeline("r")),
        sample_project.engine.result("r").status,
    ) == (
        original_timeline,
        "interrupted",
    )


def test_resume_rejects_changed_arguments_without_changing_the_run(sample_project, monkeypatch):
    monkeypatch.setenv("ACCOUNT_KEY", "first-value-1")
    workflow = """
        inputs: {key: string}
        steps:
          a: {skill: echo_value, with: {value: "${{ inputs.key }}"}}
          b: {needs: [a], approval: Go, skill: echo_value, with: {value: "${{ secrets.ACCOUNT_KEY }}"}}
        """
    run_id = sample_project.run(workflow, {"key": "first-value-1"}).run_id
    monkeypatch.setenv("ACCOUNT_KEY", "other-value-2")
    with pytest.raises(UsageError, match='step "a" would get other arguments'):
        sample_project.engine.approve(run_id, "b")
    monkeypatch.setenv("ACCOUNT_KEY", "first-value-1")
    assert sample_project.engine.approve(run_id, "b").status == "ok"


@pytest.mark.parametrize("stop_method", [signal.SIGINT, signal.SIGTERM, "cancel"])
def test_signal_or_cancel_from_another_process_runs_undo_and_finally(sample_project, stop_method):
    process = start_run(sample_project)
    if stop_method == "cancel":
        assert sample_project.engine.cancel("r").status == "cancelled"
    else:
        process.send_signal(stop_method)
    cli_result = wait_for_exit(process)
    assert (cli_result.status, cli_result.json["status"], cli_result.json["error"]["code"]) == (
        1,
        "cancelled",
        "CANCELLED",
    )
    assert sample_project.read_calls() == ["pay", "slow", "undo pay", "cleanup"]


def test_second_sigint_exits_immediately_and_resume_completes_the_cleanup(sample_project):
    process = start_run(
        sample_project,
        BLOCKING_WORKFLOW + "  last: {skill: block_until_logged, with: {name: last, until: go}}",
    )
    process.send_signal(signal.SIGINT)
    wait_until(lambda: "last" in sample_project.read_calls())
    process.send_signal(signal.SIGINT)
    assert "skillway resume r" in wait_for_exit(process).stderr
    unblock_calls(sample_project)
    assert sample_project.engine.resume("r").status == "cancelled"
    assert sample_project.read_calls().count("undo pay") == 1


def test_cancel_completes_and_undoes_an_interrupted_call(sample_project):
    start_and_kill_run(
        sample_project,
        "steps: {slow: {skill: block_until_logged, with: {name: slow, until: go}, undo: {skill: refund, with: {name: slow}}}}",
    )
    unblock_calls(sample_project)
    assert sample_project.engine.cancel("r").status == "cancelled"
    assert sample_project.read_calls() == ["slow", "go", "slow", "undo slow"]


def test_once_call_in_flight_during_a_crash_is_not_repeated(sample_project):
    start_and_kill_run(
        sample_project,
        "steps: {pay: {skill: charge, with: {name: pay, until: never}}}",
        blocked_call="pay",
    )
    cli_result = sample_project.run_cli("resume", "r")
    assert (cli_result.status, sample_project.read_calls()) == (4, ["pay"])
    assert "skillway resume r --done pay\n" in cli_result.stderr


def test_timed_out_thread_does_not_block_process_exit(sample_project):
    sample_project.write(
        "workflows/w.yaml", "steps: {a: {skill: block_thread, with: {name: a}, timeout: 50ms}}"
    )
    assert sample_project.run_cli("run", "w", "--json").json["error"]["code"] == "TIMEOUT"


def test_duplicate_run_id_returns_the_existing_run(sample_project):
    first, second = (
        sample_project.run_cli("run", "charge", f"name={name}", "--run-id", "r", "--json")
        for name in "ab"
    )
    assert (first.json, sample_project.read_calls()) == (second.json, ["a"])


def test_closing_the_engine_leaves_the_run_resumable(sample_project):
    sample_project.write("workflows/w.yaml", BLOCKING_WORKFLOW)
    with ThreadPoolExecutor() as pool:
        run_future = pool.submit(sample_project.engine.run, "w", run_id="r")
        wait_until(lambda: "slow" in sample_project.read_calls())
        engine = sample_project.reopen()
        with pytest.raises(UsageError, match="can be resumed"):
            run_future.result()
    unblock_calls(sample_project)
    assert (engine.resume("r").status, sample_project.read_calls().count("pay")) == ("ok", 1)
