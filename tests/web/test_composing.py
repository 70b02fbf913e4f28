"""Nothing is sent that the form does not show."""

from playwright.sync_api import expect

from tests.web.driving import ORDER, expect_run, plan, press, region, sent, watch

GIVEN = {
    "goal": "Where is order 4471?",
    "context": {"customer": "gold"},
    "constraints": "Pay nothing",
    "success_criteria": ["Names the courier"],
    "instructions": "Be brief",
    "metadata": {"ticket": 9007199254740993},
    "tools": ["get_order", "track"],
    "strategy": "rewoo",
    "approve": "preview",
    "judge": "rules",
    "cite": False,
    "limits": {"max_model_calls": 7, "max_replans": 0, "max_parallel": 2},
}


def test_a_request_is_shown_and_used_again_whole_and_the_next_goal_is_clean(page, serve, model):
    model.script.update(plan=plan(ORDER), answer="Shipped.")
    api = serve(model)
    first = watch(page, api, **GIVEN)
    press(page, "Request")
    expect(region(page, "Request").locator("dt")).to_have_count(len(GIVEN))
    for text in ("gold", "Pay nothing", "Names the courier", "Be brief", "9007199254740993"):
        expect(region(page, "Request")).to_contain_text(text)

    press(page, "Use this goal again")
    also = page.get_by_role("list", name="Also sent")
    for text in ("only get_order, track", "gold", "Pay nothing", "cite false", "max parallel 2"):
        expect(also).to_contain_text(text)
    press(page, "Run")
    expect_run(page, "completed")
    second = f"/v1/runs/{page.url.split('/')[-1]}"
    assert first != second
    assert api.get(f"{second}/request").json() == api.get(f"{first}/request").json()

    page.keyboard.press("n")
    page.get_by_label("Goal", exact=True).fill("Something else")
    expect(also).to_have_count(0)
    press(page, "More")
    page.get_by_label("Memory").fill("a/b")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("The name of a memory has up to 100 letters")
    press(page, "More")
    press(page, "Clear these")
    press(page, "Run")
    expect_run(page, "completed")
    assert sent(page, "/v1/runs")[-1] == {"goal": "Something else", "options": {}, "limits": {}}
