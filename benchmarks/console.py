"""How responsive the console is with a large run, in headless Chromium.

    python -m benchmarks.console [--steps 500] [--writes 5000]

Needs the `dev` extra and Chromium. The service, the browser and this script share the machine.
Exits with 1 if a step is missing from the page, if other writes are made than were approved, or if
the median click takes over 200 ms.
"""

import argparse
import logging
import statistics
import sys
import time
from tempfile import TemporaryDirectory

from tests.support.service import serving
from tests.web import desk, large_runs
from tests.web.browser import chromium
from tests.web.driving import call, plan, press, watch

MAX_CLICK_MS = 200
CLICKS = 20
STEPS = ".chip, .pip"
# A frame's callbacks run before it is painted, so the time is taken in the task after them.
TIME_CLICKS = """async ([clicks, selector]) => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const targets = [...document.querySelectorAll(selector)];
  const times = [];
  for (let n = 0; n < clicks; n += 1) {
    await new Promise((done) => setTimeout(done, 100));
    const target = targets[Math.floor(((n + 0.5) * targets.length) / clicks)];
    const began = performance.now();
    target.click();
    do await painted();
    while (!target.matches("[aria-current=true], [aria-pressed=true], .struck input"));
    times.push(performance.now() - began);
  }
  return times;
}"""


def measure(page, api, steps, size):
    """The times of clicks while the run goes on and after it, and of opening it afresh."""
    path = watch(page, api, plan=steps, limits={"max_steps": size + 1})
    page.wait_for_selector(STEPS)
    live = page.evaluate(TIME_CLICKS, [CLICKS, STEPS])
    if api.get(path).json()["status"] != "running":
        sys.exit("The run ended before the clicks did, so they say nothing of a live run.")
    ended = ".run-header .pill[data-status=partial]"
    page.wait_for_selector(ended)
    began = time.perf_counter()
    page.reload()
    page.wait_for_selector(ended)
    page.wait_for_selector(STEPS)
    opening = time.perf_counter() - began
    if page.locator(STEPS).count() != size:
        sys.exit("A step is missing from the page.")
    return live, page.evaluate(TIME_CLICKS, [CLICKS, STEPS]), opening


def measure_preview(page, api, size):
    """The times of striking writes, of opening the preview, and from approving it to the end."""
    desk.dues.update({account: account / 100 for account in range(size)})
    pay = call("pay", "pay", account_id="${item.id}", amount="${item.due}")
    each = {"id": "all", "kind": "loop", "over": "${list}", "steps": [pay]}
    request = {"plan": plan(call("list", "overdue"), each), "approve": "preview"}
    run = api.post("/v1/runs/wait", json=request | {"limits": {"max_steps": 10_000}}).json()
    began = time.perf_counter()
    page.goto(f"{api.url}/#/runs/{run['id']}")
    page.get_by_role("button", name=f"Approve {size:,} writes").wait_for()
    opening = time.perf_counter() - began
    strikes = page.evaluate(TIME_CLICKS, [CLICKS, ".marks input"])
    began = time.perf_counter()
    press(page, f"Approve {size - CLICKS:,} writes")
    page.wait_for_selector(".run-header .pill[data-status=partial]")
    if len(desk.done) != size - CLICKS:
        sys.exit(f"{len(desk.done)} writes were made, and {size - CLICKS} approved.")
    return strikes, opening, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=500, help="124 or more")
    parser.add_argument("--writes", type=int, default=5000, help="in the preview; 50 or more")
    arguments = parser.parse_args()
    size = arguments.steps
    logging.disable(logging.WARNING)
    # With 16 steps at a time, each run lasts about 15 s.
    seconds = 15 * 16 / size
    plans = {
        "stages of 100": large_runs.stages(size, seconds=seconds),
        "one loop": large_runs.loop(size, seconds=seconds),
    }
    medians = []
    with (
        TemporaryDirectory() as folder,
        serving(tools=[large_runs.square, desk.__name__], data_folder=folder) as api,
        chromium() as browser,
    ):
        for name, steps in plans.items():
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                page.set_default_timeout(300_000)
                *clicks, opening = measure(page, api, steps, size)
            print(f"{size} steps, {name}: opens in {opening:.2f} s")
            for when, times in zip(("while it runs", "afterwards"), clicks, strict=True):
                medians.append(statistics.median(times))
                print(
                    f"  click to paint {when}: median {medians[-1]:.0f} ms, worst {max(times):.0f}"
                )
        with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
            page.set_default_timeout(300_000)
            strikes, opening, making = measure_preview(page, api, arguments.writes)
        medians.append(statistics.median(strikes))
        print(f"A preview of {arguments.writes} writes: opens in {opening:.2f} s")
        print(f"  strike to paint: median {medians[-1]:.0f} ms, worst {max(strikes):.0f}")
        print(f"  checked, made and shown {making:.1f} s after the approval")
    sys.exit(max(medians) > MAX_CLICK_MS)


if __name__ == "__main__":
    main()
