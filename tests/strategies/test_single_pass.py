"""`rewoo`, `reactive` and `hierarchical`, which keep no notes between rounds."""

import pytest

from planfold import tool
from planfold.testing import Call, ScriptedModel
from planfold_graphs.errors import RequestError
from tests.strategies.harness import plan, prompts, purposes, ride, step
from tests.strategies.scenarios import by, library, looks_up, scripted, searches, subtask


async def test_rewoo_passes_variables_and_makes_two_calls_whatever_the_judge():
    chain = plan(step("search", query="a"), step("search", "s2", query="${s1[0].text}"))
    model, (search, calls) = ScriptedModel(plan=chain, answer="Done."), library()
    done = await ride("rewoo", model, [search], judge="every_step", success_criteria="Be right.")
    assert (calls, purposes(model)) == (["a", "found-a"], ["plan", "answer"])
    assert done.run.status == "completed"


@pytest.mark.parametrize(
    ("steps", "answer", "reason"),
    [
        (searches("a", "lost"), "Half.", "step_failed"),
        (searches("a"), "MISSING: the rest", "no_progress"),
    ],
)
async def test_rewoo_mends_nothing(steps, answer, reason):
    model = ScriptedModel(plan=steps, answer=answer)
    done = await ride("rewoo", model, [library()[0]], limits={"max_replans": 5})
    assert (done.ending, purposes(model)) == (("partial", reason), ["plan", "answer"])


async def test_rewoo_takes_no_step_that_would_plan_again():
    done = await ride("rewoo", ScriptedModel(plan=plan(subtask("s1", "Go."))), [library()[0]])
    assert done.ending == ("failed", "invalid_plan")


async def test_reactive_makes_no_call_but_its_loops_and_keeps_to_the_runs_tools():
    model = scripted("reactive")
    tools = [library()[0], tool(lambda: 1, name="other")]
    done = await ride("reactive", model, tools, tools=["search"])
    assert [(call.purpose, call.tools) for call in model.calls] == [("step", ["search"])] * 2
    assert done.run.answer == "It is 42."


async def test_reactive_answers_a_greeting_but_passes_on_no_unbacked_claim():
    model = ScriptedModel(steps={"act": "Saved!"}, answer="Hello.")
    done = await ride("reactive", model, [library()[0]])
    assert (done.run.answer, done.run.status) == ("Hello.", "completed")
    assert "Saved!" not in prompts(model, "answer")[0]

    model = ScriptedModel(steps={"act": "Saved!"}, answer="MISSING: a way to save")
    done = await ride("reactive", model, [library()[0]])
    assert done.ending == ("failed", "no_progress")
    assert done.run.answer == "Incomplete: The answer lacks evidence: a way to save."


async def test_reactive_reports_what_it_saw_when_its_turns_run_out():
    model = ScriptedModel(steps={"act": Call("search", {"query": "a"})}, answer="Only a.")
    done = await ride("reactive", model, [library()[0]], options={"max_turns": 3})
    assert purposes(model) == ["step", "step", "step"]
    seen, missing = done.run.answer.split("\n\n")
    assert "found-a" in seen and missing.startswith("Incomplete: act failed")


async def test_reactive_is_held_to_success_criteria():
    verdict = {"reason": "It is not prime.", "verdict": "replan"}
    model = ScriptedModel(steps={"act": looks_up("a", "42")}, verdict=verdict)
    done = await ride("reactive", model, [library()[0]], success_criteria="A prime.")
    assert done.ending == ("partial", "no_progress")


async def test_hierarchical_plans_a_subtask_when_reached_and_mends_inside_it():
    model, (search, calls) = scripted("hierarchical"), library()
    done = await ride("hierarchical", model, [search])

    assert purposes(model) == ["subtasks", "plan", "repair", "step", "plan", "step", "answer"]
    assert "After Half." in prompts(model, "plan")[1]
    assert [event.step_id for event in done.events("step.repaired")] == ["one.s1"]
    assert (calls, done.run.replan_count) == (["lost", "a", "b"], 0)


async def test_hierarchical_divides_the_rest_anew_only_when_a_subtask_cannot_be_mended():
    first = plan(subtask("one", "First."), subtask("two", "Second."))
    division = by("must change", plan(subtask("one", "Again.")), first)
    steps = {"two": "Half.", "one_2": "Whole."}
    model = scripted("hierarchical", subtasks=division, repair=plan(), steps=steps)
    done = await ride("hierarchical", model, [library()[0]])

    assert purposes(model).index("repair") < purposes(model).index("subtasks", 1)
    assert [one.id for one in done.run.plan.steps] == ["two", "one_2"]
    assert (done.run.status, done.run.replan_count) == ("completed", 1)


async def test_hierarchical_is_refused_without_room_for_subtasks():
    with pytest.raises(RequestError, match="max_depth"):
        await ride("hierarchical", ScriptedModel(), limits={"max_depth": 0})
