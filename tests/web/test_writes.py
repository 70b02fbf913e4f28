"""What the console says of a run's writes, and of a run that hands its goal back."""

import asyncio
import re

import pytest
from playwright.sync_api import expect

from planfold import ToolError, tool
from planfold_graphs.contract.events import RunRestored, RunStarted
from tests.support.model_server import Call, Reply
from tests.support.refunds import REPEATING, STANDING_IN, TOOLS, each_of, handing_back, paid
from tests.web.driving import (
    call,
    evaluate,
    expect_run,
    expect_step,
    gate,
    plan,
    press,
    region,
    step,
    watch,
)

PAIRS = """async (events) => {
  const { Run } = await import("/console/js/run/fold.js");
  const run = new Run("");
  for (const event of events) run.apply({ step_id: "a", tool: "look", ...event });
  return run.step("a").calls.map(({ args, result }) => [args, result?.output]);
}"""


def rows(page):
    return region(page, "Writes").locator(".write-row")


def fetches(page, path):
    return sum(request.url.endswith(path) for request in page.requests)


def test_the_table_follows_the_run_and_shows_an_edit_and_a_failure(page, serve):
    hold, opened = gate()
    steps = [
        call("a", "repay", order=1, amount=50, why="<i>late</i>"),
        call("wait", "hold") | {"depends_on": ["a"]},
        call("b", "repay", order=2, amount=500) | {"depends_on": ["wait"]},
    ]
    watch(page, serve(tools=[TOOLS, hold]), plan=plan(*steps))
    expect(rows(page).get_by_role("cell").first).to_have_text("pending")
    press(page, "Edit")
    page.get_by_label("amount").fill("30")
    press(page, "Approve as edited")

    args = 'order: 1, amount: 30, why: "<i>late</i>"edited fromamount: 50'
    expect(rows(page).get_by_role("cell")).to_have_text(["made", "a", "repay", args, "Repaid 30."])
    expect_run(page, "running")
    opened.set()
    press(page, "Approve")
    expect_run(page, "partial")
    expect(region(page, "Writes")).to_contain_text("1 made, 1 failed")
    expect(rows(page).last).to_contain_text("That is over <b>100</b>.")


def test_a_long_run_is_fetched_seldom_and_no_write_that_failed_is_hidden(page, serve):
    hold, opened = gate()
    steps = plan(*each_of(range(150))["steps"], call("wait", "hold"))
    path = watch(page, serve(tools=[TOOLS, hold]), plan=steps, approve="none")
    expect(region(page, "Writes")).to_contain_text("149 made, 1 failed")
    expect(rows(page)).to_have_count(4)
    expect(rows(page).last).to_contain_text("The card has expired.")
    seconds = page.evaluate("performance.now()") / 1000
    assert 1 <= fetches(page, path) <= 1 + seconds

    opened.set()
    expect_run(page, "partial")
    press(page, "Show all 150 writes")
    expect(rows(page)).to_have_count(150)


def test_an_argument_that_the_last_event_cut_is_loaded_whole(page, serve):
    api = serve(tools=[TOOLS])
    long = call("a", "repay", order=1, why=f"{'a ' * 6000}the small print{' z' * 3000}")
    path = watch(page, api, plan=plan(long), approve="none")
    expect_run(page, "completed")
    rows(page).locator("summary").click()
    expect(rows(page)).not_to_contain_text("the small print")
    before = fetches(page, path)

    press(rows(page), "This is cut. Load the whole")

    expect(rows(page)).to_contain_text("the small print")
    assert fetches(page, path) == before + 1


def test_a_card_shows_the_write_that_it_may_repeat(page, serve, model):
    model.script.update(REPEATING)
    watch(page, serve(model, [TOOLS]), goal="Repay order 1.", approve="none")

    card = page.get_by_role("form", name="Write this again?")
    expect(card).to_contain_text("delayed")
    expect(region(card, "It may repeat this write")).to_contain_text(
        "maderepaypayorder: 1Repaid 5."
    )
    assert paid() == ["1 5"]


def test_a_card_shows_the_write_that_it_stands_in_for(page, serve, model):
    model.script.update(STANDING_IN)
    watch(page, serve(model, [TOOLS]), goal="Repay order 123.")
    press(page, "Approve")

    expect(region(page, "It would take the place of this write")).to_contain_text("has expired")
    press(page, "Approve")
    expect_run(page, "completed")
    expect_step(page, "pay", "completed")
    expect(rows(page).locator(".pill")).to_have_text(["failed", "made"])


def test_calls_of_one_tool_that_end_out_of_order_keep_their_own_results(page, serve, model):
    ended = []

    @tool
    async def look(n: int) -> str:
        """Look."""
        while len(ended) < 5 - n:
            await asyncio.sleep(0.01)
        ended.append(n)
        if n == 1:
            raise ToolError("lost 1")
        return f"found {n}"

    model.script.update(agent=[Reply(calls=[Call("look", {"n": n}) for n in range(6)]), "All."])
    watch(page, serve(model, [look]), plan=plan({"id": "a", "kind": "agent", "goal": "Look."}))
    expect_run(page, "completed")
    step(page, "a").click()

    assert ended == [5, 4, 3, 2, 1, 0]
    expect(region(page, "Tool calls").locator("details")).to_contain_text(
        [re.compile(f"n: {n}.*(found|lost) {n}") for n in range(6)]
    )
    bars = page.locator(".bar.tool").evaluate_all("all => all.map((bar) => bar.dataset.status)")
    assert bars == ["completed", "failed", *["completed"] * 4]


def test_a_call_that_was_stored_without_an_id_still_gets_its_result(page, serve):
    events = [
        {"type": "tool.called", "args": "old"},
        {"type": "tool.returned", "output": "of old"},
        {"type": "tool.called", "args": "cut off"},
        {"type": "tool.called", "args": "cut off", "call_id": "c", "attempt": 2},
        {"type": "tool.returned", "output": "of cut off", "call_id": "c"},
    ]

    assert evaluate(page, serve(), PAIRS, events) == [["old", "of old"], ["cut off", "of cut off"]]


def test_the_activity_tells_of_a_restored_backup(page, serve):
    events = [RunStarted(seq=1, goal="Repay.", strategy="plan_execute"), RunRestored(seq=2)]
    stream = "".join(f"data: {event.model_dump_json()}\n\n" for event in events)
    page.route("**/events", lambda route: route.fulfill(body=stream))
    page.goto(f"{serve().url}/#/runs/run_1")

    expect(region(page, "Activity")).to_contain_text("Restored from a backup")


@pytest.mark.parametrize("reason", ["declined", "needs_input"])
def test_a_run_that_hands_its_goal_back_is_called_that_and_not_failed(page, serve, model, reason):
    name = reason.replace("_", " ")
    model.script.update(handing_back(reason))
    api = serve(model, [TOOLS])
    watch(page, api, goal="Repay.")
    expect_run(page, name)
    expect_step(page, "clerk", name)
    expect(region(page, "Activity")).to_contain_text(name.capitalize())
    expect(page.locator('[data-status="failed"], [data-status="partial"]')).to_have_count(0)
    step(page, "clerk").click()
    expect(region(page, "What it said")).to_contain_text("Not without")

    page.keyboard.press("n")
    expect(page.get_by_label("Goal", exact=True)).to_be_visible()
    expect(page.get_by_role("list", name="History")).to_contain_text(name)
