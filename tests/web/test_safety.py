import pytest
from playwright.sync_api import Error, expect

from planfold import ToolError, tool
from tests.web.driving import ORDER, call, expect_run, plan, press, region, step, watch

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


def test_the_api_reference_works_with_the_services_own_files(page, serve):
    page.goto(f"{serve().url}/docs")
    page.locator('[data-path="/v1/tools"]').click()
    page.locator(".try-out__btn").click()
    page.locator(".execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("get_order")


def test_a_key_is_asked_for_and_never_put_in_an_address(page, serve):
    api = serve(api_keys=["shop:first-secret", "other:second-secret"])
    api.headers["Authorization"] = "Bearer first-secret"
    watch(page, api, plan=plan(ORDER))
    link = page.url

    def sign_in(key):
        page.get_by_label("API key").fill(key)
        press(page, "Continue")

    sign_in("wrong")
    expect(page.get_by_role("alert")).to_contain_text("not one of the service's")
    sign_in("first-secret")
    expect_run(page, "completed")
    page.reload()
    expect(region(page, "Answer")).to_contain_text("kettle")
    expect(page.get_by_role("navigation")).to_contain_text("shop")
    assert page.evaluate("localStorage.length") == 0

    press(page, "Forget the key")
    sign_in("second-secret")
    expect(page.get_by_text("Your runs will be listed here.")).to_be_visible()
    page.goto(link)
    expect(page.get_by_role("heading", level=1)).to_have_text("This run cannot be shown")
    assert not any("secret" in request.url for request in page.requests)
