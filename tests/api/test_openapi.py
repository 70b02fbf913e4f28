"""The OpenAPI document, with the events in it, is a promise to every client."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer
from tests.support.service import ROOT, SHOP, serving
from tests.support.shop import ANSWER, TRACKING

PUBLISHED = ROOT / "docs" / "openapi.json"


@pytest.fixture
def http():
    script = {"plan": TRACKING, "answer": ANSWER}
    with ModelServer(**script) as model, serving(model, [SHOP]) as client:
        yield client


def test_the_schema_is_the_published_one(http):
    served = http.get("/openapi.json").json()
    if os.environ.get("PUBLISH_OPENAPI"):
        PUBLISHED.write_text(json.dumps(served, indent=1, sort_keys=True) + "\n")

    assert served == json.loads(PUBLISHED.read_text()), "If you meant it, run `make openapi`."


def test_the_examples_are_accepted(http):
    statuses = [
        http.request(method, path, json=example["value"]).status_code
        for path, methods in http.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if "requestBody" in operation and "{" not in path
        for example in operation["requestBody"]["content"]["application/json"]["examples"].values()
    ]

    assert len(statuses) > 10
    assert set(statuses) == {200, 202}


def test_schemathesis_finds_no_server_error(http):
    # 502 and 503 are documented answers: the scripted model cannot serve every strategy.
    Path("schemathesis.toml").write_text(
        '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "502"]\n'
    )
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{http.url}/openapi.json"),
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *("--phases", os.environ.get("SCHEMATHESIS_PHASES", "fuzzing")),
        *("--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "8")),
        *("--seed", "1", "--suppress-health-check", "all", "--request-timeout", "30"),
        # A stream stays open for as long as its run waits for a person.
        *("--exclude-path-regex", "/(stream|events)$"),
    ]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout
