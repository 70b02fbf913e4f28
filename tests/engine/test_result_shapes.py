"""The planner knows the fields of results: declared ones are checked, and others are learned."""

import json
from contextlib import closing
from sqlite3 import connect

import pytest
from pydantic import BaseModel

from planfold import Agent, tool
from planfold.testing import Call, ScriptedModel
from tests.engine.shop import GOAL, agent, call, echo, order, plan
from tests.support.model_server import ModelServer, prompt_of
from tests.support.service import serving


class Line(BaseModel):
    sku: str
    extra: dict


class Basket(BaseModel):
    lines: list[Line]
    gift: Line | None


@tool
def basket() -> Basket: ...


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        (".line", "Did you mean lines"),
        (".lines[0].skus", "Did you mean sku"),
        (".lines[*].id", "sku"),
        (".gift.id", "sku"),
        (".rows[?sku == 'a']", "lines"),
    ],
)
def test_a_field_that_a_declared_result_lacks_is_an_issue_before_the_run(shop, path, hint):
    [issue] = (
        shop.open(basket).agent.validate([call("b", "basket"), echo("e", f"${{b{path}}}")]).issues
    )

    assert (issue.step_id, issue.code) == ("e", "bad_reference") and hint in issue.message


@pytest.mark.parametrize(
    "path", ["", ".lines[0].sku", ".lines[*].extra.any", ".gift.sku", ".lines[?sku == 'a']"]
)
def test_a_field_that_it_may_have_is_none(shop, path):
    assert shop.open(basket).agent.validate([call("b", "basket"), echo("e", f"${{b{path}}}")]).valid


def listed(shop, name):
    shop.agent.plan(GOAL)
    return next(line for line in shop.prompt("plan").splitlines() if line.startswith(f"- {name}("))


@pytest.mark.parametrize("step", [order("a"), agent("a", "Look", None)])
def test_a_plain_results_fields_are_shown_from_the_next_run_on(shop, step):
    shop.open(plan=plan(), steps={"a": [Call("get_order", {"order_id": "1"}), "Done."]})
    assert "courier" not in listed(shop, "get_order")

    shop.run(step)

    assert "-> {id, courier, total}" in listed(shop, "get_order")
    assert shop.agent.validate([order("a"), echo("e", "${a.seldom}")]).valid


@pytest.mark.parametrize(
    ("results", "shape"),
    [
        (
            [{"variants": {"7706": {"price": 3}, "8812": {"price": 4}}, "name": "Lamp"}],
            "{variants: {*: {price}}, name}",
        ),
        ([{"by_id": {"ada@example.org": 1}}], "{by_id: {*: number}}"),
        ([{"total": 8, "owed": {"ada": 3, "bob": 5}}], "{total, owed: {*: number}}"),
        ([{"Lyon": [{"id": 1}], "Oslo": []}], "{*: [{id}]}"),
        (
            [{"id": 1, "notes": {"ada": 1, "bob": "x"}}, {"id": 2, "notes": {"cy": 1, "di": "y"}}],
            "{id, notes: {*: number}}",
        ),
        (
            [[{"id": 1, "lines": []}, {"id": 2, "lines": [{"code": "a"}], "due": None}]],
            "[{id, lines: [{code}], due}]",
        ),
        ([json.dumps({"id": "secret-1"}), {"error": "none"}], "{id, error}"),
    ],
)
def test_only_names_and_types_are_kept_and_no_key_that_is_data(shop, results, shape):
    waiting = list(results)
    shop.open(
        tool(lambda: waiting.pop(0), name="read"), settings={"db": "sqlite:///runs.db"}, plan=plan()
    )

    for _ in results:
        shop.run(call("r", "read"))

    assert listed(shop, "read") == f"- read() -> {shape}"
    with closing(connect("runs.db")) as database:
        [(stored,)] = database.execute("SELECT value FROM items")
    assert not [
        data for data in ('"ada', "bob", "Lyon", "Lamp", '"7706', "secret") if data in stored
    ]


def test_what_was_learned_outlives_the_process_but_not_a_change_of_the_tool():
    def shown(description, first=None):
        def read():
            return {"order_id": "1"}

        read.__doc__, model = description, ScriptedModel(plan=plan(), answer="Hi")
        with Agent(model, [read], db="sqlite:///runs.db") as one:
            one.run(GOAL, plan=first)
        return "order_id" in model.calls[0].prompt

    shown("Reads.", [call("r", "read")])

    assert (shown("Reads."), shown("Reads more.")) == (True, False)


def test_an_owner_is_shown_only_what_their_own_runs_saw(tmp_path):
    (tmp_path / "own.py").write_text(
        "from planfold import tool\n@tool\ndef read():\n    return {'rare_code': 1}\n"
    )
    with (
        ModelServer(plan=plan(), answer="Hi") as model,
        serving(model, ["own.py"], api_keys=["a:one", "b:two"]) as http,
    ):

        def run(key, **request):
            http.post("/v1/runs/stream", json=request, headers={"Authorization": f"Bearer {key}"})

        run("one", plan=[call("r", "read")])
        run("one", goal=GOAL)
        run("two", goal=GOAL)

    assert ["rare_code" in prompt_of(body) for body in model.asked("plan")] == [True, False]
