import pytest

from skillway import Engine


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """Module-scoped, because each engine starts a subprocess for each of these skills."""
    with Engine(tmp_path_factory.mktemp("project")) as engine:
        yield engine


@pytest.fixture
def run_on_file(engine, tmp_path):
    """Return a function that writes `content` to a file and runs `skill` on it."""

    def run_skill(skill, content, name="report.pdf", **arguments):
        path = tmp_path / name
        path.write_bytes(content)
        return engine.run(skill, {"path": str(path), **arguments})

    return run_skill
