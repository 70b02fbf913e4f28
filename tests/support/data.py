"""Public data sets, which are not part of the project. docs/benchmarks.md names their sources."""

import json
import os
from pathlib import Path

import pytest


def data_path(relative):
    """A path in the folder that PLANFOLD_TEST_DATA names; the test skips without it."""
    folder = os.environ.get("PLANFOLD_TEST_DATA")
    if not folder or not (Path(folder) / relative).exists():
        pytest.skip(f"set PLANFOLD_TEST_DATA to a folder that holds {relative}")
    return Path(folder).resolve() / relative


def data_rows(relative):
    with data_path(relative).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
