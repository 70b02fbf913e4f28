"""What a model is shown."""

import json
import re
from dataclasses import replace
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import Field
from typing_extensions import TypedDict

from planfold import Agent, tool
from planfold.testing import ScriptedModel
from planfold_graphs.plan.model import KINDS
from planfold_graphs.plan.wire import plan_schema
from planfold_graphs.prompts.signatures import signatures
from tests.engine.shop import (
    GOAL,
    agent,
    broken,
    call,
    condition,
    each,
    echo,
    llm,
    order,
    plan,
    refund,
    subtask,
    track,
)
from tests.strategies.harness import ride
from tests.strategies.scenarios import OPTIONS, SCRIPTS, library, scripted

GIVEN = {"context": "a regular customer", "constraints": "write in French"}


def assert_all_see_the_request(model, goal):
    for asked in model.calls:
        assert asked.prompt.startswith("Sign as Desk.")
        for part in (goal, *GIVEN.values(), date.today().isoformat()):
            assert part in asked.prompt, (asked.purpose, asked.step_id)
        # Beside the goal, a small model would filter its queries by the date.
        assert date.today().isoformat() not in asked.prompt.partition(GIVEN["context"])[2]


@pytest.mark.parametrize("strategy", SCRIPTS)
async def test_every_call_of_a_strategy_sees_the_instructions_request_and_date(strategy):
    model, operator = scripted(strategy), {"instructions": "Sign as Desk."}

    await ride(
        strategy, model, [library()[0]], operator=operator, options=OPTIONS.get(strategy), **GIVEN
    )

    assert_all_see_the_request(model, "Find it.")


def test_every_kind_of_step_sees_them_too(shop):
    settings = {"instructions": "Sign as Desk."}
    shop.open(settings=settings, plan=plan(), steps={"w": "Hi", "a": "FAILED: no", "s": "Hi"})

    shop.run(
        llm("w", "Word it"), agent("a", "Look", None), subtask("s", "Look"), goal=GOAL, **GIVEN
    )

    assert {asked.step_id for asked in shop.model.calls} >= {"w", "a", "s"}
    assert_all_see_the_request(shop.model, GOAL)


def test_instructions_are_a_setting(monkeypatch):
    monkeypatch.setenv("PLANFOLD_INSTRUCTIONS", "Sign as Desk.")
    model = scripted("rewoo", plan=plan())

    Agent(model).run(GOAL, **GIVEN)

    assert_all_see_the_request(model, GOAL)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_nested_result_within_the_budget_is_shown_whole(shop, as_text):
    rows = {
        "shop": {
            "orders": [{"lines": [{"sku": f"sku-{n}", "n": n, "gift": False}]} for n in range(200)]
        }
    }

    async def orders():
        return json.dumps(rows) if as_text else rows

    shop.open(orders, answer="Done.")
    shop.run(call("o", "orders"), echo("e", "${o.shop.orders[0].lines[0].n}"), goal=GOAL)

    assert json.dumps(rows, separators=(",", ":")) in shop.prompt("answer")


@pytest.mark.parametrize("items", [3, 300])
def test_a_loops_results_are_shown_once(shop, items):
    shop.open(answer="Done.").run(each("all", [*range(items)], track("t", "van${item}")), goal=GOAL)

    assert [shop.prompt("answer").count(f"van{n} is in Lyon") for n in range(items)] == [1] * items


def test_code_is_shown_with_its_references_and_not_their_data(shop):
    async def names():
        return [f"customer-{n}" for n in range(12)]

    shop.open(names, answer="Done.")
    shop.run(call("n", "names"), call("c", "python", {"code": "len(${n})"}), goal=GOAL)

    assert shop.prompt("answer").count("customer-3") == 1
    assert 'python(code="len(${n})") = 12' in shop.prompt("answer")


def test_the_writer_is_told_what_a_condition_skipped_and_why(shop):
    shop.open(answer="Done.").run(
        order("a"), condition("c", "${a.total} < 50", [refund("r")]), goal=GOAL
    )

    [line] = [line for line in shop.prompt("answer").splitlines() if line.startswith("[r] refund(")]
    assert "SKIPPED" in line and "${a.total} < 50, is false" in line


def test_a_repair_sees_the_result_that_a_bad_reference_pointed_into(shop):
    shop.open(repair=plan(order("again"), track("t", "${again.courier}")))

    run = shop.run(order("a"), track("t", "${a.carrier}"), goal=GOAL)

    assert '${a} = {"id":"1","courier":"kestrel","total":120}' in shop.prompt("repair")
    assert (run.status, shop.called("get_order")) == ("completed", ["1"])


