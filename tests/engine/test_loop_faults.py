"""Faults that plan-and-execute loops are known for, through a strict server on loopback."""

import asyncio
import json

import pytest

from planfold import tool
from tests.engine.shop import (
    GOAL,
    agent,
    broken,
    call,
    echo,
    ending,
    llm,
    order,
    plan,
    statuses,
    track,
)
from tests.support.model_server import Call, ModelServer, prompt_of


@pytest.fixture
def serve(shop, monkeypatch):
    with ModelServer() as server:

        def serve(*tools, **script):
            server.script.update({"answer": "Done.", **script})
            shop.open(*tools, settings={"planner_model": "test"} | roles)
            return server

        roles = {f"{role}_model": "test" for role in ("executor", "judge", "synthesizer")}
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield serve
        assert server.violations == []


def test_a_replan_that_gives_the_failed_plan_ends_the_run(shop, serve):
    same = plan(order("s1"), broken("s2"), track("s3", "${s2.courier}"))
    serve(plan=same, repair=plan(broken("s2")))

    last = shop.stream(goal=GOAL)

    assert ending(last) == ("partial", "no_progress")
    assert shop.called("get_order") == ["1", "404"]
    assert shop.seen("judge.verdict")[-1].verdict == "no_progress"


def test_the_word_replan_in_a_reason_is_no_verdict(shop, serve):
    verdict = {"reason": "There is no need to replan.", "verdict": "continue"}
    server = serve(plan=plan(order("s1")), verdict=verdict)

    run = shop.run(goal=GOAL, success_criteria="The courier is named.")

    assert (run.status, run.replan_count, len(server.asked("verdict"))) == ("completed", 0, 1)


def test_a_chain_of_200_steps_finishes(shop):
    steps = [
        call(f"s{n}", "calculate", {"expression": f"${{s{n - 1}}} + 1"}) for n in range(1, 200)
    ]

    assert shop.run(echo("s0", 1), *steps).answer == 200


def test_an_agent_that_calls_a_tool_for_ever_hits_its_own_budget(shop, serve):
    serve(agent=Call("get_order", {"order_id": "1"}))

    run = shop.run(agent("a", GOAL, ["get_order"], max_turns=4))

    assert (run.steps["a"].error.code, run.usage.model_calls) == ("max_turns", 4)


def test_the_other_parallel_steps_finish_when_one_fails(shop):
    run = shop.run(order("a"), broken("b"), order("c", "2"))

    assert statuses(run) == {"a": "completed", "b": "failed", "c": "completed"}
    assert (*ending(run), run.answer["courier"]) == ("partial", "step_failed", "heron")


def test_a_budget_that_ends_after_two_of_three_steps_gives_both_and_names_the_gap(shop, serve):
    serve(plan=plan(order("s1"), track("s2", "${s1.courier}"), echo("s3", "${s2}")))

    run = shop.run(goal=GOAL, limits={"max_steps": 2, "max_model_calls": 1})

    assert ending(run) == ("partial", "budget")
    assert "120" in run.answer and "kestrel is in Lyon" in run.answer
    assert "Not done: s3 (echo)" in run.answer


@pytest.mark.parametrize("tools", [["refund"], []])
@pytest.mark.parametrize("words", ["Saved!", "I could not do that."])
def test_an_agent_that_executed_no_tool_has_no_result(shop, serve, words, tools):
    serve(agent=words, answer=words)

    run = shop.run(agent("a", "Refund order 1", tools), echo("b", "${a}"))

    assert statuses(run) == {"a": "failed", "b": "skipped"}
    assert words not in run.model_dump_json()


def test_an_empty_plan_gives_a_direct_answer(shop, serve):
    serve(plan=plan(), answer="Hello! [s1]")

    run = shop.run(goal="hello")

    assert (*ending(run), run.answer, run.citations) == ("completed", "answered", "Hello!", [])


def test_similar_ids_are_exact_and_a_result_is_never_scanned(shop, serve):
    steps = [echo("s1", "$${s2}"), echo("s2", "no"), echo("s10", "ten"), echo("z", "$s1 $s10")]
    serve(plan=plan(*steps))

    assert shop.run(goal=GOAL).steps["z"].output == "${s2} ten"


def test_references_deep_in_arguments_keep_their_types(shop):
    nested = {"rows": ["${a.total}", {"whole": "${a}"}, "total: ${a.total}"]}

    assert shop.run(order("a", "2"), echo("b", nested)).answer == {
        "rows": [40, {"whole": {"id": "2", "courier": "heron", "total": 40}}, "total: 40"]
    }


def test_a_step_does_not_wait_for_a_slow_step_that_it_does_not_need(shop):
    # The slow step ends only once the second step of the other branch is under way.
    meeting = asyncio.Barrier(2)

    @tool
    async def meet() -> int:
        return await meeting.wait()

    slow = {"timeout_s": 20, "max_retries": 0}
    steps = [order("a"), call("b", "meet", depends_on=["a"], **slow), call("c", "meet", **slow)]

    assert shop.open(meet).run(*steps).status == "completed"


def test_a_huge_result_stays_out_of_prompts_and_events_but_within_reach(shop, serve):
    @tool
    def dump() -> dict:
        return {"rows": [{"text": "x" * 1000}] * 2000, "fact": "the key is under the mat"}

    steps = [call("big", "dump"), echo("fact", "${big.fact}"), llm("say", "Sum up ${big}")]
    server = serve(dump, plan=plan(*steps, echo("all", "${big}")))

    shop.stream(goal=GOAL)

    outputs = {event.step_id: event for event in shop.seen("step.completed")}
    assert outputs["fact"].output == "the key is under the mat"
    assert outputs["big"].truncated and outputs["big"].output.keys() == {"rows", "fact"}
    assert max(len(event.model_dump_json()) for event in shop.events) < 17_000
    assert max(len(prompt_of(body)) for body in server.requests) < 60_000
    assert len(json.dumps(shop.run(call("big", "dump")).steps["big"].output)) > 2_000_000


def test_a_citation_of_what_no_step_returned_is_dropped(shop, serve):
    serve(plan=plan(order("s1")), answer="Kestrel [s1], by air [s7] [s1: fleet.pdf].")

    run = shop.run(goal=GOAL)

    assert run.answer == "Kestrel [s1], by air."
    assert [(c.step_id, c.source) for c in run.citations] == [("s1", None)]


def test_two_agent_steps_are_offered_and_execute_one_tool_each(shop, serve):
    def turn(body):
        [offered] = [entry["function"]["name"] for entry in body["tools"]]
        if body["messages"][-1]["role"] == "tool":
            return body["messages"][-1]["content"]
        if offered == "get_order":
            return Call(offered, {"order_id": "1"})
        return Call(offered, {"courier": "kestrel" if "kestrel" in prompt_of(body) else "?"})

    first = agent("s1", "Find order 1", ["get_order"])
    second = agent("s2", "Track its courier", ["track"], depends_on=["s1"])
    server = serve(plan=plan(first, second), agent=turn)

    run = shop.run(goal=GOAL)

    assert run.steps["s2"].output == "kestrel is in Lyon"
    assert shop.calls == [("get_order", "1"), ("track", "kestrel")]
    assert (run.status, len(server.requests)) == ("completed", 6)
