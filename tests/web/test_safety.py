import pytest
from playwright.sync_api import Error, expect

from planfold import ToolError, tool
from tests.web.driving import call, expect_run, plan, press, region, step, watch

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def test_what_tools_and_models_say_stays_text(page, serve, model):
    @tool
    def scrape(shape: str) -> object:
        """Give a page's text."""
        if shape == "error":
            raise ToolError(MARKUP)
        rows = [{MARKUP: MARKUP}, {MARKUP: 2}]
        return {"text": MARKUP, "rows": rows, "record": {"selector": "img", "x": MARKUP}}[shape]

    shapes = ("text", "rows", "record", "error")
    steps = [call(shape, "scrape", shape=shape) | {"description": MARKUP} for shape in shapes]
    links = "[run](javascript:alert(1)) ![pixel](http://127.0.0.1:9/pixel.png)"
    model.script.update(answer=f"{MARKUP}\n\n{links}\n\n| a |\n|---|\n| {MARKUP} |")
    api = serve(model, [scrape])
    watch(page, api, goal=MARKUP, context=links, plan=plan(*steps), strategy="rewoo")
    expect_run(page, "partial")

    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(region(page, "Answer").get_by_role("cell")).to_have_text(MARKUP)
    expect(region(page, "Answer").get_by_role("link")).to_have_text(["pixel"])
    for shape in shapes:
        step(page, shape).click()
        part = "Error" if shape == "error" else "Output"
        details = region(page, f"Details of {shape}")
        expect(region(details, part)).to_contain_text(MARKUP)
        assert page.locator("main script, main img").count() == 0
    assert page.evaluate("window.ran") is None
    assert not any("pixel" in request.url for request in page.requests)


def test_the_browser_itself_refuses_markup(browser, serve):
    with browser.new_page() as page:
        page.route("**/main.js", lambda route: route.abort())
        page.goto(serve().url)
        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>bold</b>'")


def test_the_api_reference_is_drawn_from_the_services_own_files(page, serve):
    page.goto(f"{serve().url}/docs")
    expect(page.locator('[data-path="/v1/tools"]')).to_be_visible()


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    press(page, "Continue")


def test_a_key_is_never_in_an_address_and_is_forgotten_by_every_tab(page, serve, model):
    api = serve(model, api_keys=["shop:first-secret", "other:second-secret"])
    api.headers["Authorization"] = "Bearer first-secret"
    watch(page, api, plan=plan(call("pay", "refund", order_id="4471", amount=1)))
    link = page.url
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not one of the service's")
    sign_in(page, "first-secret")
    expect_run(page, "waiting")
    expect(page.get_by_role("navigation")).to_contain_text("shop")
    assert "secret" not in page.evaluate("JSON.stringify(localStorage)")
    # A tab that holds the key, but runs none of the console's scripts just now.
    with page.expect_popup() as opened:
        page.evaluate("open('/healthz')")
    asleep = opened.value
    with page.expect_popup() as opened:
        page.evaluate("open('/')")
    second = opened.value
    second.get_by_label("Goal", exact=True).fill("A private draft")

    press(page, "Forget the key")

    for tab in (page, second):
        expect(tab.get_by_label("API key")).to_be_visible()
        assert tab.evaluate("localStorage.length + sessionStorage.length") == 0
    sign_in(second, "second-secret")
    expect(second.get_by_label("Goal", exact=True)).to_have_value("")
    second.goto(link)
    expect(second.get_by_role("heading", level=1)).to_have_text("This run cannot be shown")
    assert asleep.evaluate("sessionStorage['planfold.key']") == "first-secret"
    asleep.goto(link, wait_until="commit")
    expect(asleep.get_by_label("API key")).to_be_visible()
    assert not any("secret" in request.url for request in page.requests)


def test_a_draft_does_not_pass_to_whoever_signs_in_after_a_key_was_refused(page, serve, model):
    page.goto(serve(model, api_keys=["shop:first-secret", "other:second-secret"]).url)
    sign_in(page, "first-secret")
    page.get_by_label("Goal", exact=True).fill("A private draft")
    page.route("**/v1/runs", lambda route: route.fulfill(status=401), times=1)
    press(page, "Run")

    sign_in(page, "second-secret")

    expect(page.get_by_role("navigation")).to_contain_text("other")
    expect(page.get_by_label("Goal", exact=True)).to_have_value("")