def test_a_bad_reference_says_where_else_the_result_has_that_field(shop):
    rows = echo("a", {"page": {"rows": [{"courier": "kestrel"}, {"courier": "heron"}]}})

    run = shop.open().run(rows, track("t", "${a.courier}"))

    assert "further in, at page.rows[*].courier." in run.steps["t"].error.message


@pytest.mark.parametrize(
    ("returns", "shown", "unshown"),
    [(list[dict], "${s1[0].name}", "${s1.rows[0]"), (dict, "${s1.rows[0].name}", "${s1[0]")],
)
def test_examples_of_references_fit_what_the_tools_return(returns, shown, unshown):
    def find() -> returns:
        """Find things."""

    model = ScriptedModel(plan=plan())

    Agent(model, [tool(find)], builtin_tools=[]).run(GOAL)

    assert shown in model.calls[0].prompt and unshown not in model.calls[0].prompt


def test_a_field_that_is_asked_of_a_list_says_how_to_reach_its_items(shop):
    run = shop.open().run(echo("a", [{"courier": "heron"}]), track("t", "${a.rows[0].courier}"))

    assert "It is a list, so [0] or [*] comes first." in run.steps["t"].error.message


@pytest.mark.parametrize(
    ("field", "is_beside"), [("courier", True), ("items", False), ("x", False)]
)
def test_a_path_that_goes_into_text_says_if_its_field_is_beside_that(shop, field, is_beside):
    found = echo("a", {"items": "1 kettle", "courier": "heron"})

    run = shop.open().run(found, track("t", f"${{a.items[0].{field}}}"))

    assert (f"{field!r} is beside it" in run.steps["t"].error.message) is is_beside


@pytest.mark.parametrize(("name", "first"), [("local", "id"), ("hosted", "tool")])
def test_the_examples_of_a_whole_plan_have_their_fields_in_the_order_of_its_schema(name, first):
    requests = []

    class Recording(ScriptedModel):
        async def complete(self, request, on_text=None):
            requests.append(request)
            return await super().complete(request, on_text)

    @tool(writes=True)
    def pay(order_id: str) -> None:
        """Pay for an order."""

    model = Recording(plan=plan(), answer="Nothing to do.")
    model.name = name

    Agent(model, [pay], builtin_tools=[]).run(GOAL, limits={"max_rounds": 1})

    lines = requests[0].messages[0].content.splitlines()
    examples = [json.loads(line)["steps"] for line in lines if line.startswith('{"steps"')]
    fields = list(requests[0].schema.schema["$defs"]["step"]["anyOf"][0]["properties"])
    assert {tuple(step) for steps in examples for step in steps} == {tuple(fields)}
    assert fields[0] == first


def test_a_bad_reference_does_not_point_past_a_likely_field_to_that_of_another_thing(shop):
    found = echo("a", {"order_id": "1", "customer": {"id": "C1"}})

    message = shop.open().run(found, order("b", "${a.id}")).steps["b"].error.message

    assert "order_id" in message and "customer.id" not in message


@pytest.mark.parametrize(("count", "ending"), [(60, '"v59")'), (300, '"v99"|…)')])
def test_an_arguments_values_are_all_listed_or_the_cut_is_marked(count, ending):
    def pick(value: Literal[tuple(f"v{n}" for n in range(count))]): ...

    assert signatures([tool(pick)])[0].endswith(ending)


def test_a_repair_and_a_replan_are_told_of_untried_reads_that_take_what_was_found(shop):
    shop.open(repair=plan(), replan=plan(), answer="I could not.")

    shop.run(
        echo("a", [{"courier": "kestrel", "order_id": "0", "amount": 1}]),
        broken("b", depends_on=["a"]),
        goal=GOAL,
    )

    for purpose in ("repair", "replan"):
        assert "what the results hold: track(courier)." in shop.prompt(purpose)


