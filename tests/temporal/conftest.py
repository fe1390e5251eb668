import pytest

from fleet import Fleet


@pytest.fixture
def host():
    return "temporal"


@pytest.fixture
def fleet(tmp_path, temporal, monkeypatch):
    instance = Fleet(tmp_path.resolve(), temporal, monkeypatch)
    yield instance
    instance.close()
