import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.support.data import data_path
from tests.support.service import until
from tests.uploads.calls import QUERY, SALES
from tests.web.driving import call, expect_run, plan, press, region, sent

ODD_NAME = "<img src=x onerror=alert(1)>.txt"
LAST_QUARTER = """SELECT BillingCountry AS Country, round(sum(Total), 2) AS Revenue FROM Invoice
WHERE InvoiceDate >= (SELECT date_trunc('quarter', max(InvoiceDate)) FROM Invoice)
GROUP BY 1 ORDER BY 2 DESC, 1"""
BARS = {"kind": "bar", "x": "Country", "y": "Revenue", "name": "revenue.svg"}
REPORT = plan(
    call("rows", "sql", query=LAST_QUARTER),
    call("book", "export", rows="${rows}", name="revenue.xlsx"),
    call("bars", "chart", rows="${rows}", **BARS),
    call("save", "write_file", path="revenue.xlsx", content="${book}", overwrite=True),
)


def drop(page, files):
    make = """files => {
        const data = new DataTransfer();
        for (const [name, text] of files) data.items.add(new File([text], name));
        return data;
    }"""
    data = page.evaluate_handle(make, [*map(list, files.items())])
    page.locator(".goal").dispatch_event("drop", {"dataTransfer": data})


def cells(path):
    return list(openpyxl.load_workbook(path).active.values)


def test_files_are_dropped_removed_sent_and_kept_by_the_thread(page, serve, model):
    export = call("out", "export", rows="${sums}", name="sums.csv")
    model.script.update(plan=[QUERY, plan(export)], answer="Done.")
    api = serve(model, max_upload_mb=0.001)
    page.goto(f"{api.url}/#/threads/t")
    drop(page, {"sales.csv": SALES.decode(), ODD_NAME: "a", "no.txt": "b", "big.csv": "c" * 2000})
    expect(page.get_by_role("alert")).to_have_text("big.csv is over the limit of 1 kB.")
    expect(page.get_by_role("list", name="Attached files")).to_contain_text("no.txt1 B")
    press(page, "Remove no.txt")
    until(lambda: len(api.get("/v1/files").json()["files"]) == 2)
    page.get_by_label("Message").fill("Sum it")
    press(page, "Send")
    expect(page.get_by_role("list", name="Given files")).to_contain_text(ODD_NAME)
    expect(region(page, "Answer")).to_contain_text("Done.")

    page.get_by_label("Message").fill("As a file")
    expect(page.get_by_role("button", name="Send")).to_have_attribute("aria-disabled", "false")
    press(page, "Send")
    with page.expect_download() as download:
        press(page, "Download sums.csv")
    assert Path(download.value.path()).read_text().splitlines()[1] == "France,12.5"
    assert [len(body.get("files", [])) for body in sent(page, "/v1/runs")] == [2, 0]


def test_a_report_on_uploads_goes_from_the_keyboard_to_a_schedule(page, serve, model):
    tables = sorted(data_path("chinook/csv").iterdir())
    with closing(
        sqlite3.connect(f"file:{data_path('chinook/chinook.sqlite')}?immutable=1", uri=True)
    ) as db:
        sums = "SELECT BillingCountry, sum(Total) FROM Invoice WHERE InvoiceDate >= ? GROUP BY 1"
        expected = dict(db.execute(sums, ["2025-10"]))
    model.script.update(plan=REPORT, answer="The workbook and the chart are ready [rows].")
    api = serve(model, output_folder="out")
    page.on("filechooser", lambda chooser: chooser.set_files(tables))
    page.goto(api.url)
    page.get_by_label("Goal", exact=True).fill(
        "Revenue by country for last quarter, as a workbook and a bar chart"
    )
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Attach")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="Attached files")).to_contain_text("Track.csv")
    page.keyboard.press("Control+Enter")
    press(page, "Approve")
    expect_run(page, "completed")
    expect(page.get_by_role("list", name="Given files").get_by_role("button")).to_have_count(11)
    expect(page.get_by_role("img", name="The chart revenue.svg")).to_have_js_property(
        "naturalWidth", 768
    )
    press(page, "Enlarge revenue.svg")
    expect(page.get_by_role("dialog").get_by_role("img", name="The chart")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download revenue.xlsx").press("Enter")
    download.value.save_as(download.value.suggested_filename)
    header, *rows = cells("revenue.xlsx")
    assert (header, dict(rows)) == (("Country", "Revenue"), pytest.approx(expected))

    press(page, "Save as recipe")
    page.get_by_label("Name", exact=True).fill("revenue")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("revenue")
    [first] = api.get("/v1/runs").json()["runs"]
    api.delete(f"/v1/runs/{first['id']}")
    (saved := Path("out/revenue.xlsx")).unlink()
    calls = len(model.requests)
    schedule = {"cron": "* * * * * *", "request": {"recipe": "revenue", "approve": "none"}}
    assert api.put("/v1/schedules/revenue", json=schedule).status_code == 200
    until(saved.exists)
    assert (cells(saved), len(model.requests)) == ([header, *rows], calls)
