import pytest

from tests.protocols import desk
from tests.support.model_server import ModelServer
from tests.support.service import serving

AGENTS = {
    "desk": {"description": "Answers customers.", "instructions": "Be brief."},
    "batch": {"approve": "preview"},
    "trusted": {"approve": "none"},
}


@pytest.fixture(scope="module")
def model():
    with ModelServer(plan=desk.plan, answer=desk.answer) as server:
        yield server


@pytest.fixture(scope="module")
def http(model, tmp_path_factory):
    settings = {"agents": AGENTS, "rules": desk.RULES, "api_keys": desk.KEYS}
    settings["data_folder"] = tmp_path_factory.mktemp("protocols")
    with serving(model, [desk.__name__], **settings) as client:
        client.headers["Authorization"] = "Bearer shop-key"
        yield client


@pytest.fixture
def paid():
    desk.PAID.clear()
    return desk.PAID
