"""Approving plans and writes, and how far an approval reaches."""

import asyncio

import pytest

from planfold import Agent, PlanError, PlanfoldError, ToolError, tool
from planfold.testing import Call
from tests.engine.shop import (
    GOAL,
    PASS,
    agent,
    broken,
    call,
    each,
    echo,
    ending,
    llm,
    order,
    plan,
    refund,
    replan_because,
    statuses,
    subtask,
    track,
)

REFUND = Call("refund", {"order_id": "1", "amount": 10})


def test_a_write_waits_with_its_resolved_arguments_while_other_branches_go_on(shop):
    run = shop.run(
        order("a"), refund("pay", "${a.total}"), track("b", "heron"), echo("c", "${pay}")
    )

    [asked] = run.waiting_for
    assert (run.status, asked.kind, asked.step_id) == ("waiting", "tool", "pay")
    assert asked.args == {"order_id": "1", "amount": 120}
    assert statuses(run) == {"a": "completed", "pay": "waiting", "b": "completed", "c": "pending"}
    assert shop.called("refund") == []

    run = shop.decide(run, "approve")

    assert (run.status, run.answer) == ("completed", "refunded 120")
    assert [name for name, *_ in shop.calls] == ["get_order", "track", "refund", "echo"]


def test_an_approval_that_carries_other_arguments_does_not_make_the_first_call(shop):
    run = shop.run(refund("pay", 120))

    with pytest.raises(PlanfoldError, match="decide `edit`"):
        shop.decide(run, "approve", REFUND.args)

    assert shop.called("refund") == []


def test_an_edit_replaces_the_arguments_and_is_checked(shop):
    run = shop.run(refund("pay", 120))

    with pytest.raises(PlanfoldError, match="amount"):
        shop.decide(run, "edit", {"order_id": "1", "amount": "plenty"})
    with pytest.raises(PlanfoldError, match="takes approve, reject, edit"):
        shop.decide(run, "answer", "yes")
    run = shop.decide(run, "edit", {"order_id": "1", "amount": 15})

    assert shop.called("refund") == [("1", 15)]
    assert run.steps["pay"].args["amount"] == 15


def test_a_rejected_write_fails_only_its_step_and_is_not_worked_around(shop):
    shop.open(
        plan=plan(refund("pay"), echo("after", "${pay}"), order("other"), broken("bad")),
        repair=plan(),
        replan=plan(refund("again", 9)),
    )

    run = shop.decide(shop.run(goal=GOAL), "reject", "Too much")

    assert ending(run) == ("partial", "rejected")
    assert statuses(run) == {
        "pay": "failed",
        "after": "skipped",
        "other": "completed",
        "bad": "failed",
    }
    assert "Too much" in run.answer
    assert shop.called("refund") == []
    assert [(c.purpose, c.step_id) for c in shop.model.calls[1:]] == [
        ("repair", "bad"),
        ("answer", None),
    ]


def test_two_open_approvals_each_reach_their_own_step(shop):
    run = shop.run(each("all", [5, 7, 9], refund("pay", "${item}")))
    assert [asked.args["amount"] for asked in run.waiting_for] == [5, 7, 9]
    first = run.waiting_for[2]

    run = shop.decide(run, "approve", step_id="all[2].pay")
    with pytest.raises(PlanfoldError, match="already settled"):
        shop.agent.resume(run.id, first.request_id, "approve")
    run = shop.decide(run, "reject", step_id="all[0].pay")
    run = shop.decide(run, "edit", {"order_id": "2", "amount": 1})

    assert shop.called("refund") == [("1", 9), ("2", 1)]
    assert ending(run) == ("partial", "rejected")


@pytest.mark.parametrize("approve", ["writes", "plan"])
@pytest.mark.parametrize("turns", [0, 1, 3, 10, 30])
async def test_a_decision_made_at_once_is_never_slept_on(shop, approve, turns):
    async with asyncio.timeout(30):
        async for event in shop.agent.astream(plan=[refund("pay")], approve=approve):
            if event.type == "input.required":
                for _ in range(turns):
                    await asyncio.sleep(0)
                await shop.agent.aresume(event.run_id, event.request_id, "approve", wait=False)

    assert (event.type, event.status) == ("run.finished", "completed")
    assert len(shop.called("refund")) == 1


def test_approve_none_asks_nobody_unless_the_operator_forbids_it(shop):
    assert shop.run(refund("pay"), approve="none").status == "completed"

    shop.open(settings={"allow_unapproved_writes": False})
    with pytest.raises(PlanfoldError, match="does not allow"):
        shop.run(refund("pay"), approve="none")


