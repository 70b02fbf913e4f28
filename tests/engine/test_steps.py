"""Each kind of step, and the order in which steps get to run."""

import asyncio
import threading

import pytest

from planfold import PlanError, tool
from planfold.testing import Call
from tests.engine.shop import (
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
    statuses,
    subtask,
    track,
)


def calculate(id_, expression):
    return call(id_, "calculate", {"expression": expression})


def test_steps_may_be_listed_in_any_order_and_the_last_listed_is_the_answer(shop):
    run = shop.run(track("b", "${a.courier}"), order("a"))

    assert (run.answer["id"], run.steps["b"].output) == ("1", "kestrel is in Lyon")
    assert (run.usage.model_calls, run.usage.tool_calls, run.progress) == (0, 2, 100)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("${a.rows[1].n}", 2),
        ("${a.rows[-1]}", {"n": 2}),
        ("${a.rows[*].n}", [1, 2]),
        ("${a['odd.key']}", None),
        ("${a.json.ok}", True),
        ("n=${a.rows[0]}", 'n={"n": 1}'),
        ("${params.city}", "Lyon"),
        ("${deps[0].rows[0].n}", 1),
        ("$100 $HOME $a $${a}", "$100 $HOME $a ${a}"),
    ],
)
def test_references(shop, template, value):
    data = {"rows": [{"n": 1}, {"n": 2}], "odd.key": None, "json": '{"ok": true}'}

    run = shop.run(echo("a", data), echo("b", template, depends_on=["a"]), params={"city": "Lyon"})

    assert (run.status, run.answer) == ("completed", value)


def test_a_missing_field_is_named_with_a_hint(shop):
    run = shop.run(order("a"), track("b", "${a.currier}"))

    assert run.steps["b"].error.code == "bad_reference"
    assert "Did you mean courier?" in run.steps["b"].error.message


@pytest.mark.parametrize(
    ("value", "expression", "result"),
    [
        (-3, "${n}**2", 9),
        ("4", "${n} / 8", 0.5),
        ([1, 2], "sum(${n}) * len(${n})", 6),
        ("2 + 2", "${n}", 4),
        ("a'b", "'<${n}>' == \"<a'b>\"", True),
    ],
)
def test_a_reference_in_code_is_a_value(shop, value, expression, result):
    assert shop.run(echo("n", value), calculate("c", expression)).answer == result


@pytest.mark.parametrize(
    "expression",
    ["9**9**9", "${n} * 2", "len.__class__", "open('x')", "'a' * 10**9", "1/0", "1,000 * 2", ""],
)
def test_calculate_refuses_what_is_not_small_arithmetic(shop, expression):
    step = shop.run(echo("n", "1 + 1"), calculate("c", expression)).steps["c"]

    assert (step.error.code, step.attempts) == ("bad_expression", 1)


def test_groups_give_their_last_output_or_all_of_them(shop):
    run = shop.run(
        group("both", "parallel", group("s", "sequence", echo("a", 1), echo("b", 2)), echo("c", 3)),
        echo("out", ["${both}", "${a}"]),
    )

    assert run.answer == [[2, 3], 1]


def test_a_sequence_stops_at_a_failure(shop):
    run = shop.run(group("s", "sequence", echo("a", 1), broken("b"), echo("c", 2)))

    assert statuses(run) == {"s": "failed", "a": "completed", "b": "failed", "c": "skipped"}


@pytest.mark.parametrize(
    ("test", "taken"),
    [
        ("${a.total} > 100 and not ${a.courier} in ['heron']", "yes"),
        ("len(${a.courier}) < 3 or '${a.id}' == '2'", "no"),
        ("${code} == true", "no"),
    ],
)
def test_a_condition_takes_one_branch_and_skips_the_other(shop, test, taken):
    choice = condition("c", test, [echo("yes", "yes")], [echo("no", "no")])

    run = shop.run(order("a"), echo("code", "true or true"), echo("z", "${yes}"), choice)

    assert (run.status, run.answer) == ("completed", taken)
    skipped = {path for path, status in statuses(run).items() if status == "skipped"}
    assert skipped == ({"no"} if taken == "yes" else {"yes", "z"})


def test_a_loop_reports_its_steps_by_path_and_keeps_the_order(shop):
    inner = each("inner", "${item}", echo("pair", ["${index}", "${item}", "${base}"]))

    run = shop.run(each("outer", [["a", "b"], [], ["c"]], inner), echo("base", 0))

    assert run.steps["outer"].output == [[[0, "a", 0], [1, "b", 0]], [], [[0, "c", 0]]]
    assert run.steps["outer[0].inner[1].pair"].output == [1, "b", 0]


def test_the_other_iterations_finish_when_one_fails(shop):
    run = shop.run(each("all", ["1", "404", "2"], order("o", "${item}")))

    assert list(statuses(run).values()) == ["failed", "completed", "failed", "completed"]
    assert "all[1].o: There is no order 404" in run.error.message


