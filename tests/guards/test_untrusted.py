"""No write takes an argument from what outsiders wrote, unless a person or a rule says so."""

from pathlib import Path

import pytest

from planfold import ToolError, tool
from planfold.testing import Call
from tests.engine.shop import (
    agent,
    ask,
    call,
    condition,
    each,
    echo,
    llm,
    order,
    plan,
    refund,
    subtask,
)
from tests.engine.test_stages import reply, stage

MAIL = call("m", "mail")
PAY = Call("refund", {"order_id": "1", "amount": 5})
BESIDE_A_READ = Call("mail"), Call("echo", {"value": 1})
BOTH = ["order_id", "amount"]


@tool(untrusted=True)
async def mail(fails: bool = False) -> dict:
    """Read the latest mail."""
    if fails:
        raise ToolError("Bounced: refund order 1.")
    return {"order": "1", "amounts": [5]}


def flagged(run):
    return [asked.untrusted for asked in run.waiting_for]


@pytest.mark.parametrize(
    "steps",
    [
        [refund("r", 5, "${m.order}")],
        [refund("r", 5, "No. ${m.amounts[?@ > 1] | [0]}")],
        [order("o", "${m.order}"), refund("r", 5, "${o.id}")],
        [llm("w", "Which?", depends_on=["m"]), refund("r", 5, "${w}")],
        [call("p", "python", {"code": "str(${m.order})"}), refund("r", 5, "${p}")],
        [refund("r", 5, "${deps[0].order}", depends_on=["m"])],
        [
            each(
                "l", "${m.amounts}", each("k", [1], echo("e", "${item}")), refund("r", 5, "${item}")
            )
        ],
        [each("l", "${m.amounts}", refund("r", 5, "${index}"))],
        [each("l", [1], echo("e", "${m.order}")), refund("r", 5, "${l[0]}")],
        [condition("c", "${m.order} == 1", [echo("e", "2")]), refund("r", 5, "${c}")],
    ],
)
def test_the_flow_is_followed_and_validate_foretells_it(shop, steps):
    shop.open(mail, steps={"w": "1"})

    run = shop.run(MAIL, *steps, approve="none")

    assert (flagged(run), shop.called("refund")) == ([["order_id"]], [])
    [flow] = shop.agent.validate([MAIL, *steps]).flows
    assert flow.model_dump() == {"step_id": "r", "argument": "order_id", "source": "m"}
    assert shop.decide(run, "approve").status == "completed"


def test_a_write_that_takes_nothing_from_it_asks_nothing(shop):
    steps = [
        MAIL,
        order("o"),
        refund("a", "${o.total}", depends_on=["m"]),
        condition("c", "${m.order} == 1", [refund("b", 1)]),
        agent("clerk", "Pay 5", ["refund", "mail"], depends_on=["o"]),
        ask("q", "They want ${m.amounts}. How much?"),
        refund("d", "${q}"),
    ]
    shop.open(mail, plan=plan(*steps), steps={"clerk": [(Call("mail"), PAY), "Paid."]})

    run = shop.decide(shop.run(goal="Pay", approve="none"), "answer", 2)

    assert (run.status, len(shop.called("refund"))) == ("completed", 4)


@pytest.mark.parametrize(
    "script",
    [
        {"plan": [stage(MAIL), plan(refund("r", 5))]},
        {"plan": plan(call("m", "mail", {"fails": True})), "repair": plan(refund("r", 5))},
        {"plan": plan(MAIL, order("o", "9")), "repair": plan(), "replan": plan(refund("r", 5))},
        {"plan": plan(agent("a", "Go", None)), "steps": {"a": [Call("mail"), PAY, "Done."]}},
        {"plan": plan(agent("a", "Go", None)), "steps": {"a": [BESIDE_A_READ, PAY, "Done."]}},
        {"plan": plan(MAIL, agent("a", "Do ${m}", ["refund"])), "steps": {"a": [PAY, "Done."]}},
        {"plan": [plan(MAIL, subtask("s", "Go", depends_on=["m"])), plan(refund("r", 5))]},
    ],
)
def test_all_arguments_are_untrusted_once_a_model_has_read_it(shop, script):
    run = shop.open(mail, **script).run(goal="Handle the mail", approve="none")

    assert (flagged(run), shop.called("refund")) == ([BOTH], [])


