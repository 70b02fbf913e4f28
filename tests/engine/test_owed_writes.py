"""`completed` is a promise about writes, and `writes` says what came of each."""

import pytest
from langchain_core.tools import StructuredTool, ToolException

from planfold import ToolError, tool
from planfold.testing import Call
from tests.engine.shop import (
    GOAL,
    agent,
    ask,
    broken,
    call,
    each,
    ending,
    llm,
    order,
    plan,
    refund,
    replan_because,
)
from tests.strategies.harness import tasks

REFUND = Call("refund", {"order_id": "1", "amount": 10})
LOOK = Call("get_order", {"order_id": "1"})


@pytest.fixture
def desk(shop):
    """The shop, with two more writes, where the first refund is declined."""

    def noting(name):
        async def write(order_id: str = "1") -> str:
            shop.calls.append((name, order_id))
            return "ok"

        return tool(write, name=name, writes=True)

    def open_(**script):
        shop.faults["refund"] = [ToolError("The card is declined.")]
        script = {"repair": plan(), "replan": plan(), "answer": "Refunded.", **script}
        return shop.open(noting("mail"), noting("tag"), **script)

    return open_


def mail(id_, *after):
    return call(id_, "mail", depends_on=list(after))


def outcomes(run):
    return [write.outcome for write in run.writes]


@pytest.mark.parametrize(
    "script",
    [
        {"replan": plan(order("look"))},
        {"replan": plan(order("look"), mail("m2", "look"))},
        {"replan": plan(refund("other", order_id="2"), mail("m2", "other"))},
        {"replan": plan(agent("a", "Finish", None)), "steps": {"a": [Call("mail"), LOOK, "Done."]}},
        {"repair": plan(order("look"))},
        {"repair": plan(call("t", "tag"))},
        {"repair": plan(llm("w", "Say that it is paid")), "steps": {"pay": "Paid."}},
        {"repair": plan(agent("a", "Finish", None)), "steps": {"pay": [LOOK, "Done."]}},
        {"repair": plan(refund("other", order_id="2"))},
        {"repair": plan(refund("other", order_id="2"), mail("m2"))},
    ],
)
def test_nothing_but_the_write_makes_a_failed_one_good(desk, script):
    shop = desk(**script)

    run = shop.run(order("o"), refund("pay"), mail("m", "pay"), goal=GOAL, approve="none")

    assert (run.status, shop.called("mail"), run.writes[0].outcome) == ("partial", [], "failed")
    closing = run.answer.split("\n\n")[-1]
    assert closing.startswith("Incomplete: ")
    assert "1 failed" in closing and 'refund(order_id="1", amount=10) in pay' in closing


def test_an_agent_that_says_done_over_a_failed_write_fails(desk):
    shop = desk(steps={"a": [(LOOK, REFUND), "Done."]})

    run = shop.run(agent("a", "Refund", None), mail("m", "a"), goal=GOAL, approve="none")

    assert (run.status, run.steps["a"].error.code) == ("failed", "write_not_made")
    assert shop.called("mail") == []


@pytest.mark.parametrize("strategy", ["hybrid", "babyagi", "reflexion", "reactive"])
def test_no_strategy_completes_over_a_failed_write(desk, strategy):
    def acts(asked):
        return "Done." if "Lyon" in asked.prompt else Call("track", {"courier": "x"})

    first = [(LOOK, REFUND), "Done."]
    shop = desk(
        situation={"known": [], "unknown": [], "risks": []},
        plan=plan(refund("pay"), mail("m", "pay")),
        tasks=[tasks("Refund"), tasks("Check", is_met=False), tasks(is_met=True)],
        reflection="Say that it is done.",
        evaluation={"reason": "It says so.", "passed": True},
        steps=dict.fromkeys(["act", "task1", "trial1"], first)
        | dict.fromkeys(["pay", "react", "task2", "trial2"], acts),
    )

    run = shop.run(goal=GOAL, strategy=strategy, approve="none")

    assert (ending(run)[1], outcomes(run), shop.called("mail")) == ("step_failed", ["failed"], [])
    assert run.error.code == "write_not_made"


@pytest.mark.parametrize(
    "script",
    [
        {"repair": plan(refund("less", 8))},
        {"repair": plan(refund("less", 8), order("look", depends_on=["less"]))},
        {"replan": plan(refund("less", 8), mail("m2", "less"))},
        {"replan": plan(mail("m2"), refund("less", 8))},
    ],
)
def test_a_corrected_amount_makes_the_write_good_and_only_then_the_mail_goes(desk, script):
    shop = desk(**script)

    run = shop.run(refund("pay"), mail("m", "pay"), goal=GOAL, approve="none")

    assert (run.status, run.answer) == ("completed", "Refunded.")
    assert [(w.tool, w.outcome) for w in run.writes][1:] == [("refund", "made"), ("mail", "made")]


