"""Checking a plan, the operator's checks, and the tools that change one."""

import pytest

from planfold import PlanError
from tests.engine.shop import (
    GOAL,
    agent,
    broken,
    call,
    condition,
    each,
    echo,
    group,
    llm,
    order,
    plan,
    refund,
    subtask,
    track,
)


def test_every_issue_is_reported_at_once_and_nothing_runs(shop):
    steps = [
        order("fine"),
        order("twin"),
        order("twin"),
        call("typo", "get_ordr"),
        call("args", "get_order", {"order": "1"}),
        echo("ref", "${fime}"),
        echo("x", "${y}"),
        echo("y", "${x}"),
        echo("me", "${me}"),
        refund("scope"),
        {"id": "odd", "kind": "dance"},
    ]

    with pytest.raises(PlanError) as caught:
        shop.run(*steps, tools=["get_order", "echo"])

    assert {(issue.step_id, issue.code) for issue in caught.value.issues} == {
        ("twin", "duplicate_id"),
        ("typo", "unknown_tool"),
        ("args", "bad_arguments"),
        ("ref", "unknown_reference"),
        ("x", "cycle"),
        ("me", "cycle"),
        ("scope", "tool_out_of_scope"),
        ("odd", "malformed"),
    }
    for hint in ("mean get_order?", "mean order_id?", "mean fine?", "x -> y -> x"):
        assert hint in str(caught.value)
    assert "me: It waits for its own result." in str(caught.value)
    assert shop.calls == []


def nested(levels):
    return group(f"g{levels}", "sequence", nested(levels - 1)) if levels else order("a")


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ([order("item")], "bad_id"),
        ([order("a b")], "bad_id"),
        ([order("a", depends_on=["b"])], "unknown_dependency"),
        ([order("a", depend_on=["b"])], "malformed"),
        ([echo("a", "${item}")], "unknown_reference"),
        ([echo("a", "${a + 1}")], "bad_reference"),
        ([echo("a", "${params.town}")], "unknown_parameter"),
        ([each("all", [1], order("a")), echo("b", "${a}")], "unknown_reference"),
        ([each("all", "1, 2", order("a"))], "bad_loop"),
        ([group("all", "loop", order("a"))], "malformed"),
        ([group("s", "sequence", echo("a", "${b}"), order("b"))], "cycle"),
        ([group("s", "parallel", echo("a", "${s}"))], "cycle"),
        ([condition("c", "__import__('os')", [order("a")])], "bad_condition"),
        ([agent("a", "Go", ["nonesuch"])], "unknown_tool"),
        ([llm("a", "Go", output_schema={"type": 3})], "bad_schema"),
        ([refund("a", "plenty")], "bad_arguments"),
        ([nested(11)], "too_deep"),
    ],
)
def test_each_kind_of_issue(shop, steps, code):
    report = shop.agent.validate(steps, params={"city": "Lyon"})

    assert [issue.code for issue in report.issues] == [code]
    assert report.issues[0].step_id and not report.valid


def at_most_fifty(plan, request):
    for step in plan.walk():
        if step.kind == "tool" and step.args.get("amount", 0) > (request.resources or 50):
            yield f"{step.id} refunds too much."


def test_a_check_holds_ready_plans_to_the_request(shop):
    shop.open(settings={"checks": [at_most_fifty]})
    steps = [group("g", "sequence", refund("pay", 80))]

    [issue] = shop.agent.validate(steps).issues

    assert (issue.code, issue.message) == ("at_most_fifty", "pay refunds too much.")
    assert shop.agent.validate(steps, resources=100).valid


def test_a_check_holds_whatever_a_model_writes(shop):
    greedy = plan(refund("pay", 80))
    shop.open(
        settings={"checks": [at_most_fifty]},
        plan=[greedy, plan(broken("a"), subtask("t", "Refund")), greedy],
        repair=greedy,
        replan=greedy,
    )

    shop.run(goal=GOAL, approve="none")

    assert shop.called("refund") == []
    assert all("refunds too much" in shop.prompt(name) for name in ("plan", "repair", "replan"))


@pytest.mark.parametrize(
    ("check", "message"),
    [(lambda plan, request: "Not today.", "Not today."), (lambda plan, request: 1 / 0, "Zero")],
)
def test_a_check_may_give_one_message_and_one_that_breaks_is_not_met(shop, check, message):
    [issue] = shop.open(settings={"checks": [check]}).agent.validate([order("a")]).issues

    assert message in issue.message


def test_planning_alone_calls_no_tool_and_its_plan_runs(shop):
    written = shop.open(plan=plan(order("a"), track("b", "$a.courier"))).agent.plan(GOAL)

    assert shop.calls == []
    assert shop.run(plan=written).answer == "kestrel is in Lyon"


def test_complexity(shop):
    steps = [order("a"), order("b", "2"), each("all", [1, 2, 3], refund("pay", "${a.total}"))]

    assert shop.agent.validate([*steps, llm("say", "${all}")]).complexity.model_dump() == {
        "steps": 5,
        "depth": 3,
        "width": 2,
        "writes": 1,
        "worst_case_tool_calls": 9,
        "worst_case_model_calls": 3,
    }
    unbounded = shop.agent.validate([order("a"), each("all", "${a}", order("o"))]).complexity
    assert (unbounded.worst_case_tool_calls, unbounded.worst_case_model_calls) == (None, 0)


def test_steps_are_added_and_removed_unless_they_are_needed(shop):
    steps = [order("a"), track("b", "${a.courier}")]

    edited = shop.agent.edit(steps, remove=["b"], add=[echo("c", "${a.total}")])

    assert shop.run(plan=edited.plan).answer == 120
    assert not shop.agent.edit(steps, add=[order("a")]).valid
    assert shop.agent.edit(steps, remove=["a", "b"]).plan.steps == []
    assert shop.agent.edit(steps, remove=["a"], add=[order("a", "2")]).valid
    with pytest.raises(PlanError, match="b: It depends on a"):
        shop.agent.edit(steps, remove=["a"])


def test_optimise_merges_reads_and_keeps_writes_and_the_answer(shop):
    steps = [
        *(order("a"), track("t1", "${a.courier}"), refund("w1"), refund("w2")),
        *(order("fresh", depends_on=["w1"]), order("b"), track("t2", "${b.courier}")),
    ]

    lean = shop.agent.edit(steps, optimise=True).plan

    assert [step.id for step in lean.steps] == ["a", "w1", "w2", "fresh", "t1"]
    assert shop.run(plan=lean, approve="none").answer == "kestrel is in Lyon"


def test_mermaid_keeps_a_description_as_text(shop):
    steps = [order("end", description='"] --> <b>'), each("all", "${end}", echo("e", 1))]

    assert shop.agent.validate(steps).mermaid.splitlines() == [
        "flowchart TD",
        '  n0["end: #34;#93; --#62; #60;b#62;"]',
        '  subgraph n1["all: for each of #34;${end}#34;"]',
        '    n2["e: echo(value=1)"]',
        "  end",
        "  n0 --> n1",
    ]
