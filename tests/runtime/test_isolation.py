"""Skills with `isolation="process"`."""

import os
import subprocess

import pytest

from skillway import Engine, skill
from support import wait_until

SKILLS = """
    import ctypes, os, subprocess, time
    from skillway import Context, SkillError, Table, skill
    from .sample import append_call_log

    @skill(effect="read", isolation="process", env=["DECLARED"])
    def describe_process(ctx: Context, table: Table):
        ctx.degrade("high", "isolated")
        ctx.artifact("a.txt").write_text("content")
        visible_names = sorted(os.environ.keys() & {"DECLARED", "UNDECLARED"})
        return {"pid": os.getpid(), "env": visible_names, "table": table, "file": ctx.artifact("a.txt")}

    @skill(effect="read", isolation="process")
    def spin_forever():
        child = subprocess.Popen(["sleep", "600"])
        append_call_log(f"{os.getpid()} {child.pid}")
        sum(range(10**15))

    @skill(effect="read", isolation="process")
    async def crash_on_demand(mode: str):
        if mode == "segfault":
            ctypes.string_at(0)
        if mode == "raise":
            raise SkillError("NEED_OCR", "requested failure")
        return mode

    @skill(effect="once", isolation="process")
    def crash_once():
        os._exit(7)
    """


@pytest.fixture
def isolated_project(sample_project):
    sample_project.write("skills/process_skills.py", SKILLS)
    return sample_project


def have_exited(pids):
    ps_result = subprocess.run(
        ["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True
    )
    return all(state.startswith("Z") for state in ps_result.stdout.split())


def test_isolated_skill_reuses_subprocess_with_only_declared_environment(
    isolated_project, monkeypatch
):
    monkeypatch.setenv("UNDECLARED", "x")
    isolated_project.write(".env", "DECLARED=y")
    first, second = (
        isolated_project.run("describe_process", {"table": [{"a": 1}]}, accept="high")
        for _ in range(2)
    )
    assert first.outputs["pid"] == second.outputs["pid"] != os.getpid()
    assert (first.outputs["env"], first.outputs["table"]["row_count"], first.tag) == (
        ["DECLARED"],
        1,
        "high",
    )
    assert (
        isolated_project.run("read_file", {"path": first.outputs["file"]}).outputs["text"]
        == "content"
    )
    isolated_project.engine.close()
    assert have_exited([str(first.outputs["pid"])])


def test_timeout_kills_subprocess_and_its_children(isolated_project):
    assert (
        isolated_project.run("steps: {a: {skill: spin_forever, timeout: 2s}}").error.code
        == "TIMEOUT"
    )
    assert wait_until(lambda: have_exited(isolated_project.read_calls()[0].split()))


def test_engine_exit_kills_subprocess_and_its_children(isolated_project):
    engine = isolated_project.start("run", "spin_forever")
    pids = wait_until(isolated_project.read_calls)[0].split()
    assert not have_exited(pids)
    engine.kill()
    assert wait_until(lambda: have_exited(pids))


def test_segfault_returns_error_code_and_next_call_succeeds(isolated_project):
    error = isolated_project.run("crash_on_demand", {"mode": "segfault"}).error
    assert (error.code, "SIGSEGV" in error.message) == ("INTERNAL", True)
    assert isolated_project.run("crash_on_demand", {"mode": "raise"}).error.code == "NEED_OCR"
    assert isolated_project.run("crash_on_demand", {"mode": "succeed"}).outputs == "succeed"
    assert isolated_project.run("crash_once").waiting[0].reason == "outcome_unknown"


def test_locally_defined_skill_can_be_isolated():
    @skill(effect="read", isolation="process")
    def get_pid() -> int:
        return os.getpid()

    with Engine(skills=[get_pid], durable=False) as engine:
        assert engine.run("get_pid").outputs != os.getpid()
