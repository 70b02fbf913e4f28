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
    step,
    watch,
)

REFUND = call("pay", "refund", order_id="4468", amount=0.01)


def test_a_first_visit_with_no_model_says_how_to_get_one_and_runs_a_plan(page, serve):
    page.goto(serve().url)
    expect(page.get_by_role("main")).to_contain_text("planfold serve --model local")
    press(page, "Run a sample")
    expect(region(page, "Answer")).to_contain_text("93.24")


def test_the_history_is_filtered_and_paged_and_a_run_is_deleted(page, serve, model):
    model.script.update(answer="Done.")
    api = serve(model)
    for goal, steps in {"Refund the teapot": REFUND, "Find the kettle": ORDER}.items():
        api.post("/v1/runs/wait", json={"goal": goal, "plan": plan(steps)})
    # One run a page, so that two runs make two pages.
    page.route("**/v1/runs?*", lambda route: route.continue_(url=f"{route.request.url}&limit=1"))
    page.goto(api.url)
    runs = page.get_by_role("list", name="History").get_by_role("link")
    expect(runs).to_contain_text(["kettle"])
    press(page, "Older runs")
    expect(runs).to_contain_text(["kettle", "teapot"])

    page.get_by_label("Filter by status").select_option("waiting")
    expect(runs).to_have_text([re.compile("teapot")])
    page.get_by_label("Search the goals").fill("kettle")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    page.get_by_label("Filter by status").select_option("")
    runs.click()
    press(page, "Delete the run")
    press(page.get_by_role("dialog"), "Delete")
    expect(runs).to_have_count(0)
    assert [run["goal"] for run in api.get("/v1/runs").json()["runs"]] == ["Refund the teapot"]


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
    page.get_by_role("button", name="Model calls").focus()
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
