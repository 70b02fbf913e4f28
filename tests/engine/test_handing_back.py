"""The endings `declined` and `needs_input`, which are neither a success nor a failure."""

import pytest

from tests.engine.shop import GOAL, agent, each, ending, order, plan, refund, subtask

WORDS = "Which order do you mean?"
endings = pytest.mark.parametrize("reason", ["declined", "needs_input"])


@endings
@pytest.mark.parametrize("steps", [[], [order("a")]])
@pytest.mark.parametrize("form", ["{}: ", "**{}:** ", "{}:\n"])
def test_an_answer_can_decline_or_ask_at_no_further_call(shop, reason, steps, form):
    shop.open(plan=plan(*steps), answer=form.format(reason.upper()) + WORDS)

    finished = shop.stream(goal=GOAL)

    assert (ending(finished), finished.answer, finished.error) == (("partial", reason), WORDS, None)
    assert shop.purposes() == ["plan", "answer"]
    assert "".join(event.text for event in shop.seen("answer.delta")) == WORDS


@endings
@pytest.mark.parametrize(
    "asking", [agent("a", "Go", None), subtask("a", "Go"), each("l", [1], agent("a", "Go", None))]
)
def test_a_step_that_hands_back_is_not_mended_and_its_dependants_do_not_run(shop, reason, asking):
    shop.open(plan=plan(), steps={"a": f"{reason.upper()}: {WORDS}"})

    run = shop.run(asking, refund("pay", depends_on=[asking["id"]]), goal=GOAL, approve="none")

    assert (ending(run), run.answer, run.writes) == (("partial", reason), WORDS, [])
    assert not {"repair", "replan"} & set(shop.purposes())


@endings
@pytest.mark.parametrize(("strategy", "step"), [("reactive", "act"), ("reflexion", "trial1")])
@pytest.mark.parametrize("schema", [None, {"type": "number"}])
def test_a_tool_loop_hands_back_in_its_own_words(shop, reason, strategy, step, schema):
    shop.open(steps={step: f"{reason.upper()}: {WORDS}"})

    run = shop.run(goal=GOAL, strategy=strategy, output_schema=schema)

    assert (ending(run), run.answer, shop.purposes()) == (("partial", reason), WORDS, ["step"])


@endings
def test_unmet_criteria_cost_no_replan_where_the_judge_hands_back(shop, reason):
    shop.open(plan=plan(order("a")), verdict={"reason": "No.", "verdict": reason}, answer=WORDS)

    run = shop.run(goal=GOAL, success_criteria="It is refunded.")

    assert (ending(run), run.answer, run.replan_count) == (("partial", reason), WORDS, 0)


def test_an_answer_that_only_begins_with_such_a_word_is_an_answer(shop):
    run = shop.open(answer="Declined: 3 cards.").run(order("a"), goal=GOAL)

    assert (run.status, run.answer) == ("completed", "Declined: 3 cards.")
