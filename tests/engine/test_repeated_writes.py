"""New steps that come to a write which the run has made, or which a person has rejected."""

import asyncio

import pytest

from planfold import ToolContext, ToolError, tool
from planfold.testing import Call
from tests.engine.shop import (
    GOAL,
    PASS,
    agent,
    ask,
    broken,
    call,
    each,
    echo,
    ending,
    group,
    llm,
    order,
    plan,
    refund,
    replan_because,
)


@pytest.mark.parametrize(
    "restated", [{"amount": 10.0}, {"amount": "10.00"}, {"amount": 10, "currency": "EUR"}]
)
def test_a_write_is_the_same_however_its_arguments_are_spelled(shop, restated):
    paid = []

    @tool(writes=True)
    async def pay(amount: float, currency: str = "EUR") -> None:
        paid.append(amount)

    shop.open(pay, repair=plan(), replan=plan(call("again", "pay", restated), order("b")))

    run = shop.run(call("p", "pay", {"amount": 10}), broken("a"), goal=GOAL, approve="none")

    assert (run.status, paid) == ("completed", [10])


def test_the_plan_does_not_repeat_a_write_that_a_repair_made_ahead_of_it(shop):
    shop.open(repair=plan(refund("eager"), order("a")))

    run = shop.run(broken("a"), refund("pay", depends_on=["a"]), goal=GOAL, approve="none")

    assert (run.status, run.steps["pay"].output) == ("completed", "refunded 10")
    assert shop.called("refund") == [("1", 10)]


@pytest.mark.parametrize("refused", [0, 1, 2])
def test_a_write_that_is_meant_three_times_is_made_three_times_across_a_replan(shop, refused):
    made, faults = [], [False] * (3 - refused) + [True] * refused

    @tool(writes=True)
    async def stamp() -> int:
        if faults and faults.pop(0):
            raise ToolError("Out of ink.")
        made.append(len(made))
        return made[-1]

    again = each("again", ["a", "b", "c"], call("s", "stamp"))
    shop.open(stamp, repair=plan(), replan=plan(again))

    thrice = each("all", [1, 2, 3], call("first", "stamp"))
    run = shop.run(thrice, broken("a"), goal=GOAL, approve="none")

    assert (run.status, made, run.steps["again"].output) == ("completed", [0, 1, 2], [0, 1, 2])


def test_a_repair_makes_a_write_that_failed_although_its_twin_succeeded(shop):
    shop.open(repair=plan(order("look"), refund("second", depends_on=["look"])))
    run = shop.run(refund("first"), refund("second", depends_on=["first"]), goal=GOAL)
    run = shop.decide(run, "approve")
    shop.faults["refund"] = [ToolError("Look at the order first.")]

    run = shop.decide(shop.decide(run, "approve"), "approve")

    assert (run.status, len(shop.called("refund"))) == ("completed", 3)


def test_a_finished_twin_does_not_hide_a_write_that_was_cut_off(shop):
    sent = []

    @tool(writes=True)
    async def send() -> None:
        sent.append(1)
        if len(sent) == 2:
            raise OSError

    again = each("again", ["a", "b"], call("s", "send"))
    shop.open(send, verdict=[replan_because("Start over."), PASS], replan=plan(again))

    twice = each("all", [1, 2], call("first", "send"))
    run = shop.run(twice, order("a", expect="An order"), goal=GOAL, approve="none")

    assert ([asked.kind for asked in run.waiting_for], len(sent)) == (["unknown_outcome"], 2)