def test_a_write_inside_an_agent_step_waits_and_no_turn_is_repeated(shop):
    shop.open(steps={"a": [Call("get_order", {"order_id": "1"}), REFUND, "Refunded 3."]})
    run = shop.run(agent("a", "Refund order 1", ["get_order", "refund"]))
    assert (run.waiting_for[0].step_id, run.waiting_for[0].args) == ("a", REFUND.args)

    run = shop.decide(run, "edit", {"order_id": "1", "amount": 3})

    assert run.answer == "Refunded 3."
    assert shop.calls == [("get_order", "1"), ("refund", "1", 3)]
    assert len(shop.model.calls) == 3
    assert 'changed the arguments to {"order_id":"1","amount":3}' in shop.prompt("step")


def test_an_agent_gets_no_turn_after_its_write_is_rejected(shop):
    shop.open(plan=plan(agent("a", "Refund order 1", ["refund"])), steps={"a": REFUND})

    run = shop.decide(shop.run(goal=GOAL), "reject")

    assert ending(run) == ("failed", "rejected")
    assert shop.purposes() == ["plan", "step"]
    assert shop.calls == []


def test_an_approved_plan_runs_its_writes_without_asking_again(shop):
    shop.open(plan=plan(order("a"), refund("pay", "${a.total}")))
    run = shop.run(goal=GOAL, approve="plan")
    assert [step.id for step in run.waiting_for[0].plan.steps] == ["a", "pay"]
    assert shop.calls == []

    run = shop.decide(run, "approve")

    assert run.status == "completed"
    assert shop.called("refund") == [("1", 120)]
    assert shop.purposes() == ["plan", "answer"]


def test_a_rejected_plan_ends_the_run(shop):
    run = shop.decide(shop.open(plan=plan(order("a"))).run(goal=GOAL, approve="plan"), "reject")

    assert ending(run) == ("failed", "rejected")
    assert (shop.calls, shop.purposes()) == ([], ["plan"])


def test_an_edited_plan_is_validated_and_then_runs_as_edited(shop):
    run = shop.run(order("a"), refund("pay"), approve="plan")

    with pytest.raises(PlanError, match="Did you mean refund"):
        shop.decide(run, "edit", plan(call("pay", "refnd")))
    with pytest.raises(PlanfoldError, match="No model is configured"):
        shop.decide(run, "edit", plan(llm("say", "Hello")))
    run = shop.decide(run, "edit", plan(refund("pay", 2)))

    assert shop.calls == [("refund", "1", 2)]
    assert statuses(run) == {"a": "skipped", "pay": "completed"}
    assert run.replan_count == 0


def test_feedback_reaches_the_planner_and_its_new_plan_is_put_up_again(shop):
    shop.open(plan=plan(refund("pay", 120)), replan=plan(refund("pay", 60)))

    run = shop.decide(shop.run(goal=GOAL, approve="plan"), "revise", "Only half.")

    assert "Only half." in shop.prompt("replan")
    assert run.waiting_for[0].plan.steps[0].args["amount"] == 60
    run = shop.decide(run, "approve")
    assert (run.status, run.replan_count) == ("completed", 0)
    assert shop.calls == [("refund", "1", 60)]


@pytest.mark.parametrize("approve", ["writes", "plan"])
def test_a_repair_that_changes_a_write_asks_again(shop, approve):
    shop.open(plan=plan(refund("pay", 120)), repair=plan(refund("pay", 100)))
    shop.faults["refund"] = [ToolError("Over the limit.")]

    run = shop.decide(shop.run(goal=GOAL, approve=approve), "approve")

    assert run.waiting_for[0].args["amount"] == 100
    assert shop.decide(run, "approve").status == "completed"
    assert shop.called("refund") == [("1", 120), ("1", 100)]


@pytest.mark.parametrize(("decision", "refunds"), [("approve", [("1", 10)]), ("reject", [])])
def test_a_write_that_a_repair_adds_is_not_covered_by_the_approved_plan(shop, decision, refunds):
    shop.open(plan=plan(broken("a")), repair=plan(refund("pay"), echo("a", "${pay}")))
    run = shop.decide(shop.run(goal=GOAL, approve="plan"), "approve")
    assert run.waiting_for[0].step_id == "pay"

    run = shop.decide(run, decision)

    assert shop.called("refund") == refunds
    assert run.stop_reason == ("answered" if refunds else "rejected")


