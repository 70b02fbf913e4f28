from pathlib import Path

from playwright.sync_api import expect

from tests.web.driving import ORDER, PARCEL, expect_run, plan, press, region, step, watch


def test_a_run_is_saved_run_again_exported_deleted_and_imported(page, serve, model):
    model.script.update(plan=plan(ORDER, PARCEL), answer="Lyon.")
    api = serve(model)
    watch(page, api, goal="Where is the order?")
    press(page, "Save as recipe")
    page.get_by_label("Name", exact=True).fill("where")
    press(page, "order_id: 4471")
    page.get_by_label("Its value here").fill("9999")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("matches nothing")
    page.get_by_label("Its value here").fill("4471")
    press(page, "Save")

    expect(step(page, "order")).to_contain_text("${params.order_id}")
    page.get_by_role("textbox", name="order_id").fill("4472")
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
