import fcntl
import json
import sys

import pytest

from skillway import Caller, Engine, InputPath, OutputPath, UsageError
from skillway.authoring.programs import program
from support import wait_until

ECHO = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]


@pytest.fixture
def run_skill(project):
    def run_skill(skill, caller=None, accept="full", **inputs):
        with Engine(project.directory, skills=[skill]) as engine:
            return engine.run(skill.__name__, inputs, caller=caller, accept=accept)

    return run_skill


def make_script_skill(text, **options):
    @program(["sh", "-c", text], **{"effect": "read"} | options)
    def run_script():
        """Run a fixed script."""

    return run_script


@program(
    [
        *ECHO,
        ["-v", "{loud}"],
        ["-n", "{count}"],
        "--tag={tags}",
        "-o{to}",
        "{word}",
        "--",
        "{rest}",
    ],
    effect="read",
)
def echo(
    word: str,
    loud: bool = False,
    count: int | None = None,
    tags: list[str] | None = None,
    to: str | None = None,
    rest: list[str] | None = None,
):
    """Print the arguments."""


@pytest.mark.parametrize(
    ("inputs", "expected_argv"),
    [
        ({"word": "a b; $(c) *"}, ["a b; $(c) *", "--"]),
        ({"word": "{count}", "count": "0"}, ["-n", "0", "{count}", "--"]),
        ({"word": "", "loud": True}, ["-v", "", "--"]),
        ({"word": "w", "tags": ["-a", "b"]}, ["--tag=-a", "--tag=b", "w", "--"]),
        ({"word": "w", "rest": ["-rf", "x y"]}, ["w", "--", "-rf", "x y"]),
    ],
)
def test_values_are_not_word_split(run_skill, inputs, expected_argv):
    assert json.loads(run_skill(echo, **inputs).outputs["output"]) == expected_argv


@pytest.mark.parametrize(
    "inputs",
    [{"word": "--help"}, {"word": "@more"}, {"count": -1}, {"to": ""}, {"word": "a\0b"}],
)
def test_option_injection_is_rejected(run_skill, inputs):
    error = run_skill(echo, **{"word": "w"} | inputs).error
    assert error.code == "INVALID_PARAMS"
    assert f'"{next(iter(inputs))}"' in error.message


@program(["sort", "-o", "{target}", "{source}"], effect="idempotent")
def sort_file(source: InputPath, target: OutputPath):
    """Sort a file's lines."""


def test_paths_are_checked_and_output_paths_returned(project, run_skill):
    project.write("-list.txt", "b\na\n")
    outputs = run_skill(sort_file, source="-list.txt", target="out/sorted.txt").outputs
    assert outputs["target"] == str(project.directory / "out/sorted.txt")
    assert (project.directory / "out/sorted.txt").read_text() == "a\nb\n"
    project.write(".env", "A=1")
    denied = run_skill(sort_file, Caller("model"), source=".env", target="output/a.txt")
    assert denied.error.code == "PERMISSION_DENIED"


def test_stdin_is_piped_and_doubled_braces_are_literal(run_skill):
    @program(["awk", "{{print}}"], stdin="text", effect="read")
    def copy(text: str):
        """Copy text."""

    assert run_skill(copy, text="ü\n" * 200_000).outputs["output"] == "ü\n" * 200_000


def test_missing_executable_is_not_configured(run_skill):
    @program(["no-such-program"], effect="once")
    def missing():
        """Never run."""

    error = run_skill(missing).error
    assert error.code == "NOT_CONFIGURED"
    assert '"no-such-program"' in error.message


def test_relative_executable_resolves_against_skill_directory(project):
    project.write("skills/hello.sh", "#!/bin/sh\necho hello").chmod(0o755)
    project.write(
        "skills/hello.py",
        """
        from skillway.authoring.programs import program

        @program(["./hello.sh"], effect="read")
        def hello():
            "Greet."
        """,
    )
    assert project.run("hello").outputs == {"output": "hello\n", "exit_status": 0}


def test_exit_statuses_map_to_codes(run_skill):
    codes = {1: None, 2: "NOT_FOUND"}
    assert run_skill(make_script_skill("exit 1", exit_codes=codes)).outputs["exit_status"] == 1
    assert (
        run_skill(make_script_skill("exit 2", exit_codes=codes, effect="once")).error.code
        == "NOT_FOUND"
    )
    error = run_skill(make_script_skill("echo oops >&2; exit 3", exit_codes=codes)).error
    assert (error.code, error.message) == ("PROGRAM_FAILED", "sh exited with status 3: oops")


def test_undeclared_exit_of_once_program_is_outcome_unknown(run_skill):
    assert (
        run_skill(make_script_skill("exit 3", effect="once")).waiting[0].reason == "outcome_unknown"
    )


def test_output_encoding_is_detected(run_skill):
    result = run_skill(make_script_skill(r"printf 'Geb\374hr bezahlt'", effect="once"))
    assert (result.status, result.outputs["output"]) == ("ok", "Gebühr bezahlt")
    error = run_skill(make_script_skill(r"printf 'Geb\374hr fehlt' >&2; exit 3")).error
    assert error.message == "sh exited with status 3: Gebühr fehlt"


def test_undecodable_output_is_escaped_and_degrades_the_step(run_skill):
    result = run_skill(
        make_script_skill(r"printf 'sent \001\002\377'", effect="once"), accept="high"
    )
    assert (result.status, result.outputs["output"]) == ("degraded", "sent \x01\x02\\xff")


def test_unbounded_output_is_rejected(run_skill):
    assert run_skill(make_script_skill("yes")).error.code == "TOO_LARGE"


def test_only_declared_environment_variables_are_passed(run_skill, monkeypatch):
    monkeypatch.setenv("DECLARED", "1")
    monkeypatch.setenv("OTHER", "2")
    output = run_skill(make_script_skill('echo "$DECLARED,$OTHER"', env=["DECLARED"])).outputs[
        "output"
    ]
    assert output == "1,\n"


@pytest.mark.parametrize(("ending", "status"), [("wait", "failed"), ("exit 0", "ok")])
def test_no_child_outlives_a_timeout_or_the_program(project, run_skill, ending, status):
    lock = project.write("lock", "")
    lock_holder = make_script_skill(
        f"exec 9>>{lock}; flock 9; echo held >&9; sleep 600 & {ending}", timeout=2
    )
    assert run_skill(lock_holder).status == status
    assert lock.read_text() == "held\n"

    def is_unlocked():
        with lock.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    wait_until(is_unlocked)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("wc {path}", "list of arguments"),
        (["wc", 3, "{path}"], "in quotes"),
        (["{path}"], "choose the program"),
        (["wc", "--{path}"], "choose an option"),
        (["/bin/bash", "-ec", "wc {path}"], "shell script"),
        (["wc", "{pth}"], 'did you mean "path"'),
        (["wc"], 'does not use "path"'),
    ],
)
def test_invalid_command_is_rejected_at_declaration(command, message):
    def count(path: InputPath): ...

    with pytest.raises(UsageError, match=message):
        program(command, effect="read")(count)
