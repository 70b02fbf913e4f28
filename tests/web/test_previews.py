"""What the console shows of a preview is what its button makes."""

import pytest
from playwright.sync_api import expect

from tests.support.model_server import prompt_of
from tests.web.desk import MARKUP, done, dues
from tests.web.driving import call, expect_run, expect_step, plan, press, region, step, watch

DESK = ["tests.web.desk"]
# More than a double holds exactly.
ACCOUNT = 9007199254740993
ASK = {"tool": "pay", "when": "${args.amount} > 90", "then": "ask", "reason": "That is a lot."}
PAY = call("pay", "pay", account_id="${item.id}", amount="${item.due}")
PAY_ALL = [
    call("list", "overdue"),
    {"id": "all", "kind": "loop", "over": "${list}", "steps": [PAY]},
]
TELL = [call("mail", "inbox"), call("tell", "tell", to="${mail}")]


@pytest.fixture(autouse=True)
def empty_desk():
    dues.clear()
    done.clear()


def test_a_preview_is_sorted_searched_struck_and_edited_and_goes_stale(page, serve):
    dues.update(dict.fromkeys(range(1, 52), 0.1) | {ACCOUNT: 100})
    watch(page, serve(tools=DESK, rules=[ASK]), plan=plan(*PAY_ALL, *TELL), approve="preview")
    table, preview = region(page, "Writes of pay"), region(page, "Make these writes?")
    rows, total = table.locator("tbody"), table.locator("tfoot td")
    expect(rows).to_have_count(50)
    expect(total).to_have_text(["52 of 52", "", "105.1", "Total of the 52 writes to make"])
    expect(region(page, "Writes of tell").locator(".untrusted")).to_have_text(MARKUP)
    press(preview, "1 asked by a rule")
    expect(rows).to_contain_text([f"{ACCOUNT}100Pay <b>100"])
    expect(rows).to_contain_text(["That is a lot."])
    press(preview, "1 asked by a rule")

    press(table, "amount")
    press(table, "amount")
    expect(rows.first).to_contain_text(str(ACCOUNT))
    press(table, "Edit all[51].pay")
    page.get_by_role("dialog").get_by_label("amount").fill("20.25")
    press(page, "Keep the edit")
    expect(rows.first).to_contain_text("20.25edited from 100")
    expect(rows.first).not_to_contain_text("Pay <b>")
    page.get_by_label("Make all[51].pay").press("ArrowDown")
    expect(page.get_by_label("Make all[0].pay")).to_be_focused()
    page.keyboard.press("Space")
    page.get_by_label("Search the writes").fill("onerror")
    page.keyboard.press("Enter")
    press(preview, "Strike the 1 found")
    expect(preview).to_contain_text("That includes 51 that the search hides.")
    expect(total.nth(2)).to_have_text("25.25")

    dues[2] = 7
    del dues[3]
    press(preview, "Approve 51 writes")
    expect(region(page, "What changed")).to_contain_text('"amount": 0.1}+ {"account_id": 2')
    expect(region(page, "What changed")).to_contain_text("all[2].pay pay is gone")
    expect(rows.first).to_contain_text("7changed from 0.1")
    expect(total.nth(2)).to_have_text("32.05")
    assert done == []
    press(page, "Plan")
    expect(page.locator(".pip")).to_have_count(51)
    expect(page.locator('.pip[data-status="waiting"]')).to_have_count(51)
    press(page, "Preview")

    press(preview, "Approve 50 writes")
    expect_run(page, "partial")
    assert sorted(done) == [(2, 7), *((n, 0.1) for n in range(4, 52)), (ACCOUNT, 20.25)]
    expect(region(page, "Writes")).to_contain_text("2 rejected")
    expect(page.locator('main [data-status="running"], .pip[data-status="waiting"]')).to_have_count(
        0
    )


def test_a_preview_and_a_call_are_sent_back_and_a_plan_shows_its_flows(page, serve, model):
    deny = {"tool": "pay", "when": "${args.amount} > 200", "then": "deny", "reason": "Too much."}
    both = [call("a", "pay", account_id=1, amount=95), *TELL]
    model.script.update(plan=[plan(*both), plan(both[0] | {"id": "b"})], answer="Done.")
    api = serve(model, DESK, rules=[deny, ASK])
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(api.url)
    press(page, "Write a plan")
    page.get_by_label("The plan as JSON").fill(str(plan(*TELL)).replace("'", '"'))
    expect(page.get_by_role("dialog")).to_contain_text("What mail returns reaches to of tell.")
    press(page, "Cancel")

    page.get_by_label("Goal", exact=True).fill("Pay")
    page.get_by_label("Approval").select_option("preview")
    press(page, "Run")
    expect(page.get_by_role("button", name="Approve 2 writes")).to_be_in_viewport(ratio=1)
    assert page.locator("main").evaluate("main => main.scrollWidth") == 360
    press(page, "Ask for changes")
    page.get_by_label("What should change?").fill("Tell nobody")
    press(page, "Send to the planner")
    expect(page.get_by_role("button", name="Approve 1 write", exact=True)).to_be_visible()
    assert "Tell nobody" in prompt_of(model.asked("plan")[1])
    press(page, "Reject all")
    press(page, "Confirm rejection")
    expect(region(page, "Writes")).to_contain_text("2 withdrawn, 1 rejected")

    model.script.update(plan=plan(call("c", "pay", account_id=2, amount=500)))
    watch(page, api, goal="Pay", plan=plan(*both), approve="none")
    cards = page.get_by_role("form", name="Allow this write?")
    expect(cards).to_contain_text(["Pay <b>95", "Outsiders may have chosen: to."])
    expect(cards.first).to_contain_text("That is a lot.")
    press(cards.first, "Ask for changes")
    page.get_by_label("What should change?").fill("The other one")
    press(page, "Send to the planner")
    expect(region(page, "Writes")).to_contain_text("2 withdrawn, 1 denied")
    expect_step(page, "c", "failed")
    expect(step(page, "c")).to_contain_text("Too much.")
    assert done == []
