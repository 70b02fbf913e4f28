"""A recipe does again what worked in a run, however the run came to it."""

import asyncio

import pytest

from planfold import ToolError, tool
from planfold.testing import ScriptedModel
from planfold_graphs.errors import RequestError
from planfold_graphs.plan.references import needs
from planfold_graphs.recipes.distilling import steps_that_worked
from planfold_graphs.recipes.parameters import with_parameters
from tests.strategies.harness import ride
from tests.support.shop import call, plan


class Shop:
    def __init__(self):
        self.writes = []

        @tool
        async def order(id: str) -> dict:
            return {"code": f"KE-{id}", "total": 10 * int(id), "state": "late"}

        @tool
        async def track(parcel: str, mode: str = "") -> str:
            return f"{parcel} is here"

        @tool
        async def broken(x: str = "") -> str:
            raise ToolError("It is broken.")

        @tool(writes=True)
        async def write(what: str, amount: float = 0, turns: int = 0) -> str:
            for _ in range(turns):  # so that a write that does not wait for it comes first
                await asyncio.sleep(0.001)
            self.writes.append((what, amount))
            return "done"

        self.tools = [order, track, broken, write]

    async def run(self, approve="none", **script):
        model = ScriptedModel(**{"answer": "Done.", "repair": plan(), **script})
        return await ride("plan_execute", model, self.tools, approve=approve, judge="rules")

    def recipe(self, done, **params):
        tools = done.context.config.tools
        steps = steps_that_worked(done.run, done.context.journal.entries, tools, params.values())
        return with_parameters(steps, params, {}, tools)[0]

    async def again(self, steps, **params):
        self.writes.clear()
        fields = {"goal": None, "plan": steps, "params": params, "approve": "none"}
        run = (await ride("plan_execute", ScriptedModel(), self.tools, **fields)).run
        assert run.status == "completed", run.error
        return run.answer


@pytest.fixture
def shop():
    return Shop()


ORDER = call("o", "order", id="7")


def after(step, *ids):
    return {**step, "depends_on": [*ids]}


@pytest.mark.parametrize("way", ["repair", "replan"])
async def test_a_result_that_a_model_copied_becomes_a_reference(shop, way):
    mended = plan(call("t", "track", parcel="KE-7", mode="late"))
    done = await shop.run(plan=plan(ORDER, call("b", "broken", x="${o.code}")), **{way: mended})

    steps = shop.recipe(done, id="7")

    assert [step.tool for step in steps] == ["order", "track"]
    assert steps[1].args == {"parcel": "${o.code}", "mode": "late"}
    assert await shop.again(steps, id="8") == "KE-8 is here"


@pytest.mark.parametrize("way", ["repair", "replan"])
async def test_later_writes_keep_their_order(shop, way):
    first = plan(call("w", "write", what="first", turns=30), after(call("b", "broken"), "w"))
    mended = plan(call("x", "write", what="second", turns=10), call("y", "write", what="third"))
    mended["steps"][1]["depends_on"] = ["x"] if way == "replan" else []
    done = await shop.run(plan=first, **{way: mended})

    await shop.again(shop.recipe(done))

    assert [what for what, _ in shop.writes] == ["first", "second", "third"]


async def test_reads_of_a_replan_stay_parallel(shop):
    done = await shop.run(
        plan=plan(ORDER, call("b", "broken")), replan=plan(call("t", "track", parcel="x"))
    )

    assert [needs(step) for step in shop.recipe(done)] == [[], []]


async def test_a_write_that_a_replan_restated_is_made_once(shop):
    done = await shop.run(
        plan=plan(call("w", "write", what="pay"), after(call("b", "broken"), "w")),
        replan=plan(call("w2", "write", what="pay"), call("t", "track", parcel="${w2}")),
    )
    assert shop.writes == [("pay", 0)]

    assert await shop.again(shop.recipe(done)) == "done is here"
    assert shop.writes == [("pay", 0)]


async def test_an_edited_write_has_the_persons_value_and_keeps_its_references(shop):
    pay = call("w", "write", what="${o.code}", amount="${o.total}")
    waiting = await shop.run("writes", plan=plan(ORDER, pay))
    done = await waiting.decide("edit", {"what": "KE-7", "amount": 15})

    await shop.again(shop.recipe(done, id="7"), id="8")

    assert shop.writes == [("KE-8", 15)]


