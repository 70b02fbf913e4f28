import json

import pytest
from playwright.sync_api import expect

from planfold import tool
from tests.support.model_server import HttpError, prompt_of
from tests.web.driving import (
    ORDER,
    PARCEL,
    call,
    expect_run,
    expect_step,
    plan,
    press,
    region,
    sent,
    step,
    watch,
)

# More than a double holds exactly.
ACCOUNT = 9007199254740993


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(writes=True)
    def pay(account: int, amount: float, note: str = "") -> str:
        """Pay."""
        paid.append((account, amount))
        if note == "crash":
            raise ConnectionError("The bank hung up.")
        return "paid"

    return pay


def payment(step_id, amount, **args):
    return call(step_id, "pay", account=ACCOUNT, amount=amount, **args)


def request_of(page, path):
    return page.locator(".decision", has=page.get_by_role("link", name=path, exact=True))


def test_writes_are_approved_edited_and_rejected_one_by_one(page, serve, pay, paid):
    steps = plan(payment("a", 1), payment("b", 2), payment("c", 3))
    watch(page, serve(tools=[pay]), plan=steps)
    expect_run(page, "waiting")
    expect(page).to_have_title("Needs you: A ready plan · planfold")
    expect(request_of(page, "a")).to_contain_text(str(ACCOUNT))
    assert paid == []

    request_of(page, "a").get_by_role("button", name="Edit").press("Control+Enter")
    expect(page.get_by_role("alert")).to_have_text("Nothing was sent. Choose one of the buttons.")
    press(request_of(page, "a"), "Approve")
    expect_step(page, "a", "completed")

    press(request_of(page, "b"), "Edit")
    for amount, complaint in (("7,50", "no comma, such as 7.50"), ('"lots"', "lots")):
        page.get_by_label("amount").fill(amount)
        press(page, "Approve as edited")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    page.get_by_label("amount").fill("2.5")
    press(page, "Approve as edited")
    expect_step(page, "b", "completed")

    press(request_of(page, "c"), "Reject")
    page.get_by_label("Reason").fill("Paid already")
    press(page, "Confirm rejection")
    expect_run(page, "partial")
    expect(region(page, "Answer")).to_contain_text("Paid already")
    assert paid == [(ACCOUNT, 1), (ACCOUNT, 2.5)]


def test_a_long_write_is_shown_whole_and_an_unknown_outcome_is_settled(page, serve, pay, paid):
    long = payment("long", 1, note=f"{'a ' * 20_000}the small print{' z' * 20_000}")
    watch(page, serve(tools=[pay]), plan=plan(long, payment("lost", 2, note="crash")))
    expect(request_of(page, "long")).to_contain_text("the small print")
    press(request_of(page, "long"), "Approve")
    expect_step(page, "long", "completed")
    press(request_of(page, "lost"), "Approve")
    expect(page.get_by_role("form", name="Did this take effect?")).to_contain_text("hung up")
    press(page, "Give its result")
    page.get_by_label("Your answer").fill('{"receipt": 7}')
    press(page, "Send")
    expect(region(page, "Answer").locator(".name")).to_have_text('"receipt":')
    assert paid == [(ACCOUNT, 1), (ACCOUNT, 2)]


def test_a_plan_is_sent_back_and_then_edited(page, serve, model):
    model.script.update(plan=[plan(ORDER), plan(ORDER, PARCEL)], answer="It is in Rotterdam.")
    page.goto(serve(model).url)
    page.get_by_label("Goal", exact=True).fill("Where is my order?")
    page.get_by_label("Approval").select_option("plan")
    press(page, "Run")
    press(page, "Ask for changes")
    page.get_by_label("What should change?").fill("Track it too")
    press(page, "Send to the planner")
    expect_step(page, "parcel", "pending")
    assert "Track it too" in prompt_of(model.asked("plan")[1])

    press(page, "Edit")
    dialog = page.get_by_role("dialog")
    source = dialog.get_by_label("The plan as JSON")
    expect(dialog.get_by_role("status")).to_contain_text("Valid: 2 steps")
    text = source.input_value()
    source.fill(text[:-1])
    expect(dialog.get_by_role("alert")).to_contain_text("not JSON")
    source.fill(text.replace('"track"', '"trak"'))
    expect(dialog.get_by_role("alert")).to_contain_text("trak")
    press(dialog, "Run the edited plan")
    expect(dialog.get_by_role("alert")).to_have_count(2)

    steps = json.loads(text.replace("4471", "4472"))["steps"]
    source.fill(json.dumps(plan(*steps, call("sum", "calculate", expression="${order.total}/2"))))
    expect(step(dialog, "sum")).to_be_visible()
    for is_asking in (True, False, True):
        page.keyboard.press("Escape")
        expect(dialog.get_by_text("Discard your edits?")).to_have_count(int(is_asking))
    press(dialog, "Keep editing")
    press(dialog, "Run the edited plan")
    expect_run(page, "completed")
    expect(step(page, "parcel")).to_contain_text("Rotterdam")
    expect(step(page, "sum")).to_contain_text("60")
    expect(step(page, "order").locator(".tag")).to_have_text("changed")


def send_back(page, feedback):
    press(page, "Ask for changes")
    page.get_by_label("What should change?").fill(feedback)
    press(page, "Send to the planner")


def test_the_plan_that_is_approved_is_the_one_that_is_drawn(page, serve, model, pay, paid):
    five, twelve, thirty = (plan(payment("p", n) | {"description": "Pay 5"}) for n in (5, 12, 30))
    model.script.update(plan=[five, twelve, HttpError(401), thirty], answer="Paid.")
    api = serve(model, [pay])
    path = watch(page, api, goal="Pay", approve="plan")
    send_back(page, "More than five")
    expect(page.get_by_role("form", name="Run version 2 of the plan?")).to_contain_text("12")

    send_back(page, "Twenty at least")
    kept = page.get_by_role("form", name="Run version 3 of the plan?")
    expect(kept).to_contain_text("could not make the changes")
    expect(kept).to_contain_text('"amount": 12')
    press(kept, "Ask for changes")
    press(page, "Earlier version")
    kept.get_by_label("What should change?").fill("Try again")
    press(kept, "Send to the planner")

    card = page.get_by_role("form", name="Run version 4 of the plan?")
    expect(card).to_contain_text('"amount": 30')
    expect(step(page, "p")).to_contain_text("amount: 30")
    last = prompt_of(model.asked("plan")[-1])
    assert "More than five" in last and "Twenty at least" in last
    for old in sent(page, "/resume"):
        stale = {"request_id": old["request_id"], "decision": "approve"}
        assert api.post(f"{path}/resume", json=stale).status_code == 409

    press(page, "Earlier version")
    expect(card).to_contain_text("The graph shows version 3.")
    expect(card.get_by_role("button")).to_have_text(["Show version 4"])
    press(card, "Show version 4")
    press(card, "Approve")
    expect_run(page, "completed")
    assert paid == [(ACCOUNT, 30)]


def test_a_double_click_does_not_approve_the_request_that_comes_next(page, serve, pay, paid):
    steps = [payment("a", 1), payment("b", 2)]
    watch(page, serve(tools=[pay]), plan=plan({"id": "all", "kind": "sequence", "steps": steps}))
    approve = page.get_by_role("button", name="Approve", exact=True)
    place = approve.bounding_box()
    approve.click()
    expect_step(page, "b", "waiting")
    assert approve.bounding_box() == place

    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    press(page, "Reject")
    press(page, "Confirm rejection")
    expect_run(page, "partial")
    assert paid == [(ACCOUNT, 1)]
