"""What `Agent` makes of the arguments that a newcomer tries first."""

import pickle

import pytest

from planfold import Agent, PlanError, PlanfoldError
from tests.support.service import SHOP
from tests.support.shop import TRACKING, call, plan


def double(n: int) -> int:
    return 2 * n


@pytest.mark.parametrize("keyword", ["api_key", "url", "base_url"])
def test_a_keyword_meant_for_the_model_is_not_dropped_in_silence(keyword):
    with pytest.raises(PlanfoldError, match=f"no `{keyword}`.*OPENAI_API_KEY"):
        Agent(**{keyword: "mine"})


@pytest.mark.parametrize("tools", [{"a": double}.values(), iter([double])])
def test_tools_need_not_be_a_list(tools):
    with Agent(tools=tools) as agent:
        assert agent.run(plan=plan(call("a", "double", n=2)), limits=None).answer == 4


def test_an_edit_takes_one_id_or_one_step_without_a_list():
    with Agent(tools=[SHOP]) as agent:
        report = agent.edit(TRACKING, remove="s2", add=call("time", "now"))

    assert [step.id for step in report.plan.steps] == ["s1", "time"]


def test_a_long_text_in_the_place_of_a_path_is_an_error_of_ours():
    with Agent() as agent, pytest.raises(PlanfoldError):
        agent.run(plan="steps: " * 100)


def test_a_plan_error_comes_back_whole_from_another_process():
    with Agent() as agent, pytest.raises(PlanError) as raised:
        agent.run(plan=TRACKING)

    copy = pickle.loads(pickle.dumps(raised.value))

    assert (str(copy), copy.issues) == (str(raised.value), raised.value.issues)
