import pytest

from skills.web.mock_server import serve_http


@pytest.fixture
def site():
    with serve_http() as site:
        yield site


@pytest.fixture
def other_site():
    """A second origin, which is never in `allow.hosts`."""
    with serve_http() as site:
        yield site
