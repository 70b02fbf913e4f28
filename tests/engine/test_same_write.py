"""Calls that may be an earlier write in other words, and calls that plainly are not."""

from itertools import count

import pytest

from planfold import ToolError, tool
from planfold.testing import Call
from planfold_graphs.errors import ConfigError
from tests.engine.shop import GOAL, agent, broken, call, each, llm, order, plan, refund, subtask


@pytest.fixture
def paid():
    return []


@pytest.fixture
def payer(paid):
    def make(**declared):
        @tool(writes=True, **declared)
        async def pay(order_id: str, amount: float, reason: str = "") -> str:
            paid.append((order_id, amount))
            return f"paid {amount:g}"

        return pay

    return make


def pay(id_, order_id="1", amount=10, **more):
    return call(id_, "pay", {"order_id": order_id, "amount": amount, **more})


def then_fails(step):
    return step, broken("b", depends_on=[step["id"]])


def clock():
    ticks = count()
    return tool(lambda: {"time": f"10:0{next(ticks)}"}, name="now")


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (
            [llm("w", "Word it"), pay("p", amount="${w}")],
            [llm("v", "Anew"), pay("q", amount="${v}")],
        ),
        ([llm("w", "Word it"), pay("p", amount="${w}")], [pay("q", amount=11)]),
        (
            [llm("w", "Word it"), call("e", "echo", {"value": "${w}"}), pay("p", amount="${e}")],
            [pay("q", amount=11)],
        ),
        ([call("t", "now"), pay("p", "${t.time}")], [call("u", "now"), pay("q", "${u.time}")]),
        ([pay("p", reason="late")], [pay("q", reason="delayed")]),
        ([pay("p")], [pay("q", reason="It came late")]),
    ],
    ids=["model", "model then literal", "through a tool", "clock", "planner", "added"],
)
def test_a_write_that_a_replan_words_afresh_is_put_to_a_person(shop, payer, paid, first, again):
    shop.open(
        payer(),
        clock(),
        steps={"w": "10", "v": "12"},
        repair=plan(),
        replan=plan(*again, order("o")),
    )

    run = shop.run(*first[:-1], *then_fails(first[-1]), goal=GOAL, approve="none")

    [asked] = run.waiting_for
    assert (asked.kind, asked.repeats.step_id, asked.repeats.outcome) == ("tool", "p", "made")
    assert [write.outcome for write in run.writes] == ["made", "pending"]
    assert len(paid) == 1
    assert (shop.decide(run, "approve").status, len(paid)) == ("completed", 2)


@pytest.mark.parametrize(("key", "status"), [((), "completed"), (["order_id"], "waiting")])
def test_another_amount_asks_only_where_a_key_says_that_it_is_one_write(shop, payer, key, status):
    shop.open(payer(key=key), repair=plan(), replan=plan(pay("q", amount=4)))

    assert shop.run(*then_fails(pay("p")), goal=GOAL, approve="none").status == status


@pytest.mark.parametrize("key", [(), ["order_id"]])
def test_another_order_is_paid_unasked(shop, payer, paid, key):
    shop.open(payer(key=key), repair=plan(), replan=plan(pay("q", "2", reason="It was wet")))

    run = shop.run(*then_fails(pay("p", reason="It came late")), goal=GOAL, approve="none")

    assert (run.status, paid) == ("completed", [("1", 10), ("2", 10)])


@pytest.mark.parametrize("key", [(), "order_id"])
def test_a_plan_that_lists_a_write_three_times_makes_it_three_times(shop, payer, paid, key):
    run = shop.open(payer(key=key)).run(each("all", [1, 2, 3], pay("p")), approve="none")

    assert (run.status, len(paid), len(run.writes)) == ("completed", 3, 3)


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"writes": True, "key": ["order"]}, "Did you mean order_id"),
        ({"key": ["order_id"]}, "writes"),
    ],
)
def test_a_key_that_cannot_work_is_refused(declared, cause):
    with pytest.raises(ConfigError, match=cause):
        tool(lambda order_id: None, name="pay", **declared)


def test_a_replan_that_proposes_what_a_person_edited_gets_the_earlier_result(shop):
    shop.open(repair=plan(), replan=plan(refund("again", 50)))
    run = shop.run(*then_fails(refund("pay", 50)), goal=GOAL)

    run = shop.decide(run, "edit", {"order_id": "1", "amount": 30})

    assert (run.status, run.steps["again"].output) == ("completed", "refunded 30")
    [write] = run.writes
    assert (write.args["amount"], write.proposed_args["amount"]) == (30, 50)
    assert shop.called("refund") == [("1", 30)]


def test_twins_in_an_agents_reply_are_one_write_and_each_return_has_its_call(shop):
    twins = tuple(Call("refund", {"order_id": "1", "amount": amount}) for amount in (10, 10.0))
    shop.open(steps={"a": [(*twins, Call("nothing"), Call("get_order")), "Done."]})

    finished = shop.stream(agent("a", "Refund order 1", None), approve="none")

    assert (shop.called("refund"), len(finished.writes)) == ([("1", 10)], 1)
    called, returned = shop.seen("tool.called"), shop.seen("tool.returned")
    assert [event.output for event in returned] == ["refunded 10", "refunded 10", None, None]
    assert [event.call_id for event in called] == [event.call_id for event in returned]
    assert len({event.call_id for event in called}) == 4


