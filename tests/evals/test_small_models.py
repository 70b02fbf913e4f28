"""What measurements on a small model showed that prompts must hold, and must not."""

import pytest

from planfold import Agent, tool
from planfold.testing import ScriptedModel


@tool
def find(query: str, limit: int = 5) -> str:
    """Find a thing."""
    return "Lyon"


def prompts(name="scripted", **request):
    plan = {"steps": [{"id": "s1", "tool": "find", "args": {"query": "office"}}]}
    model = ScriptedModel(plan=plan, answer="In Lyon.")
    model.name = name
    with Agent(model, [find]) as agent:
        assert agent.run("Where is the office?", **request).status == "completed"
    return {call.purpose: call.prompt for call in model.calls}


def test_the_planner_is_shown_defaults():
    assert "find(query: string, limit?: integer = 5)" in prompts()["plan"]


@pytest.mark.parametrize(
    ("name", "judge", "may_object"),
    [("large", "auto", True), ("large", "rules", False), ("local", "auto", False)],
)
def test_only_a_model_that_judges_may_ask_for_more_evidence(name, judge, may_object):
    assert ("MISSING" in prompts(name, judge=judge)["answer"]) == may_object
