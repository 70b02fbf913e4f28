"""Many requests, on a run's page and across runs."""

from playwright.sync_api import expect

from tests.support.refunds import TOOLS, each_of, paid
from tests.support.service import until
from tests.web.driving import call, expect_run, gate, plan, press, region, start, watch

PLACES = "cards => cards.map((card) => [card.offsetTop, card.offsetHeight])"


def orders_paid():
    return sorted(int(line.split()[0]) for line in paid())


def test_thirty_requests_are_decided_in_any_order_and_many_at_once(page, serve):
    page.set_viewport_size({"width": 900, "height": 1500})
    watch(page, serve(tools=[TOOLS]), plan=each_of(range(7000, 7030)))
    expect_run(page, "waiting")
    cards, bar = page.locator(".decision"), region(page, "Several at once")
    expect(cards).to_have_count(30)
    expect(cards.first).to_contain_text('by default {"amount": 5, "why": "late"}')
    places = cards.evaluate_all(PLACES)

    # Aimed before the first click, so each lands only if no card moves.
    for box in [cards.nth(n).locator(".primary").bounding_box() for n in (5, 0, 1, 2, 3, 4)]:
        page.mouse.click(box["x"] + 20, box["y"] + 10)
    expect(region(page, "Writes")).to_contain_text("6 made, 24 pending")
    assert orders_paid() == list(range(7000, 7006))
    assert cards.evaluate_all(PLACES) == places

    cards.last.get_by_label("Select").check()
    bar.get_by_label("Find a request").fill("701")
    expect(cards).to_have_count(10)
    bar.get_by_label("Select all").check()
    press(bar, "Reject 10")
    press(page, "Confirm rejection")
    expect(region(page, "Writes")).to_contain_text("10 rejected")
    bar.get_by_label("Find a request").fill("")
    cards.nth(6).get_by_label("Select").check()
    press(bar, "Approve 2")
    expect(region(page, "Writes")).to_contain_text("8 made")
    assert orders_paid() == [*range(7000, 7007), 7029]

    expect(page.locator(".jump")).to_have_text(["12 waiting", "10 rejected"])
    press(page, "Cancel run")
    expect_run(page, "cancelled")
    expect(region(page, "Writes").locator(".write-row")).to_have_count(30)
    page.get_by_label("Find a write").fill("7013 ")
    expect(region(page, "Writes").locator(".write-row")).to_contain_text(["rejected"])
    expect(region(page, "Writes")).to_contain_text("1 found")
    page.get_by_label("Find a step").fill("7013")
    page.keyboard.press("Enter")
    expect(region(page, "Details of each[13].pay").locator(".pill")).to_have_text("rejected")


def test_one_page_has_the_requests_of_all_runs_and_decides_what_was_selected(page, serve):
    hold, opened = gate()
    api = serve(tools=[TOOLS, hold, "tests.web.desk"])
    start(api, plan=plan({"id": "who", "kind": "ask", "question": "Which order?"}))
    start(api, plan=plan(call("a", "repay", order=1)), approve="plan")
    start(api, plan=plan(call("a", "repay", order=2)), approve="preview")
    gone = start(api, plan=plan(call("a", "repay", order=3)))
    api.post("/v1/runs", json={"plan": plan(call("a", "repay", order=4), call("wait", "hold"))})
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(api.url)
    page.locator("h1").wait_for()
    page.keyboard.press("w")
    cards, bar = page.locator(".decision"), region(page, "Several at once")
    wanted = ["Which order?", '"order": 1', "Approve 1 write", '"order": 3', '"order": 4']
    expect(cards).to_contain_text(wanted)
    assert page.locator("main").evaluate("main => main.scrollWidth") == 360
    expect(cards.nth(2)).to_contain_text("5 by default")
    bar.get_by_label("Select all").press("Space")

    api.post(f"/v1/runs/{gone['id']}/cancel")
    start(api, plan=plan(call("mail", "inbox"), call("a", "tell", to="${mail}")), approve="plan")
    page.clock.fast_forward(10_000)
    expect(cards.last).to_contain_text("What mail returns reaches to of a.")
    expect(cards.nth(3)).to_contain_text("No longer open")
    expect(bar).to_contain_text("2 selected requests can only be approved or answered one by one.")
    press(bar, "Approve 2")
    expect(cards.get_by_role("status")).to_have_text(["Approved", "No longer open", "Approved"])

    opened.set()
    press(cards.nth(2), "Approve 1 write")
    page.get_by_label("Your answer").fill("The blue one")
    page.keyboard.press("Control+Enter")
    expect(cards.first).to_be_focused()
    until(lambda: len(paid()) == 3)
    page.clock.fast_forward(10_000)
    expect(page).to_have_title("Needs you: 1 request · planfold")
    assert orders_paid() == [1, 2, 4]