@pytest.mark.parametrize(("slip", "status"), [("9", "completed"), ("2", "failed")])
def test_an_agent_may_mend_an_id_that_it_made_up_but_not_pass_one_over(desk, slip, status):
    shop = desk(steps={"a": [Call("refund", {"order_id": slip, "amount": 10}), REFUND, "Done."]})

    assert shop.run(agent("a", "Refund orders 1 and 2", None), approve="none").status == status


def test_a_run_that_falls_short_says_that_a_failed_write_was_made_good(desk):
    shop = desk(repair=[plan(refund("right")), plan()], replan=plan())

    steps = refund("pay", order_id="kestrel"), order("lost", "404") | {"depends_on": ["pay"]}
    run = shop.run(*steps, goal=GOAL, approve="none")

    assert (run.status, [write.outcome for write in run.writes]) == ("partial", ["failed", "made"])
    sequel = 'but refund(order_id="1", amount=10) was made in its place'
    assert sequel in run.answer and sequel in shop.prompt("answer")


def test_a_repair_may_mend_an_id_that_the_caller_never_named(desk):
    shop = desk(repair=plan(refund("right")))

    assert (
        shop.run(refund("pay", order_id="kestrel"), goal=GOAL, approve="none").status == "completed"
    )


@pytest.mark.parametrize("bad", [{"amount": "${o.totl}"}, {"order_id": "${o.idd}"}])
@pytest.mark.parametrize(("step", "status"), [(refund("p"), "completed"), (order("p"), "partial")])
def test_a_write_whose_reference_failed_is_owed_too(shop, bad, step, status):
    shop.open(repair=plan(), replan=plan(step, order("l", "2")))

    run = shop.run(order("o"), refund("pay", **bad), goal=GOAL, approve="none")

    assert (run.status, run.writes[0].error.code) == (status, "bad_reference")


def test_a_person_can_take_another_write_in_the_place_of_a_failed_one(desk):
    shop = desk(repair=plan(call("credit", "tag")))
    run = shop.decide(shop.run(refund("pay"), goal=GOAL), "approve")

    [asked] = run.waiting_for
    assert (asked.tool, asked.stands_in_for) == ("tag", run.writes[0])
    assert "take the place of refund(" in asked.question
    assert shop.decide(run, "approve").status == "completed"


def test_to_approve_a_write_of_a_replan_makes_no_other_good(desk):
    shop = desk(replan=plan(call("t", "tag")))
    run = shop.decide(shop.run(refund("pay"), goal=GOAL), "approve")

    assert run.waiting_for[0].stands_in_for is None
    assert ending(shop.decide(run, "approve")) == ("partial", "step_failed")


def test_writes_say_that_money_moved_however_the_run_ends(shop):
    shop.open(steps={"a": [REFUND, "FAILED: no"]}, repair=plan(), replan=plan(), answer="{}")
    failed = shop.stream(agent("a", "Refund", None), goal=GOAL, approve="none")
    shaped = shop.run(refund("r"), goal=GOAL, approve="none", output_schema={"type": "object"})
    waiting = shop.run(refund("r"), refund("s", 5), ask("q", "More?"))
    cancelled = shop.agent.cancel(shop.decide(waiting, "approve", step_id="r").id)

    assert (failed.status, shaped.answer, cancelled.status) == ("failed", {}, "cancelled")
    for run in (failed, shaped, cancelled):
        made = run.writes[0]
        assert (made.tool, made.outcome, made.output) == ("refund", "made", "refunded 10")
    assert outcomes(cancelled) == ["made", "withdrawn"]
    assert set(made.model_dump()) == {"step_id", "tool", "args", "outcome", "output", "error"}


def test_the_closing_paragraph_counts_a_loops_writes_and_names_each_that_was_not_made(shop):
    shop.open(answer="All 30 are refunded.")
    run = shop.run(each("all", list(range(30)), refund("pay", "${item}")), goal=GOAL)

    for asked in run.waiting_for:
        decision = "reject" if asked.args["amount"] in (7, 21) else "approve"
        run = shop.agent.resume(run.id, asked.request_id, decision)

    closing = run.answer.split("\n\n")[-1]
    assert "overrules any words above: 28 made, 2 rejected." in closing
    assert [f"amount={n})" in closing for n in (7, 21, 8)] == [True, True, False]
    assert "28 made, 2 rejected" in shop.prompt("answer")


def test_an_unknown_write_is_listed_as_unknown_until_a_person_says(shop):
    shop.faults["refund"] = [OSError("Lost"), OSError("Lost")]
    run = shop.run(refund("pay"), approve="none")
    assert outcomes(run) == ["unknown"]

    run = shop.decide(shop.decide(run, "approve"), "answer", "It went through")

    assert (run.status, outcomes(run)) == ("completed", ["unknown", "made"])
    assert run.writes[1].output == "It went through"