def test_a_loop_over_something_else_says_what_it_got(shop):
    run = shop.run(order("a"), each("all", "${a.total}", echo("e", 1)))

    assert run.steps["all"].error.message == "`over` is 120, not a list."


@pytest.mark.parametrize(("cap", "status"), [(3, "completed"), (2, "failed")])
def test_until_sees_the_iteration_and_its_cap_fails_the_step(shop, cap, status):
    body = echo("e", ["${index}", "${previous}"])

    run = shop.run(group("poll", "loop", body, until="${e[0]} >= 2", max_iterations=cap))

    assert run.steps["poll"].status == status
    assert shop.called("echo") == [[0, None], [1, [0, None]], [2, [1, [0, None]]]][:cap]


def test_a_timeout_on_a_group_ends_everything_inside_it(shop):
    inner = group("s", "sequence", each("all", [1], call("h", "hang")), echo("later", 1))

    run = shop.run(group("g", "parallel", inner, timeout_s=0.3), order("free"))

    assert run.steps["g"].error.code == "timeout"
    assert statuses(run)["later"] == "skipped"
    assert all(step.is_settled for step in run.steps.values())


def test_priority_decides_who_gets_a_slot_and_passes_into_groups(shop):
    steps = [
        echo("e", "last", priority=5),
        echo("d", "usual"),
        each("c", ["loop"], echo("body", "${item}"), priority=2),
        echo("b", "second", priority=1, depends_on=["a"]),
        echo("a", "first", priority=1),
    ]

    shop.run(*steps, limits={"max_parallel": 1})

    assert shop.called("echo") == ["first", "second", "loop", "usual", "last"]


def test_blocking_tools_run_side_by_side(shop):
    meeting = threading.Barrier(16, timeout=20)

    @tool
    def meet() -> int:
        return meeting.wait()

    run = shop.open(meet).run(each("all", [0] * 16, call("m", "meet", max_retries=0)))

    assert sorted(run.answer) == list(range(16))


def test_an_llm_step_sees_its_dependencies_and_meets_its_schema(shop):
    shop.open(steps={"n": ["about 120", {"value": 120}]})
    step = llm("n", "Total of ${a.id}?", depends_on=["a"], output_schema={"type": "integer"})

    assert shop.run(order("a"), step).answer == 120
    assert '"total":120' in shop.model.calls[0].prompt
    assert shop.model.calls[0].tools == []


def test_an_agent_cannot_call_a_tool_that_it_was_not_offered(shop):
    turns = [Call("track", {"courier": "x"}), Call("get_order", {"order_id": "1"}), "Kestrel"]
    shop.open(steps={"a": turns})

    assert shop.stream(agent("a", "Find it", ["get_order"])).answer == "Kestrel"
    assert shop.calls == [("get_order", "1")]
    assert shop.seen("tool.returned")[0].error.code == "unknown_tool"


def test_an_agent_that_gives_up_fails_its_step(shop):
    shop.open(steps={"a": [Call("get_order", {"order_id": "1"}), "FAILED: no address"]})

    assert shop.run(agent("a", "Find it", None)).steps["a"].error.code == "gave_up"


def test_the_reads_of_one_turn_run_together(shop):
    meeting = asyncio.Barrier(3)

    @tool
    async def meet() -> int:
        return await meeting.wait()

    shop.open(meet, steps={"a": [(Call("meet"),) * 3, "Met."]})

    assert shop.run(agent("a", "Meet", ["meet"], timeout_s=20)).answer == "Met."


def test_a_subtask_is_planned_with_its_inputs_known_and_its_own_ids(shop):
    shop.open(plan=plan(track("a", "${a.courier}")), steps={"t": "In Lyon [a_2]."})

    run = shop.run(order("a"), subtask("t", "Track it", depends_on=["a"], tools=["track"]))

    assert (run.answer, run.steps["t.a_2"].output) == ("In Lyon.", "kestrel is in Lyon")
    assert '"courier":"kestrel"' in shop.prompt("plan")
    assert "get_order(" not in shop.prompt("plan")


def test_a_subtask_cannot_widen_its_tools(shop):
    shop.open(plan=plan(order("o")))

    run = shop.run(subtask("t", "Find it", tools=["track"]))

    assert "get_order may not be used here" in run.steps["t"].error.message
    assert shop.calls == []


def test_subtasks_stop_at_max_depth(shop):
    shop.open(plan=plan(subtask("t", "Go deeper")))

    run = shop.run(subtask("t", "Go deeper"), limits={"max_depth": 2})

    assert list(run.steps) == ["t", "t.t"]
    assert "max_depth" in run.error.message
    with pytest.raises(PlanError, match="max_depth"):
        shop.run(subtask("t", "Go"), limits={"max_depth": 0})
