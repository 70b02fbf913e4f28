"""The operator's rules bind every call."""

import random

import pytest

from planfold import Agent, ToolError, tool
from planfold.testing import Call
from planfold_graphs.errors import ConfigError
from tests.engine.shop import agent, call, each, echo, order, plan, refund

SMALL = {"tool": "refund", "when": "${args.amount} <= 50", "then": "allow"}
LARGE = {"tool": "ref*", "when": "${args.amount} > 200", "then": "deny", "reason": "Ask finance."}
CAP = {
    "tool": "refund",
    "when": "${sum(writes[?tool == 'refund'].args.amount)} + ${args.amount} > 200",
    "then": "deny",
}


def ruled(shop, *rules, **script):
    return shop.open(settings={"rules": list(rules)}, **script)


def outcomes(run):
    return {write.args["amount"]: write.outcome for write in run.writes}


def test_the_first_rule_that_matches_decides_and_with_none_approve_does(shop):
    run = ruled(shop, SMALL, LARGE).run(each("all", [50, 100, 500], refund("r", "${item}")))

    assert outcomes(run) == {50: "made", 100: "pending", 500: "denied"}
    assert run.steps["all[2].r"].error.code == "denied"
    assert "Ask finance." in run.steps["all[2].r"].error.message
    assert shop.decide(run, "approve").status == "partial"


@pytest.mark.parametrize("approve", ["none", "plan", "preview", "writes"])
def test_ask_holds_under_every_mode_and_deny_after_an_edit(shop, approve):
    ruled(shop, LARGE, {"tool": "refund", "then": "ask", "reason": "Look twice."})
    run = shop.run(refund("r", 10), approve=approve)
    run = shop.decide(run, "approve") if approve == "plan" else run
    [asked], more = run.waiting_for, {"order_id": "1", "amount": 900}
    assert (asked.writes or [asked])[0].rule == "Look twice."

    run = shop.decide(run, "edit", {"r": more} if approve == "preview" else more)

    assert (run.status, outcomes(run), shop.calls) == ("failed", {900: "denied"}, [])


@pytest.mark.parametrize("approve", ["none", "preview"])
def test_a_cap_on_the_runs_writes_holds_for_calls_made_side_by_side(shop, approve):
    run = ruled(shop, CAP).run(each("all", [*"abcde"], refund("r", 60, "${item}")), approve=approve)
    run = shop.decide(run, "approve") if run.waiting_for else run

    assert sorted(write.outcome for write in run.writes) == ["denied"] * 2 + ["made"] * 3


def test_a_write_of_unknown_outcome_counts_against_its_own_retry(shop):
    ruled(shop, CAP).faults["refund"] = [OSError("The line dropped.")]

    run = shop.decide(shop.run(refund("r", 150), approve="none"), "approve")

    assert (run.steps["r"].error.code, outcomes(run)) == ("denied", {150: "unknown"})
    assert len(shop.called("refund")) == 1


@pytest.mark.parametrize("edited", range(3))
def test_an_edit_that_breaks_a_cap_is_the_write_that_is_denied(shop, edited):
    run = ruled(shop, CAP).run(each("all", [*"abc"], refund("r", 60, "${item}")), approve="preview")

    run = shop.decide(run, "edit", {f"all[{edited}].r": {"order_id": "x", "amount": 150}})

    assert outcomes(run) == {60: "made", 150: "denied"} and len(shop.called("refund")) == 2


@pytest.mark.parametrize(
    "total",
    [
        "${sum(writes[?tool == 'refund'].args.amount)}",
        "${sum(writes[].args.amount)}",
        "${length(writes)} * 10",
        "${length(writes[?outcome == 'made' && args.amount > 5])} * 10",
        "${length(writes[?args.order_id == ${args.order_id}])} * 20",
        "${sum(writes[?tool == 'refund' && args.order_id == ${args.order_id}].args.amount)}",
        "${length(writes[?tool == 'refund' && args.order_id == ${args.amount}])} * 30",
        "${sum(writes[?tool == 'Refund'].args.amount)}",
    ],
)
def test_running_totals_give_what_the_whole_list_does(shop, total):
    @tool(writes=True)
    async def note(text: str) -> None: ...

    rng = random.Random(total)
    steps = [refund(f"r{n}", rng.choice([2, 8, 12.5]), rng.choice("128")) for n in range(14)]
    steps.insert(7, call("n", "note", {"text": "Half way"}))

    def ending(when):
        rule = {"tool": "refund", "when": f"{when} > 20", "then": "deny"}
        shop.open(note, settings={"rules": [rule]}).faults["refund"] = [ToolError("No.")]
        run = shop.run(*steps, approve="none", limits={"max_parallel": 1})
        return [write.outcome for write in run.writes]

    # With the spaces it is not of the form that is tallied.
    assert ending(total) == (whole := ending(total.replace("(writes", "( writes")))
    assert "denied" in whole


