"""CLI usability for new users: help, suggestions and hints."""

import os
import socket

import pexpect
import pytest

from skillway.cli.main import COMMANDS, load_command
from support import CLI_COMMAND, Project


@pytest.mark.parametrize(
    ("argv", "status", "expected"),
    [
        ("help run", 0, "--dry-run"),
        ("version", 0, "skillway 0."),
        ("validate", 2, 'did you mean "check"?'),
        ("frobnicate", 2, '"skillway help" lists them'),
        ("run", 2, "required: NAME_OR_FILE; see"),
        ("run calculator expression 1+1", 2, "write expression=VALUE"),
        ("runs show last", 2, 'there is no run "last"'),
    ],
)
def test_guessed_command_succeeds_or_suggests_fix(project, argv, status, expected):
    process = project.run_cli(*argv.split())
    assert process.status == status
    assert expected in process.stdout + process.stderr


def test_last_resolves_to_newest_run_unless_id_exists(project):
    project.run("calculator", {"expression": "1"})
    newest = project.run("calculator", {"expression": "2"})
    assert project.run_cli("runs", "show", "last", "--json").json["run_id"] == newest.run_id
    assert project.run_cli("rerun", "last", "--json").json["outputs"] == {"result": 2}
    project.run("calculator", {"expression": "3"}, run_id="last")
    project.run("calculator", {"expression": "4"})
    assert project.run_cli("resume", "last", "--json").json["outputs"] == {"result": 3}


def test_subdirectory_warns_about_parent_project(project):
    project.run_cli("init")
    assert "--project .." in Project(project.directory / "workflows").run_cli("run", "hello").stderr
    assert "--project" not in project.run_cli("run", "hello").stderr


def test_table_output_prints_preview_and_row_count(project):
    project.write("t.csv", "part,count\n" + "".join(f"p{n},{n}\n" for n in range(500)))
    heading, *rows = project.run_cli("run", "table_read", "path=t.csv").stdout.splitlines()
    assert heading.startswith("table: 500 rows of 2 columns, the first ")
    assert [row.split() for row in rows[:2]] == [["part", "count"], ["p0", "0"]]
    assert (
        'gave: {"table": "<500 rows of 2 columns>"}'
        in project.run_cli("runs", "show", "last").stdout
    )


def test_default_used_as_type_suggests_syntax(project):
    file = project.write("w.yaml", "inputs: {limit: 5}\nsteps: {a: {value: '${{ inputs }}'}}")
    assert "{type: integer, default: 5}" in project.engine.check(file)[0].message


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        load_command(name)[1].parse_intermixed_args(["--help"])
    assert f"usage: skillway {name}" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["ask", "plan"])
def test_tty_shows_model_wait_message(project, command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        env = os.environ | {"OPENAI_BASE_URL": base_url, "SKILLWAY_MODEL": "slow"}
        argv = [*CLI_COMMAND[1:], command, "sort a table"]
        with pexpect.spawn(
            CLI_COMMAND[0], argv, cwd=project.directory, env=env, timeout=120
        ) as terminal:
            assert terminal.expect(["Waiting for the model", pexpect.EOF]) == 0
