"""Retry, repair, replan, and then a partial answer."""

import pytest

from planfold import tool
from planfold_graphs.basics.backoff import backoff
from tests.engine.shop import (
    GOAL,
    PASS,
    ask,
    broken,
    call,
    condition,
    each,
    echo,
    ending,
    group,
    llm,
    order,
    plan,
    refund,
    replan_because,
    statuses,
    subtask,
    track,
)


def test_a_clean_run_makes_two_model_calls(shop):
    shop.open(plan=plan(order("a"), track("b", "${a.courier}"), echo("c", "${b}")))

    assert ending(shop.stream(goal=GOAL)) == ("completed", "answered")
    assert shop.purposes() == ["plan", "answer"]
    assert [event.verdict for event in shop.seen("judge.verdict")] == ["finish"]


def test_an_exception_is_retried_without_a_model(shop):
    shop.faults["get_order"] = [OSError("one"), OSError("two")]

    assert shop.stream(order("a")).status == "completed"
    retries = [(e.attempt, e.error.message) for e in shop.seen("step.retrying")]
    assert retries == [(2, "OSError: one"), (3, "OSError: two")]


def test_backoff_grows_and_is_jittered():
    assert max(backoff(1) for _ in range(20)) < min(backoff(4) for _ in range(20))
    assert len({backoff(2) for _ in range(20)}) > 1


def test_timeouts_use_up_the_retries_and_tool_errors_get_none(shop):
    run = shop.run(call("h", "hang", timeout_s=0.01, max_retries=1), broken("b"))

    assert (run.steps["h"].error.code, run.steps["h"].attempts) == ("timeout", 2)
    assert (run.steps["b"].error.code, run.steps["b"].attempts) == ("tool_error", 1)


def test_an_invalid_plan_goes_back_with_its_issues_a_bounded_number_of_times(shop):
    shop.open(plan=[plan(call("a", "get_ordr")), plan(order("a"))])
    assert shop.run(goal=GOAL).status == "completed"
    assert "Did you mean get_order?" in shop.prompt("plan")

    run = shop.open(plan=plan(call("a", "get_ordr"))).run(goal=GOAL)
    assert (*ending(run), run.steps, shop.purposes()) == (
        "failed",
        "invalid_plan",
        {},
        ["plan"] * 3,
    )


def test_a_repair_takes_over_the_id_and_is_no_replan(shop):
    shop.open(plan=plan(broken("a"), track("b", "${a.courier}")), repair=plan(order("fixed")))

    run = shop.run(goal=GOAL)

    assert (run.status, run.replan_count, list(run.steps)) == ("completed", 0, ["a", "b"])
    assert run.plan.steps[0].args == run.steps["a"].args == {"order_id": "1"}
    assert "There is no order 404" in shop.prompt("repair")


def test_a_repair_turns_prose_into_the_number_that_a_tool_wants(shop):
    @tool
    def double(n: float) -> float:
        return 2 * n

    shop.open(
        double,
        plan=plan(echo("a", "It costs 21 euros."), call("b", "double", {"n": "${a}"})),
        repair=plan(llm("n", "The number in ${a}"), call("b", "double", {"n": "${n}"})),
        steps={"n": "21"},
    )

    assert shop.run(goal=GOAL).steps["b"].output == 42
    assert "It costs 21 euros." in shop.prompt("repair")


@pytest.mark.parametrize(
    "repair",
    [
        [track("last", "${first.courier}"), order("first")],
        [order("a"), track("b", "${a.courier}")],
        [condition("c", "1 < 2", [track("yes", "kestrel")], [track("no", "heron")])],
        [group("s", "sequence", order("o"), track("t", "${o.courier}"))],
        [track("t", "kestrel") | {"depends_on": ["a"]}],
        [order("o") | {"depends_on": ["a"]}, track("t", "${o.courier}")],
    ],
    ids=["out of order", "taken ids", "condition", "sequence", "after it", "helper after it"],
)
def test_any_valid_steps_can_be_a_repair(shop, repair):
    shop.open(plan=plan(broken("a"), echo("b", "${a}")), repair=plan(*repair))

    run = shop.run(goal=GOAL)

    assert (run.status, run.steps["b"].output) == ("completed", "kestrel is in Lyon")
    assert shop.agent.validate(run.plan).valid


def test_a_repair_inside_a_parallel_group_keeps_its_shape_across_a_wait(shop):
    repair = plan(ask("q", "Which order?"), order("o", "${q}"), echo("e", "${o.total}"))
    shop.open(plan=plan(group("g", "parallel", broken("a"), echo("b", 1))), repair=repair)

    run = shop.decide(shop.run(goal=GOAL), "answer", "2")

    assert run.steps["g"].output == [40, 1]
    assert shop.called("get_order") == ["404", "2"]
    assert shop.run(plan=run.plan).steps.keys() > {"g", "a", "q"}


def test_a_repair_can_use_an_earlier_repair_after_a_wait(shop):
    body = [broken("a"), order("b", "405", depends_on=["a"])]
    first = plan(order("o"), echo("a", "${o.id}"))
    second = plan(
        ask("q", "Go on?"), echo("e", "${o.total}", depends_on=["q"]), echo("b", ["${e}"])
    )
    shop.open(plan=plan(each("all", [0], *body)), repair=[first, second])

    run = shop.decide(shop.run(goal=GOAL), "answer", "yes")

    assert run.steps["all"].output == [[120]]


def test_a_step_is_repaired_inside_a_loop_and_inside_a_subtask(shop):
    outer = plan(each("all", ["1", "two"], order("o", "${item}")), subtask("t", "Look"))

    def repair(asked):
        return plan(order("o", "2") if asked.step_id == "all[1].o" else track("x", "heron"))

    shop.open(plan=[outer, plan(broken("b"))], repair=repair, steps={"t": "Found."})

    run = shop.run(goal=GOAL)

    assert [found["id"] for found in run.steps["all"].output] == ["1", "2"]
    assert (run.status, run.steps["t.b"].output) == ("completed", "heron is in Lyon")


def test_a_fault_in_every_iteration_does_not_spend_the_budget_on_repairs(shop):
    loop = each("all", list(range(100, 130)), order("o", "${item}"))
    shop.open(plan=plan(loop), repair=plan(), replan=plan(order("b")))

    assert shop.run(goal=GOAL).status == "completed"
    assert shop.purposes().count("repair") == 3


def test_a_replan_keeps_finished_work_and_may_refer_to_it(shop):
    shop.open(
        plan=plan(order("a"), broken("b"), echo("c", "${b}")),
        repair=plan(broken("b")),
        replan=plan(order("a"), track("b", "${a.courier}"), echo("c", "${b}")),
    )

    run = shop.run(goal=GOAL)

    assert (*ending(run), run.replan_count, run.progress) == ("completed", "answered", 1, 100)
    assert statuses(run) == {"b": "failed", "c": "skipped"} | dict.fromkeys(
        ["a", "b_2", "c_2"], "completed"
    )
    assert shop.called("get_order") == ["1", "404"]


def test_a_restated_step_runs_again_when_what_it_refers_to_is_redefined(shop):
    shop.open(
        plan=plan(order("a"), track("b", "${a.courier}")),
        verdict=[replan_because("Wrong order."), PASS],
        replan=plan(order("a", "2"), track("b", "${a.courier}")),
    )

    shop.run(goal=GOAL, success_criteria="It is about order 2.")

    assert shop.called("track") == ["kestrel", "heron"]


def test_a_replan_lifts_finished_steps_out_of_a_failed_group_and_keeps_ids_unique(shop):
    done = each("all", [1], echo("e", "${item}"))
    shop.open(
        plan=plan(group("g", "sequence", done, broken("b"), echo("z", 0))),
        repair=plan(),
        replan=plan(group("g", "sequence", echo("e", "${all}"), order("b"))),
    )

    run = shop.run(goal=GOAL)

    assert [step.id for step in run.plan.steps] == ["all", "g_2"]
    assert (run.status, run.steps["g"].status, run.steps["e_2"].output) == (
        "completed",
        "failed",
        [1],
    )
    assert shop.agent.validate(run.plan).valid


@pytest.mark.parametrize(("first", "reads"), [(echo("w", 1), 1), (refund("w"), 2)])
def test_a_replan_reuses_a_read_unless_a_write_came_after_it(shop, first, reads):
    shop.open(
        plan=plan(order("a"), {**first, "depends_on": ["a"]}, broken("b")),
        repair=plan(),
        replan=plan(order("again"), track("t", "${again.courier}")),
    )

    assert shop.run(goal=GOAL, approve="none").status == "completed"
    assert shop.called("get_order").count("1") == reads


@pytest.mark.parametrize(
    "steps",
    [
        [order("a"), echo("b", "${a.nothing}")],
        [order("a"), each("b", "${a.total}", echo("e", "${item}"))],
        [each("b", ["1", "404"], order("o", "${item}"))],
        [group("g", "sequence", order("a"), broken("b")), echo("c", "${g}")],
        [order("a"), llm("b", "Say ${a}")],
    ],
)
def test_the_same_plan_again_is_no_progress_whatever_its_steps(shop, steps):
    shop.open(plan=plan(*steps), repair=plan(), replan=plan(*steps), steps={"b": OSError("down")})

    run = shop.run(goal=GOAL, limits={"max_replans": 5})

    assert (*ending(run), run.replan_count) == ("partial", "no_progress", 0)
    assert len(shop.calls) == len(set(shop.calls))


def test_an_abandoned_run_records_what_it_tried_and_answers_with_what_it_has(shop):
    shop.open(
        plan=plan(order("a"), broken("b")),
        repair=[plan(order("b", "405")), plan()],
        replan=plan(order("c", "406", description="the other order")),
        answer="Order 1 is with kestrel [a].",
    )

    run = shop.run(goal=GOAL)

    assert ending(run) == ("partial", "replan_limit")
    assert "404. Its repair failed too: There is no order 405" in run.steps["b"].error.message
    assert run.error.message == "c failed: There is no order 406."
    assert run.answer.startswith("Order 1 is with kestrel [a].")
    assert run.answer.endswith("Not done: c (the other order).")


def test_a_draft_that_lacks_evidence_leads_to_a_replan(shop):
    shop.open(
        plan=plan(order("a")),
        answer=["MISSING: where the courier is", "In Lyon [b]."],
        replan=plan(track("b", "${a.courier}")),
    )

    assert ending(shop.stream(goal=GOAL)) == ("completed", "answered")
    assert "where the courier is" in shop.prompt("replan")
    assert "".join(event.text for event in shop.seen("answer.delta")) == "In Lyon [b]."


def test_a_model_that_goes_down_leaves_the_results_in_the_answer(shop):
    run = shop.open(plan=plan(track("a", "heron")), answer=OSError("down")).run(goal=GOAL)

    assert ending(run) == ("partial", "model_error")
    assert "heron is in Lyon [a]" in run.answer
