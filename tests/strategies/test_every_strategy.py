"""What holds whichever strategy a run names."""

import asyncio
import json
from collections import Counter

import pytest

from planfold import Agent
from planfold.testing import ScriptedModel
from planfold_graphs.contract.events import EVENT_TYPES
from planfold_graphs.drafting import write_plan
from planfold_graphs.errors import RequestError
from planfold_graphs.strategies import STRATEGIES
from tests.strategies.harness import ready, ride, step
from tests.strategies.nonsense import Nonsense
from tests.strategies.scenarios import OPTIONS, StrictModel, by, library, scripted

pytestmark = pytest.mark.parametrize("name", STRATEGIES)


def prepared(name, model=None, **request):
    search, calls = library()
    model = model or scripted(name)
    return ready(name, model, [search], options=OPTIONS.get(name, {}), **request), model, calls


def check_stream(done):
    """The stored events are typed, whole and in order, and agree with the run."""
    events = [json.loads(row)[0] for row in done.rows]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    types = [event["type"] for event in events]
    assert (types[0], types[-1], types.count("run.finished")) == ("run.started", "run.finished", 1)
    nodes, text = {None}, ""
    for event in events:
        assert not EVENT_TYPES[event["type"]].model_validate(event).model_extra
        if event["type"] == "search.added":
            assert event["parent_id"] in nodes and event["node_id"] not in nodes
            nodes.add(event["node_id"])
        assert {event.get("node_id"), *event.get("node_ids", ())} <= nodes
        if event["type"].startswith("answer."):
            text = text + event["text"] if "text" in event else ""
    assert text == (done.run.answer if isinstance(done.run.answer, str) else "")
    assert all(result.is_settled for result in done.run.steps.values())
    assert done.run.stop_reason != "internal_error", done.run.error


async def test_it_reaches_the_answer_and_streams_valid_events(name):
    done = await prepared(name)[0].go()
    assert done.ending == ("completed", "answered"), done.run.error
    assert done.run.answer.startswith("It is 42.")
    check_stream(done)


def test_it_runs_behind_the_agent_and_its_store(name):
    with Agent(scripted(name), [library()[0]], db="sqlite:///runs.db") as agent:
        *_, last = agent.stream("Find it.", strategy=name, options=OPTIONS.get(name, {}))
    assert (last.type, last.status) == ("run.finished", "completed")


async def test_it_ends_within_its_budget_on_a_model_that_talks_nonsense(name):
    for seed in range(8):
        model = Nonsense(seed)
        done = await prepared(name, model, limits={"max_model_calls": 25, "max_steps": 12})[0].go()
        while done.run.status == "waiting":
            done = await done.decide("answer", "Yes.")
        check_stream(done)
        assert model.calls == done.run.usage.model_calls <= 25
        assert sum(bool(result.attempts) for result in done.run.steps.values()) <= 12


async def test_any_smaller_budget_holds(name):
    needed = (await prepared(name)[0].go()).run.usage.model_calls
    for most in range(needed):
        start, model, _ = prepared(name, limits={"max_model_calls": most})
        check_stream(await start.go())
        assert len(model.calls) <= most
        assert start.run.stop_reason in ("budget", "answered", "step_failed", "no_progress")


async def test_it_can_be_cancelled_during_any_model_call(name):
    class Stalling(ScriptedModel):
        async def complete(self, request, on_text=None):
            if len(self.calls) < number:
                return await super().complete(request, on_text)
            start.context.cancel()
            return await asyncio.Event().wait()

    for number in range((await prepared(name)[0].go()).run.usage.model_calls):
        start = prepared(name, scripted(name, Stalling))[0]
        check_stream(await start.go())
        assert start.ending == ("cancelled", "cancelled"), number


