"""`ask` steps, and calls whose outcome nobody knows."""

import asyncio

import pytest

from planfold import PlanfoldError, ToolContext, tool
from planfold.testing import Call
from tests.engine.shop import (
    GOAL,
    agent,
    ask,
    call,
    echo,
    ending,
    group,
    order,
    plan,
    refund,
    statuses,
)


def test_a_question_shows_its_references_and_its_answer_keeps_its_type(shop):
    run = shop.run(order("a"), ask("q", "Refund ${a.total}?"), echo("e", "${q.amount}"))
    assert (run.waiting_for[0].kind, run.waiting_for[0].question) == ("question", "Refund 120?")

    with pytest.raises(PlanfoldError, match="needs the answer"):
        shop.decide(run, "answer")

    assert shop.decide(run, "answer", {"amount": 60}).answer == 60


def test_a_rejected_question_fails_its_step(shop):
    run = shop.decide(shop.run(ask("q", "Which?"), echo("e", "${q}")), "reject")

    assert ending(run) == ("failed", "rejected")
    assert statuses(run) == {"q": "failed", "e": "skipped"}


def test_a_write_beside_two_questions_is_made_once(shop):
    run = shop.run(refund("pay"), ask("q1", "One?"), ask("q2", "After ${q1}?"), approve="none")

    run = shop.decide(shop.decide(run, "answer", "first"), "answer", "second")

    assert (run.status, run.answer) == ("completed", "second")
    assert len(shop.called("refund")) == 1


def test_a_waiting_step_holds_no_slot(shop):
    run = shop.run(ask("q", "Which?"), order("a"), limits={"max_parallel": 1})

    assert statuses(run) == {"q": "waiting", "a": "completed"}


def test_a_waiting_run_outlives_its_agent(shop, tmp_path):
    settings = {"db": f"sqlite:///{tmp_path}/runs.db"}
    run = shop.open(settings=settings).run(order("a"), ask("q", "Which?"), echo("e", "${q}"))

    run = shop.open(settings=settings).decide(run, "answer", 0)

    assert (run.status, run.answer) == ("completed", 0)
    assert shop.called("get_order") == ["1"]


def test_a_waiting_run_can_be_cancelled(shop):
    run = shop.agent.cancel(shop.run(order("a"), ask("q", "Which?"), refund("pay")).id)

    assert (*ending(run), run.waiting_for) == ("cancelled", "cancelled", [])
    assert statuses(run) == {"a": "completed", "q": "cancelled", "pay": "skipped"}


@pytest.mark.parametrize(
    ("decision", "status", "answer", "calls"),
    [
        ("approve", "completed", "refunded 10", 2),
        ("answer", "completed", "found it in the ledger", 1),
        ("reject", "failed", None, 1),
    ],
)
def test_a_write_that_raised_is_put_to_a_person(shop, decision, status, answer, calls):
    shop.faults["refund"] = [ConnectionError("reset by peer")]
    run = shop.run(refund("pay"), approve="none")
    [asked] = run.waiting_for
    assert asked.kind == "unknown_outcome"
    assert "reset by peer" in asked.question

    run = shop.decide(run, decision, "found it in the ledger")

    assert (run.status, run.answer, len(shop.calls)) == (status, answer, calls)


def test_each_unknown_outcome_is_a_question_of_its_own_and_keeps_the_edit(shop):
    shop.faults["refund"] = [OSError(), OSError()]
    run = shop.decide(shop.run(refund("pay")), "edit", {"order_id": "1", "amount": 3})

    run = shop.decide(run, "approve")

    assert (run.waiting_for[0].kind, len(shop.calls)) == ("unknown_outcome", 2)
    assert shop.decide(run, "approve").status == "completed"
    assert shop.called("refund") == [("1", 3)] * 3


def test_an_unknown_outcome_inside_an_agent_step_is_not_left_to_the_model(shop):
    shop.open(steps={"a": [Call("refund", {"order_id": "1", "amount": 10}), "Refunded."]})
    shop.faults["refund"] = [OSError()]
    run = shop.run(agent("a", "Refund it", ["refund"]), approve="none")

    run = shop.decide(run, "answer", "ticket 77")

    assert (run.answer, len(shop.calls)) == ("Refunded.", 1)
    assert "ticket 77" in shop.prompt("step")


@pytest.fixture
def send():
    @tool(writes=True)
    async def send() -> None:
        await asyncio.Event().wait()

    return send


def test_a_write_that_times_out_is_put_to_a_person(shop, send):
    run = shop.open(send).run(call("s", "send", timeout_s=0.01), approve="none")

    assert (run.waiting_for[0].kind, run.usage.tool_calls) == ("unknown_outcome", 1)


def test_a_repair_does_not_repeat_a_write_that_its_group_cut_off(shop, send):
    shop.open(send, repair=plan(call("again", "send")))

    run = shop.run(
        group("g", "sequence", call("s", "send"), timeout_s=0.3), goal=GOAL, approve="none"
    )

    assert "may still have taken effect" in run.steps["s"].reason
    assert (run.waiting_for[0].kind, run.usage.tool_calls) == ("unknown_outcome", 1)


def test_no_read_makes_good_a_write_that_was_cut_off_and_the_answer_names_it(shop, send):
    shop.open(send, repair=plan(order("other")), replan=plan(order("other")))

    run = shop.run(
        group("g", "sequence", call("s", "send"), timeout_s=0.3), goal=GOAL, approve="none"
    )

    assert run.status == "partial"
    closing = run.answer.split("\n\n")[-1]
    assert "1 unknown. send() in s, which may or may not have taken effect" in closing


async def test_an_agent_step_that_is_cancelled_in_mid_write_says_so(shop, send):
    shop.open(send, steps={"a": Call("send")})

    async for event in shop.agent.astream(plan=[agent("a", "Send", ["send"])], approve="none"):
        if event.type == "tool.called":
            run = await shop.agent.acancel(event.run_id)

    assert "may still have taken effect" in run.steps["a"].reason


def test_an_idempotent_write_is_retried_under_one_key(shop):
    keys = []

    @tool(writes=True, idempotent=True)
    def put(context: ToolContext) -> int:
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            raise OSError
        return len(keys)

    run = shop.open(put).run(call("a", "put"), call("b", "put", depends_on=["a"]), approve="none")

    assert run.answer == 3
    assert keys[0] == keys[1] != keys[2]


def test_an_undeclared_tool_needs_no_approval_and_is_not_retried(shop):
    def legacy() -> None:
        raise OSError("down")

    run = shop.open(legacy).run(call("a", "legacy"))

    assert (run.status, run.steps["a"].attempts) == ("failed", 1)
