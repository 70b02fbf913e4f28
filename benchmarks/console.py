"""How responsive the console is with a large run, in headless Chromium.

    python -m benchmarks.console [--steps 500]

Needs the `dev` extra and Chromium. The service, the browser and this script share the machine.
Exits with 1 if a step is missing from the page or the median click takes over 200 ms.
"""

import argparse
import logging
import statistics
import sys
import time
from tempfile import TemporaryDirectory

from tests.support.service import serving
from tests.web import large_runs
from tests.web.browser import chromium
from tests.web.driving import watch

MAX_CLICK_MS = 200
CLICKS = 20
# A frame's callbacks run before it is painted, so the time is taken in the task after them.
TIME_CLICKS = """async (clicks) => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const targets = [...document.querySelectorAll(".chip, .pip")];
  const times = [];
  for (let n = 0; n < clicks; n += 1) {
    await new Promise((done) => setTimeout(done, 100));
    const target = targets[Math.floor(((n + 0.5) * targets.length) / clicks)];
    const began = performance.now();
    target.click();
    do await painted();
    while (!target.matches("[aria-current=true], [aria-pressed=true]"));
    times.push(performance.now() - began);
  }
  return times;
}"""


def measure(page, api, plan, size):
    """The times of clicks while the run goes on and after it, and of opening it afresh."""
    path = watch(page, api, plan=plan, limits={"max_steps": size + 1})
    page.wait_for_selector(".chip, .pip")
    live = page.evaluate(TIME_CLICKS, CLICKS)
    if api.get(path).json()["status"] != "running":
        sys.exit("The run ended before the clicks did, so they say nothing of a live run.")
    ended = ".run-header .pill[data-status=partial]"
    page.wait_for_selector(ended)
    began = time.perf_counter()
    page.reload()
    page.wait_for_selector(ended)
    page.wait_for_selector(".chip, .pip")
    opening = time.perf_counter() - began
    if page.locator(".chip, .pip").count() != size:
        sys.exit("A step is missing from the page.")
    return live, page.evaluate(TIME_CLICKS, CLICKS), opening


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=500, help="124 or more")
    size = parser.parse_args().steps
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
        serving(tools=[large_runs.square], data_folder=folder) as api,
        chromium() as browser,
    ):
        for name, plan in plans.items():
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                page.set_default_timeout(300_000)
                *clicks, opening = measure(page, api, plan, size)
            print(f"{size} steps, {name}: opens in {opening:.2f} s")
            for when, times in zip(("while it runs", "afterwards"), clicks, strict=True):
                medians.append(statistics.median(times))
                print(
                    f"  click to paint {when}: median {medians[-1]:.0f} ms, worst {max(times):.0f}"
                )
    sys.exit(max(medians) > MAX_CLICK_MS)


if __name__ == "__main__":
    main()