@pytest.mark.parametrize("route", ["repair", "replan"])
@pytest.mark.parametrize(("fault", "keys"), [(TimeoutError(), 1), (ToolError("Not yet."), 2)])
def test_a_write_that_may_have_taken_effect_keeps_its_idempotency_key(shop, route, fault, keys):
    seen = []

    @tool(writes=True, idempotent=True)
    async def charge(context: ToolContext) -> None:
        seen.append(context.idempotency_key)
        if len(seen) == 1:
            raise fault

    steps = plan(order("look"), call("again", "charge", depends_on=["look"]))
    shop.open(charge, **{"repair": plan(), route: steps})

    run = shop.run(call("pay", "charge", max_retries=0), goal=GOAL, approve="none")

    assert (run.status, len(seen), len(set(seen))) == ("completed", 2, keys)


def test_a_person_is_told_that_an_agent_asks_for_a_write_again(shop):
    shop.open(steps={"a": Call("refund", {"order_id": "1", "amount": 10})})
    run = shop.run(agent("a", "Refund order 1", ["refund"]))
    assert run.waiting_for[0].repeats is None

    run = shop.decide(run, "approve")

    assert run.waiting_for[0].repeats == run.writes[0]
    assert "may be the same write" in run.waiting_for[0].question


@pytest.mark.parametrize("stand_in", [llm("pay", "Say that it is paid"), order("pay")])
def test_a_repair_that_changes_nothing_does_not_pass_for_a_failed_write(shop, stand_in):
    shop.open(repair=plan(stand_in), replan=plan(), steps={"pay": "Paid."})
    shop.faults["refund"] = [ToolError("The card is declined.")]

    run = shop.run(refund("pay"), goal=GOAL, approve="none")

    assert (ending(run), run.steps["pay"].status) == (("failed", "no_progress"), "failed")


def test_no_replan_follows_a_rejection_inside_a_loop_that_is_still_open(shop):
    shop.open(verdict=replan_because("Try another way."), replan=plan(echo("other", 1)))
    both = each("all", [5, 7], refund("pay", "${item}"))
    run = shop.run(both, ask("q", "Which?", expect="An id"), goal=GOAL)

    run = shop.decide(run, "reject", "Too much", step_id="all[0].pay")
    run = shop.decide(run, "answer", "1", step_id="q")

    assert ending(run) == ("partial", "rejected")
    assert "Too much" in run.error.message and "replan" not in shop.purposes()


@pytest.mark.parametrize("during", ["verdict", "replan"])
async def test_a_rejection_that_comes_while_a_model_is_at_work_holds(shop, during):
    is_at_work, is_decided = asyncio.Event(), asyncio.Event()
    script = {"verdict": replan_because("Try another way."), "replan": plan(echo("other", 1))}

    async def slowly(_):
        is_at_work.set()
        await is_decided.wait()
        return script[during]

    shop.open(**{**script, during: slowly})
    async for event in shop.agent.astream(GOAL, plan=[refund("pay"), order("a", expect="One")]):
        if event.type == "input.required":
            await is_at_work.wait()
            await shop.agent.aresume(event.run_id, event.request_id, "reject", wait=False)
            is_decided.set()

    assert (ending(event), shop.called("echo")) == (("partial", "rejected"), [])


def test_a_group_that_times_out_after_a_rejection_is_not_repaired(shop):
    shop.open(repair=plan(echo("other", 1)), replan=plan(echo("other", 1)))
    steps = [refund("pay"), ask("q", "Wait?"), call("h", "hang", depends_on=["q"])]
    run = shop.run(group("g", "parallel", *steps, timeout_s=0.5), goal=GOAL)

    run = shop.decide(run, "reject", step_id="pay")
    run = shop.decide(run, "answer", "yes")

    assert (ending(run), shop.purposes()) == (("partial", "rejected"), ["answer"])


def test_the_repair_of_another_step_cannot_bring_a_rejected_write_back(shop):
    shop.open(repair=plan(refund("again"), order("a")))
    run = shop.run(refund("pay"), ask("q", "Go on?"), broken("a", depends_on=["q"]), goal=GOAL)

    run = shop.decide(run, "reject", step_id="pay")
    run = shop.decide(run, "answer", "yes")

    assert (ending(run), shop.called("refund")) == (("partial", "rejected"), [])
