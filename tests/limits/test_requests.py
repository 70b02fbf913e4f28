"""Requests that would cost far more than their size, sent to a service with little memory."""

import json
import resource
from contextlib import chdir

import psutil
import pytest

from benchmarks.neighbours import LONG_NAME, MISSPELT, call
from benchmarks.timed_tools import __file__ as tools_file
from planfold_graphs.llm.strict import to_strict
from tests.durability.forks import forked
from tests.durability.scene import client_of
from tests.support.model_server import ModelServer
from tests.support.service import model_variables

SPARE_BYTES = 700_000_000


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    plan = {"steps": [call("notes", number=1)]}
    serve = "serve", "--port", "0", "--tools", tools_file, "--db", "sqlite:///runs.db"
    with (
        chdir(tmp_path_factory.mktemp("limits")),
        ModelServer(plan=plan, answer=json.dumps(LONG_NAME)) as model,
        forked(*serve, **model_variables(model)) as service,
        client_of(service) as client,
    ):
        if hasattr(resource, "prlimit"):
            most = psutil.Process(service.pid).memory_info().data + SPARE_BYTES
            resource.prlimit(service.pid, resource.RLIMIT_DATA, (most, most))
        yield client


def post(http, route="/v1/runs/wait", **body):
    return http.post(route, content=json.dumps(body, separators=(",", ":")))


@pytest.mark.parametrize(
    "steps", [[{}] * 600_000, [{"id": "c", "kind": "condition", "then": [{}] * 600_000}]]
)
@pytest.mark.parametrize("route", ["/v1/runs", "/v1/plans/validate"])
def test_steps_are_counted_before_they_are_read(http, steps, route):
    (issue,) = post(http, route, plan={"steps": steps}).json()["issues"]
    assert issue["code"] == "too_many_steps"
    assert "may have 10000 (`ceilings.max_steps`)" in issue["message"]


@pytest.mark.parametrize(
    "steps",
    [
        [{}] * 10_000,
        MISSPELT,
        [call("length", text=" ".join(f"${{step{n}}}" for n in range(20_000)))],
        [call("notes", number=1) | {f"field{n}": 1 for n in range(20_000)}],
    ],
)
def test_only_the_first_issues_of_a_plan_are_named(http, steps):
    refused = post(http, plan={"steps": steps})
    *named, last = refused.json()["issues"]
    assert len(named) == 25 and len(refused.content) < 20_000
    assert last["code"] == "too_many_issues" and "25" in last["message"]


def test_a_misspelt_name_among_many_still_gets_its_hint(http):
    assert "no step stp_1. Did you mean step_1?" in post(http, plan=MISSPELT).text


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({f"field{n}": 1 for n in range(20_000)}, "`field0`"),
        ({"tools": [1] * 900_000}, "`tools.0`"),
    ],
)
def test_only_the_first_faults_of_a_request_are_named(http, fields, named):
    refused = post(http, goal="Go.", **fields)
    assert refused.status_code == 422
    assert named in refused.text and len(refused.content) < 2000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("plan:\n  steps:\n" + "  - {id: s, tool: notes}\n" * 40_000, "over 10000 steps"),
        ("plan:\n- id: c\n  then:\n" + "  - {}\n" * 40_000, "`ceilings.max_steps`"),
        ("plan: " + "[" * 10_000 + "]" * 10_000, "nested more than 64 deep"),
    ],
    ids=["long", "long inside", "deep"],
)
def test_yaml_is_measured_before_it_is_read(http, text, cause):
    refused = http.put("/v1/recipes/large/yaml", content=text)
    assert refused.status_code == 422 and cause in refused.text


@pytest.mark.parametrize(
    "step",
    [
        call("length", text="${params.text} " * 20_000),
        call("python", code="len([" + "${params.text}," * 20_000 + "])"),
        {"id": "s", "kind": "ask", "question": "${params.text} " * 20_000},
        {"id": "s", "kind": "loop", "over": ["${params.text}"] * 20_000}
        | {"steps": [call("notes", "inner", number=1)]},
    ],
    ids=["text", "code", "question", "list"],
)
def test_references_that_multiply_a_value_are_refused_before_it_is_built(http, step):
    run = post(http, plan=[step], params={"text": "x" * 500_000}).json()
    error = run["steps"]["s"]["error"]
    assert error["code"] == "too_large" and "64 MB" in error["message"]


@pytest.mark.parametrize("pattern", ["^([A-Za-z]+ ?)+$", r"^(?=.)(([A-Za-z]|\w)+ ?)+\2$"])
def test_a_pattern_that_backtracks_without_end_is_a_mismatch(http, pattern):
    run = post(http, goal="Name her.", output_schema={"type": "string", "pattern": pattern}).json()
    assert run["status"] != "completed" and "not match" in run["error"]["message"]


def doubling(levels):
    parts = {f"p{n}": {"anyOf": [{"$ref": f"#/$defs/p{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/p0", "$defs": parts | {f"p{levels}": {"type": "null"}}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (doubling(40), "over 5,000 branches"),
        ({"anyOf": [{"$ref": "#"}] * 30}, "over 5,000 branches"),
        ({"pattern": "(?=a)((a{1000}){1000}){1000}"}, "not a valid JSON Schema"),
    ],
)
def test_a_schema_that_multiplies_is_refused(http, schema, cause):
    refused = post(http, goal="Go.", output_schema=schema)
    assert refused.status_code == 422 and cause in refused.text


def test_a_schema_that_holds_itself_many_times_is_sent_only_so_deep():
    schema = {"type": "object", "properties": {f"p{n}": {"$ref": "#"} for n in range(12)}}
    strict = to_strict(schema, levels=8)
    assert len(strict["properties"]) == 12 and len(json.dumps(strict)) < 1_000_000