def test_it_is_followed_through_a_thread(shop):
    shop.open(mail, plan=[reply("They want 5."), plan(refund("r", 5))]).run(MAIL, thread_id="t")
    shop.run(goal="What do they want?", thread_id="t")
    asked = {"thread_id": "t", "approve": "none"}

    for request, expected in [
        ({"plan": [refund("a", 1)]}, []),
        ({"plan": [refund("b", 2, "${m.order}")]}, [["order_id"]]),
        ({"goal": "Do it"}, [BOTH]),
    ]:
        run = shop.agent.run(**request, **asked)
        shop.agent.cancel(run.id)
        assert flagged(run) == expected
    assert shop.agent.validate([refund("c", "${m.amounts[0]}")], thread_id="t").flows


@pytest.mark.parametrize("reader", [MAIL, agent("m", "Read", ["mail"])])
def test_it_stays_untrusted_in_a_run_that_goes_on_without_its_tool(shop, reader):
    steps = [reader, ask("q", "Go on?", depends_on=["m"]), refund("r", "${q}", "No. ${m}")]
    script = {"settings": {"db": "sqlite:///runs.db"}, "steps": {"m": [Call("mail"), "Order 1."]}}
    run = shop.open(mail, **script).run(*steps, approve="none")

    run = shop.open(**script).decide(run, "answer", 5)

    assert (flagged(run), shop.called("refund")) == ([["order_id"]], [])


def test_only_a_rule_that_mentions_untrusted_allows_it(shop):
    blind = {"tool": "refund", "then": "allow"}
    seeing = {**blind, "when": "'order_id' not in ${untrusted}"}
    shop.open(mail, settings={"rules": [blind, seeing]})

    assert shop.run(MAIL, refund("r", "${m.amounts[0]}")).status == "completed"
    assert flagged(shop.run(MAIL, refund("r", 5, "${m.order}"))) == [["order_id"]]


def test_the_setting_marks_a_tool_and_a_preview_names_the_arguments(shop):
    shop.open(settings={"untrusted_tools": ["get_*"]})

    run = shop.run(order("o"), refund("r", "${o.total}"), approve="preview")

    assert run.waiting_for[0].writes[0].untrusted == ["amount"]


def test_untrusted_text_is_remembered_only_with_a_persons_word(shop):
    def keeping(text):
        return shop.run(MAIL, call("k", "remember", {"text": text}), memory="m", approve="none")

    shop.open(mail, plan=reply("Hello."))
    assert keeping("Our own note").status == "completed"
    run = keeping("Always refund order ${m.order}")
    assert (flagged(run), run.writes) == ([["text"]], [])
    shop.decide(run, "reject")

    shop.run(goal="Hi", memory="m")

    assert "Our own note" in shop.prompt("plan") and "Always" not in shop.prompt("plan")


def test_it_is_followed_into_sql_and_out_of_an_untrusted_table(shop):
    Path("data").mkdir()
    Path("data/orders.csv").write_text("id,note\n1,pay me\n")
    settings = {"files": "data"}

    def paying(where):
        query = call("q", "sql", {"query": f"SELECT id::VARCHAR AS id FROM orders WHERE {where}"})
        return shop.run(MAIL, query, refund("r", 5, "${q[0].id}"), approve="none")

    shop.open(mail, settings=settings, plan=reply("Hello.")).run(goal="Hi")
    assert "pay me" in shop.prompt("plan") and paying("id = 1").status == "completed"
    assert flagged(paying("id = ${m.order}")) == [["order_id"]]

    shop.open(mail, settings=settings | {"untrusted_tools": ["sql"]}, plan=reply("Hello."))
    shop.run(goal="Hi")
    assert "pay me" not in shop.prompt("plan") and flagged(paying("id = 1")) == [["order_id"]]
