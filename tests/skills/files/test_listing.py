from pathlib import Path

import pytest

NAMES = ["b.csv", "a.CSV", "c.xlsx", "~$c.xlsx", ".secret.csv", "old/d.csv", ".git/e.csv"]


@pytest.fixture
def list_files(project):
    for name in [*NAMES, "folder.csv/f.txt", "../outside.csv"]:
        project.write(f"in [1]/{name}", "")
    return lambda **arguments: project.run("file_list", {"folder": "in [1]"} | arguments)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", ["a.CSV", "b.csv", "c.xlsx"]),
        ("*.csv", ["a.CSV", "b.csv"]),
        ("./*.CSV", ["a.CSV", "b.csv"]),
        ("{*.csv,b*,*.xlsx}", ["a.CSV", "b.csv", "c.xlsx"]),
        ("**/*.csv", ["a.CSV", "b.csv", "old/d.csv"]),
        ("old\\*.csv", ["old/d.csv"]),
        ("*.pdf", []),
        ("", ["a.CSV", "b.csv", "c.xlsx"]),
        (".*", []),
        (".git/*", []),
    ],
)
def test_lists_matching_non_hidden_files(project, list_files, pattern, expected):
    paths = list_files(pattern=pattern).outputs["paths"]
    assert [Path(path) for path in paths] == [project.directory / "in [1]" / n for n in expected]


@pytest.mark.parametrize("pattern", ["../*", "old/../../*", "{.,x}./*", "..\\*", "{project}/*"])
def test_pattern_cannot_escape_directory(project, list_files, pattern):
    error = list_files(pattern=pattern.replace("{project}", str(project.directory))).error
    assert error.code == "INVALID_PARAMS"
    assert "escapes the directory" in error.message


def test_symlink_cycle_is_not_followed(project, list_files):
    (project.directory / "in [1]/old/up").symlink_to(project.directory)
    assert len(list_files(pattern="**/*.csv").outputs["paths"]) == 3


def test_non_directory_is_rejected(list_files):
    assert list_files(folder="outside.csv").error.code == "INVALID_PARAMS"
    assert list_files(folder="nowhere").error.code == "FILE_NOT_FOUND"


def test_excessive_brace_expansion_is_rejected(list_files):
    assert list_files(pattern="{1..99999999}.csv").error.code == "TOO_LARGE"