async def test_after_a_crash_at_any_entry_nothing_finished_is_done_again(name):
    def tally(done):
        noise = ("run.resumed", "answer.delta", "answer.reset", "step.retrying", "tool.called")
        lost = sum(bool(call.error) for call in done.events("model.called"))
        kinds = Counter(event.type for event in done.events() if event.type not in noise)
        return kinds - Counter({"model.started": lost, "model.called": lost})

    start, first_model, first_calls = prepared(name)
    whole = await start.go()
    for cut in range(1, len(whole.rows)):
        start, model, calls = prepared(name, rows=whole.rows[:cut])
        entries = start.context.journal.entries
        replies = sum("reply" in entry.data for entry in entries)
        returns = sum("effect" in e.data and "returned" in e.data for e in entries)
        done = await start.go()

        assert (done.run.answer, done.ending) == (whole.run.answer, whole.ending), cut
        assert len(model.calls) == len(first_model.calls) - replies, cut
        assert len(calls) == len(first_calls) - returns, cut
        assert {call.prompt for call in model.calls} <= {c.prompt for c in first_model.calls}, cut
        assert tally(done) == tally(whole), cut
        check_stream(done)


async def test_the_answer_obeys_an_output_schema(name):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    model = scripted(name, answer={"n": 42})
    done = await prepared(name, model, output_schema=schema)[0].go()
    assert (done.run.answer, done.run.status) == ({"n": 42}, "completed")


async def test_its_model_sees_the_context_and_never_the_metadata(name):
    start, model, _ = prepared(name, context="Mind the gap.", metadata={"card": "4111"})
    await start.go()
    assert "Mind the gap." in model.calls[0].prompt
    assert not any("4111" in call.prompt for call in model.calls)


async def test_a_goal_that_looks_like_a_reference_stays_text(name):
    start, model, _ = prepared(name, goal="Explain ${s9} and $${x}.")
    assert (await start.go()).run.status == "completed"
    assert "Explain ${s9} and $${x}." in model.calls[0].prompt


async def test_it_goes_on_from_a_ready_plan(name):
    passing = by("found-z", {"reason": "Yes.", "passed": True}, "")
    model = scripted(name, evaluation=passing)
    start, _, calls = prepared(name, model, plan=[step("search", "n1", query="z")])
    check_stream(await start.go())
    assert calls[0] == "z"
    assert "found-z" in model.calls[0].prompt


async def test_a_person_can_approve_or_replace_its_plan(name):
    for decision, value in [("approve", None), ("edit", [step("search", "mine", query="z")])]:
        start, _, calls = prepared(name, approve="plan")
        done = await start.go()
        if has_steps := bool(done.run.steps):
            assert (done.run.status, calls) == ("waiting", [])
            done = await done.decide(decision, value)
        check_stream(done)
        if has_steps and decision == "edit":
            assert calls[0] == "z"
        else:
            assert done.run.status == "completed"


async def test_the_operators_checks_hold_for_its_steps(name):
    def no_steps(plan, request):
        return ["Nothing may run."] if plan.steps else []

    start, _, calls = prepared(name, operator={"checks": [no_steps]})
    assert (await start.go()).run.steps == {} and calls == []


async def test_an_unknown_option_is_refused_by_name(name):
    with pytest.raises(RequestError, match=f"The options of {name}: `wisdom` is not a known"):
        await ride(name, StrictModel(), options={"wisdom": 11})


async def test_a_drained_run_is_taken_up_with_no_call_lost_or_repeated(name):
    class Draining(ScriptedModel):
        async def complete(self, request, on_text=None):
            if len(self.calls) == 1:
                start.context.drain()
            return await super().complete(request, on_text)

    whole = await prepared(name)[0].go()
    start = prepared(name, scripted(name, Draining))[0]
    done = await start.go()
    if not done.run.has_ended:
        done = await prepared(name, rows=done.rows)[0].go()
    assert (done.run.answer, done.ending) == (whole.run.answer, whole.ending)
    assert done.run.usage.model_calls == whole.run.usage.model_calls


async def test_planning_alone_calls_no_tool_and_gives_the_runs_first_plan(name):
    start, _, calls = prepared(name)
    report = await write_plan(start.context.request, start.context.config)
    assert calls == []
    assert report.plan == (await start.go()).events("plan.created")[0].plan
