import os

import pytest

from fleet import TemporalProject, run_temporal_server
from support import ROOT, Project


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_hosts") and "host" in metafunc.fixturenames:
        metafunc.parametrize("host", ["local", "temporal"], indirect=True)


@pytest.fixture(autouse=True)
def _isolated_environment(monkeypatch):
    """Hide the developer's model, mail server and telemetry settings from the test."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "SKILLWAY_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SKILLWAY_EMBEDDINGS", "none")


@pytest.fixture(scope="session")
def temporal():
    with run_temporal_server() as address:
        yield address


@pytest.fixture
def host(request):
    return getattr(request, "param", "local")


@pytest.fixture
def project(tmp_path, host, request, monkeypatch):
    """An empty project directory, with the built-in skills and workflows."""
    directory = (tmp_path / "project").resolve()
    directory.mkdir()
    if host == "temporal":
        instance = TemporalProject(directory, request.getfixturevalue("temporal"), monkeypatch)
    else:
        instance = Project(directory)
    yield instance
    instance.close()


@pytest.fixture
def sample_project(project):
    """A project with the skills of `sample_skills.py`, which log their calls to `calls.log`."""
    project.write("skills/sample.py", (ROOT / "tests/sample_skills.py").read_text())
    return project
