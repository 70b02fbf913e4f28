"""Recipes through HTTP, the client and `Agent`, on both databases."""

import pytest
from pydantic import BaseModel

from planfold import Agent, Client, PlanError, PlanfoldError, tool
from tests.support.model_server import ModelServer
from tests.support.service import SHOP, serving
from tests.support.shop import ANSWER, GOAL, REFUND, TRACKING, call, plan

ANN, BOB = (
    {"Authorization": f"Bearer {key}"} for key in ("key-of-ann-0123456", "key-of-bob-0123456")
)
KEYS = ["ann:key-of-ann-0123456", "bob:key-of-bob-0123456"]
WHERE = {"plan": TRACKING, "params": {"order": "4471"}}


@pytest.fixture
def http():
    with serving(tools=[SHOP]) as client:
        yield client


def test_a_run_becomes_a_recipe_that_needs_no_model_after_a_restart(db_url):
    with (
        ModelServer(plan=TRACKING, answer=ANSWER) as model,
        serving(model, [SHOP], db=db_url) as http,
    ):
        run = http.post("/v1/runs/wait", json={"goal": GOAL}).json()
        body = {"run_id": run["id"], "params": {"order": 4471}}
        saved = http.put("/v1/recipes/where", json=body).json()
        http.delete(f"/v1/runs/{run['id']}")
    assert (saved["description"], saved["params"]) == (GOAL, {"order": "4471"})
    assert saved["plan"]["steps"][0]["args"] == {"order_id": "${params.order}"}

    with serving(tools=[SHOP], db=db_url) as http:
        usual = http.post("/v1/runs/wait", json={"recipe": "where"}).json()
        other = http.post("/v1/runs/wait", json={"recipe": "where", "params": {"order": 4472}})

    assert usual["answer"]["location"] == "Lyon"
    assert other.json()["status"] == "completed"
    assert other.json()["answer"] != usual["answer"]
    assert usual["usage"]["model_calls"] == 0
    with Agent(tools=[SHOP], db=db_url) as agent:
        assert agent.run(recipe="where").answer == usual["answer"]


def test_recipes_are_their_owners(db_url):
    with serving(tools=[SHOP], db=db_url, api_keys=KEYS) as http:
        run = http.post("/v1/runs/wait", json={"plan": TRACKING}, headers=ANN).json()
        http.put("/v1/recipes/where", json={"plan": REFUND}, headers=ANN)
        http.put("/v1/recipes/where", json=WHERE, headers=ANN)

        tried = [
            http.get("/v1/recipes/where", headers=BOB),
            http.get("/v1/recipes/where/yaml", headers=BOB),
            http.delete("/v1/recipes/where", headers=BOB),
            http.post("/v1/runs", json={"recipe": "where"}, headers=BOB),
            http.post("/v1/plans/validate", json={"recipe": "where"}, headers=BOB),
            http.put("/v1/recipes/mine", json={"run_id": run["id"]}, headers=BOB),
        ]
        assert {response.status_code for response in tried} == {404}
        assert http.get("/v1/recipes", headers=BOB).json() == {"recipes": []}
        assert http.put("/v1/recipes/where", json={"plan": REFUND}, headers=BOB).is_success
        assert http.delete("/v1/recipes/where", headers=BOB).status_code == 204
        assert http.get("/v1/recipes", headers=ANN).json()["recipes"] == [
            {"name": "where", "description": None, "params": {"order": "4471"}, "required": []}
        ]


def test_with_a_goal_the_model_only_answers():
    with ModelServer(answer=ANSWER) as model, serving(model, [SHOP]) as http:
        http.put("/v1/recipes/where", json=WHERE)
        run = http.post("/v1/runs/wait", json={"recipe": "where", "goal": GOAL}).json()

    assert (run["answer"], run["usage"]["model_calls"]) == (ANSWER, 1)


@pytest.mark.parametrize(
    ("params", "code", "said"),
    [
        ({}, "missing_parameter", "amount is missing"),
        ({"amount": 1, "ordr": "1"}, "unknown_parameter", "Did you mean order?"),
        ({"amount": "lots"}, "bad_arguments", "amount"),
    ],
)
def test_bad_parameters_are_refused_before_anything_runs(http, params, code, said):
    steps = plan(call("r", "refund", order_id="4471", amount="${params.amount}"))
    saved = http.put("/v1/recipes/refund", json={"plan": steps, "params": {"order": "4471"}})
    body = {"recipe": "refund", "params": params}

    refused, report = http.post("/v1/runs", json=body), http.post("/v1/plans/validate", json=body)

    assert saved.json()["required"] == ["amount"]
    assert (refused.status_code, report.status_code) == (422, 200)
    assert said in refused.json()["detail"]
    assert [issue["code"] for issue in report.json()["issues"]] == [code]
    assert http.get("/v1/runs").json()["runs"] == []


