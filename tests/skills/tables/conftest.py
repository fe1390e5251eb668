import pytest

from skillway import Engine


class TableSkillRunner:
    """Runs the table skills through the engine."""

    def __init__(self, engine):
        self.engine = engine

    def run(self, skill, /, **arguments):
        return self.engine.run(skill, arguments).outputs

    def get_rows(self, skill, /, **arguments):
        return self.run("table_rows", table=self.run(skill, **arguments)["table"])["rows"]

    def get_cells(self, skill, /, **arguments):
        return [list(row.values()) for row in self.get_rows(skill, **arguments)]

    def get_error(self, skill, /, **arguments):
        result = self.engine.run(skill, arguments)
        assert result.status == "failed"
        return f"{result.error.code}: {result.error.message}"


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("tables")) as engine:
        yield TableSkillRunner(engine)


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a file and returns its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write
