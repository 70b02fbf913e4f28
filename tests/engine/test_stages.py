"""Stages and direct answers, in the default strategy."""

import asyncio
import json
from dataclasses import replace

import pytest

from planfold import Agent, tool
from planfold.testing import ScriptedModel
from tests.engine.shop import (
    GOAL,
    PASS,
    broken,
    echo,
    ending,
    order,
    plan,
    refund,
    replan_because,
    track,
)
from tests.strategies.harness import ready, resumed
from tests.strategies.scenarios import StrictModel, by, library, searches


def stage(*steps):
    return {**plan(*steps), "more": True, "answer": None}


def reply(answer):
    return {"steps": [], "more": False, "answer": answer}


def test_a_greeting_takes_one_call_and_streams(shop, monkeypatch):
    monkeypatch.setattr("planfold_graphs.policies.answer_stream._SECONDS_BETWEEN", 0)
    said = 'Good morning.\nHow can I "help" you?'

    finished = shop.open(plan=reply(said)).stream(goal="Hello")

    assert (finished.status, finished.answer, shop.purposes()) == ("completed", said, ["plan"])
    deltas = [event.text for event in shop.seen("answer.delta")]
    assert len(deltas) > 3 and "".join(deltas) == said and not shop.seen("answer.reset")


def test_a_desk_task_reads_then_writes_then_answers_in_three_calls(shop):
    shop.open(plan=[stage(order("s1")), stage(refund("s1", 60)), reply("Half is back [s1_2][s9].")])
    run = shop.run(goal="Refund half of order 1")
    assert run.waiting_for[0].args == {"order_id": "1", "amount": 60}

    run = shop.decide(run, "approve")

    assert (run.status, run.answer, run.replan_count) == ("completed", "Half is back [s1_2].", 0)
    assert shop.purposes() == ["plan"] * 3
    assert '"total":120' in shop.model.calls[1].prompt and "refunded 60" in shop.prompt("plan")


def test_a_stage_is_announced_and_may_refer_to_every_finished_step(shop):
    steps = [stage(order("a")), stage(order("b", "2")), plan(track("t", "${a.courier}"))]

    shop.open(plan=steps).stream(goal=GOAL)

    assert [(e.stage, e.replan_count) for e in shop.seen("plan.revised")] == [(2, 0), (3, 0)]
    assert (shop.called("track"), shop.purposes()[-1]) == (["kestrel"], "answer")


async def test_each_stage_extends_the_last_ones_messages_under_the_same_schema():
    requests = []

    class Watched(StrictModel):
        async def complete(self, request, on_text=None):
            requests.append(request)
            return await super().complete(request, on_text)

    replies = [{**searches(query), "more": True} for query in "ab"] + [reply("It is 42.")]
    operator = {"instructions": "Be brief."}
    await ready("plan_execute", Watched(plan=replies), [library()[0]], operator=operator).go()

    first, second, third = requests
    assert first.schema == second.schema == third.schema
    assert (third.messages[:2], third.messages[:4]) == (first.messages, second.messages)
    assert first.messages[0].content.startswith("Be brief.")
    assert "".join(message.content for message in third.messages).count("found-a") == 1


async def test_a_staged_run_goes_on_from_any_point_of_its_journal():
    def scripted():
        last, second = reply("It is 42."), {**searches("b"), "more": True}
        return ScriptedModel(
            plan=by("found-b", last, "found-a", second, {**searches("a"), "more": True})
        )

    whole = await ready("plan_execute", scripted(), [library()[0]]).go()
    for cut in range(1, len(whole.rows)):
        model, (search, calls) = scripted(), library()
        config = replace(
            whole.context.config,
            models=dict.fromkeys(whole.context.config.models, model),
            tools={"search": search},
        )
        kept = [json.loads(row)[0]["type"] for row in whole.rows[:cut]]

        done = await resumed(config, whole.context.request, whole.rows[:cut]).go()

        assert (done.ending, done.run.answer) == (("completed", "answered"), "It is 42.")
        assert len(model.calls) == 3 - kept.count("model.called")
        assert len(calls) == 2 - kept.count("step.completed")


