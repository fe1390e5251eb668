"""Each workflow in `broken` has a `.stdout` snapshot of the findings that `check` prints for it.

After changing a message, run with SKILLWAY_TEST_UPDATE=1 and review the diff.
"""

import os
from pathlib import Path

import pytest

from skillway import WorkflowError

TEST_DIRECTORY = Path(__file__).parent
UPDATE_SNAPSHOTS = "SKILLWAY_TEST_UPDATE" in os.environ


def check_workflow(sample_project, path):
    copy = sample_project.directory / "workflows" / path.name
    copy.parent.mkdir()
    copy.write_bytes(path.read_bytes())
    return sample_project.engine.check(copy)


@pytest.mark.parametrize(
    "path", sorted(TEST_DIRECTORY.glob("broken/*.yaml")), ids=lambda path: path.stem
)
def test_findings_match_snapshot(sample_project, path):
    rendered = "".join(f"{finding.render()}\n" for finding in check_workflow(sample_project, path))
    if UPDATE_SNAPSHOTS:
        path.with_suffix(".out").write_text(rendered)
    assert rendered == path.with_suffix(".out").read_text()


@pytest.mark.parametrize(
    "path", sorted(TEST_DIRECTORY.glob("valid/*.yaml")), ids=lambda path: path.stem
)
def test_valid_workflow_has_no_findings(sample_project, path):
    assert [str(finding) for finding in check_workflow(sample_project, path)] == []


def test_bundled_workflows_and_skills_have_no_findings(project):
    names = [
        signature.name for signature in project.engine.catalogue() if signature.kind == "workflow"
    ]
    assert "export_sales_report" in names
    assert project.engine.check() + [f for name in names for f in project.engine.check(name)] == []


def test_invalid_workflow_runs_no_step(sample_project):
    with pytest.raises(WorkflowError) as raised:
        sample_project.run("steps: {a: {skill: log_name, with: {name: a}}, b: {skill: nope}}")
    assert [finding.code for finding in raised.value.findings] == ["unknown-skill"]
    assert sample_project.read_calls() == []


def test_called_workflows_are_type_checked(sample_project):
    sample_project.write(
        "workflows/inner.yaml",
        "inputs: {n: integer}\nsteps: {a: {value: '${{ inputs.n }}'}}\noutputs: {twice: '${{ steps.a * 2 }}'}",
    )
    sample_project.write("workflows/bad.yaml", "steps: {a: {skill: nope}}")
    sample_project.write("workflows/ping.yaml", "steps: {a: {skill: pong}}")
    sample_project.write("workflows/pong.yaml", "steps: {a: {skill: ping}}")
    sample_project.write(
        "workflows/outer.yaml",
        """
        steps:
          a: {skill: inner, with: {n: [1]}}
          b: {value: "${{ steps.a.twcie }}"}
          c: {skill: bad}
          d: {skill: ping}
        """,
    )
    actual = [(Path(f.file).stem, f.line, f.code) for f in sample_project.engine.check("outer")]
    assert actual == [
        ("bad", 1, "unknown-skill"),
        ("outer", 2, "wrong-type"),
        ("outer", 3, "unknown-field"),
        ("outer", 4, "broken-skill"),
        ("pong", 1, "cycle"),
    ]


def build_nested_groups(depth):
    return (
        "steps: "
        + "".join(f"{{s{n}: {{steps: " for n in range(depth))
        + "{z: {value: 1}}"
        + "}}" * depth
    )


ALIAS_BOMB = "steps:\n  a:\n    value:\n      - &a0 [x, x]\n" + "".join(
    f"      - &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (ALIAS_BOMB, "too-large"),
        ("steps: {a: {value: " + "[" * 200 + "]" * 200 + "}}", "too-large"),
        ("steps: {a: {value: " + "[" * 50_000 + "]" * 50_000 + "}}", "yaml-syntax"),
        ("# " + "x" * 5_000_000, "unreadable-file"),
        ("steps: {a: &a {value: *a}}", "yaml-syntax"),
        (build_nested_groups(40), "too-large"),
        ("steps: {a: {value: '${{ " + "(" * 500 + "1" + ")" * 500 + " }}'}}", "expression-syntax"),
        ("steps: {a: {value: '${{ 1" + " + 1" * 900 + " }}'}}", "expression-syntax"),
        ("steps: {a: {value: !!python/name:os.system ''}}", "yaml-syntax"),
        ("steps: {a: {value: \x01}}", "yaml-syntax"),
        ("steps: {a: {value: caf\xe9}}".encode("latin-1"), "unreadable-file"),
        (
            "steps:\n" + "".join(f"  s{n}: {{skill: nope{n}}}\n" for n in range(300)),
            "too-many-findings",
        ),
    ],
    ids=range(12),
)
def test_oversized_or_malformed_file_is_rejected(sample_project, content, code):
    path = sample_project.directory / "w.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert sample_project.engine.check(path)[-1].code == code


def test_deeply_nested_groups_run(sample_project):
    assert sample_project.run(build_nested_groups(30)).status == "ok"


def test_file_with_bom_and_crlf_parses(sample_project):
    path = sample_project.directory / "w.yaml"
    path.write_bytes(
        "\ufeffsteps:\r\n  a: {value: é}\r\noutputs:\r\n  a: ${{ steps.a }}\r\n".encode()
    )
    assert sample_project.engine.run(path).outputs == {"a": "é"}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("steps: {a: {value: '${{ 2.٣ }}'}}", "expression-syntax"),
        ("steps: x\n  a: \t\n", "yaml-syntax"),
    ],
)
def test_unexpected_characters_produce_a_finding(project, text, code):
    assert code in [finding.code for finding in project.engine.check(project.write("w.yaml", text))]
