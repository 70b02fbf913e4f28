"""Reads that start while the first plan is still being written."""

import asyncio
import json

import pytest

from planfold import Agent, tool
from planfold.testing import ScriptedModel
from tests.engine.shop import GOAL, call, ending, plan


class SlowPlanner(ScriptedModel):
    """Holds each plan's reply open, and notes which calls were made meanwhile."""

    def __init__(self, made, **script):
        super().__init__(answer="Done.", **script)
        self._made, self.early = made, []

    async def complete(self, request, on_text=None):
        before = len(self._made)
        reply = await super().complete(request, on_text)
        if request.purpose in ("plan", "replan"):
            for _ in range(50):
                await asyncio.sleep(0)
            self.early += self._made[before:]
        return reply


def look(id_, key, **fields):
    return call(id_, "look", {"key": key}, **fields)


def save(id_, key, **fields):
    return call(id_, "save", {"key": key}, **fields)


@pytest.fixture
def made():
    return []


@pytest.fixture
def go(made):
    async def act(key: str) -> str:
        made.append(key)
        if key == "stuck":
            await asyncio.Event().wait()
        return f"{key}+"

    def go(plans, settings=None, **request):
        model = SlowPlanner(made, plan=plans)
        tools = {"look": tool(act), "save": tool(act, writes=True), "legacy": act}
        with Agent(model, tools, **(settings or {})) as agent:
            return model.early, list(agent.stream(GOAL, **{"approve": "none", **request}))

    return go


def test_a_chain_of_reads_starts_early_and_is_adopted(go, made):
    early, events = go(plan(look("a", "x"), look("b", "${a}")))

    assert early == made == ["x", "x+"]
    kinds = [event.type for event in events]
    assert kinds.index("plan.created") < kinds.index("step.started")
    assert (events[-1].status, events[-1].usage.tool_calls) == ("completed", 2)


def test_only_reads_that_wait_for_no_change_start_early(go):
    legacy = call("u", "legacy", {"key": "u"})

    early, _ = go(plan(save("w", "w"), look("a", "a", depends_on=["w"]), legacy, look("b", "b")))

    assert early == ["b"]


def no_steps(plan, request):
    return ["No looking."] if plan.steps else []


@pytest.mark.parametrize(
    ("reply", "how"),
    [
        (plan(look("a", "x")), {"approve": "plan"}),
        (plan(look("a", "x")), {"settings": {"early_start": False}}),
        (plan(look("a", "x")), {"settings": {"checks": [no_steps]}}),
        (plan(look("a", "x")), {"tools": ["save"]}),
        (plan(call("a", "look", {"key": "x", "extra": 1})), {}),
        (f"Here it is: {json.dumps(plan(look('a', 'x')))}", {}),
    ],
    ids=["approve plan", "turned off", "check", "out of scope", "bad arguments", "prose first"],
)
def test_nothing_starts_early(go, reply, how):
    assert go(reply, **how)[0] == []


def test_a_refused_plan_makes_no_write_and_leaves_no_step(go, made):
    _, events = go(plan(look("a", "x"), save("w", "w"), call("z", "nonesuch")))

    assert (*ending(events[-1]), made) == ("failed", "invalid_plan", ["x"])
    assert events[-1].usage.tool_calls == 1
    assert not any(event.type.startswith(("step.", "plan.")) for event in events)


def test_a_result_is_adopted_by_its_call_and_not_by_its_id(go, made):
    refused = plan(look("a", "x"), look("b", "y"), call("z", "nonesuch"))

    _, events = go([refused, plan(look("a", "y"))])

    assert [event.output for event in events if event.type == "step.completed"] == ["y+"]
    assert (made, events[-1].usage.tool_calls) == (["x", "y"], 2)


def test_a_call_of_a_refused_plan_does_not_keep_its_slot(go):
    refused = plan(look("a", "stuck"), call("z", "nonesuch"))

    _, events = go([refused, plan(look("a", "x"))], limits={"max_parallel": 1, "max_seconds": 20})

    assert events[-1].status == "completed"


def test_early_calls_keep_to_the_limits(go):
    early, _ = go(plan(*(look(f"s{n}", str(n)) for n in range(5))), limits={"max_steps": 2})

    assert early == ["0", "1"]
