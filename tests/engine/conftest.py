import pytest

from planfold_graphs.basics import backoff
from tests.engine.shop import Shop


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_SECONDS", 0.001)


@pytest.fixture
def shop():
    shop = Shop()
    yield shop
    shop.close()
