"""What a later run of a thread sees, may refer to, and may not repeat."""

import re
import sqlite3
from contextlib import closing

import pytest

from planfold import Agent, PlanError, tool
from planfold.testing import Call, ScriptedModel
from planfold_graphs.errors import StoreError
from planfold_graphs.tools.tool import Tool
from tests.engine.shop import GOAL, call, each, echo, llm, order, plan, refund, track
from tests.engine.test_stages import reply, stage
from tests.strategies.scenarios import SCRIPTS, library

T = {"thread_id": "desk/1"}


def test_a_damaged_turn_is_named_and_no_run_goes_on_without_it(tmp_path):
    model = ScriptedModel(plan=reply("Hello."))
    with Agent(model, db=f"sqlite:///{tmp_path}/runs.db") as agent:
        agent.run("Hi", **T)
        with closing(sqlite3.connect(tmp_path / "runs.db")) as db, db:
            db.execute("UPDATE turns SET words = '{}'")

        with pytest.raises(StoreError, match="turn of the thread desk/1 is damaged"):
            agent.run("Hi again", **T)

    assert len(model.calls) == 1


def test_a_later_run_sees_what_was_said_and_found_and_refers_to_it(shop):
    later = plan(track("s1", "${s1.courier}"))
    shop.open(plan=[plan(order("s1")), later], answer=["It costs 120 [s1].", "In Lyon [s1][s1_2]."])
    shop.run(goal="What does order 1 cost?", context="A gold customer", **T)

    run = shop.run(goal="And where is it?", **T)

    assert (run.status, run.thread_id, [*run.steps]) == ("completed", "desk/1", ["s1_2"])
    assert (shop.called("get_order"), shop.called("track")) == (["1"], ["kestrel"])
    assert [cited.step_id for cited in run.citations] == ["s1", "s1_2"]
    for prompt in (shop.prompt("plan"), shop.prompt("answer")):
        assert "What does order 1 cost?" in prompt
        for said in ("A gold", "It costs 120", '"total":120'):
            assert prompt.count(said) == 1


def test_another_thread_and_a_run_with_none_see_nothing(shop):
    shop.open(plan=plan(order("s1"))).run(goal="My secret wish", **T)

    for other in ({"thread_id": "desk/2"}, {}):
        assert [*shop.run(goal=GOAL, **other).steps] == ["s1"]
        assert "wish" not in shop.prompt("plan")
        with pytest.raises(PlanError, match="There is no step far"):
            shop.run(echo("e", "${far}"), **other)


def test_a_turn_extends_the_messages_of_the_last_so_that_they_stay_cached(shop):
    replies = [stage(order("a")), stage(track("b", "${a.courier}")), reply("Lyon."), reply("Bye.")]
    shop.open(plan=replies).run(goal=GOAL, context={"tier": "gold"}, **T)

    shop.run(goal="Thanks", **T)

    *_, last_of_first, next_turn = (asked.prompt for asked in shop.model.calls)
    assert next_turn.startswith(last_of_first) and "Goal: Thanks" in next_turn


def test_a_turn_of_another_day_is_shown_with_its_date(shop, monkeypatch):
    shop.open(plan=reply("Noted.")).run(goal="Deliver it tomorrow", **T)
    shop.run(goal="At noon", **T)
    assert "Said on" not in shop.prompt("plan")
    monkeypatch.setattr("planfold_graphs.prompts.prompter.day_of", lambda _: "a later day")

    shop.run(goal="Has it come?", **T)

    assert re.search(r"Said on: \w+ [\d-]{10}\nGoal: Deliver it tomorrow", shop.prompt("plan"))
    assert "today is a later day" in shop.prompt("plan")


def test_a_planner_is_shown_its_steps_under_the_ids_that_they_got(shop):
    def refund_what_i_looked_up(asked):
        own = re.findall(r'"id": ?"(\w+)", ?"tool": ?"get_order"', asked.prompt)[-1]
        return stage(refund("r", f"${{{own}.total}}", f"${{{own}.id}}"))

    replies = [stage(order("s1", "2")), refund_what_i_looked_up, reply("Done.")]
    shop.open(plan=replies).run(order("s1"), **T)

    shop.run(goal="Refund order 2", approve="none", **T)

    assert shop.called("refund") == [("2", 40)]


