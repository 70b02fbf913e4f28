from pathlib import Path

from playwright.sync_api import expect

from tests.support.refunds import TOOLS, paid
from tests.web.driving import ORDER, PARCEL, call, expect_run, plan, press, region, step, watch


def test_a_run_is_saved_run_again_exported_deleted_and_imported(page, serve, model):
    model.script.update(plan=plan(ORDER, PARCEL), answer="Lyon.")
    api = serve(model)
    watch(page, api, goal="Where is the order?")
    press(page, "Save as recipe")
    page.get_by_label("Name", exact=True).fill("a/b")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("The name of a recipe has up to 100 letters")
    page.get_by_label("Name", exact=True).fill("where")
    press(page, "order_id: 4471")
    page.get_by_label("Its value here").fill("9999")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("matches nothing")
    page.get_by_label("Its value here").fill("4471")
    press(page, "Save")

    expect(step(page, "order")).to_contain_text("${params.order_id}")
    page.get_by_role("textbox", name="order_id").fill("4472 ")
    press(page, "Run")
    expect_run(page, "completed")
    expect(page.get_by_role("heading", level=1)).to_have_text("Recipe where")
    expect(region(page, "Answer")).to_contain_text("Rotterdam")
    assert len(model.requests) == 2

    page.get_by_role("link", name="Recipes").click()
    page.get_by_role("link", name="where Where is the order?").click()
    with page.expect_download() as download:
        press(page, "Export as YAML")
    file = Path(download.value.suggested_filename)
    download.value.save_as(file)
    saved = api.get("/v1/recipes/where").json()
    press(page, "Delete the recipe")
    press(page, "Delete")
    expect(page.get_by_text("None yet.")).to_be_visible()

    press(page, "Import YAML")
    page.get_by_label("File").set_input_files(file)
    expect(page.get_by_role("textbox", name="YAML")).to_have_value(file.read_text())
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("where")
    assert api.get("/v1/recipes/where").json() == saved

    press(page, "Edit as YAML")
    page.get_by_role("textbox", name="YAML").fill(file.read_text().replace("4471", "4473"))
    press(page, "Save")
    expect(page.get_by_role("textbox", name="order_id")).to_have_value("4473")


def test_a_recipe_offers_the_edited_value_and_runs_only_what_its_page_shows(page, serve):
    api = serve(tools=[TOOLS])
    pay = call("pay", "repay", order=4471, amount=12, why="late") | {"description": "Repay 12"}
    watch(page, api, plan=plan(pay))
    press(page, "Edit")
    page.get_by_label("amount").fill("7")
    press(page, "Approve as edited")
    expect_run(page, "completed")
    expect(step(page, "pay")).to_contain_text("amount: 7")
    expect(step(page, "pay")).not_to_contain_text("Repay 12")

    press(page, "Save as recipe")
    page.get_by_label("Name", exact=True).fill("back")
    press(page, "amount: 7")
    press(page, "why: late")
    press(page, "Save")
    why = page.get_by_role("textbox", name="why")
    why.fill("")
    expect(why).to_have_attribute("placeholder", "Default: late")
    expect(step(page, "pay")).not_to_contain_text("Repay 12")

    saved = api.get("/v1/recipes/back").json()
    api.put(
        "/v1/recipes/back", json={"plan": saved["plan"], "params": {"amount": 9, "why": "lost"}}
    )
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was run")
    why.fill("")
    press(page, "Run")
    expect(page.locator(".decision")).to_contain_text('"why": "lost"')
    assert paid() == ["4471 7"]
