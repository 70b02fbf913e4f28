"""A run waits, and is taken up by a deployment in which a tool has changed."""

import pytest

from planfold import Agent, ToolError, tool
from planfold.testing import Call, ScriptedModel
from tests.engine.shop import agent, ask, call, plan

ARGS = {"order_id": "1", "amount": 10}


@tool
def lost() -> None:
    raise ToolError("It is lost.")


def versions(paid):
    def first(order_id: str, amount: int, currency: str = "EUR") -> str:
        paid.append(amount)
        return "paid"

    def renamed(order: str, amount: int, currency: str = "EUR") -> str:
        return first(order, amount)

    def other_default(order_id: str, amount: int, currency: str = "USD") -> str:
        return first(order_id, amount)

    writes = {f.__name__: tool(f, name="pay", writes=True) for f in (first, renamed, other_default)}
    return {**writes, "read": tool(first, name="pay"), "undeclared": first}


def deployed(version, paid, **script):
    model = ScriptedModel(**{"repair": plan(), "replan": plan(), "answer": "Done.", **script})
    return Agent(model, {"pay": versions(paid)[version], "lost": lost}, db="sqlite:///runs.db")


changes = pytest.mark.parametrize("change", ["read", "undeclared", "renamed", "other_default"])
WRITE = call("p", "pay", {**ARGS, "currency": "EUR"})


@changes
@pytest.mark.parametrize("step", [WRITE, agent("p", "Pay", ["pay"])])
def test_a_rejection_holds(change, step):
    paid, script = [], {"steps": {"p": [Call("pay", WRITE["args"]), "Done."]}}
    with deployed("first", paid, **script) as before:
        run = before.run("Pay", plan=[step])

    with deployed(change, paid, **script) as after:
        run = after.resume(run.id, run.waiting_for[0].request_id, "reject")

    assert (run.stop_reason, paid, [w.outcome for w in run.writes]) == (
        "rejected",
        [],
        ["rejected"],
    )


@pytest.mark.parametrize("change", ["read", "undeclared", "other_default"])
def test_an_open_request_holds_and_its_approval_makes_the_write_once(change):
    paid = []
    with deployed("first", paid) as before:
        run = before.run("Pay", plan=[WRITE, ask("q", "Go on?")])
    asked = {request.kind: request.request_id for request in run.waiting_for}

    with deployed(change, paid) as after:
        assert (after.resume(run.id, asked["question"], "answer", "yes").status, paid) == (
            "waiting",
            [],
        )
        run = after.resume(run.id, asked["tool"], "approve")

    assert (run.status, paid, [write.outcome for write in run.writes]) == (
        "completed",
        [10],
        ["made"],
    )


@changes
def test_a_write_that_was_made_is_not_made_again_by_a_replan(change):
    paid, args = [], dict(WRITE["args"])
    if change == "renamed":
        args["order"] = args.pop("order_id")
    steps = [WRITE, ask("q", "Go on?", depends_on=["p"]), call("l", "lost", depends_on=["q"])]
    with deployed("first", paid) as before:
        run = before.run("Pay", plan=steps, approve="none")

    again = plan(call("again", "pay", args), call("sum", "calculate", {"expression": "1"}))
    with deployed(change, paid, replan=again) as after:
        run = after.resume(run.id, run.waiting_for[0].request_id, "answer", "yes")

    assert (paid, run.writes[0].outcome) == ([10], "made")
    if change == "renamed":
        assert run.waiting_for[0].repeats == run.writes[0]
    else:
        assert (run.status, run.steps["again"].output) == ("completed", "paid")


def test_an_approval_is_for_the_default_that_held_when_it_was_asked_for():
    with deployed("first", []) as before:
        run = before.run("Pay", plan=[call("p", "pay", ARGS)])

    with deployed("other_default", []) as after:
        run = after.resume(run.id, run.waiting_for[0].request_id, "approve")

    assert run.writes[0].args == {**ARGS, "currency": "EUR"}
