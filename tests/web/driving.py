"""Finding things on the console as a person would, and plans to show on it."""

import asyncio
import threading

from playwright.sync_api import expect

from planfold import tool


def call(step_id, name, /, **args):
    return {"id": step_id, "tool": name, "args": args}


def plan(*steps):
    return {"steps": list(steps)}


ORDER = call("order", "get_order", order_id="4471")
PARCEL = call("parcel", "track", tracking_code="${order.tracking_code}")


def gate():
    """The tool `hold`, and the event that lets it return."""
    opened = threading.Event()

    @tool
    async def hold() -> str:
        """Wait."""
        while not opened.is_set():
            await asyncio.sleep(0.01)
        return "released"

    return hold, opened


def start(api, **request):
    """A run, once it has ended or waits."""
    response = api.post("/v1/runs/wait", json=request)
    assert response.status_code == 200, response.text
    return response.json()


def sent(page, path):
    """The bodies that the page has posted to a path that ends so."""
    return [r.post_data_json for r in page.requests if r.method == "POST" and r.url.endswith(path)]


def watch(page, api, **request):
    """Start a run through the API, open its link, and give its API path."""
    response = api.post("/v1/runs", json=request)
    assert response.status_code == 202, response.text
    page.goto(f"{api.url}/#/runs/{response.json()['id']}")
    return response.headers["Location"]


def evaluate(page, api, script, argument):
    """Run a script that imports the console's modules, without the cost of loading them all."""
    page.goto(f"{api.url}/healthz")
    return page.evaluate(script, argument)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def step(within, path):
    return within.locator(f'[data-step="{path}"]')


def expect_step(page, path, status):
    expect(step(page, path)).to_have_accessible_description(status)


def expect_run(page, status):
    expect(page.locator(".run-header").get_by_role("status")).to_have_text(status)


def overlap(a, b):
    across = a["left"] < b["right"] and b["left"] < a["right"]
    return across and a["top"] < b["bottom"] and b["top"] < a["bottom"]
