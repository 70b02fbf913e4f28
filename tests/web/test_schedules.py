from playwright.sync_api import expect

from tests.web.driving import ORDER, call, expect_run, plan, press, region


def test_a_schedule_is_made_followed_to_its_run_and_deleted(page, serve):
    api = serve()
    steps = plan(call("order", "get_order", order_id="${params.order}"))
    api.put("/v1/recipes/where", json={"plan": steps})
    page.goto(api.url)
    page.get_by_role("link", name="Schedules").click()
    press(page, "New schedule")
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    for text in ("often", "* 25 * * * *", "Asia/Tokyo"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.get_by_label("What to run").select_option("Recipe where")
    page.get_by_role("textbox", name="order", exact=True).fill("4471")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("bad hour")
    page.get_by_label("When").fill("* * * * * *")
    page.keyboard.press("Enter")

    expect(region(page, "often")).to_contain_text("Every second")
    expect(region(page, "often")).to_contain_text("GMT+9")
    region(page, "often").get_by_role("definition").get_by_role("link").click()
    expect_run(page, "completed")
    expect(page.get_by_role("heading", level=1)).to_have_text("Schedule often")

    page.go_back()
    press(page, "Delete often")
    press(page, "Delete")
    expect(page.get_by_text("None yet.")).to_be_visible()
    assert api.get("/v1/schedules").json() == {"schedules": []}


def test_an_edit_keeps_the_fields_that_have_no_control(page, serve):
    api = serve()
    api.put("/v1/recipes/where", json={"plan": plan(ORDER), "params": {"order": "4471"}})
    more = {"approve": "none", "metadata": {"id": 2**60 + 1}, "limits": {"max_seconds": 9}}
    requests = {
        "ready": {"plan": plan(ORDER), "params": {"a": 1}, **more},
        "saved": {"recipe": "where", "params": {"order": "4472"}, **more},
        "usual": {"recipe": "where"},
    }
    for name, request in requests.items():
        api.put(f"/v1/schedules/{name}", json={"cron": "0 9 1 1 *", "request": request})
    before = api.get("/v1/schedules").json()["schedules"]
    page.goto(f"{api.url}/#/schedules")

    for name in requests:
        press(page, f"Edit {name}")
        expect(page.get_by_role("option", name="Recipe where")).to_be_attached()
        page.get_by_label("When").fill("0 8 1 1 *")
        press(page, "Save")
        expect(region(page, name)).to_contain_text("At 08:00")

    after = api.get("/v1/schedules").json()["schedules"]
    assert [one["request"] for one in after] == [one["request"] for one in before]
    assert len(after) == 3
    expect(region(page, "saved")).to_contain_text("Never ask")
    region(page, "saved").get_by_role("link", name="where").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("where")
