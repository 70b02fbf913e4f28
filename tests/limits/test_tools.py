"""Tools that give too much, or never end."""

import itertools
import threading

import pytest

from benchmarks.neighbours import call, loop
from planfold import Agent, tool
from planfold_graphs.basics.schemas import mismatches
from planfold_graphs.basics.values import shrink, to_json
from planfold_graphs.runtime import budget

ROW = {"name": "x" * 10_000}


async def without_end():
    while True:
        yield ROW


@pytest.mark.parametrize(
    "give",
    [lambda: [ROW] * 4800, lambda: "é" * 17_000_000, lambda: itertools.repeat(ROW), without_end],
    ids=["rows", "text", "iterator", "async generator"],
)
def test_a_result_past_the_limit_fails_its_step_by_name(give):
    run = Agent(tools=[tool(give, name="give")]).run(plan=[call("give")])
    assert run.steps["s"].error.code == "bad_result"
    assert "over 32 MB, the limit for a result" in run.steps["s"].error.message


def test_a_write_with_too_large_a_result_is_still_made():
    export = tool(lambda: [ROW] * 4800, name="export", writes=True)
    run = Agent(tools=[export]).run(plan=[call("export")], approve="none")
    assert run.writes[0].outcome == "made" and "32 MB" in run.writes[0].output["omitted"]


def test_a_large_result_below_the_limit_reaches_the_next_step_whole():
    @tool
    def count(rows: list[dict]) -> int:
        return sum(len(row["name"]) for row in rows)

    tools = [tool(lambda: [ROW] * 2000, name="give"), count]
    run = Agent(tools=tools).run(plan=[call("give"), call("count", "n", rows="${s}")])
    assert run.answer == 20_000_000


def test_a_run_stops_once_it_has_stored_too_much(monkeypatch):
    monkeypatch.setattr(budget, "JOURNAL_BYTES", 100_000)
    run = Agent(tools=[tool(lambda: ROW, name="give")]).run(
        **loop(100, call("give"), max_parallel=1)
    )
    assert run.stop_reason == "budget" and 8 < run.usage.tool_calls < 14


@pytest.mark.parametrize("is_async", [False, True])
def test_a_generator_runs_beside_the_event_loop(is_async):
    has_passed = threading.Event()

    def wait_for_the_other():
        yield has_passed.wait(30)

    async def hand_it_over():
        return wait_for_the_other()

    @tool
    async def other() -> None:
        has_passed.set()

    waits = tool(hand_it_over if is_async else wait_for_the_other, name="waits")
    plan = [call("waits"), call("calculate", "c", expression="1")]
    run = Agent(tools=[waits, other]).run(plan=[*plan, call("other", "o") | {"depends_on": ["c"]}])
    assert run.steps["s"].output == [True]


def test_calls_that_hang_leave_few_threads_and_other_tools_work():
    released, threads = threading.Event(), []

    @tool
    def hang() -> str:
        threads.append(threading.current_thread())
        released.wait(60)
        return "late"

    agent = Agent(tools=[hang, tool(lambda: "fine", name="other")])
    try:
        run = agent.run(**loop(300, call("hang") | {"timeout_s": 0.05}))
        assert 32 <= len(threads) < 32 + 16
        assert run.steps["each[299].s"].error.code == "tool_stuck"
        assert agent.run(plan=[call("other")]).answer == "fine"
    finally:
        released.set()
    for thread in threads:
        thread.join()
    assert agent.run(plan=[call("hang")]).answer == "late"


def test_patterns_for_names_and_unique_items_are_checked_without_backtracking():
    schema = {"patternProperties": {"^(a+)+$": {"type": "integer"}}, "additionalProperties": False}
    assert mismatches({"aa": 1}, schema) == []
    assert "integer" in mismatches({"aa": "one"}, schema)[0]
    assert "not allowed" in mismatches({"a" * 60 + "!": 1}, schema)[0]
    rows = [{"id": number} for number in range(20_000)]
    assert mismatches(rows, {"uniqueItems": True}) == []
    assert "non-unique" in mismatches([*rows, {"id": 7.0}], {"uniqueItems": True})[0]


def test_showing_a_part_of_a_value_does_not_go_through_all_of_it():
    vast = [[[0] * 1000] * 1000] * 1000
    assert len(to_json(shrink(vast, 16_000))) <= 16_000
