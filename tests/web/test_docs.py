from tests.support.service import ROOT
from tests.support.shop import ANSWER, TRACKING
from tests.test_docs import blocks


def test_the_browser_example_of_the_docs_runs(browser, model, serve):
    (example,) = blocks(ROOT / "docs" / "api.md", "js")
    model.script.update(plan=TRACKING, answer=ANSWER)
    with browser.new_page() as page:
        logged = []
        page.goto(f"{serve(model).url}/healthz")
        page.on("console", lambda said: said.type == "log" and logged.append(said.text))

        with page.expect_console_message(lambda said: said.text == ANSWER):
            page.evaluate(f"async () => {{ {example} }}")

    assert logged == ["s1", "s2", ANSWER]
