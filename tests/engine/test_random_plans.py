"""Seeded random plans with control flow and injected failures, against a plain interpreter."""

import asyncio
import json
import random
import re
from collections import Counter

import pytest

from planfold import Agent, ToolContext, ToolError, tool
from planfold.testing import ScriptedModel
from planfold_graphs.admission import admit, parse_request
from planfold_graphs.contract.request import Decision
from planfold_graphs.runner import drive
from planfold_graphs.runtime.config import EngineConfig
from tests.engine.contexts import context_after
from tests.engine.random_plans import NOT_TAKEN, Interpreter, mix, random_plan
from tests.engine.shop import PASS, call, plan

SEEDS = range(20)
ROLES = ("planner", "executor", "judge", "synthesizer")


class Workshop:
    """Tools that take a random time, fail as they are told to, and watch how they are called."""

    def __init__(self, rng):
        self.successes, self.failures = Counter(), Counter()
        self.at_work = self.most_at_work = 0
        self.after_each_call = lambda: None

        async def work(salt: int, inputs: list, fault: str, context: ToolContext, at: str = ""):
            self.at_work += 1
            self.most_at_work = max(self.most_at_work, self.at_work)
            for _ in range(rng.randint(0, 12)):
                await asyncio.sleep(0)
            self.at_work -= 1
            self.after_each_call()
            if fault == "always" or (fault == "once" and not self.failures[context.step_id]):
                self.failures[context.step_id] += 1
                raise ToolError("broken") if fault == "always" else OSError("flaky")
            self.successes[context.step_id] += 1
            return mix(salt, inputs)

        self.tools = [tool(work), tool(work, name="change", writes=True, idempotent=True)]


def ends_of(run):
    return {
        path: step.output
        if step.status == "completed"
        else NOT_TAKEN
        if step.cause == "not_taken"
        else step.status
        for path, step in run.steps.items()
    }


def check_events(events, expected):
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert [event.type for event in events].index("run.finished") == len(events) - 1
    ended = set()
    for event in events:
        if event.type == "step.started":
            assert event.step_id not in ended
            assert ended >= set(expected.waits.get(event.step_id, ()))
        elif event.type in ("step.completed", "step.failed", "step.skipped", "step.cancelled"):
            assert event.step_id not in ended
            ended.add(event.step_id)


@pytest.mark.parametrize("seed", SEEDS)
async def test_results_are_those_of_a_sequential_interpreter(seed):
    rng = random.Random(seed)
    steps, workshop, slots = random_plan(rng), Workshop(rng), rng.randint(1, 4)
    expected = Interpreter(steps)
    rng.shuffle(steps)

    with Agent(tools=workshop.tools) as agent:
        run = await agent.arun(plan=steps, limits={"max_parallel": slots})

    assert ends_of(run) == expected.ends
    assert set(workshop.successes.values()) <= {1}
    assert workshop.most_at_work <= slots
    assert (run.status == "completed") == ("failed" not in expected.ends.values())


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_limit_is_passed(seed):
    rng = random.Random(seed)
    steps, workshop = random_plan(rng), Workshop(rng)
    limits = {"max_steps": rng.randint(1, 20), "max_model_calls": rng.randint(0, 5)}
    model = ScriptedModel(repair=mended, replan=plan(), verdict=PASS, answer="Done.")
    judge = rng.choice(["auto", "every_step"])

    with Agent(model, workshop.tools) as agent:
        events = [e async for e in agent.astream("Work", plan=steps, limits=limits, judge=judge)]

    check_events(events, Interpreter(steps))
    assert sum(event.type == "step.started" for event in events) <= limits["max_steps"]
    assert len(model.calls) == events[-1].usage.model_calls <= limits["max_model_calls"]
    assert events[-1].stop_reason != "internal_error"


def mended(asked):
    """Two steps that give what the failed one would have, or none for a loop."""
    [failed] = json.loads(re.search(r"failed:\n(.*)", asked.prompt)[1])
    if "tool" not in failed:
        return plan()
    args = {**failed["args"], "fault": "none", "at": asked.step_id}
    helper = call("helper", failed["tool"], {**args, "salt": 0})
    return plan(helper, call("last", failed["tool"], args, depends_on=["helper"]))


@pytest.mark.parametrize("seed", SEEDS)
async def test_drains_reviews_repairs_and_approvals_change_no_result(seed, monkeypatch):
    monkeypatch.setattr("planfold_graphs.execution.repairing._REPAIRS_IN_A_LOOP", 1000)
    rng = random.Random(seed)
    steps, workshop = random_plan(rng, tools=("work", "work", "change")), Workshop(rng)
    model = ScriptedModel(repair=mended, verdict=PASS, answer="Done.")
    engine = EngineConfig(
        models=dict.fromkeys(ROLES, model), tools={t.name: t for t in workshop.tools}
    )
    limits = {"max_parallel": rng.randint(1, 4), "max_model_calls": 1000, "max_replans": 0}
    asked = {"judge": rng.choice(["auto", "every_step"]), "approve": rng.choice(["writes", "plan"])}
    request = admit(parse_request({"goal": "Go", "plan": steps, "limits": limits, **asked}), engine)
    entries = []

    def drain_now_and_then():
        if rng.random() < 0.2:
            context.drain()

    workshop.after_each_call = drain_now_and_then
    while not (run := (context := context_after(entries, request, engine)).journal.run).has_ended:
        some = [asked.request_id for asked in run.waiting_for if rng.random() < 0.7]
        await drive(context, [(Decision(request_id=id_, decision="approve"), None) for id_ in some])

    expected = Interpreter(steps, mends=True)
    check_events([entry.event for entry in entries], expected)
    assert {p: end for p, end in ends_of(run).items() if "helper" not in p} == expected.ends
    assert set(workshop.successes.values()) <= {1}
    assert workshop.most_at_work <= limits["max_parallel"]
    assert set(Counter(c.step_id for c in model.calls if c.purpose == "repair").values()) <= {1}


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_run_goes_on_from_any_point_of_its_journal(seed):
    rng = random.Random(seed)
    steps, workshop = random_plan(rng, faults=("none",) * 8 + ("always",)), Workshop(rng)
    engine = EngineConfig(tools={one.name: one for one in workshop.tools})
    request = admit(parse_request({"plan": steps}), engine)
    await drive(context_after(entries := [], request, engine))
    del entries[rng.randrange(1, len(entries)) :]
    kept = {entry.event.step_id for entry in entries if entry.event.type == "step.completed"}

    await drive(context := context_after(entries, request, engine))

    check_events([entry.event for entry in entries], expected := Interpreter(steps))
    assert ends_of(context.journal.run) == expected.ends
    assert all(workshop.successes[path] <= 1 for path in kept)
