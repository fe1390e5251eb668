"""Commands in a large project import only the required files and never use a stale index."""

import pytest

SKILL_TEMPLATE = """
    import os, sys
    from skillway import Skill

    print("imported {number}", file=sys.stderr)

    class Counter(Skill):
        name, effect, aliases = {name}, "read", ["alias{number}"]
        calls = 0

        def execute(self) -> int:
            self.calls += 1
            return {number} * 100 + self.calls
"""


def write_skill(project, number, name=None):
    project.write(
        f"skills/s{number}.py", SKILL_TEMPLATE.format(number=number, name=name or f'"s{number}"')
    )


@pytest.fixture
def large_project(project):
    for number in range(25):
        write_skill(project, number)
        project.write(
            f"workflows/w{number}.yaml",
            f"steps: {{a: {{skill: alias{number}}}}}\noutputs: ${{{{ steps.a }}}}",
        )
    project.initial_listing = project.run_cli("list", "--json").json
    return project


def test_command_imports_only_required_files(large_project):
    run_result, find_result = (
        large_project.run_cli("run", "w7", "--json"),
        large_project.run_cli("find", "w7", "--json"),
    )
    assert (run_result.json["outputs"], run_result.stderr, find_result.stderr) == (
        701,
        "imported 7\n",
        "",
    )
    assert large_project.run_cli("list", "--json").json == large_project.initial_listing


def test_index_detects_edited_added_and_removed_files(large_project):
    write_skill(large_project, 7, '"calculator"')
    assert large_project.run_cli("run", "calculator", "--json").json["outputs"] == 701
    large_project.write("workflows/w3.yaml", "name: renamed\nsteps: {a: {value: 1}}")
    (large_project.directory / "skills/s5.py").unlink()
    names = {entry["name"] for entry in large_project.run_cli("list", "--json").json}
    assert {entry["name"] for entry in large_project.initial_listing} ^ names == {
        "s7",
        "w3",
        "renamed",
        "s5",
        "w5",
    }


def test_skill_with_environment_dependent_name_is_found(large_project):
    write_skill(large_project, 1, 'os.environ.get("NAME", "default_name")')
    assert large_project.run_cli("run", "default_name").status == 0
    assert [
        large_project.run_cli("run", name, env={"NAME": "other"}).status
        for name in ("other", "default_name")
    ] == [0, 2]


def test_corrupt_index_is_ignored(large_project):
    for path in (large_project.directory / ".skillway/index").iterdir():
        path.write_text("[1")
    assert large_project.run_cli("run", "w2", "--json").json["outputs"] == 201


def test_skill_instance_state_survives_full_registry_load(large_project):
    assert large_project.run("s1").outputs == 101
    assert large_project.engine.check() == []
    assert (large_project.run("s1").outputs, large_project.run("w1").outputs) == (102, 103)
