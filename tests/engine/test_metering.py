"""Limits hold on text of any density, and a call that was paid for is counted."""

import json

import pytest

from planfold import Agent
from planfold.testing import ScriptedModel
from planfold_graphs.errors import ModelError
from tests.engine.shop import each, llm
from tests.strategies.harness import ready, resumed


class Counting(ScriptedModel):
    """Counts a prompt by `count`, writes all that it may, and takes a dollar a thousand."""

    def __init__(self, count, writes_all=True):
        super().__init__(steps={"say": "Said."})
        self.count, self.writes_all = count, writes_all

    async def complete(self, request, on_text=None):
        reply = await super().complete(request, on_text)
        reply.input_tokens = self.count(self.calls[-1].prompt)
        reply.output_tokens = request.max_output_tokens if self.writes_all else 2
        return reply

    def cost(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1000


def said(model, text, times=1, **limits):
    steps = [each("all", list(range(times)), llm("say", f"{text} ${{item}}"))]
    with Agent(model) as agent:
        return agent.run(plan=steps, limits={"max_parallel": 1, **limits})


@pytest.mark.parametrize("limit", [{"max_tokens": 4000}, {"max_cost_usd": 4}], ids=str)
@pytest.mark.parametrize(
    ("unit", "tokens"), [("订", 2), ("7", 1), ("📦", 3), ("Q", 1), ("ψ", 1.5)], ids=ascii
)
def test_dense_text_does_not_pass_a_limit(limit, unit, tokens):
    model = Counting(lambda prompt: int(len(prompt) / 5 + prompt.count(unit) * tokens))

    run = said(model, unit * int(1400 / tokens), times=3, **limit)

    assert (run.stop_reason, bool(model.calls)) == ("budget", True)
    assert run.usage.input_tokens + run.usage.output_tokens <= 4000


def test_the_estimate_rises_to_a_count_that_passed_it():
    run = said(Counting(len, writes_all=False), "an old oak " * 200, times=3, max_tokens=7000)
    assert (run.stop_reason, run.usage.model_calls) == ("budget", 2)
    assert run.usage.input_tokens <= 7000


def test_the_estimate_falls_where_the_model_packs_a_script_tightly():
    model = Counting(lambda prompt: len(prompt) * 2 // 3, writes_all=False)
    run = said(model, "订单" * 1000, times=4, max_tokens=9500)
    assert run.status == "completed"


async def test_a_call_that_a_crash_cut_off_counts_once_at_its_estimate():
    def cut_at_the_call(ride):
        kinds = [json.loads(row)[0]["type"] for row in ride.rows]
        return ride.rows[: len(kinds) - kinds[::-1].index("model.started")]

    ride = ready("plan_execute", Counting(len, False), goal=None, plan=[llm("say", "Say it.")])
    config, request = ride.context.config, ride.context.request
    whole = await ride.go()
    again = await resumed(config, request, cut_at_the_call(whole)).go()
    third = await resumed(config, request, cut_at_the_call(again)).go()

    estimate = whole.events("model.started")[0].estimated_tokens
    lost = [call for call in third.events("model.called") if call.error]
    assert [(call.error.code, call.input_tokens) for call in lost] == [("lost", estimate)] * 2
    assert (third.run.status, third.run.usage.model_calls) == ("completed", 3)
    assert third.run.usage.cost_usd == pytest.approx(whole.run.usage.cost_usd + estimate / 500)


def test_a_prompt_that_was_cut_says_so_to_the_model_and_in_its_events():
    def within_window(asked):
        return "Said." if len(asked.prompt) < 3000 else ModelError("No.", code="context_window")

    model = ScriptedModel(steps={"say": within_window})
    with Agent(model) as agent:
        events = list(agent.stream(plan=[llm("say", "订单" * 3000)]))

    assert ["were cut" in asked.prompt for asked in model.calls] == [False, True, True]
    cuts = [event.cut_chars for event in events if event.type == "model.called"]
    assert cuts[0] is None and 3000 < cuts[1] < cuts[2] < 6000
    assert events[-1].status == "completed"