def test_a_ready_plan_reaches_loops_and_large_results_and_may_run_twice(shop):
    large = "x" * 40_000
    steps = [each("all", ["1", "2"], order("one", "${item}")), echo("large", large)]
    shop.run(*steps, **T)
    again = shop.run(*steps, **T)

    run = shop.run(echo("e", ["${all_2[?total < 100].id}", "${large}"]), **T)

    assert {"all_2", "large_2"} <= again.steps.keys()
    assert run.answer == [["2"], large]
    assert shop.agent.validate([echo("f", "${e}")], **T).valid


def test_a_repair_is_shown_the_earlier_result_that_a_bad_path_pointed_into(shop):
    wrong, mended = plan(track("t", "${s1.carrier}")), plan(track("t", "${s1.courier}"))
    shop.open(plan=wrong, repair=mended).run(order("s1"), **T)

    assert shop.run(goal=GOAL, **T).status == "completed"
    assert shop.called("get_order") == ["1"] and "${s1} = {" in shop.prompt("repair")


@pytest.mark.parametrize("approve", ["none", "writes", "plan"])
def test_an_equal_write_of_a_later_run_asks_whatever_approve_says(shop, approve):
    shop.run(refund("r", 10), approve="none", **T)
    shop.run(order("between"), **T)

    run = shop.run(refund("r", 10.0), approve=approve, **T)
    run = shop.decide(run, "approve") if approve == "plan" else run

    [asked] = run.waiting_for
    assert (asked.repeats.step_id, asked.repeats.outcome) == ("r", "made")
    assert shop.called("refund") == [("1", 10)]
    assert shop.decide(run, "approve").status == "completed" and len(shop.called("refund")) == 2


def test_a_reworded_edited_or_keyed_write_asks_and_another_does_not(shop):
    @tool(writes=True)
    def credit(order_id: str, amount: int, reason: str = "", label: str = "") -> str:
        return "ok"

    @tool(writes=True, key=["order_id"])
    def close(order_id: str, code: int) -> str:
        return "ok"

    def asks(*steps):
        run = shop.run(*steps, approve="none", **T)
        shop.agent.cancel(run.id)
        return bool(run.waiting_for and run.waiting_for[0].repeats)

    def credits(order_id, amount, **more):
        return call("c", "credit", {"order_id": order_id, "amount": amount, **more})

    shop.open(credit, close, steps={"w": "First", "v": "Second"})
    shop.decide(shop.run(refund("r", 50), **T), "edit", {"order_id": "1", "amount": 30})
    assert asks(refund("r", 50)) and asks(refund("r", 30)) and not asks(refund("r", 7))
    assert not asks(credits("1", 5, reason="late")) and asks(credits("1", 5, reason="delayed"))
    assert not asks(credits("2", 5, reason="late"))
    assert not asks(llm("w", "Word it"), credits("3", 5, label="${w}"))
    assert asks(llm("v", "Word it"), credits("3", 5, label="${v}"))
    assert not asks(call("k", "close", {"order_id": "A1", "code": 1}))
    assert asks(call("k", "close", {"order_id": "#a1", "code": 2}))


@pytest.mark.parametrize(
    ("first", "second", "asks"),
    [
        ({"parts": [10.0, 5.5]}, {}, True),
        ({"order_id": "1", "amount": 5, "note": "Late"}, {"note": "It was late"}, True),
        ({"to": "ann", "text": "lost"}, {"text": "Hello again"}, True),
        ({"to": "ann", "text": "Hello"}, {"text": "Goodbye now"}, False),
    ],
    ids=["whole floats in a list", "a payment's note", "an unknown outcome", "another message"],
)
def test_other_words_hide_no_repeat(shop, first, second, asks):
    async def send(args, _):
        if args.get("text") == "lost":
            raise TimeoutError

    schema = {"type": "object", "properties": {name: {} for name in first}, "required": [*first]}
    shop.open(Tool(name="send", description="", parameters=schema, run=send, effect="write"))
    shop.agent.cancel(shop.run(call("a", "send", first), approve="none", **T).id)

    run = shop.run(call("b", "send", first | second), approve="none", **T)

    assert [bool(asked.repeats) for asked in run.waiting_for] == [True] * asks


def test_an_undeclared_call_that_may_have_acted_asks_until_it_has_worked(shop):
    paid = []

    def pay(order_id: str):
        paid.append(order_id)
        if len(paid) == 1:
            raise TimeoutError

    paying = call("p", "pay", {"order_id": "1"})
    shop.open(pay).run(paying, **T)

    run = shop.run(paying, **T)

    assert ([asked.kind for asked in run.waiting_for], paid) == (["unknown_outcome"], ["1"])
    assert shop.decide(run, "approve").status == shop.run(paying, **T).status == "completed"


