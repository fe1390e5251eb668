import pytest

from migration.v1_project import USER, restore_database, restore_files, write_sources


@pytest.fixture
def source_project(project, monkeypatch):
    """The fixture project's skills and workflows, with no stored state."""
    monkeypatch.setenv("LOGNAME", USER)
    write_sources(project.directory)
    return project


@pytest.fixture
def v1_project(source_project):
    """The project as 697bb6f left it. Its call log is empty, so it lists only new calls."""
    directory = source_project.directory
    restore_files("local/files.json", directory)
    for name in ("store", "conversations", "schedules"):
        restore_database(f"local/{name}.sql", directory, f"{name}.sqlite")
    return source_project