def test_a_denial_is_told_beforehand_and_is_not_planned_around(shop):
    ruled(shop, LARGE, plan=plan(order("o"), refund("r", 500)))

    run = shop.run(goal="Refund 500", approve="none")

    assert shop.purposes() == ["plan", "answer"] and run.error.code == "denied"
    assert "ref* are denied. Ask finance." in shop.prompt("plan") and "200" not in shop.prompt(
        "plan"
    )
    assert "which was denied" in run.answer


def test_an_agent_gets_no_turn_after_a_denial(shop):
    pay = [Call("refund", {"order_id": "1", "amount": amount}) for amount in (500, 150)]
    ruled(shop, LARGE, steps={"clerk": [tuple(pay), pay[1], "Done."]})

    run = shop.run(agent("clerk", "Pay", ["refund"]), approve="none")

    assert (run.steps["clerk"].error.code, shop.calls) == ("denied", [])


def test_reads_are_ruled_too_also_early_and_side_by_side(shop):
    rules = [
        {"tool": "get_order", "when": "${args.order_id} != ${metadata.order}", "then": "deny"},
        {"tool": "echo", "then": "ask"},
    ]
    both = Call("echo", {"value": 1}), Call("echo", {"value": 2})
    ruled(shop, *rules, plan=plan(order("a", "1"), order("b", "2")), steps={"c": [both, "Done."]})

    shop.run(goal="Look", metadata={"order": "1"})
    assert shop.run(order("a")).steps["a"].error.code == "denied"  # it has no metadata to check
    assert shop.calls == [("get_order", "1")]
    run = shop.decide(shop.run(echo("e", 1), approve="none"), "edit", {"value": 5})
    assert (run.answer, run.writes) == (5, [])
    run = shop.run(agent("c", "Echo", ["echo"]))
    while run.waiting_for:
        run = shop.agent.resume(run.id, run.waiting_for[0].request_id, "approve")
    assert (run.status, shop.called("echo")) == ("completed", [5, 1, 2])


def test_a_rule_sees_defaults_and_one_that_cannot_be_checked_asks(shop):
    @tool(writes=True)
    def wipe(scope: str = "all") -> None: ...

    rules = [
        {"tool": "wipe", "when": "${args.scope} == 'all'", "then": "deny"},
        {"tool": "refund", "when": "${metadata.limit} > 5", "then": "allow"},
    ]
    shop.open(wipe, settings={"rules": rules})

    assert shop.run(call("w", "wipe"), approve="none").writes[0].outcome == "denied"
    assert "could not be checked" in shop.run(refund("r"), approve="none").waiting_for[0].rule


def test_an_agents_rules_and_the_services_both_bind(shop):
    own = [
        {"tool": "refund", "when": "${args.amount} == 5", "then": "deny"},
        {**LARGE, "then": "allow"},
    ]
    shop.open(settings={"rules": [SMALL, LARGE], "agents": {"desk": {"rules": own}}})

    run = shop.run(each("all", [5, 6, 500], refund("r", "${item}")), agent="desk")

    assert outcomes(run) == {5: "denied", 6: "made", 500: "denied"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rules": [{"tool": "calculat", "then": "deny"}]}, "Did you mean calculate"),
        ({"rules": [{"tool": "now", "then": "refuse"}]}, "allow"),
        ({"rules": [{"tool": "now", "then": "ask", "if": "1"}]}, "has no `0.if`"),
        ({"rules": [{"tool": "now", "then": "ask", "when": "${args.a} >"}]}, "well-formed"),
        ({"rules": [{"tool": "now", "then": "ask", "when": "${arg.a} > 1"}]}, "Did you mean args"),
        (
            {"rules": [{"tool": "now", "then": "ask", "when": "args.a > 1"}]},
            "not allowed|not known",
        ),
        ({"rules": [{"tool": "now", "then": "ask", "when": "${args.a > 1"}]}, "when"),
        ({"rules": [{"tool": "now", "then": "allow", "when": ""}]}, "when"),
        (
            {
                "rules": [
                    {"tool": "calc*", "then": "allow", "when": "'expresion' not in ${untrusted}"}
                ]
            },
            "Did you mean expression",
        ),
        ({"agents": {"a": {"rules": [{"tool": "x*", "then": "ask"}]}}}, "no tool"),
        ({"untrusted_tools": ["mail"]}, "`untrusted_tools` names mail"),
    ],
)
def test_a_faulty_rule_stops_the_start(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        Agent(**settings)