@pytest.mark.parametrize(
    "second", [agent("b", "Refund it", ["refund"]), subtask("b", "Refund it"), refund("b")]
)
def test_a_write_that_another_part_of_the_plan_has_made_asks(shop, second):
    replies = [Call("refund", {"order_id": "1", "amount": 10}), "Done."]
    shop.open(steps={"a": replies, "b": replies}, plan=plan(refund("inner")))

    run = shop.run(
        agent("a", "Refund", ["refund"]), {**second, "depends_on": ["a"]}, approve="none"
    )

    assert (run.waiting_for[0].repeats.step_id, shop.called("refund")) == ("a", [("1", 10)])


def test_an_agent_pays_one_order_after_another_unasked(shop, payer, paid):
    turns = [Call("pay", {"order_id": id_, "amount": 5, "reason": f"Sorry, {id_}"}) for id_ in "12"]
    shop.open(payer(), steps={"a": [*turns, "Done."]})

    assert shop.run(agent("a", "Pay", ["pay"]), approve="none").status == "completed"
    assert paid == [("1", 5), ("2", 5)]


@pytest.mark.parametrize("route", ["repair", "replan", "agent"])
@pytest.mark.parametrize("amount", [10, 9])
@pytest.mark.parametrize("fault", [TimeoutError(), ValueError("Odd reply")])
def test_an_undeclared_tool_that_may_have_acted_is_not_called_again_unasked(
    shop, route, amount, fault
):
    charged = []

    async def charge(amount: int) -> str:
        charged.append(amount)
        if len(charged) == 1:
            raise fault
        return "charged"

    turns = [Call("charge", {"amount": 10}), Call("charge", {"amount": amount}), "Done."]
    again = plan(call("again", "charge", {"amount": amount}))
    shop.open(charge, **{"repair": plan(), route: again}, steps={"c": turns})
    first = (
        agent("c", "Charge", ["charge"])
        if route == "agent"
        else call("c", "charge", {"amount": 10})
    )

    run = shop.run(first, goal=GOAL, approve="none")

    [asked] = run.waiting_for
    assert (asked.kind, charged, run.writes) == ("unknown_outcome", [10], [])
    assert "@tool(writes=True)" in asked.question
    assert (shop.decide(run, "answer", "charged").status, charged) == ("completed", [10])


def test_an_undeclared_tool_that_refused_is_called_again_unasked(shop):
    async def charge(amount: int) -> str:
        if amount > 9:
            raise ToolError("Too much.")
        return "charged"

    shop.open(charge, repair=plan(call("again", "charge", {"amount": 9})))

    assert shop.run(call("c", "charge", {"amount": 10}), goal=GOAL).status == "completed"


@pytest.mark.parametrize(
    "write",
    [
        refund("pay", order_id="${a.id}"),
        each("all", ["${a.id}"], refund("pay", order_id="${item}")),
        {"id": "c", "kind": "condition", "if": "${a.total} < 50", "then": [refund("pay")]},
    ],
)
def test_an_approved_write_asks_when_a_repair_has_changed_what_feeds_it(shop, write):
    shop.open(repair=plan(order("a", "2")))
    unfed = refund("other", 3, depends_on=["a"])
    run = shop.run(broken("a"), write, unfed, goal=GOAL, approve="plan")

    run = shop.decide(run, "approve")

    assert [asked.kind for asked in run.waiting_for] == ["tool"]
    assert shop.called("refund") == [("1", 3)]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_repair_that_leads_two_writes_of_a_plan_to_one_order_asks(shop, is_first):
    shop.open(repair=plan(order("a", "2")))
    led = refund("led", order_id="${a.id}", depends_on=[] if is_first else ["own"])
    own = refund("own", order_id="2", depends_on=["led"] if is_first else [])

    run = shop.run(broken("a"), led, own, goal=GOAL, approve="none")

    assert (run.waiting_for[0].repeats, len(shop.called("refund"))) == (run.writes[0], 1)


def test_each_call_of_an_undeclared_tool_that_may_have_acted_is_asked_about(shop):
    charged = []

    async def charge(order_id: str) -> None:
        charged.append(order_id)
        raise OSError

    def charges(prefix):
        return [call(f"{prefix}{id_}", "charge", {"order_id": id_}) for id_ in "12"]

    shop.open(charge, repair=plan(), replan=plan(*charges("again")))

    run = shop.decide(shop.run(*charges("c"), goal=GOAL), "approve", step_id="again2")

    assert (charged, run.waiting_for[0].args) == (["1", "2", "2"], {"order_id": "1"})


def test_a_replan_that_lists_a_made_write_twice_asks_about_the_second(shop):
    shop.open(
        repair=plan(), replan=plan(refund("again"), each("all", [1], refund("too")), order("o"))
    )

    run = shop.run(*then_fails(refund("pay")), goal=GOAL, approve="none")

    assert (run.waiting_for[0].repeats, len(shop.called("refund"))) == (run.writes[0], 1)
