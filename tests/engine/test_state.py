"""The journal owns the plan and the results, and nodes only return updates."""

from dataclasses import replace

import pytest

from planfold import tool
from planfold.testing import ScriptedModel
from planfold_graphs import runner
from planfold_graphs.errors import BudgetError
from planfold_graphs.strategies import STRATEGIES
from planfold_graphs.strategy import Draft
from tests.strategies.harness import plan, ride, step


@tool
def look(at: str) -> str:
    """Look at something."""
    return at


@pytest.fixture
def visits(monkeypatch):
    """For each visit of a node: its name, the state before and after, and the update."""
    seen, visit = [], runner.visit

    async def watched(node, state, context):
        before = state.model_dump(exclude={"results"})
        update = await visit(node, state, context)
        seen.append((node.__name__, before, state.model_dump(exclude={"results"}), update))
        return update

    monkeypatch.setattr(runner, "visit", watched)
    return seen


def taking_notes(policy, name):
    async def noting(state, context):
        state.notes.setdefault("seen", []).append(name)
        return await policy(state, context)

    return noting


async def test_no_node_changes_its_state_and_each_returns_the_journals_view(monkeypatch, visits):
    usual = STRATEGIES["plan_execute"]
    policies = {n: taking_notes(getattr(usual, n), n) for n in ("plan", "judge", "revise")}
    monkeypatch.setitem(STRATEGIES, "plan_execute", replace(usual, **policies))
    model = ScriptedModel(
        plan=plan(step("look", at="a")),
        replan=plan(step("look", "s2", at="b")),
        answer=["MISSING: b", "Done."],
    )

    done = await ride("plan_execute", model, [look])

    assert len({name for name, *_ in visits}) == 5
    assert all(before == after for _, before, after, _ in visits)
    _, last, _, update = visits[-1]
    assert last["notes"] == {"seen": ["plan", "judge", "judge", "revise", "judge"]}
    assert (update["plan"], update["results"]) == (done.run.plan, done.run.steps)
    assert (update["replan_count"], update["revision"]) == (1, 1)


@pytest.mark.parametrize("failing", ["judge", "revise"])
async def test_a_policys_notes_survive_its_error(monkeypatch, failing):
    async def fail(state, context):
        state.notes["best"] = "so far"
        raise BudgetError("Spent.")

    async def answer(state, context):
        return Draft(state.notes["best"])

    changed = replace(STRATEGIES["plan_execute"], answer=answer, **{failing: fail})
    monkeypatch.setitem(STRATEGIES, "plan_execute", changed)
    verdict = {"verdict": "replan", "reason": "More."}
    model = ScriptedModel(plan=plan(step("look", at="a")), verdict=verdict)

    done = await ride("plan_execute", model, [look], success_criteria="All.")

    assert done.ending == ("partial", "budget")
    assert done.run.answer.startswith("so far")