async def test_an_edited_plan_is_the_one_that_is_saved(shop):
    waiting = await shop.run("plan", plan=plan(ORDER, call("w", "write", what="a")))
    done = await waiting.decide("edit", plan(ORDER, call("w", "write", what="b")))

    steps = shop.recipe(done)

    assert [(step.args, needs(step)) for step in steps] == [({"id": "7"}, []), ({"what": "b"}, [])]


def branches(*then):
    small = call("s", "write", what="small")
    return {"id": "c", "kind": "condition", "if": "${o.total} > 50", "then": then, "else": [small]}


async def test_a_branch_that_was_not_taken_is_kept(shop):
    done = await shop.run(plan=plan(ORDER, branches(call("l", "write", what="large"))))

    await shop.again(shop.recipe(done, id="7"), id="2")

    assert shop.writes == [("small", 0)]


@pytest.mark.parametrize("replan", [plan(), plan(call("t", "track", parcel="x"))])
async def test_a_write_from_a_condition_that_failed_keeps_the_condition(shop, replan):
    failing = branches(call("l", "write", what="large"), after(call("b", "broken"), "l"))
    steps = shop.recipe(await shop.run(plan=plan(ORDER, failing), replan=replan), id="7")

    await shop.again(steps, id="9")
    assert shop.writes == [("large", 0)]
    await shop.again(steps, id="2")
    assert shop.writes == []


def each(step):
    return plan({"id": "each", "kind": "loop", "over": ["1", "2"], "steps": [step]})


async def test_a_loop_stays_a_loop_with_the_repair_that_every_iteration_needed(shop):
    repair = plan(call("o", "order", id="${item}"), call("t", "track", parcel="${o.code}"))
    done = await shop.run(plan=each(call("b", "broken", x="${item}")), repair=repair)

    steps = shop.recipe(done, ids=["1", "2"])

    assert await shop.again(steps, ids=["5"]) == ["KE-5 is here"]


async def test_a_loop_whose_repairs_differ_is_refused(shop):
    def repair(asked):
        return plan(call("t", "track", parcel=asked.step_id))

    done = await shop.run(plan=each(call("b", "broken", x="${item}")), repair=repair)

    with pytest.raises(RequestError, match="b of the loop each failed every time"):
        shop.recipe(done)


async def test_a_run_in_which_nothing_worked_is_refused(shop):
    done = await shop.run(plan=plan(call("b", "broken")), replan=plan())

    with pytest.raises(RequestError, match="nothing to save"):
        shop.recipe(done)


LOOP = {
    "id": "all",
    "kind": "loop",
    "over": ["a", "b"],
    "steps": [call("w", "write", what="${item}")],
}


@pytest.mark.parametrize(
    ("decision", "value", "reason"),
    [("edit", {"what": "c"}, "edited the write of all.1..w"), ("reject", None, "all made writes")],
)
async def test_a_loop_that_a_person_changed_is_refused_with_the_reason(
    shop, decision, value, reason
):
    done = await (await shop.run("writes", plan=plan(ORDER, LOOP))).decide("approve")
    done = await done.decide(decision, value)

    with pytest.raises(RequestError, match=reason):
        shop.recipe(done)


async def test_a_write_that_a_replan_took_over_from_a_failed_loop_stays_in_the_recipe(shop):
    failing = {**LOOP, "over": ["a"], "steps": [*LOOP["steps"], call("b", "broken")]}
    done = await shop.run(plan=plan(failing), replan=plan(call("w2", "write", what="a"), ORDER))

    await shop.again(shop.recipe(done))

    assert shop.writes == [("a", 0)]


async def test_a_write_that_a_replan_restated_as_first_proposed_is_saved_once_as_edited(shop):
    write = call("w", "write", what="pay", amount=50)
    steps = plan(write, after(call("b", "broken"), "w"))
    done = await shop.run("writes", plan=steps, replan=plan({**write, "id": "w2"}, ORDER))
    done = await done.decide("edit", {"what": "pay", "amount": 30})

    await shop.again(shop.recipe(done))

    assert shop.writes == [("pay", 30)]


async def test_a_write_that_a_later_loop_restated_is_not_saved_twice(shop):
    steps = plan(call("first", "write", what="a"), after(call("b", "broken"), "first"))
    done = await shop.run(plan=steps, replan=plan(LOOP))

    with pytest.raises(RequestError, match="would make it twice"):
        shop.recipe(done)