async def test_reads_start_while_a_stage_streams():
    has_started = asyncio.Event()

    @tool
    async def look(at: str) -> str:
        if at == "a!":
            has_started.set()
        return f"{at}!"

    class Slow(ScriptedModel):
        async def complete(self, request, on_text=None):
            said = await super().complete(request, on_text)
            if len(self.calls) == 2:
                await asyncio.wait_for(has_started.wait(), 5)
            return said

    def looks(id_, at):
        return stage({"id": id_, "tool": "look", "args": {"at": at}})

    model = Slow(plan=[looks("s1", "a"), looks("s2", "${s1}"), reply("Seen.")])
    run = await Agent(model, [look]).arun(GOAL)

    assert (run.status, run.steps["s2"].output, run.usage.tool_calls) == ("completed", "a!!", 2)


def test_an_answer_beside_steps_is_ignored(shop):
    shop.open(plan={**plan(order("a")), "more": False, "answer": "It is in Oslo."})

    assert shop.run(goal=GOAL).answer == "Done."


def test_a_stage_with_no_steps_and_no_answer_leaves_the_answer_to_its_writer(shop):
    run = shop.open(plan=[stage(order("a")), plan()]).run(goal=GOAL)

    assert (run.status, run.answer) == ("completed", "Done.")


@pytest.mark.parametrize("again", [order("a"), order("b"), refund("again")])
def test_a_stage_that_only_repeats_calls_ends_the_run(shop, again):
    shop.open(plan=[stage(refund("r"), order("a", depends_on=["r"])), stage(again)])

    run = shop.run(goal=GOAL, approve="none")

    assert (ending(run), len(shop.calls)) == (("partial", "no_progress"), 2)


def test_a_stage_may_read_again_what_a_write_has_changed(shop):
    shop.open(plan=[stage(order("a")), stage(refund("r")), stage(order("b")), reply("It is so.")])

    run = shop.run(goal=GOAL, approve="none")

    assert (run.status, shop.called("get_order")) == ("completed", ["1", "1"])


@pytest.mark.parametrize(("limits", "most"), [({}, 8), ({"max_rounds": 2}, 2)])
def test_stages_are_rounds(shop, limits, most):
    shop.open(plan=lambda _: stage(echo("e", len(shop.calls) + len(shop.model.calls))))

    run = shop.run(goal=GOAL, limits=limits)

    assert (ending(run), shop.purposes().count("plan")) == (("partial", "budget"), most)
    assert "No stage can follow" in shop.prompt("plan")


def test_a_stage_that_adds_a_write_is_put_to_a_person_who_approves_plans(shop):
    shop.open(plan=[stage(order("a")), stage(refund("r")), reply("Paid.")])
    run = shop.decide(shop.run(goal=GOAL, approve="plan"), "approve")
    assert (run.waiting_for[0].kind, shop.called("refund")) == ("plan", [])

    assert shop.decide(run, "approve").answer == "Paid."


def test_the_stages_go_on_after_a_replan(shop):
    shop.open(plan=[stage(broken("a")), reply("Found.")], repair=plan(), replan=stage(order("b")))

    run = shop.run(goal=GOAL)

    assert (run.status, run.answer, run.replan_count) == ("completed", "Found.", 1)
    assert "no order 404" in shop.prompt("plan") and "kestrel" in shop.prompt("plan")


@pytest.mark.parametrize(
    "first", [reply("NEEDS_INPUT: Which?"), stage(order("a")), plan(broken("a"))]
)
@pytest.mark.parametrize(
    "more", [{}, {"success_criteria": "Found"}, {"output_schema": {"type": "number"}}]
)
def test_the_planner_can_ask_back_at_any_point_with_no_replan(shop, first, more):
    asks = reply("NEEDS_INPUT: Which?")
    shop.open(plan=[first, asks], repair=plan(), replan=asks)

    run = shop.run(goal=GOAL, **more)

    assert (ending(run), run.answer, run.replan_count) == (("partial", "needs_input"), "Which?", 0)
    assert not {"answer", "verdict"} & set(shop.purposes())