@pytest.mark.parametrize("strategy", ["multi_agent", "babyagi", "lats", "reflexion", "revisor"])
def test_a_strategys_steps_run_under_ids_that_the_thread_has_not_had(shop, strategy):
    search, taken = library()[0], ["part1", "task1", "n1", "trial1", "q1"]
    shop.open(search, **SCRIPTS[strategy]).run(*(echo(name, 1) for name in taken), **T)

    run = shop.run(goal="Find it.", strategy=strategy, **T)

    assert run.steps and run.steps.keys().isdisjoint(taken)


def test_a_structured_answer_loses_its_marks_too(shop):
    shop.open(plan=plan(order("s1")), answer={"texts": ["It is 120 [s1].", "[s9] Pump"]})
    schema = {"type": "object", "properties": {"texts": {"type": "array"}}}

    run = shop.run(goal=GOAL, output_schema=schema, cite=False)

    assert run.answer == {"texts": ["It is 120.", "[s9] Pump"]}
    assert [cited.step_id for cited in run.citations] == ["s1"]


def test_a_write_that_was_not_made_is_told_and_may_be_made_later(shop):
    shop.open(plan=reply("No.")).decide(shop.run(refund("r"), **T), "reject", "Too much")
    shop.agent.cancel(shop.run(refund("r", 20), **T).id)

    shop.run(goal="Was I paid?", **T)

    assert "which was rejected" in shop.prompt("plan") and "Too much" in shop.prompt("plan")
    assert "amount=20) in r_2, which was withdrawn" in shop.prompt("plan")
    assert shop.run(refund("r"), approve="none", **T).status == "completed"


def test_an_agents_writes_are_told_and_a_strategys_own_ids_stay_unique(shop):
    paying = Call("refund", {"order_id": "1", "amount": 5})
    shop.open(steps={"act": [paying, "Paid."], "act_2": [Call("echo", {"value": 1}), "One."]})
    for goal, answer in (("Pay 5", "Paid."), ("Say one", "One.")):
        assert shop.run(goal=goal, strategy="reactive", approve="none", **T).answer == answer

    assert 'refund(order_id="1", amount=5) in act, which was made' in shop.model.calls[-1].prompt
    assert shop.run(echo("e", ["${act}", "${act_2}"]), **T).answer == ["Paid.", "One."]


def test_a_long_thread_keeps_its_size_its_writes_and_its_results(shop):
    def look(number):
        return echo(f"n{number}", {"name": f"value-{number}", "text": "x" * 200})

    shop.open(plan=reply("Noted."))
    sizes = {}
    for number in range(1, 45):
        if number in (20, 44):
            shop.run(goal="Hello", **T)
            sizes[number] = len(shop.prompt("plan"))
        shop.run(refund("paid", 17) if number == 5 else look(number), approve="none", **T)

    prompt = shop.prompt("plan")
    assert sizes[44] < 1.3 * sizes[20]
    assert 'refund(order_id="1", amount=17) in paid, which was made' in prompt
    assert "value-43" in prompt and "[n1]" in prompt and "[n10]" not in prompt
    assert any(
        line.startswith("[n30]") and "-> {name, text}" in line for line in prompt.split("\n")
    )
    assert shop.run(echo("e", "${n10.name}"), **T).answer == "value-10"
    assert shop.run(refund("again", 17), approve="none", **T).waiting_for[0].repeats


def test_large_results_give_way_to_their_shapes_within_the_budget(shop):
    shop.open(plan=reply("Noted."))
    for number in range(6):
        shop.run(
            echo(f"n{number}", {"rows": [{"id": n, "name": "é" * 20} for n in range(900)]}), **T
        )

    shop.run(goal="Hello", **T)

    prompt = shop.prompt("plan")
    assert len(prompt.encode()) < 64_000 and prompt.count(") -> {rows: [{id, name}]}\n") == 5


def test_the_engines_account_of_a_shortfall_is_not_shown_as_the_models_own_words(shop):
    shop.open(plan=[plan(order("o"), refund("r", 5)), reply("Bye.")], answer="It costs 120.")
    first = shop.decide(shop.run(goal=GOAL, **T), "reject")
    assert "own record" in first.answer

    [asked] = shop.agent.model_calls(shop.run(goal="Thanks", **T).id)

    *_, results, answer, _ = (message["content"] for message in asked.messages)
    assert "Incomplete: " in results and "own record" in results
    assert answer == '{"steps":[],"more":false,"answer":"It costs 120."}'
