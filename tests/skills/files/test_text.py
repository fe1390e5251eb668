from pathlib import Path

import pytest

TEXT = "Grüße, 5 €\n${{ not.evaluated }}\n"


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (TEXT.encode(), {}),
        (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        (TEXT.replace("\n", "\r").encode("utf-16"), {}),
        (TEXT.encode("cp1252"), {}),
        (TEXT.encode("mac_roman"), {"encoding": "mac_roman"}),
    ],
)
def test_read_normalizes_encoding_and_line_endings(project, data, options):
    (project.directory / "a.txt").write_bytes(data)
    assert project.run("file_read", {"path": "a.txt"} | options).outputs == {"text": TEXT}


@pytest.mark.parametrize("data", [b"\xef\xbb\xbf\xff", "hi".encode("utf-16-le"), b"PK\3\4\0"])
def test_read_rejects_undecodable_data(project, data):
    (project.directory / "a.txt").write_bytes(data)
    error = project.run("file_read", {"path": "a.txt"}).error
    assert error.code == "PARSE_FAILED"
    assert '"encoding"' in error.message


def test_read_rejects_directory_oversized_file_and_unknown_encoding(project):
    small = project.write("in/a.txt", "x")
    with (project.directory / "huge.log").open("wb") as large_file:
        large_file.truncate(10**9)
    assert project.run("file_read", {"path": "in"}).error.code == "INVALID_PARAMS"
    assert project.run("file_read", {"path": "huge.log"}).error.code == "TOO_LARGE"
    unknown = project.run("file_read", {"path": small, "encoding": "klingon"})
    assert unknown.error.message == 'there is no encoding "klingon"'


def test_write_creates_directory_and_overwrites_file(project):
    for text in (TEXT, "short\r\n"):
        output_path = project.run("file_write", {"path": "out/a.txt", "text": text}).outputs["path"]
        assert Path(output_path) == project.directory / "out/a.txt"
        assert Path(output_path).read_bytes() == text.encode()


def test_write_without_path_creates_artifact(project):
    result = project.run("file_write", {"text": TEXT})
    assert result.run_id in result.outputs["path"]
    assert Path(result.outputs["path"]).read_text("utf-8") == TEXT


def test_write_does_not_replace_directory(project):
    existing_file = project.write("out/kept.txt", "kept")
    assert project.run("file_write", {"path": "out", "text": ""}).error.code == "INVALID_PARAMS"
    assert existing_file.read_text() == "kept"