def test_criteria_are_checked_once_the_stages_end_and_can_overrule_the_planners_answer(shop):
    shop.open(
        plan=[stage(order("a")), reply("It is somewhere.")],
        verdict=[replan_because("No place is known."), PASS],
        replan=plan(track("t", "${a.courier}")),
    )

    run = shop.run(goal=GOAL, success_criteria="A place is named.")

    assert shop.purposes() == ["plan", "plan", "verdict", "replan", "verdict", "answer"]
    assert (run.status, run.answer) == ("completed", "Done.")


@pytest.mark.parametrize(
    ("said", "calls"),
    [('{"city":"Oslo"}', 1), ({"city": "Oslo"}, 1), ("In Oslo", 2), ('{"town":1}', 2)],
)
def test_the_planners_answer_must_meet_the_output_schema(shop, said, calls):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    shop.open(plan=reply(said), answer={"city": "Oslo"})

    run = shop.run(goal=GOAL, output_schema=schema)

    assert (run.answer, run.usage.model_calls) == ({"city": "Oslo"}, calls)


def test_a_planner_that_says_what_it_lacks_is_sent_to_find_it(shop):
    shop.open(
        plan=[stage(order("a")), reply("MISSING: where the courier is"), reply("In Lyon [t].")],
        replan=stage(track("t", "${a.courier}")),
    )

    run = shop.stream(goal=GOAL)

    assert (ending(run), run.answer) == (("completed", "answered"), "In Lyon [t].")
    assert "where the courier is" in shop.prompt("replan")
    assert "".join(event.text for event in shop.seen("answer.delta")) == run.answer


@pytest.mark.parametrize("replan", [plan(), reply("I cannot tell.")])
@pytest.mark.parametrize(
    ("more", "written", "answer"),
    [
        ({}, "I cannot tell.", "It is with kestrel [a]."),
        ({"output_schema": {"type": "string"}}, '"unknown"', "unknown"),
    ],
)
def test_a_run_is_not_completed_while_its_planner_lacks_a_fact(shop, replan, more, written, answer):
    lacks = reply("MISSING: the day of delivery\nIt is with kestrel [a].")
    shop.open(plan=[stage(order("a")), lacks], replan=replan, answer=written)

    run = shop.run(goal=GOAL, **more)

    assert ending(run) == ("partial", "no_progress")
    assert run.answer.startswith(answer) and "the day of delivery" in run.error.message
    assert '"MISSING: "' in shop.model.calls[1].prompt


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("It is with kestrel [a].\n\n**MISSING:** the city\n", "partial"),
        ("It is with kestrel [a]. No result names the city. MISSING:", "partial"),
        ('Its note reads "MISSING: a seal" [a].', "completed"),
        ("The log says:\nMISSING: a seal\nand no more [a].", "completed"),
    ],
)
def test_what_an_answer_lacks_may_stand_in_its_last_line(shop, said, status):
    shop.open(plan=[stage(order("a")), reply(said)], replan=plan())

    run = shop.run(goal=GOAL)

    assert (run.status, "MISSING" in run.answer) == (status, status == "completed")


@pytest.mark.parametrize(
    ("failing", "mended", "is_held"),
    [
        (track("t", "${a.rows[0].courier}"), track("t", "${a.courier}"), True),
        (track("t", "${a.carrier}"), track("t", "${a.courier}"), False),
        (refund("t", "${a.bill.total}"), refund("t", "${a.total}"), True),
        (refund("t", "${a.price}"), refund("t", "${a.total}"), False),
    ],
)
def test_a_repair_is_held_to_its_tool_where_the_result_has_the_field(
    shop, failing, mended, is_held
):
    shop.open(repair=plan(mended))

    run = shop.run(order("a"), failing, goal=GOAL, thread_id="kept", approve="none")

    [asked] = [call for call in shop.agent.model_calls(run.id) if call.purpose == "repair"]
    assert repr(failing["tool"]) in str(asked.reply_schema)
    assert ("'get_order'" not in str(asked.reply_schema), run.status) == (is_held, "completed")


