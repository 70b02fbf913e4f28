import re

from playwright.sync_api import expect

from tests.web.driving import (
    ORDER,
    PARCEL,
    call,
    expect_run,
    expect_step,
    plan,
    press,
    region,
    start,
    step,
    watch,
)

REFUND = call("pay", "refund", order_id="4468", amount=0.01)


def test_a_first_visit_with_no_model_says_how_to_get_one_and_runs_a_plan(page, serve):
    page.goto(serve().url)
    expect(page.get_by_role("main")).to_contain_text("planfold serve --model local")
    press(page, "Run a sample")
    expect(region(page, "Answer")).to_contain_text("93.24")


def test_the_history_is_filtered_and_paged_and_stays_true_past_its_first_page(page, serve, model):
    model.script.update(answer="Done.")
    api = serve(model)
    teapot, cups, _ = (
        start(api, goal=goal, plan=plan(REFUND))
        for goal in ("Refund the teapot", "Refund the cups", "Refund the tray")
    )
    for _ in range(49):
        api.post("/v1/runs", json={"plan": plan(call("time", "now"))})
    start(api, goal="Find the kettle", plan=plan(ORDER))
    page.clock.install()
    page.goto(api.url)
    runs = page.locator(".history a")
    expect(runs).to_have_count(50)
    press(page, "Older runs")
    expect(runs.last).to_contain_text("teapotwaiting")
    expect(page.locator(".place .tag")).to_have_text("3")

    api.post(f"/v1/runs/{teapot['id']}/cancel")
    api.delete(f"/v1/runs/{cups['id']}")
    page.clock.fast_forward(5000)
    expect(runs.last).to_contain_text("teapotcancelled")
    expect(runs).to_have_count(52)

    page.get_by_label("Filter by status").select_option("waiting")
    expect(runs).to_have_text([re.compile("tray")])
    page.get_by_label("Search the goals").fill("kettle ")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    page.get_by_label("Filter by status").select_option("")
    expect(runs).to_have_text([re.compile("kettle")])
    runs.click()
    press(page, "Delete the run")
    press(page.get_by_role("dialog"), "Delete")
    expect(runs).to_have_count(0)
    assert api.get("/v1/runs?search=kettle").json()["runs"] == []


def test_the_keyboard_alone_starts_a_run_and_opens_its_steps(page, serve, model):
    model.script.update(plan=plan(ORDER, PARCEL), answer="Lyon.")
    page.goto(f"{serve(model).url}/#/recipes")
    expect(page.get_by_role("heading", level=1)).to_have_text("Recipes")
    page.keyboard.press("n")
    expect(page.get_by_label("Goal", exact=True)).to_be_focused()
    page.keyboard.type("Where is it?")
    page.keyboard.press("Control+Enter")
    expect_run(page, "completed")

    expect_step(page, "parcel", "completed")
    page.get_by_role("button", name="Request").focus()
    page.keyboard.press("Tab")
    expect(step(page, "order")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(region(page, "Output")).to_contain_text("Lyon")
    page.keyboard.press("Escape")
    expect(region(page, "Output")).to_have_count(0)
    expect(step(page, "parcel")).to_be_focused()


def test_a_phone_shows_the_decision_first_and_keeps_its_theme(page, serve):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.set_viewport_size({"width": 360, "height": 740})
    watch(page, serve(), plan=plan(ORDER, PARCEL, REFUND, call("time", "now")))
    expect(page.get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)
    step(page, "parcel").click()
    expect(region(page, "Output")).to_be_in_viewport()
    assert page.locator("main").evaluate("main => main.scrollWidth") == 360

    light = background()
    page.emulate_media(color_scheme="dark")
    dark = background()
    press(page, "Menu")
    press(page, "Switch between light and dark")
    page.reload()
    expect_run(page, "waiting")
    assert background() == light != dark
    page.get_by_role("link", name="1 waiting for you").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Waiting for you")
