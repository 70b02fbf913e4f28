import json

import pytest

from planfold_graphs.contract.request import RunRequest
from tests.support.model_server import HttpError, ModelServer
from tests.support.service import SHOP, serving
from tests.support.shop import TRACKING, call, plan


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with serving(tools=[SHOP], data_folder=tmp_path_factory.mktemp("data")) as client:
        yield client


def nested(depth):
    return '{"goal": "x", "context": ' + "[" * depth + "]" * depth + "}"


BODIES = {
    "an empty goal": ({"goal": "  "}, 422, "it is empty"),
    "nothing to do": ({}, 422, "a `goal`, a `plan` or a `recipe`"),
    "an unknown field": ({"gaol": "x"}, 422, "Did you mean goal?"),
    "an unknown limit": ({"goal": "x", "limits": {"max_step": 1}}, 422, "Did you mean max_steps?"),
    "a limit too high": ({"plan": TRACKING, "limits": {"max_steps": 10_001}}, 422, "10000 at most"),
    "a limit past floats": ({"goal": "x", "limits": {"max_steps": 10**400}}, 422, "10000 at most"),
    "tokens past floats": ({"goal": "x", "limits": {"max_tokens": 10**400}}, 422, "max_tokens"),
    "a field named body": ({"goal": "x", "body": 1}, 422, "`body` is not a known field"),
    "a plan as text": ({"plan": json.dumps(TRACKING)}, 422, 'an object with "steps"'),
    "an unknown tool": ({"plan": TRACKING, "tools": ["trak"]}, 422, "Did you mean track?"),
    "an unknown strategy": ({"goal": "x", "strategy": "plan"}, 422, "no strategy plan"),
    "no model": ({"goal": "x"}, 503, "PLANFOLD_MODEL"),
    "no body": ("", 422, "empty"),
    "broken JSON": ('{"goal": ', 422, "line 1 column 10"),
    "a list": ("[]", 422, "a JSON object"),
    "NaN": ('{"goal": "x", "context": NaN}', 422, "not valid JSON"),
    "half a character": ('{"goal": "\\ud800"}', 422, "surrogate"),
    "nested 65 deep": (nested(64), 422, "more than 64 deep"),
    "nested past the parser": (nested(100_000), 422, "more than 64 deep"),
    "oversized": ({"goal": "x" * 2_200_000}, 413, "2 MB"),
}


@pytest.mark.parametrize("case", BODIES)
def test_a_bad_body_gets_a_problem_that_names_the_cause(http, case):
    body, status, cause = BODIES[case]

    response = http.post("/v1/runs", content=body if isinstance(body, str) else json.dumps(body))

    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert cause in response.json()["detail"]
    assert len(response.text) < 500


def test_an_oversized_body_without_a_length_is_refused_too(http):
    assert http.post("/v1/runs", content=iter([b" " * 100_000] * 22)).status_code == 413


def test_a_body_is_json_whatever_curl_calls_it(http):
    form = {"Content-Type": "application/x-www-form-urlencoded"}

    response = http.post("/v1/plans/validate", content=json.dumps({"plan": TRACKING}), headers=form)

    assert response.json()["valid"]


def test_null_is_as_good_as_leaving_a_field_out(http):
    body = {**dict.fromkeys(RunRequest.model_fields), "plan": TRACKING}

    assert http.post("/v1/plans/validate", json=body).json()["valid"]
    assert http.post("/v1/plans/validate", json={**body, "gaol": None}).status_code == 422


def test_a_misspelt_field_is_compared_with_those_of_its_own_route(http):
    response = http.put("/v1/memories/shop/blocks/user", json={"txt": "Ana"})

    assert "Did you mean text?" in response.json()["detail"]


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_a_monitor_may_probe_with_head(http, path):
    assert http.head(path).status_code == 200


def test_an_invalid_plan_gets_all_its_issues_and_nothing_runs(http):
    broken = plan(call("a", "get_order"), call("b", "track", tracking_code="${c}"))

    response = http.post("/v1/runs/stream", json={"plan": broken})

    assert response.status_code == 422
    assert {issue["step_id"] for issue in response.json()["issues"]} == {"a", "b"}
    assert http.get("/v1/runs").json()["runs"] == []


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/runs/run_nope", 404),
        ("GET", "/v1/runs/%00/events", 404),
        ("GET", "/v1/runs?limit=0", 422),
        ("GET", "/v1/runs?status=done", 422),
        ("GET", "/v1/runs?next=run_1", 422),
        ("GET", "/v1/memories?page=2", 422),
        ("GET", "/v2", 404),
        ("PUT", "/v1/runs", 405),
    ],
)
def test_a_wrong_address_is_a_problem_too(http, method, path, status):
    response = http.request(method, path)

    assert (response.status_code, response.json()["status"]) == (status, status)


def test_a_model_that_refuses_the_key_fails_the_run_and_names_the_setting():
    with ModelServer(plan=HttpError(401)) as model, serving(model) as http:
        run = http.post("/v1/runs/wait", json={"goal": "x"}).json()
        planned = http.post("/v1/plans", json={"goal": "x"})

    assert (run["status"], run["stop_reason"]) == ("failed", "model_error")
    assert "OPENAI_API_KEY" in run["error"]["message"]
    assert (planned.status_code, planned.json()["detail"]) == (502, run["error"]["message"])
