"""Runs the examples in the documentation unmodified."""

import re
import subprocess
import sys
import tomllib

import pytest

from skillway.language.expressions.evaluator import get_filters
from support import CLI_COMMAND, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_readme_workflow_output_matches(project):
    project.run_cli("init")
    project.write("workflows/hello.yaml", read_code_blocks("README.md", "yaml")[0])
    command, *expected = read_code_blocks("README.md", "console")[0].splitlines()
    process = project.run_cli(*command.split()[2:], "--run-id", "RUN")
    assert (process.stdout + process.stderr).splitlines() == [
        re.sub(r"run \S+$", "run RUN", line) for line in expected
    ]


def test_language_example_has_no_findings(project):
    assert (
        project.engine.check(
            project.write("w.yaml", read_code_blocks("docs/language.md", "yaml")[0])
        )
        == []
    )


def test_every_filter_is_documented():
    assert set(get_filters()) <= set(
        re.findall(r"`(\w+)[`(]", (ROOT / "docs/language.md").read_text())
    )


def test_skill_examples_run(project):
    for index, text in enumerate(read_code_blocks("docs/skills.md", "python")):
        project.write(f"skills/example{index}.py", text)
    assert project.run("stock_level", {"part": "bolt"}).outputs == {"count": 120}
    assert (project.run("next_number").outputs, project.run("shout", {"text": "a"}).outputs) == (
        1,
        "A",
    )


def test_settings_and_python_examples_run(project):
    project.write("skillway.yaml", read_code_blocks("docs/running.md", "yaml")[0])
    project.run_cli("init")
    command = [sys.executable, "-c", read_code_blocks("docs/running.md", "python")[0]]
    assert (
        subprocess.check_output(command, cwd=project.directory, text=True)
        == "ok {'text': 'Hello, world!'}\n"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    def is_valid_link(file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in read_anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not is_valid_link(*link)] == []


def test_docs_list_every_page_and_extra():
    readme, installing = ((ROOT / name).read_text() for name in ("README.md", "docs/installing.md"))
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert {extra for extra in extras if f"`{extra}`" not in installing} == {"dev"}


def test_tutorial_output_matches(project):
    project.run_cli("init")
    programs = {"skillway": CLI_COMMAND, "python": [sys.executable]}
    block_pattern = r"(?:Save this as `(\S+)`:\n\n```\w+|```console)\n(.*?)```"
    for file, text in re.findall(block_pattern, (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        if file:
            project.write(file, text)
            continue
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            program, *argv = command.split()
            output = subprocess.run(
                [*programs[program], *argv],
                cwd=project.directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ).stdout
            assert re.fullmatch(re.escape(expected).replace("…", ".*"), output, re.DOTALL), output
    assert (project.directory / "output/orders.txt").read_text() == "bolt, washer\n"


@pytest.mark.parametrize("page", ["databases-and-mail", "model-steps", "web"])
def test_workflow_example_has_no_findings(project, page):
    file = project.write("w.yaml", read_code_blocks(f"docs/{page}.md", "yaml")[0])
    assert project.engine.check(file) == []


def test_external_program_example_runs(project):
    project.write("skills/sorting.py", read_code_blocks("docs/programs.md", "python")[0])
    project.write("in.txt", "a\nb\n")
    project.run("sort_lines", {"source": "in.txt", "target": "out.txt", "descending": True})
    assert (project.directory / "out.txt").read_text() == "b\na\n"


def test_drill_and_test_case_examples_match(project):
    project.run_cli("init")
    command, *expected = read_code_blocks("docs/rehearsing.md", "console")[0].splitlines()
    assert set(expected) <= set(project.run_cli(*command.split()[2:]).stdout.splitlines())
    project.write("workflows/hello.test.yaml", read_code_blocks("docs/rehearsing.md", "yaml")[0])
    assert [case.passed for case in project.engine.test().cases] == [True, True]


@pytest.mark.parametrize("page", ["docs/operating.md", "docs/trust.md"])
def test_settings_examples_load(project, page):
    project.write("skillway.yaml", "\n".join(read_code_blocks(page, "yaml")))
    assert project.engine.settings.document.values
