"""Keeps the developer's own settings, keys and history, and other tests', out of every test."""

import contextlib
import gc
import os

import pytest

from tests.support.process_state import restored

pytest_plugins = ["tests.support.postgres"]

SETTINGS = ("PLANFOLD_", "OPENAI_", "AZURE_OPENAI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")


def pytest_configure():
    # At its default, the collector takes a sixth of the suite's time.
    gc.set_threshold(20_000, 10, 10)
    for name in list(os.environ):
        if name.startswith(SETTINGS) and not name.startswith("PLANFOLD_TEST_"):
            del os.environ[name]


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def away_from_the_checkout(tmp_path_factory):
    """No fixture finds the developer's `.env` or `planfold.toml`."""
    with contextlib.chdir(tmp_path_factory.mktemp("start")):
        yield


@pytest.fixture(autouse=True, scope="module")
def module_leaves_nothing_behind(tmp_path_factory):
    with restored(tmp_path_factory.getbasetemp()):
        yield


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path_factory):
    with restored(tmp_path_factory.getbasetemp()):
        yield


@pytest.fixture(autouse=True)
def own_folders(leaves_nothing_behind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANFOLD_DATA_FOLDER", str(tmp_path.parent / f"{tmp_path.name}-data"))
