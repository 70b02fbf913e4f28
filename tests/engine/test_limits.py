"""One budget for the whole run."""

import asyncio

import pytest

from planfold import Agent, PlanfoldError
from planfold.testing import ScriptedModel
from planfold_graphs.errors import ModelError
from tests.engine.shop import GOAL, call, each, echo, ending, llm, order, plan, statuses, subtask

MANY = each("all", list(range(40)), llm("say", "Say ${item}"))


class Wordy(ScriptedModel):
    """Writes all the tokens that it is allowed, at a dollar a thousand."""

    async def complete(self, request, on_text=None):
        await asyncio.sleep(0)
        reply = await super().complete(request, on_text)
        return reply.model_copy(update={"output_tokens": request.max_output_tokens})

    def cost(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1000


def test_parallel_steps_leave_one_call_for_the_partial_answer(shop):
    shop.open(steps={"say": "Said."}, answer="Four were said.")

    run = shop.run(MANY, goal=GOAL, limits={"max_model_calls": 5})

    assert ending(run) == ("partial", "budget")
    assert shop.purposes() == ["step"] * 4 + ["answer"]
    assert run.answer.startswith("Four were said.") and "max_model_calls = 5" in run.answer


def test_retries_count_as_model_calls(shop):
    shop.open(steps={"say": ModelError("busy", transient=True)})

    run = shop.run(llm("say", "Hello", max_retries=10), limits={"max_model_calls": 3})

    assert (*ending(run), len(shop.model.calls)) == ("failed", "budget", 3)


@pytest.mark.parametrize(("limit", "most"), [("max_tokens", 9000), ("max_cost_usd", 9)])
def test_tokens_and_cost_hold_under_parallel_steps(limit, most):
    with Agent(Wordy(steps={"say": "Said."}, answer="Some.")) as agent:
        run = agent.run(GOAL, plan=[MANY], limits={limit: most})

    tokens = run.usage.input_tokens + run.usage.output_tokens
    assert ending(run) == ("partial", "budget")
    assert 8000 < tokens <= 9000
    assert run.usage.cost_usd == pytest.approx(tokens / 1000)
    assert limit in run.answer


def test_an_unknown_price_stays_null_and_cannot_be_a_limit(shop):
    assert shop.open(plan=plan()).run(goal=GOAL).usage.cost_usd is None

    with pytest.raises(PlanfoldError, match="needs a price for scripted"):
        shop.run(goal=GOAL, limits={"max_cost_usd": 1})


def test_subtasks_share_the_steps_of_the_run(shop):
    shop.open(plan=plan(each("all", list(range(9)), echo("e", "${item}"))))

    run = shop.run(subtask("one", "Echo"), subtask("two", "Echo"), limits={"max_steps": 10})

    assert run.stop_reason == "budget"
    assert sum(step.attempts for step in run.steps.values()) == 10


def test_time_ends_a_run_and_keeps_what_it_found(shop):
    steps = [order("a"), call("h", "hang", depends_on=["a"]), echo("e", "${h}")]

    run = shop.open(answer="Late.").run(*steps, goal=GOAL, limits={"max_seconds": 1.5})

    assert ending(run) == ("partial", "budget")
    assert statuses(run) == {"a": "completed", "h": "cancelled", "e": "skipped"}
    assert "kestrel" in run.answer and "max_seconds" in run.answer


def test_max_plan_steps_binds_a_model_and_not_a_ready_plan(shop):
    steps = [echo(f"s{n}", n) for n in range(3)]
    shop.open(plan=plan(*steps))

    assert shop.run(goal=GOAL, limits={"max_plan_steps": 2}).stop_reason == "invalid_plan"
    assert shop.run(*steps, limits={"max_plan_steps": 2}).status == "completed"


def test_a_limit_above_the_ceiling_is_refused_and_a_default_is_lowered(shop):
    shop.open(settings={"ceilings": {"max_steps": 2}})

    with pytest.raises(PlanfoldError, match="allows 2 at most"):
        shop.run(order("a"), limits={"max_steps": 3})
    assert shop.run(each("all", [1, 2], echo("e", 1))).stop_reason == "budget"


async def test_a_cancel_keeps_finished_work(shop):
    steps = [order("a"), call("h", "hang", depends_on=["a"]), echo("e", "${h}")]

    async for event in shop.agent.astream(plan=steps):
        if event.type == "step.started" and event.step_id == "h":
            run = await shop.agent.acancel(event.run_id)

    assert ending(event) == ("cancelled", "cancelled")
    assert statuses(run) == {"a": "completed", "h": "cancelled", "e": "skipped"}
