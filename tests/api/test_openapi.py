"""The OpenAPI document, with the events in it, is a promise to every client."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer
from tests.support.service import SHOP, serving
from tests.support.shop import ANSWER, TRACKING

PUBLISHED = Path(__file__).with_name("surface.txt")
WORDING = ("description", "summary", "title")


@pytest.fixture
def http():
    script = {"plan": TRACKING, "answer": ANSWER}
    with ModelServer(**script) as model, serving(model, [SHOP]) as client:
        yield client


def shape(part):
    """A part of the document without its wording, as short text."""
    if isinstance(part, list):
        return f"[{', '.join(map(shape, part))}]"
    if not isinstance(part, dict):
        return str(part).removeprefix("#/components/schemas/")
    kept = {
        name: value
        for name, value in sorted(part.items())
        if name != "examples" and not (name in WORDING and isinstance(value, str))
    }
    if list(kept) in (["type"], ["$ref"], ["schema"], ["content"], ["anyOf"]):
        return shape(*kept.values())
    return f"{{{', '.join(f'{name}: {shape(value)}' for name, value in kept.items())}}}"


def surface(document):
    """A line for each route and each field, so that a change reads well in a diff."""
    for path, methods in sorted(document["paths"].items()):
        for method, operation in sorted(methods.items()):
            responses = operation.pop("responses")
            success = shape(responses[min(responses)])
            yield f"{method.upper()} {path} {shape(operation)} -> {success} {' '.join(responses)}"
    for name, schema in sorted(document["components"]["schemas"].items()):
        fields, required = schema.pop("properties", {}), schema.pop("required", [])
        if rest := schema.keys() - {"type", *WORDING}:
            yield f"{name} {shape({key: schema[key] for key in rest})}"
        for field, kind in fields.items():
            yield f"{name}.{field}{'' if field in required else '?'} {shape(kind)}"


def test_the_schema_is_the_published_one(http):
    served = list(surface(http.get("/openapi.json").json()))
    if os.environ.get("PUBLISH_OPENAPI"):
        PUBLISHED.write_text("\n".join(served) + "\n")

    assert served == PUBLISHED.read_text().splitlines(), "If you meant it, run `make openapi`."


def test_the_examples_are_accepted(http):
    statuses = [
        http.request(method, path, json=example["value"]).status_code
        for path, methods in http.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if "requestBody" in operation and "{" not in path and path != "/v1/files"
        for example in operation["requestBody"]["content"]["application/json"]["examples"].values()
    ]

    assert len(statuses) > 10
    assert set(statuses) == {200, 202}


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(http):
    # schemathesis cannot unroll a step that must hold a step, so it may send empty groups too.
    Path("openapi.json").write_text(http.get("/openapi.json").text.replace('"minItems":1,', ""))
    # 502 is a documented answer: the scripted model cannot serve every strategy.
    Path("schemathesis.toml").write_text(
        '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "502"]\n'
    )
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", http.url),
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *("--phases", os.environ.get("SCHEMATHESIS_PHASES", "fuzzing")),
        *("--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "4")),
        *("--seed", "1", "--suppress-health-check", "all", "--request-timeout", "30"),
        # A stream stays open for as long as its run waits for a person.
        *("--exclude-path-regex", "/(stream|events)$"),
    ]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout
