"""`revise` on a call: it is not made, and the planner hears why."""

import pytest

from planfold import PlanfoldError
from planfold.testing import Call
from tests.engine.shop import agent, each, echo, ending, order, plan, refund
from tests.engine.test_stages import reply, stage

GOAL = "Refund order 1"


def outcomes(run):
    return [(write.args["amount"], write.outcome) for write in run.writes]


def test_all_feedback_reaches_the_planner_and_the_writer_and_costs_no_replan(shop):
    first = plan(order("o"), refund("r", "${o.total}"), echo("mail", "Paid ${r}"))
    shop.open(plan=first, replan=[plan(refund("r", 60)), plan(refund("r", 30))])
    run = shop.run(goal=GOAL, limits={"max_replans": 0})

    run = shop.decide(shop.decide(run, "revise", "Only half"), "revise", "A quarter after all")
    run = shop.decide(run, "approve")

    assert (ending(run), run.replan_count) == (("completed", "answered"), 0)
    assert outcomes(run) == [(120, "withdrawn"), (60, "withdrawn"), (30, "made")]
    assert shop.calls == [("get_order", "1"), ("refund", "1", 30)]
    for prompt in (shop.prompt("replan"), shop.prompt("answer")):
        assert "amount=120): Only half" in prompt and "A quarter after all" in prompt
    assert shop.prompt("replan").endswith("A quarter after all")


def test_the_plans_other_requests_are_withdrawn_and_what_was_made_stays_made(shop):
    loop = each("all", [1, 2, 3], refund("r", "${item}"))
    shop.open(plan=plan(loop), replan=plan(each("all", [1, 3], refund("r", "${item}"))))
    run = shop.decide(shop.run(goal=GOAL), "approve", step_id="all[0].r")
    stale = run.waiting_for[-1]

    run = shop.decide(run, "revise", "Not the second", step_id="all[1].r")

    with pytest.raises(PlanfoldError, match="already settled"):
        shop.agent.resume(run.id, stale.request_id, "approve")
    run = shop.decide(run, "approve")
    assert run.status == "completed" and shop.called("refund") == [("1", 1), ("1", 3)]
    assert outcomes(run) == [(1, "made"), (2, "withdrawn"), (3, "withdrawn"), (3, "made")]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("I kept it.", ("completed", "answered")),
        ("NEEDS_INPUT: Which?", ("partial", "needs_input")),
    ],
)
def test_the_planner_may_just_answer(shop, said, expected):
    shop.open(plan=plan(refund("r")), replan=reply(said))

    run = shop.decide(shop.run(goal=GOAL), "revise", "Wait")

    assert (ending(run), run.answer) == (expected, said.removeprefix("NEEDS_INPUT: "))
    assert shop.purposes() == ["plan", "replan"] and not shop.calls


def test_the_planner_may_look_again_before_it_writes(shop):
    stages = [stage(refund("r", 120)), stage(refund("r", "${o.total}", "2")), reply("Done.")]
    shop.open(plan=stages, replan=stage(order("o", "2")))

    run = shop.decide(shop.decide(shop.run(goal=GOAL), "revise", "I meant order 2"), "approve")

    assert run.status == "completed" and shop.called("refund") == [("2", 40)]


def test_an_agents_call_goes_back_to_the_planner_and_a_new_plan_is_approved(shop):
    paying = Call("refund", {"order_id": "1", "amount": 99})
    first = plan(agent("clerk", "Refund it", ["refund"]))
    shop.open(plan=first, steps={"clerk": paying}, replan=plan(refund("r", 9)))
    run = shop.decide(shop.run(goal=GOAL, approve="plan"), "approve")

    run = shop.decide(run, "revise", "Nine")

    assert [asked.kind for asked in run.waiting_for] == ["plan"]
    assert outcomes(shop.decide(run, "approve")) == [(99, "withdrawn"), (9, "made")]


def test_a_run_without_a_goal_does_not_offer_it(shop):
    run = shop.run(refund("r"))

    assert "revise" not in run.waiting_for[0].decisions
    with pytest.raises(PlanfoldError, match="has no planner"):
        shop.decide(run, "revise", "Less")


def test_a_plan_that_the_planner_fails_to_change_is_put_up_again(shop):
    broken = plan(refund("r", "${nowhere}"))
    shop.open(
        plan=plan(refund("r", 120)),
        replan=lambda prompt: plan(refund("r", 30)) if "Try again" in str(prompt) else broken,
    )
    first = shop.run(goal=GOAL, approve="plan")

    run = shop.decide(first, "revise", "A quarter")

    [asked] = run.waiting_for
    assert asked.plan == first.plan and "could not make the changes" in asked.question
    run = shop.decide(shop.decide(run, "revise", "Try again"), "approve")
    assert shop.calls == [("refund", "1", 30)] and "A quarter" in shop.prompt("replan")
