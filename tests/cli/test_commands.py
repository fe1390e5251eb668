import json
import os
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from support import CLI_COMMAND, SHARED_DIRECTORY

TYPED_WORKFLOW = """
    inputs:
      phone: string
      count: {type: integer, default: 1}
      tags: {type: array, items: {type: string}, default: []}
      sizes: {type: array, items: {type: number}, default: []}
      extra: {type: object, default: {}}
    steps: {a: {value: "${{ inputs }}"}}
    outputs: ${{ steps.a }}
    """


def test_init_creates_runnable_example_without_overwriting(project):
    project.write("new/skillway.yaml", "# mine")
    assert project.run_cli("init", "new").status == 0
    healthy = project.run_cli("--project", "new", "run", "hello", "name=you")
    degraded = project.run_cli("run", "hello", "--fail", "greeting", "--project", "new")
    assert (healthy.status, healthy.stdout, degraded.status) == (0, "text: Hello, you!\n", 3)
    assert degraded.stderr.startswith("DEGRADED")
    assert degraded.stderr.endswith("low confidence.\n  The greeting could not be made personal.\n")
    assert (
        project.run_cli(
            "run", "hello", "--fail", "greeting", "--accept", "low", "--project", "new"
        ).status
        == 0
    )
    assert (project.directory / "new/skillway.yaml").read_text() == "# mine"


def test_inputs_are_coerced_only_by_declared_type(project):
    project.write("workflows/w.yaml", TYPED_WORKFLOW)
    project.write("given.yaml", "phone: 3.10\ncount: 5")
    argv = [
        "phone=[+47]=0",
        "count=10",
        "tags=1",
        "tags=b,c",
        "sizes=[1.5, 2]",
        'extra={"a": null}',
    ]
    expected = {
        "phone": "[+47]=0",
        "count": 10,
        "tags": ["1", "b,c"],
        "sizes": [1.5, 2],
        "extra": {"a": None},
    }
    assert project.run_cli("run", "w", "--json", *argv).json["outputs"] == expected
    outputs = project.run_cli(
        "run", "workflows/w.yaml", "--inputs", "given.yaml", "count=6", "tags=x", "--json"
    ).json["outputs"]
    assert (outputs["phone"], outputs["count"], outputs["tags"]) == ("3.10", 6, ["x"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_inputs_file_encoding_is_detected(project, encoding):
    project.write("workflows/w.yaml", TYPED_WORKFLOW)
    text = "Le café près de l'hôtel est fermé"
    (project.directory / "inputs.yaml").write_bytes(f"phone: {text}\r\n".encode(encoding))
    process = project.run_cli("run", "w", "--inputs", "inputs.yaml", "--json")
    assert process.json["outputs"]["phone"] == text


def test_corrupt_inputs_file_reports_line_number(project):
    project.write("workflows/w.yaml", TYPED_WORKFLOW)
    (project.directory / "inputs.yaml").write_bytes(b"\xef\xbb\xbfcount: 1\nphone: \xff")
    process = project.run_cli("run", "w", "--inputs", "inputs.yaml")
    assert process.status == 2
    assert "inputs.yaml cannot be read: line 2 is not utf-8 text" in process.stderr


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ("run w", '"phone" is required'),
        ("run w phone=1 count=ten cuont=1", 'did you mean "count"'),
        ("run w phone=1 phone=2", "not a list"),
        ("run w phone", "not key=value"),
        ("run w phone=1 sizes=[1,", "not valid JSON"),
        ("run w phone=1 --fail b", 'no step "b"'),
        ("run w phone=1 --accept hihg", 'did you mean "high"'),
        ("run w phone=1 --run-id ../x", "a run's id"),
        ("run w --inputs absent.json", "cannot be read"),
        ("run absent.yaml", "there is no file"),
        ("run w --nope", "unrecognized"),
        ("rnu w", 'did you mean "run"'),
        ("resume nope", 'no run "nope"'),
        ("list --project absent", "no project folder"),
    ],
)
def test_usage_error_exits_2_and_prints_json(project, argv, expected):
    project.write("workflows/w.yaml", TYPED_WORKFLOW)
    process = project.run_cli(*argv.split(), "--json")
    assert (
        process.status,
        expected in process.json["error"]["message"],
        expected in process.stderr,
    ) == (2, True, True)