def test_what_tools_share_is_described_once():
    class Parcel(TypedDict):
        sender: str
        recipient: str

    class Order(TypedDict):
        parcels: list[Parcel]

    def about(name, note, **how):
        def call(order_id: Annotated[str, Field(description=note)]) -> Order: ...

        return tool(call, name=name, **how)

    usual, other = "Begins with a # sign.", "Only the digits, with no sign."
    tools = [
        about("cancel", usual, writes=True),
        about("get", usual),
        about("ship", other, writes=True),
        about("hold", usual, writes=True),
    ]

    assert [line.removesuffix("Changes things.").rstrip() for line in signatures(tools)] == [
        f"- get(order_id: string /* {usual} */) -> {{parcels: [{{sender, recipient}}]}}",
        "- cancel(order_id: string /* as above */) -> {parcels: as above}",
        f"- ship(order_id: string /* {other} */) -> {{parcels: as above}}",
        f"- hold(order_id: string /* {usual} */) -> {{parcels: as above}}",
    ]


def test_an_answer_beside_steps_is_not_shown_to_the_next_stage(shop):
    early = plan(order("a")) | {"more": True, "answer": "It went by pigeon."}
    shop.open(plan=[early, plan() | {"answer": "By kestrel."}]).run(goal=GOAL)

    assert "kestrel" in shop.model.calls[-1].prompt
    assert "pigeon" not in shop.model.calls[-1].prompt


def test_the_planner_is_told_the_fields_of_every_kind_of_step(shop):
    shop.open(settings={"step_kinds": KINDS}, plan=plan()).run(goal=GOAL)

    lines = shop.prompt("plan").splitlines()
    for branch in plan_schema({}, KINDS)["$defs"]["step"]["anyOf"]:
        fields = branch["properties"]
        for kind in fields["kind"]["enum"]:
            [line] = [line for line in lines if re.match(rf"- (\w+, )?{kind}\b", line)]
            named = re.findall(r"\w+", " ".join(re.findall(r"\(.*?\)", line)))
            assert fields.keys() - {"id", "kind"} <= set(named)


def many_tools(count, about):
    def read(code: str) -> str:
        return code

    return [
        replace(tool(read), name=f"read_record_of_kind_{n}", description=about.format(n))
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("goal", "about", "others"),
    [
        ("请帮我查一下北京明天的天气", "查询城市的天气预报", "读取第{}类档案"),
        ("ขอดูพยากรณ์อากาศพรุ่งนี้", "พยากรณ์อากาศของเมือง", "อ่านแฟ้ม {}"),
        ("请帮我查一下北京明天的天气", "The weather forecast for a city.", "Read file {}."),
        ("请用forecast查北京", "天气预报", "读取第{}类档案"),
    ],
)
def test_the_fitting_one_of_many_tools_is_described_in_any_script(shop, goal, about, others):
    *tools, last = many_tools(150, others)

    shop.open(*tools, replace(last, name="forecast", description=about), plan=plan()).run(goal=goal)

    assert re.search(rf"- forecast\(code.*{about}", shop.prompt("plan"))


def test_every_one_of_400_tools_is_named(shop):
    tools = many_tools(400, "Read file {}.")

    shop.open(*tools, plan=plan()).run(goal=GOAL)

    assert {one.name for one in tools} <= set(re.findall(r"\w+", shop.prompt("plan")))


def test_long_docstrings_are_whole(shop):
    rules = [
        f"Rule {n} for kind {{0}} is long enough to fill a line of a docstring." for n in range(30)
    ]

    shop.open(*many_tools(10, "\n".join(rules)), plan=plan()).run(goal=GOAL)

    assert all(" ".join(rules).format(n) in shop.prompt("plan") for n in range(10))


def test_the_planner_sees_the_ranges_and_short_values_of_a_table(shop, tmp_path):
    (folder := tmp_path / "files").mkdir()
    rows = [
        f"{n},2023-03-{n:02},{['open', 'paid'][n % 2]},{n * 5},{'long words ' * 5}"
        for n in range(1, 21)
    ]
    (folder / "sales.csv").write_text("\n".join(["sale_id,day,state,total,remark", *rows]))

    shop.open(settings={"files": folder}, plan=plan()).run(goal="Sales last week")

    values = 'day 2023-03-01 to 2023-03-20; state "open"|"paid"; total 5 to 100'
    assert f"  Values (data): {values}" in shop.prompt("plan").splitlines()


def test_a_model_step_is_told_of_the_results_tag_only_when_it_is_shown_one(shop):
    shop.open(steps={"alone": "a", "after": "b"})

    shop.run(llm("alone", "Name a colour"), llm("after", "Name another", depends_on=["alone"]))

    assert [call.prompt.count("<results>") for call in shop.model.calls] == [0, 2]
