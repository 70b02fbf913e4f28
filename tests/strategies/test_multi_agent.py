import asyncio
from pathlib import Path

import pytest

from planfold import Agent, tool
from planfold.testing import Call, ScriptedModel
from planfold_graphs.errors import ConfigError, RequestError
from tests.strategies.harness import prompts, purposes, ride
from tests.strategies.scenarios import library, looks_up, part, scripted

STAFF = """
[specialists.librarian]
instructions = "Quote the shelf."
tools = ["search", "calculate"]

[specialists.poet]
instructions = "Rhyme."
tools = []
"""


def assigned(*names):
    return {"assignments": [{"specialist": name, "task": f"Work, {name}."} for name in names]}


def first_call(model, step_id):
    return next(call for call in model.calls if call.step_id == step_id)


async def test_specialists_work_at_once_each_with_its_own_tools_and_are_combined():
    both = asyncio.Barrier(2)

    async def meet() -> str:
        await both.wait()
        return "met"

    model = ScriptedModel(
        assignments={"assignments": [part("west", "left"), part("east", "right")]},
        steps={"part1": [Call("right"), Call("left"), "W."], "part2": [Call("right"), "E."]},
        answer="Both. [part1][part2]",
    )
    done = await ride("multi_agent", model, [tool(meet, name=n) for n in ("left", "right")])

    assert [first_call(model, step).tools for step in ("part1", "part2")] == [["left"], ["right"]]
    returned = [event for event in done.events("tool.returned") if event.step_id == "part1"]
    assert [(event.tool, event.output) for event in returned] == [("right", None), ("left", "met")]
    assert returned[0].error.code == "unknown_tool"
    assert "east" not in first_call(model, "part1").prompt
    assert '"W."' in prompts(model, "answer")[0] and '"E."' in prompts(model, "answer")[0]
    assert len(done.run.citations) == 2


async def test_a_failed_part_is_reassigned_and_the_finished_one_is_kept():
    model = scripted("multi_agent")
    search, calls = library()
    done = await ride("multi_agent", model, [search])

    assert (done.run.replan_count, calls, done.run.status) == (1, ["a"], "completed")
    assert "Half." in first_call(model, "part1_2").prompt


async def test_too_many_parts_go_back_to_the_coordinator():
    model = ScriptedModel(
        assignments=[{"assignments": [part(n) for n in names]} for names in ("abc", "ab")],
        steps={"part1": "A.", "part2": "B."},
        answer="Both.",
    )
    done = await ride("multi_agent", model, [library()[0]], options={"max_assignments": 2})
    assert list(done.run.steps) == ["part1", "part2"]


def test_the_operators_specialists_are_the_only_ones_and_a_request_narrows_their_tools():
    Path("planfold.toml").write_text(STAFF)
    model = ScriptedModel(
        assignments=[assigned("burglar"), assigned("librarian", "poet")],
        steps={"part1": looks_up("a", "Found."), "part2": "A rhyme."},
        answer="Both.",
    )
    with Agent(model, [library()[0]]) as agent:
        run = agent.run("Find it.", strategy="multi_agent", tools=["search", "now"])
        with pytest.raises(RequestError, match="`specialists` is not a known field"):
            agent.run("Find it.", strategy="multi_agent", options={"specialists": {}})

    assert (run.status, purposes(model).count("assignments")) == ("completed", 2)
    librarian, poet = first_call(model, "part1"), first_call(model, "part2")
    assert (librarian.tools, poet.tools) == (["search"], [])
    assert "Quote the shelf." in librarian.prompt and "Rhyme." not in librarian.prompt


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"search"', '"serch"', "librarian names serch, which is no tool. Did you mean search"),
        ("tools = []", "tool = []", "has no `poet.tool`. Did you mean tools"),
    ],
)
def test_a_mistake_in_a_specialist_is_named_at_the_start(old, new, message):
    Path("planfold.toml").write_text(STAFF.replace(old, new))
    with pytest.raises(ConfigError, match=message):
        Agent(ScriptedModel(), [library()[0]])