def test_a_repair_is_told_of_the_call_as_a_person_edited_it(desk):
    shop = desk()

    shop.decide(shop.run(refund("pay", 12), goal=GOAL), "edit", {"order_id": "1", "amount": 500})

    assert '"amount":500' in shop.prompt("repair") and '"amount":12' not in shop.prompt("repair")


def test_a_write_that_is_an_async_generator_runs(shop):
    sent = []

    @tool(writes=True)
    async def send():
        for part in "ab":
            sent.append(part)
            yield part

    assert shop.open(send).run(call("s", "send"), approve="none").answer == sent == ["a", "b"]


def test_the_writer_of_a_partial_answer_is_told_what_is_missing_and_why(shop):
    shop.open(repair=plan(), replan=plan())
    track = call("t", "track", {"courier": "${b.courier}"}, description="Find the parcel")

    shop.run(order("a"), broken("b"), track, goal=GOAL)

    assert "t, Find the parcel: It depends on b" in shop.prompt("answer")
    assert "There is no order 404" in shop.prompt("answer")


def test_no_model_writes_the_answer_of_a_failed_run(shop):
    shop.open(repair=plan(), replan=plan(), answer="It is in Oslo.")

    run = shop.run(broken("b"), goal=GOAL)

    assert (run.status, "answer" in shop.purposes()) == ("failed", False)
    assert run.answer.startswith("Incomplete: b failed: There is no order 404.")


def test_each_item_of_a_long_loop_is_mailed_once_its_own_refund_is_made(desk):
    def loop(id_):
        mailed = call(f"{id_}_m", "mail", {"order_id": "${item}"}, depends_on=[f"{id_}_r"])
        return each(id_, [str(n) for n in range(100)], refund(f"{id_}_r", 5, "${item}"), mailed)

    shop = desk(replan=plan(loop("again"), order("o")))
    shop.faults["refund"] = [ToolError("The bank is away.")] * 101

    run = shop.run(loop("first"), goal=GOAL, approve="none")

    paid = [w.args["order_id"] for w in run.writes if (w.tool, w.outcome) == ("refund", "made")]
    assert (run.status, len(paid), sorted(shop.called("mail"))) == ("partial", 99, sorted(paid))


def test_a_repair_that_pays_in_two_equal_parts_pays_both(desk):
    shop = desk(repair=plan(refund("half", 25), refund("rest", 25, depends_on=["half"])))

    run = shop.run(refund("pay", 50), goal=GOAL, approve="none")

    assert (run.status, shop.called("refund")[1:]) == ("completed", [("1", 25)] * 2)


def test_a_repair_in_a_loop_cannot_pay_another_item_in_this_ones_place(desk):
    shop = desk(repair=plan(refund("other", order_id="9")))

    run = shop.run(each("all", ["5"], refund("pay", order_id="${item}")), goal=GOAL, approve="none")

    assert (run.status, shop.called("refund")) == ("failed", [("5", 10)])


def test_a_call_that_was_to_follow_a_write_and_now_prepares_for_it_is_put_to_a_person(desk):
    shop = desk(repair=plan(call("open", "tag", {"order_id": "open"}), refund("again", 9)))

    run = shop.run(refund("pay"), call("t", "tag", depends_on=["pay"]), goal=GOAL, approve="none")

    assert "was to follow refund(" in run.waiting_for[0].question
    assert (shop.decide(run, "approve").status, shop.called("tag")) == ("completed", ["open", "1"])


def test_what_was_to_follow_a_write_that_a_replan_drops_unapproved_does_not_run(desk):
    shop = desk(verdict=replan_because("Drop it."), replan=plan(mail("m2")))

    run = shop.run(refund("pay"), mail("m", "pay"), order("o", expect="One"), goal=GOAL)

    assert (run.status, outcomes(run), shop.called("mail")) == ("partial", ["failed"], [])


def test_a_partial_answer_cannot_deny_a_write(desk):
    shop = desk(answer="Nothing was tagged.")

    run = shop.run(call("t", "tag"), broken("b"), goal=GOAL, approve="none")

    assert run.answer.endswith("overrules any words above: 1 made.")


def test_a_langchain_write_that_handles_its_error_has_not_been_made(shop):
    def pay() -> str:
        raise ToolException("The card is declined.")

    handled = StructuredTool.from_function(pay, description="Pay.", handle_tool_error=True)

    run = shop.open(tool(handled, writes=True)).run(call("p", "pay"), approve="none")

    assert (outcomes(run), run.writes[0].error.message) == (["failed"], "The card is declined.")


def test_a_tools_own_error_code_means_nothing_to_the_engine(desk):
    shop = desk(repair=plan(refund("less", 8)))
    shop.faults["refund"] = [ToolError("No.", code="declined")]

    assert shop.run(refund("pay"), goal=GOAL, approve="none").status == "completed"
