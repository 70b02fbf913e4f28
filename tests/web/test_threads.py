"""A conversation with a named agent, and what its models were sent."""

from playwright.sync_api import expect

from tests.support.model_server import Call, HttpError
from tests.web.desk import MARKUP
from tests.web.driving import ORDER, PARCEL, call, expect_run, plan, press, region, sent, watch

NAME = "mail/ann+1@example.com #7?&50%"
DESK = {"tools": ["get_order", "track", "refund"], "strategy": "plan_execute", "approve": "preview"}
REFUND = call("pay", "refund", order_id="${order.order_id}", amount=0.01)


def test_a_thread_is_started_decided_in_place_found_and_deleted(page, serve, model):
    model.script.update(
        plan=[plan(ORDER, PARCEL), plan(REFUND)], answer=["Found.", "Paid [parcel]."]
    )
    api = serve(model, agents={"desk": DESK})
    page.goto(f"{api.url}/#/threads")
    page.get_by_label("Find a thread").fill(NAME)
    page.keyboard.press("Enter")
    # Both would widen the agent.
    page.get_by_label("Approval").select_option("none")
    page.get_by_label("Strategy", exact=True).select_option("rewoo")
    page.get_by_label("Agent").select_option("desk")
    expect(page.get_by_label("Approval")).to_have_value("preview")
    page.get_by_label("Message").fill(MARKUP)
    press(page, "Send")
    turns = page.get_by_role("list", name="Conversation").locator("> li")
    expect(turns).to_contain_text([f"{MARKUP}AnswerFound.completed"])

    page.reload()
    page.get_by_label("Message").fill("Refund it")
    page.keyboard.press("Control+Enter")
    expect(page).to_have_title(f"Needs you: {NAME} · planfold")
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    press(turns.last, "Approve 1 write")
    expect(turns.last).to_contain_text("desk · writes: 1 made")
    same = {"agent": "desk", "thread_id": NAME, "options": {}, "limits": {}}
    assert sent(page, "/v1/runs") == [{"goal": MARKUP, **same}, {"goal": "Refund it", **same}]

    earlier = turns.last.get_by_role("link", name="parcel", exact=True).get_attribute("href")
    turns.last.get_by_role("link", name="See the run").click()
    region(page, "Answer").get_by_role("link", name="parcel").click()
    expect(region(page, "Output")).to_contain_text("Lyon")
    assert page.url.endswith(earlier)
    page.locator(".meters").get_by_role("link").click()
    expect(turns).to_have_count(2)

    api.post("/v1/runs/wait", json={"plan": plan(ORDER), "thread_id": "other"})
    page.get_by_role("link", name="Threads").click()
    threads = page.get_by_role("list", name="Threads").get_by_role("link")
    page.get_by_label("Find a thread").fill("refund")
    expect(threads).to_have_count(1)
    threads.click()
    press(page, "Delete the thread")
    press(page.get_by_role("dialog"), "Delete")
    expect(threads).to_contain_text(["other"])
    assert [run["thread_id"] for run in api.get("/v1/runs").json()["runs"]] == ["other"]


def test_a_model_call_shows_all_that_it_was_sent_with_the_shared_part_folded(page, serve, model):
    clerk = {"id": "clerk", "kind": "agent", "goal": MARKUP}
    looks = Call("get_order", {"order_id": "4471"})
    model.script.update(plan=[HttpError(503), plan(clerk)], agent=[looks, MARKUP], answer="Done.")
    watch(page, serve(model), goal="Look")
    expect_run(page, "completed")
    press(page, "Model calls")
    calls = region(page, "Model calls").locator("> details")
    expect(calls).to_contain_text(["1. plan", "2. plan", "3. step", "4. step", "5. answer"])

    for shown, body in zip(calls.all(), model.requests, strict=True):
        shown.locator("summary").press("Enter")
        expect(shown).to_contain_text("Came back")
        texts = shown.locator(".message").evaluate_all(
            "all => all.map(one => [...one.querySelectorAll('pre')].map(pre => pre.textContent))"
        )
        for pieces, message in zip(texts, body["messages"], strict=False):
            assert "".join(pieces) == (message.get("content") or '{"order_id": "4471"}')
        assert len(texts) >= len(body["messages"])
    expect(calls.first).to_contain_text("503")
    expect(calls.nth(3)).to_contain_text("2 messages as in call 3")
    expect(calls.nth(3).locator("pre:visible")).to_contain_text(["4471", "kettle", MARKUP])
