"""Exported skills pass the reference validator, and their instructions work as written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillway import UsageError

skills_ref = pytest.importorskip("skills_ref")

SALES_WORKFLOW = """
    name: Weekly_Sales
    version: 2.1.0
    description: Total the sales.
    use_when: [someone asks for the week's total]
    inputs:
      key: {type: string, description: Which shop.}
      count: {type: integer, default: 3}
    steps:
      sales:
        skill: inner
        with:
          key: ${{ inputs.key }}
    outputs:
      text: ${{ steps.sales.text }}
      count: ${{ inputs.count }}
"""
INNER_WORKFLOW = """
    inputs: {key: string}
    steps:
      read:
        skill: lookup
        with:
          key: ${{ inputs.key }}
        fallback:
          - value: {text: old}
    outputs:
      text: ${{ steps.read.text }}
"""


@pytest.fixture
def sales_project(sample_project):
    sample_project.write("workflows/sales.yaml", SALES_WORKFLOW)
    sample_project.write("workflows/deep/inner.yaml", INNER_WORKFLOW)
    sample_project.write("source.txt", "sold")
    return sample_project


def run_exported_skill(directory, inputs):
    """Run the command in SKILL.md with `inputs`. Return its exit code and parsed output."""
    command = re.search(r"```sh\n(.*?)```", (directory / "SKILL.md").read_text(), re.DOTALL)[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        ["sh", "-c", command.replace(command.splitlines()[1], json.dumps(inputs))],
        cwd=directory.parent,
        env=os.environ | {"SKILL_DIR": str(directory), "PATH": path},
        capture_output=True,
    )
    return process.returncode, json.loads(process.stdout)


def test_exported_copy_runs_standalone_and_reports_degradation(sales_project, tmp_path):
    sales_project.write(".env", "SOME_KEY=Never-Exported-1")
    sales_project.write("skills/.env", "SOME_KEY=Never-Exported-1")
    exported = sales_project.run_cli(
        "export", "Weekly_Sales", tmp_path / "my skills", "--json"
    ).json
    directory = tmp_path / "my skills/weekly-sales"
    assert exported["files"] == [
        "SKILL.md",
        "references/schemas.json",
        "skills/sample.py",
        "workflows/1.0.0/inner.yaml",
        "workflows/2.1.0/Weekly_Sales.yaml",
    ]
    assert skills_ref.validate(directory) == []
    description = skills_ref.read_properties(directory).description
    assert description == "Total the sales. Use when: someone asks for the week's total."
    text = (directory / "SKILL.md").read_text()
    assert "- `key` (string, required): Which shop.\n- `count` (integer, default 3)" in text
    assert str(sales_project.directory) not in text and "| 3 | `degraded` |" in text
    shutil.rmtree(sales_project.directory)
    exit_code, result = run_exported_skill(directory, {"key": "a"})
    assert (exit_code, result["status"], result["outputs"]["text"]) == (3, "degraded", "old")


def test_linked_export_runs_in_project_without_shell_expansion(sales_project, tmp_path):
    exported = sales_project.engine.export("Weekly_Sales", tmp_path, link=True)
    assert exported.files == ["SKILL.md", "references/schemas.json"]
    exit_code, result = run_exported_skill(Path(exported.folder), {"key": "it's $(date)\nJSON\n"})
    assert (exit_code, result["outputs"]["text"]) == (0, "it's $(date)\nJSON\nsold")
    with pytest.raises(UsageError, match="can be linked to"):
        sales_project.engine.export(
            sales_project.write("loose.yaml", INNER_WORKFLOW), tmp_path, link=True
        )


def test_bundled_workflows_export_as_valid_skills(project, tmp_path):
    names = [
        signature.name for signature in project.engine.catalogue() if signature.kind == "workflow"
    ]
    assert names
    for name in names:
        directory = Path(project.engine.export(name, tmp_path).folder)
        assert (skills_ref.validate(directory), (directory / "skills").exists()) == ([], False)
        with type(project.engine)(directory) as copy:
            assert copy.check() == []


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("_a__b_", 'a --- b ----- c: "d" \\ # e {f} [g]'),
        ("销售报告", "导出销售报告 🙂"),
        ("n" * 100, "word " * 500),
        ("_1", "# Heading\n---\nname: other"),
        ("null", ""),
    ],
)
def test_any_name_and_description_export_as_valid_skill(project, tmp_path, name, description):
    workflow = {"name": name, "description": description, "steps": {"a": {"value": 1}}}
    project.write("workflows/w.yaml", json.dumps(workflow, ensure_ascii=False))
    directory = Path(project.engine.export(name, tmp_path).folder)
    assert skills_ref.validate(directory) == [] and re.fullmatch("[a-z0-9-]+", directory.name)
    properties = skills_ref.read_properties(directory)
    assert properties.description.startswith(" ".join(description.split())[:1000].strip())
    assert properties.metadata["workflow"] == name


def test_export_lists_requirements_and_excludes_secrets(sample_project, tmp_path):
    sample_project.write(".env", "WORD=Open-Sesame-42")
    sample_project.write(
        "skillway.yaml", "databases: {crm: 'postgresql://me:Pass-Word-1@localhost/crm'}"
    )
    workflow = """
        inputs: {file: {type: string, default: data/notes.txt}}
        steps:
          a: {skill: sql_query, with: {database: crm, query: SELECT 1}}
          b: {skill: read_file, with: {path: "${{ inputs.file }}"}}
          c: {skill: charge, with: {name: "${{ secrets.WORD }}"}}
    """
    sample_project.write("workflows/w.yaml", workflow)
    exported = sample_project.engine.export("w", tmp_path)
    assert exported.needs == [
        "the variable WORD, in the environment or in .env",
        'the database "crm", under "databases" in skillway.yaml',
        "the file data/notes.txt",
    ]
    assert "must not be repeated" in (tmp_path / "w/SKILL.md").read_text()
    sample_project.write("workflows/w.yaml", workflow + "# Open-Sesame-42")
    with pytest.raises(UsageError, match="would hold the value of the secret WORD"):
        sample_project.engine.export("w", tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_replace_overwrites_only_previous_export_files(sales_project, tmp_path):
    directory = Path(sales_project.engine.export("inner", tmp_path).folder)
    (directory / ".env").write_text("A=1")
    with pytest.raises(UsageError, match="--replace writes over it"):
        sales_project.engine.export("inner", tmp_path)
    sales_project.engine.export("inner", tmp_path, link=True, replace=True)
    assert sorted(path.name for path in directory.iterdir()) == [".env", "SKILL.md", "references"]
    (directory / "SKILL.md").write_text("Somebody's own skill.")
    with pytest.raises(UsageError, match="is not an export"):
        sales_project.engine.export("inner", tmp_path, replace=True)


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("lookup", "out", "is a skill"),
        ("inner", "skills", "read as part of the project"),
        ("inner", "source.txt", "Not a directory"),
    ],
)
def test_invalid_export_is_rejected(sales_project, name, target, message):
    with pytest.raises(UsageError, match=message):
        sales_project.engine.export(name, sales_project.directory / target)