def test_a_waiting_run_outlives_its_recipe_and_writes_still_need_approval(http):
    with Client(http.url) as client:
        client.save_recipe("refund", plan=REFUND)
        run = client.run(recipe="refund", idempotency_key="once")
        with pytest.raises(PlanfoldError, match="is waiting") as refusal:
            client.save_recipe("early", run_id=run.id)
        client.delete_recipe("refund")

        assert refusal.value.code == "conflict"
        assert client.start(recipe="refund", idempotency_key="once").id == run.id
        assert client.resume(run.id, run.waiting_for[0].request_id, "approve").status == "completed"


@pytest.mark.parametrize(
    ("name", "body", "said"),
    [
        ("a b", WHERE, "cannot be the name of a recipe"),
        ("x", {}, "either a `run_id` or a `plan`"),
        ("x", {"plan": plan(call("a", "trak"))}, "Did you mean track?"),
        ("x", {**WHERE, "params": {"order": "4417"}}, "matches nothing"),
    ],
)
def test_a_refused_recipe_leaves_the_old_one(http, name, body, said):
    old = http.put("/v1/recipes/x", json=WHERE).json()

    refused = http.put(f"/v1/recipes/{name}", json=body)

    assert (refused.status_code, http.get("/v1/recipes/x").json()) == (422, old)
    assert said in refused.json()["detail"]


def test_yaml_goes_out_and_comes_back(http):
    saved = http.put("/v1/recipes/where", json={**WHERE, "description": "Où?\nHere."}).json()
    exported = http.get("/v1/recipes/where/yaml")

    imported = http.put("/v1/recipes/copy/yaml", content=exported.text.encode("utf-16"))

    assert exported.headers["content-type"].startswith("application/yaml")
    assert imported.json() == {**saved, "name": "copy"}
    with Client(http.url) as client:
        assert client.export_recipe("copy") == exported.text
        assert client.import_recipe("third", exported.text).plan == client.recipe("where").plan
        assert [recipe.name for recipe in client.recipes()] == ["copy", "third", "where"]
        assert client.validate(recipe="third").complexity.steps == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (b"", "is a YAML mapping"),
        (b"plan:\n  - id: a\n   tool: b", "Line 3"),
        (b"steps: []", "Put it under `plan`"),
        (b"run_id: run_1", "not a field of a recipe file"),
        (b"description: x", "has no `plan`"),
        (b"plan: [\0]", "NUL bytes"),
        (b"plan: []\nparams: {a: !!binary /w==}", "not JSON data"),
    ],
)
def test_bad_yaml_is_refused_with_its_cause(http, text, said):
    refused = http.put("/v1/recipes/x/yaml", content=text)

    assert refused.status_code == 422
    assert said in refused.json()["detail"]


def by_id(order_id: str) -> dict: ...
def renamed(id: str) -> dict: ...
def retyped(order_id: int) -> dict: ...
def demanding(order_id: str, shop: str) -> dict: ...
def wider(order_id: str | int, verbose: bool = False) -> dict:
    """Reworded."""


@pytest.mark.parametrize(
    ("later", "said"),
    [
        ([], "needs the tool get"),
        ([tool(renamed, name="get")], "does not take order_id"),
        ([tool(retyped, name="get")], "order_id was of type string"),
        ([tool(demanding, name="get")], "now needs shop"),
        ([tool(by_id, name="get", writes=True)], "was `read` and is `write`"),
    ],
)
def test_a_changed_tool_is_named(later, said):
    with serving(tools=[tool(by_id, name="get")], db="sqlite:///r.db") as http:
        http.put("/v1/recipes/r", json={"plan": plan(call("a", "get", order_id="1"))})

    with Agent(tools=later, db="sqlite:///r.db") as agent, pytest.raises(PlanError, match=said):
        agent.run(recipe="r")
    with Agent(tools=[tool(wider, name="get")], db="sqlite:///r.db") as agent:
        assert agent.run(recipe="r").status == "completed"


def test_a_result_that_lost_a_field_is_a_change():
    class Order(BaseModel):
        status: str

    @tool
    def get_order(order_id: str) -> Order: ...
    @tool
    def track(tracking_code: str) -> dict: ...

    with serving(tools=[SHOP], db="sqlite:///r.db") as http:
        http.put("/v1/recipes/where", json=WHERE)
    with serving(tools=[get_order, track], db="sqlite:///r.db") as http:
        refused = http.post("/v1/runs", json={"recipe": "where"})

    assert refused.status_code == 422
    assert "get_order has changed" in refused.json()["detail"]
    assert "no tracking_code" in refused.json()["detail"]