def test_the_planners_answer_does_not_make_a_failed_write_good(shop):
    failing = refund("r", "${a.totl}")
    shop.open(
        plan=[stage(order("a"), failing), reply("Paid.")],
        repair=plan(),
        replan=stage(order("b", "2")),
    )

    run = shop.run(goal=GOAL, approve="none")

    assert (run.status, "Paid" in run.answer, "1 failed" in run.answer) == ("partial", False, True)


def test_a_plan_that_is_only_written_is_asked_for_whole(shop):
    shop.open(plan=plan(order("a"))).agent.plan(GOAL)

    assert '"more"' not in shop.prompt("plan")


async def test_a_low_limit_on_a_plans_steps_is_in_its_schema():
    schemas = []

    class Watched(StrictModel):
        async def complete(self, request, on_text=None):
            schemas.append(request.schema.schema["properties"]["steps"])
            return await super().complete(request, on_text)

    for limits in ({"max_plan_steps": 1}, {}):
        await ready("plan_execute", Watched(plan=reply("Hello.")), [], limits=limits).go()

    assert [schema.get("maxItems") for schema in schemas] == [1, None]


def test_a_repair_is_asked_for_few_steps_and_may_have_more(shop):
    helpers = [echo(f"e{number}", number) for number in range(4)]
    shop.open(plan=plan(order("o", "9")), repair=plan(*helpers, order("o")))

    run = shop.run(goal=GOAL, thread_id="kept")

    [asked] = [call for call in shop.agent.model_calls(run.id) if call.purpose == "repair"]
    assert asked.reply_schema["schema"]["properties"]["steps"]["maxItems"] == 3
    assert (run.status, shop.called("echo")) == ("completed", [0, 1, 2, 3])


@pytest.mark.parametrize("most", [1, 2])
def test_a_planner_is_told_of_depends_on_only_if_it_may_give_several_steps(shop, most):
    shop.open(plan=reply("Hello."))

    run = shop.run(goal=GOAL, thread_id="kept", limits={"max_plan_steps": most})

    [asked] = shop.agent.model_calls(run.id)
    told = ["depends_on" in text for text in (str(asked.reply_schema), shop.prompt("plan"))]
    assert told == [most > 1] * 2


def test_a_planner_that_is_held_to_one_step_is_shown_its_result(shop):
    shop.open(plan=[plan(order("a")), plan(track("b", "${a.courier}")), reply("In Lyon.")])

    run = shop.run(goal=GOAL, limits={"max_plan_steps": 1})

    assert (run.status, run.answer, shop.purposes()) == ("completed", "In Lyon.", ["plan"] * 3)


@pytest.mark.parametrize("written", ["${s1}", "${s1.courier}"])
def test_a_reference_in_a_planners_depends_on_names_its_step(shop, written):
    shop.open(plan=plan(order("s1"), order("s2", "2") | {"depends_on": [written]}))

    run = shop.run(goal=GOAL)

    assert (run.status, run.plan.steps[1].depends_on) == ("completed", ["s1"])


def test_a_wait_that_names_more_than_a_reference_is_sent_back(shop):
    muddled = plan(order("s1"), order("s2", "2"), refund("r") | {"depends_on": ["${s1}, s2"]})
    shop.open(plan=[muddled, plan(order("s1"))])

    assert (shop.run(goal=GOAL, approve="none").status, shop.called("refund")) == ("completed", [])


def test_a_step_that_lists_itself_is_told_what_to_take_out(shop):
    shop.open(plan=[plan(order("s1") | {"depends_on": ["s1"]}), plan(order("s1"))])

    assert shop.run(goal=GOAL).status == "completed"
    assert "Take s1 out of that list." in shop.model.calls[1].prompt


def test_a_path_whose_marks_were_forgotten_is_a_reference_unless_it_may_be_text(shop):
    steps = order("s1"), order("report"), echo("e", ["s1.courier", "s7.courier", "report.id", "s1"])

    run = shop.open(plan=plan(*steps)).run(goal=GOAL)

    assert run.steps["e"].output == ["kestrel", "s7.courier", "report.id", "s1"]
