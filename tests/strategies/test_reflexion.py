import pytest

from planfold import tool
from planfold.testing import Call, ScriptedModel
from planfold_graphs.errors import RequestError
from tests.strategies.harness import prompts, purposes, ride
from tests.strategies.scenarios import library, looks_up, scripted

NO, YES = {"reason": "Too low.", "passed": False}, {"reason": "Right.", "passed": True}


@tool
def grade(code: str) -> dict:
    """Run the tests."""
    return {"passed": code == "good", "log": f"ran {code}"}


def trial_prompt(model, number):
    return next(call.prompt for call in model.calls if call.step_id == f"trial{number}")


async def test_the_evaluator_and_the_reflection_see_the_trial_and_the_next_sees_only_the_lesson():
    model = scripted("reflexion")
    done = await ride("reflexion", model, [library()[0]])

    trial = ["step", "step", "evaluation"]
    assert purposes(model) == [*trial, "reflection", *trial]
    for prompt in (prompts(model, "evaluation")[0], *prompts(model, "reflection")):
        assert 'search(query="a")' in prompt and "found-a" in prompt and "It is 7." in prompt
    assert "Look elsewhere." in trial_prompt(model, 2) and "found-a" not in trial_prompt(model, 2)
    assert [(e.round, e.passed) for e in done.events("round.evaluated")] == [(1, False), (2, True)]
    assert done.run.replan_count == 0


async def test_when_trials_run_out_the_last_answer_is_marked_and_no_reflection_is_wasted():
    model = ScriptedModel(
        steps={f"trial{n}": f"Try {n}." for n in (1, 2, 3)},
        evaluation=NO,
        reflection=["First lesson.", "Second lesson."],
    )
    done = await ride("reflexion", model, [library()[0]], options={"max_reflections": 1})

    assert done.ending == ("partial", "budget")
    assert done.run.answer.startswith("Try 3.\n\nIncomplete: Trial 3 failed: Too low.")
    assert purposes(model).count("reflection") == 2
    assert "Second" in trial_prompt(model, 3) and "First" not in trial_prompt(model, 3)
    assert "No tool was called." in prompts(model, "evaluation")[0]


async def test_a_named_tool_evaluates_in_the_models_place_and_the_actor_cannot_call_it():
    model = ScriptedModel(steps={"trial1": "bad", "trial2": "good"}, reflection="Do better.")
    done = await ride("reflexion", model, [library()[0], grade], options={"evaluator": "grade"})

    assert (done.run.answer, done.run.status) == ("good", "completed")
    assert purposes(model) == ["step", "reflection", "step"]
    assert model.calls[0].tools == ["search"]
    assert "ran bad" in prompts(model, "reflection")[0]


async def test_a_trial_that_fails_is_reflected_on_without_an_evaluation():
    steps = {"trial1": Call("search", {"query": "lost"}), "trial2": looks_up("a", "Found.")}
    model = ScriptedModel(steps=steps, evaluation=YES, reflection="Try a.")
    done = await ride("reflexion", model, [library()[0]], options={"max_turns": 2})

    assert (done.run.answer, purposes(model).count("evaluation")) == ("Found.", 1)
    assert "That shelf is lost." in prompts(model, "reflection")[0]


async def test_an_evaluator_that_gives_no_verdict_ends_the_run_and_says_so():
    chatty = tool(lambda answer: "not passed", name="chatty")
    model = ScriptedModel(steps={"trial1": "x"})
    done = await ride("reflexion", model, [chatty], options={"evaluator": "chatty"})
    assert (done.run.status, done.run.error.code) == ("partial", "bad_evaluator")


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [("grades", "not a tool of this run. Did you mean grade"), ("pair", "must need one argument")],
)
async def test_an_unfit_evaluator_is_refused_before_the_run(evaluator, message):
    tools = [grade, tool(lambda a, b: True, name="pair")]
    with pytest.raises(RequestError, match=message):
        await ride("reflexion", ScriptedModel(), tools, options={"evaluator": evaluator})


@pytest.mark.parametrize("approve", ["writes", "plan"])
async def test_a_new_trial_makes_no_write_on_an_earlier_approval(approve):
    paid = []

    @tool(writes=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    again = [Call("pay", {"amount": 5}), Call("pay", {"amount": 6}), "Paid more."]
    steps = {"trial1": [Call("pay", {"amount": 5}), "Paid."], "trial2": again}
    model = ScriptedModel(steps=steps, evaluation=[NO, YES], reflection="Pay more.")
    done = await ride("reflexion", model, [pay], approve=approve)
    asked = []
    while done.run.status == "waiting":
        if (request := done.run.waiting_for[0]).kind == "tool":
            asked.append((request.args["amount"], [*paid]))
        done = await done.decide("approve")

    assert (asked, paid) == ([(5, []), (6, [5])], [5, 6])
    assert "pay(amount=5)" in trial_prompt(model, 2)
