"""`deliberative`, and `hybrid`, which begins as it does."""

from planfold import tool
from planfold.testing import Call, ScriptedModel
from tests.strategies.harness import plan, prompts, purposes, ride, scored, step
from tests.strategies.scenarios import SITUATION, by, library, scripted, searches


async def deliberated(*candidates, strategy="deliberative", tools=(), limits=None, **replies):
    cases = [case for n, one in enumerate(candidates, 1) for case in (f"number {n}", one)]
    model = ScriptedModel(situation=SITUATION, plan=by(*cases), answer="Done.", **replies)
    search, calls = library()
    return await ride(strategy, model, [search, *tools], limits=limits or {}), model, calls


def scores(done):
    return {event.node_id: event.score for event in done.events("search.scored")}


async def test_only_the_best_candidate_runs_and_all_see_the_situation():
    weigh = by('"b"', scored(9), scored(4))
    done, model, calls = await deliberated(*map(searches, "abc"), score=weigh)

    assert calls == ["b"]
    assert purposes(model) == ["situation", *["plan"] * 3, *["score"] * 3, "answer"]
    assert all("Unknown: much" in call.prompt for call in model.calls[1:-1])
    assert scores(done) == {"plan1_1": 0.4, "plan1_2": 0.9, "plan1_3": 0.4}
    assert done.events("search.selected")[0].node_ids == ["plan1_2"]


async def test_an_invalid_candidate_and_a_copy_are_out_without_being_scored():
    copy = plan(step("search", "other", query="a"))
    done, model, calls = await deliberated(plan(step("teleport")), searches("a"), copy)
    assert (calls, scores(done)) == (["a"], {"plan1_1": 0, "plan1_3": 0})
    assert "score" not in purposes(model)


async def test_of_equal_scores_the_shorter_plan_wins():
    plans = searches("a", "b"), searches("c"), searches("d", "e")
    assert (await deliberated(*plans, score=scored(7)))[2] == ["c"]


async def test_with_no_valid_candidate_nothing_runs():
    done, _, calls = await deliberated(plan(step("teleport")))
    assert (done.ending, calls) == (("failed", "invalid_plan"), [])


async def test_a_failure_is_deliberated_anew_and_a_repeat_is_no_candidate():
    again = by("number 3", searches("b"), searches("lost"))
    done, model, calls = await deliberated(searches("a", "lost"), replan=again)

    assert (calls, done.run.status, done.run.replan_count) == (["a", "lost", "b"], "completed", 1)
    assert "That shelf is lost." in prompts(model, "situation")[1]
    assert "repair" not in purposes(model)

    stuck, _, calls = await deliberated(searches("lost"), replan=searches("lost"))
    assert (stuck.run.stop_reason, calls) == ("no_progress", ["lost"])


async def test_hybrid_reacts_in_the_failed_steps_place_and_the_plan_goes_on():
    echo = tool(lambda text: text, name="echo")
    broken = plan(step("search", query="lost"), step("echo", "s2", text="${s1.title}"))
    reaction = [Call("search", {"query": "a"}), '{"title": "Dune"}']
    done, model, calls = await deliberated(
        broken, strategy="hybrid", tools=[echo], steps={"s1": reaction}
    )

    assert (calls, done.run.steps["s2"].output) == (["lost", "a"], "Dune")
    assert (done.run.status, done.run.replan_count) == ("completed", 0)
    assert purposes(model) == ["situation", *["plan"] * 3, "step", "step", "answer"]
    assert all(text in model.calls[4].prompt for text in ("That shelf is lost.", "${s1.title}"))


async def test_hybrid_hands_the_rest_of_the_goal_to_one_loop_when_that_fails_too():
    model = scripted("hybrid")
    done = await ride("hybrid", model, [library()[0]])

    assert [one.id for one in done.run.plan.steps] == ["s1", "react"]
    assert "found-b" in next(call.prompt for call in model.calls if call.step_id == "react")
    assert purposes(model).count("situation") == 1 and "replan" not in purposes(model)