def test_a_write_that_a_subtask_plans_is_not_covered_by_the_approved_plan(shop):
    shop.open(plan=plan(refund("pay")), steps={"t": "Refunded."})

    run = shop.decide(shop.run(subtask("t", "Refund it"), approve="plan"), "approve")

    assert (run.waiting_for[0].step_id, shop.calls) == ("t.pay", [])
    assert shop.decide(run, "approve").answer == "Refunded."
    assert shop.purposes() == ["plan", "step"]


@pytest.mark.parametrize(
    ("revision", "asks"),
    [
        ([order("b", "2")], False),
        ([order("b", "2"), refund("pay", "${b.total}")], True),
    ],
)
def test_a_replan_is_put_up_only_if_it_adds_a_write(shop, revision, asks):
    shop.open(plan=plan(broken("a")), repair=plan(), replan=plan(*revision))

    run = shop.decide(shop.run(goal=GOAL, approve="plan"), "approve")

    assert [asked.kind for asked in run.waiting_for] == ["plan"] * asks
    assert shop.called("refund") == []
    assert (shop.decide(run, "approve") if asks else run).status == "completed"
    assert shop.purposes() == ["plan", "repair", "replan", "answer"]


def test_a_write_that_only_an_abandoned_repair_held_was_never_approved(shop):
    repair = plan(order("h", "405"), refund("pay", depends_on=["h"]), echo("a", "${pay}"))
    revision = plan(order("h"), refund("pay", depends_on=["h"]))
    shop.open(plan=plan(broken("a")), repair=repair, replan=revision)

    run = shop.decide(shop.run(goal=GOAL, approve="plan"), "approve")

    assert (run.waiting_for[0].kind, shop.called("refund")) == ("plan", [])


@pytest.mark.parametrize(("amount", "asks"), [(5, False), (5000, True)])
def test_a_replan_that_feeds_an_approved_write_anew_asks_again(shop, amount, asks):
    def rest(amount):
        return [echo("sum", amount, depends_on=["a"]), refund("pay", "${sum}")]

    shop.open(verdict=replan_because("Not yet."), replan=plan(*rest(amount)))
    run = shop.run(order("a", expect="An order"), *rest(5), goal=GOAL, approve="plan")

    run = shop.decide(run, "approve")

    assert (run.status == "waiting") == asks
    assert shop.called("refund") == ([] if asks else [("1", 5)])


async def test_an_approval_does_not_pass_to_another_call_under_the_same_id(shop):
    is_judging, is_decided = asyncio.Event(), asyncio.Event()

    async def slow_verdict(_):
        is_judging.set()
        await is_decided.wait()
        return replan_because("Refund more.")

    shop.open(verdict=[slow_verdict, PASS], replan=plan(refund("pay", 999)))
    asked = []
    steps = [refund("pay", 5), order("a", expect="An order")]
    async for event in shop.agent.astream(GOAL, plan=steps):
        if event.type == "input.required":
            asked.append(event.args["amount"])
            if not is_decided.is_set():
                await is_judging.wait()
                await shop.agent.aresume(event.run_id, event.request_id, "approve", wait=False)
                is_decided.set()

    assert (asked, shop.called("refund")) == ([5, 999], [])


def test_a_finished_write_is_neither_asked_for_nor_made_again_by_a_replan(shop):
    @tool
    def orders() -> list:
        return ["1", "2"]

    everything = each("all", "${ids}", refund("pay", 10, "${item}"))
    shop.open(
        orders,
        plan=plan(call("ids", "orders"), everything),
        repair=plan(),
        replan=plan({**everything, "steps": [refund("pay", 10, "${item}"), echo("e", "${pay}")]}),
    )
    shop.faults["refund"] = [ToolError("The bank is closed.")]
    run = shop.decide(shop.run(goal=GOAL), "approve", step_id="all[0].pay")

    run = shop.decide(run, "approve")

    assert [asked.args["order_id"] for asked in run.waiting_for] == ["1"]
    assert shop.decide(run, "approve").status == "completed"
    assert shop.called("refund") == [("1", 10), ("2", 10), ("1", 10)]


def test_a_question_keeps_the_tools_words_apart_from_its_own():
    @tool(writes=True)
    def wire() -> None:
        """Send money."""
        raise OSError("no reply")

    with Agent(tools=[wire]) as bank:
        run = bank.run(plan=plan(call("pay", "wire")), approve="none")

    assert run.waiting_for[0].question.endswith("OSError: no reply. Run it again?")
