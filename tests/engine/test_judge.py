"""The judge's modes, and the answer that follows."""

import pytest

from planfold import PlanfoldError
from planfold.testing import Call
from tests.engine.shop import (
    GOAL,
    PASS,
    agent,
    ask,
    broken,
    each,
    echo,
    ending,
    group,
    order,
    plan,
    refund,
    replan_because,
    statuses,
    track,
)


def test_a_plausible_result_that_misses_the_criteria_is_replanned(shop):
    shop.open(
        plan=plan(order("a", "2")),
        verdict=[replan_because("That is order 2."), PASS],
        replan=plan(order("b")),
    )

    run = shop.run(goal=GOAL, success_criteria=["The order's id is 1."])

    assert shop.purposes() == ["plan", "verdict", "replan", "verdict", "answer"]
    assert "The order's id is 1." in shop.prompt("verdict")
    assert "That is order 2." in shop.prompt("replan")
    assert run.status == "completed"


def test_criteria_that_are_never_met_or_never_checked_are_no_success(shop):
    shop.open(plan=plan(order("a")), verdict=replan_because("No."), replan=plan(order("b", "2")))
    assert ending(shop.run(goal=GOAL, success_criteria="Yes")) == ("partial", "replan_limit")

    shop.open(plan=plan(order("a")), verdict=OSError("down"))
    assert ending(shop.run(goal=GOAL, success_criteria="Yes")) == ("partial", "model_error")


def test_rules_asks_no_model(shop):
    shop.open(answer="Nothing.")

    shop.stream(echo("a", [], expect="Rows"), goal=GOAL, judge="rules", success_criteria="Rows")

    assert (shop.purposes(), len(shop.seen("judge.verdict"))) == (["answer"], 1)


@pytest.mark.parametrize(("value", "verdicts"), [([], 1), ("", 1), (0, 0), (False, 0)])
def test_an_empty_final_result_is_doubt(shop, value, verdicts):
    run = shop.open(plan=plan(echo("a", value)), verdict=PASS).run(goal=GOAL)

    assert (run.status, shop.purposes().count("verdict")) == ("completed", verdicts)


@pytest.mark.parametrize(
    "source",
    [
        order("a", expect="A late order"),
        each("a", [1], order("o", expect="A late order")),
        group("a", "sequence", order("o", expect="A late order")),
        group("a", "parallel", order("o"), expect="A late order"),
    ],
    ids=["step", "in a loop", "in a group", "group"],
)
def test_a_result_that_misses_expect_never_reaches_its_dependants(shop, source):
    shop.open(verdict=replan_because("It is not late."), replan=plan(order("b", "2")))

    run = shop.run(source, refund("pay", depends_on=["a"]), goal=GOAL, approve="none")

    assert "A late order" in shop.prompt("verdict")
    assert (run.status, statuses(run)["pay"], shop.called("refund")) == ("completed", "skipped", [])


def test_expect_on_the_last_step_is_checked_once(shop):
    run = shop.open(verdict=PASS).run(order("a", expect="An order"), goal=GOAL)

    assert (run.status, shop.purposes()) == ("completed", ["verdict", "answer"])


def test_expect_follows_a_repair(shop):
    shop.open(repair=plan(order("fixed")), verdict=PASS)

    shop.run(broken("a", expect="An order"), track("b", "${a.courier}"), goal=GOAL)

    assert shop.purposes() == ["repair", "verdict", "answer"]


@pytest.mark.parametrize("verdict", [PASS, replan_because("It is not late.")])
def test_no_verdict_waives_a_failure_and_one_replan_hears_of_both_faults(shop, verdict):
    shop.open(repair=plan(), verdict=verdict, replan=plan())

    run = shop.run(order("a", expect="A late order"), broken("b"), goal=GOAL)

    assert run.status == "partial"
    assert "b failed" in shop.prompt("replan")
    assert ("It is not late." in shop.prompt("replan")) == (verdict is not PASS)


