import os
import sys

import pexpect
import pytest

from agent.model_stub import ModelStub

GOAL = "Read sales.csv and save it as output/sales.json"


@pytest.fixture
def server(monkeypatch, project):
    project.write("sales.csv", "amount\n1\n")
    with ModelStub(monkeypatch) as stub:
        stub.replies = [
            {"steps": [{"task": "", "skill": name} for name in ("table_read", "table_write")]},
            {"path": "sales.csv"},
            {"table": "$table_read.table", "path": "output/sales.json"},
        ]
        yield stub


def test_plan_prints_yaml_and_effects_without_running(project, server):
    process = project.run_cli("plan", GOAL)
    assert process.status == 0
    assert project.engine.check(project.write("copy.yaml", process.stdout)) == []
    assert "table_write changes something." in process.stderr
    assert project.engine.runs() == []


def test_plan_runs_as_untrusted_caller(project, server):
    process = project.run_cli("plan", GOAL, "--run", "--json")
    assert (process.status, process.json["effect"]) == (4, "idempotent")
    assert process.json["result"]["waiting"][0]["step"] == "table_write"
    assert not (project.directory / "output/sales.json").exists()


def test_role_option_grants_access_to_skill(project, server):
    project.write("skillway.yaml", "roles: {hr: [payroll]}")
    project.write("workflows/pay.yaml", "permissions: [payroll]\nsteps: {total: {value: 1}}")
    server.replies = [{"steps": [{"task": "", "skill": "pay"}]}]
    assert project.run_cli("plan", "pay", "--role", "hr", "--run").status == 0


def test_save_option_may_precede_goal(project, server):
    saved = project.run_cli("plan", "--json", "--save", GOAL).json["saved"]
    assert saved == "workflows/table_read_then_table_write.yaml"
    assert project.run("table_read_then_table_write").status == "ok"


def test_name_in_use_is_rejected_before_model_request(project, server):
    process = project.run_cli("plan", GOAL, "--save", "table_read")
    assert (process.status, server.requests) == (2, [])
    assert "choose another name" in process.stderr


def test_terminal_prompts_for_run_and_approval(project, server):
    arguments = ["-m", "skillway", "plan", GOAL]
    terminal = pexpect.spawn(
        sys.executable, arguments, cwd=project.directory, env=os.environ, timeout=120
    )
    for question in ("Run it?", "Approve?"):
        terminal.expect_exact(question)
        terminal.sendline("y")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    assert (project.directory / "output/sales.json").exists()
