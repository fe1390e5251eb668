import os

import pytest

from agent.model_stub import ModelStub
from server.harness import run_shared_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with run_shared_server(tmp_path_factory.mktemp("server")) as process:
        yield process


@pytest.fixture(scope="module")
def model():
    """A stub model server. Its `env` attribute holds the variables that configure a client."""
    with pytest.MonkeyPatch.context() as patch, ModelStub(patch) as stub:
        stub.env = {
            "OPENAI_BASE_URL": os.environ["OPENAI_BASE_URL"],
            "OPENAI_API_KEY": "",
            "SKILLWAY_MODEL": "usual",
            "SKILLWAY_MODEL_MODE": "json",
        }
        yield stub