def test_every_step_reviews_each_step_before_the_next_starts(shop):
    steps = group("s", "sequence", order("a"), track("b", "${a.courier}"), echo("c", "${b}"))
    shop.open(plan=plan(steps), verdict=PASS)

    assert shop.stream(goal=GOAL, judge="every_step").status == "completed"

    story = [
        event.step_id if event.type == "step.started" else event.purpose
        for event in shop.events
        if event.type in ("step.started", "model.called")
    ]
    assert story == ["plan", "s", "a", "verdict", "b", "verdict", "c", "verdict", "answer"]


def test_every_step_drops_the_rest_of_a_plan_that_a_good_result_made_pointless(shop):
    shop.open(
        plan=plan(group("s", "sequence", order("a"), track("b", "${a.courier}"))),
        verdict=replan_because("The order already says it."),
        replan=plan(),
    )

    run = shop.run(goal=GOAL, judge="every_step")

    assert (*ending(run), shop.called("track")) == ("completed", "answered", [])
    assert statuses(run) == {"s": "cancelled", "a": "completed", "b": "skipped"}


def test_reviews_repeat_no_work_across_a_repair_an_agent_and_a_wait(shop):
    shop.open(
        repair=plan(order("o"), track("a", "${o.courier}")),
        steps={"g": [Call("echo", {"value": 1}), Call("echo", {"value": 2}), "Echoed."]},
        verdict=PASS,
    )
    steps = [broken("a"), agent("g", "Echo", ["echo"]), ask("q", "${a}?"), echo("z", "${q}")]

    run = shop.decide(shop.run(*steps, goal=GOAL, judge="every_step"), "answer", 3)

    assert run.status == "completed"
    assert (shop.called("echo"), shop.called("get_order")) == ([1, 2, 3], ["404", "1"])
    assert (shop.purposes().count("repair"), shop.purposes().count("step")) == (1, 3)


def test_the_answer_meets_output_schema_or_the_run_is_not_completed(shop):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    shop.open(plan=plan(order("a")), answer=[{"total": "lots"}, {"total": 120}])
    assert shop.run(goal=GOAL, output_schema=schema).answer == {"total": 120}

    run = shop.open(plan=plan(order("a")), answer="Lots").run(goal=GOAL, output_schema=schema)
    assert (*ending(run), run.answer) == ("partial", "model_error", None)

    with pytest.raises(PlanfoldError, match="not a valid JSON Schema"):
        shop.run(goal=GOAL, output_schema={"type": "money"})


@pytest.mark.parametrize(
    ("written", "kept", "cited"),
    [
        ("Yes [a, s9].", "Yes [a].", [("a", None)]),
        ("Yes [all[0].e].", None, [("all[0].e", None)]),
        ("Yes [a: notes.md] [a: other.md].", "Yes [a: notes.md].", [("a", "notes.md")]),
        ("Yes [notes.md].", "Yes [a: notes.md].", [("a", "notes.md")]),
        ("See [it](https://a.example/x).", None, [("a", "https://a.example/x")]),
        ("See [it](https://b.example/x).", "See it.", []),
        ("See [yours](https://given.example).", None, []),
        ("Use `rows[s1]` [sic].", None, []),
    ],
)
def test_citations_are_held_to_the_results_and_the_stream_ends_as_the_answer(
    shop, written, kept, cited
):
    steps = [echo("a", ["notes.md", "https://a.example/x"]), each("all", [1], echo("e", 1))]

    last = shop.open(answer=written).stream(*steps, goal=GOAL, context="https://given.example")

    assert last.answer == (kept or written)
    assert [(citation.step_id, citation.source) for citation in last.citations] == cited
    reset = max((event.seq for event in shop.seen("answer.reset")), default=0)
    assert "".join(e.text for e in shop.seen("answer.delta") if e.seq > reset) == last.answer


def test_the_planner_is_given_the_background_and_no_model_the_metadata(shop):
    shop.open(plan=plan(order("a")), verdict=PASS)
    given = {name: f"<{name}>" for name in ("context", "constraints", "resources")}

    shop.run(goal=GOAL, success_criteria="<criteria>", metadata={"user": "<private>"}, **given)

    assert all(text in shop.prompt("plan") for text in [*given.values(), "<criteria>"])
    assert not any("<private>" in asked.prompt for asked in shop.model.calls)
