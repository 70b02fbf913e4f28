import json

import pytest
from playwright.sync_api import expect

from planfold import tool
from tests.support.model_server import prompt_of
from tests.web.driving import (
    ORDER,
    PARCEL,
    call,
    expect_run,
    expect_step,
    plan,
    press,
    region,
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

    # The second half of a double click falls on the request that took the first one's place.
    approve = request_of(page, "a").get_by_role("button", name="Approve")
    approve.hover()
    page.mouse.down()
    page.mouse.up()
    expect_step(page, "a", "completed")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    press(request_of(page, "b"), "Edit")
    for amount, complaint in (("lots", "amount must be JSON"), ('"lots"', "number")):
        page.get_by_label("amount").fill(amount)
        press(page, "Approve as edited")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    page.get_by_label("amount").fill("2.5")
    press(page, "Approve as edited")
    expect_step(page, "b", "completed")

    press(page, "Reject")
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
    press(page, "Approve")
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
    press(dialog, "Run the edited plan")
    expect_run(page, "completed")
    expect(step(page, "parcel")).to_contain_text("Rotterdam")
    expect(step(page, "sum")).to_contain_text("60")
    expect(step(page, "order").locator(".tag")).to_have_text("changed")