def test_check_prints_source_line_and_caret(sample_project):
    sample_project.write("workflows/w.yaml", "inputs: {unused: string}\nsteps: {a: {value: 1}}")
    (warning,) = sample_project.run_cli("check", "workflows/w.yaml", "--json").json
    assert list(warning) == ["file", "line", "column", "severity", "code", "message"]
    sample_project.write("workflows/bad.yaml", "steps:\n  a: {skill: ehco_text}")
    process = sample_project.run_cli("check")
    assert (process.status, process.stderr) == (2, "Found 1 error and 1 warning.\n")
    assert "    2 |   a: {skill: ehco_text}\n      |              ^^^^^^^^^\n" in process.stdout


def test_list_and_show_describe_skills_and_workflows(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        "description: Pays.\nsteps: {a: {skill: charge, with: {name: a}}}\noutputs: {n: '${{ steps.a.text }}'}",
    )
    sample_project.write("workflows/bad.yaml", "steps: {}")
    listing = sample_project.run_cli("list")
    assert ["w", "workflow", "once", "Pays."] in [
        line.split() for line in listing.stdout.splitlines()
    ]
    assert listing.stderr.startswith("not listed: workflows/bad.yaml:1:1")
    assert sample_project.run_cli("show", "w", "--json").json["output_schema"]["properties"] == {
        "n": {"type": "string"}
    }
    assert (
        "  numbers  list of integer  required\n"
        in sample_project.run_cli("show", "sum_numbers").stdout
    )


def test_dry_run_reports_missing_dependencies_without_side_effects(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        """
        inputs: {path: string}
        steps:
          a: {skill: read_file, with: {path: "${{ inputs.path }}"}}
          b: {needs: [a], skill: charge, with: {name: "${{ secrets.NAME }}"}}
          c: {skill: echo_text, with: {text: "${{ secrets.OTHER }}"}, fallback: [{skip: true}]}
        """,
    )
    missing = sample_project.run_cli("run", "w", "path=absent.txt", "--dry-run")
    assert (
        missing.status,
        "a: FILE_NOT_FOUND" in missing.stderr,
        "secret NAME" in missing.stderr,
    ) == (
        2,
        True,
        True,
    )
    ready = sample_project.run_cli(
        "run", "w", "path=workflows/w.yaml", "--dry-run", env={"NAME": "x"}
    )
    assert (ready.status, "warning: c: NOT_CONFIGURED" in ready.stdout) == (0, True)
    assert (sample_project.read_calls(), sample_project.engine.runs()) == ([], [])


def test_skill_stdout_is_redirected_and_control_characters_are_escaped(project):
    project.write(
        "skills/noisy.py",
        """
        import os
        from skillway import skill
        print("imported")

        @skill(effect="read")
        def noisy():
            os.system("echo from a program")
            return "\\x1b[2Jtext"
        """,
    )
    assert json.loads(project.run_cli("run", "noisy", "--json").stdout)["outputs"] == "\x1b[2Jtext"
    assert project.run_cli("run", "noisy").stdout == "\\x1b[2Jtext\n"


def test_tty_shows_progress_and_prompts_for_decisions(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        """
        steps:
          slow_step: {skill: block_until_logged, with: {name: slow, until: go}}
          pay: {needs: [slow_step], approval: Pay now?, skill: charge, with: {name: pay, end: drop}}
          weak: {skill: fail, fallback: [{skip: true}]}
        outputs: {paid: "${{ steps.pay.text }}"}
        """,
    )
    environment = os.environ | {"TERM": "xterm"}
    with pexpect.spawn(
        CLI_COMMAND[0],
        [*CLI_COMMAND[1:], "run", "w"],
        cwd=sample_project.directory,
        env=environment,
        encoding="utf-8",
        timeout=60,
    ) as terminal:
        terminal.expect(r"slow_step[^\n]*running")
        sample_project.write("calls.log", "go\n")
        for prompt, reply in (
            ("Approve", "y"),
            ("Did it happen", "done"),
            ("as JSON", "{}"),
            ("Did it happen", "d"),
            ("as JSON", '{"text": "by hand"}'),
        ):
            terminal.expect(prompt)
            terminal.sendline(reply)
        terminal.expect("paid: by hand.*DEGRADED.*medium confidence")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 3


@pytest.mark.skipif(
    not (SHARED_DIRECTORY / "cases").exists(), reason="the acceptance cases are not here"
)
@pytest.mark.parametrize("cases", ["language.yaml", "durability.yaml"])
def test_acceptance_cases_pass(cases):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, SHARED_DIRECTORY / "cases/run", SHARED_DIRECTORY / "cases" / cases]
    process = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout
