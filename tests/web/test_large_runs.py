from itertools import combinations

from playwright.sync_api import expect

from tests.web.driving import expect_run, overlap, press, region, step, watch
from tests.web.large_runs import loop, square, stages

BOXES = "steps => steps.map((step) => step.getBoundingClientRect().toJSON())"


def test_500_steps_stand_in_stages_at_full_size_and_can_be_found(page, serve):
    watch(page, serve(tools=[square]), plan=stages(500))
    expect_run(page, "partial")
    steps = page.locator("[data-step]")
    expect(steps).to_have_text([f"s{n}square" for n in range(500)])
    expect(page.get_by_text("100 steps side by side")).to_have_count(5)
    boxes = steps.evaluate_all(BOXES)
    view = page.get_by_role("group", name="Plan").bounding_box()
    assert min(box["height"] for box in boxes) >= 24
    assert max(box["right"] for box in boxes) <= view["x"] + view["width"]
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    assert region(page, "Timeline").bounding_box()["height"] < 250

    press(page, "1 failed")
    expect(region(page, "Error")).to_contain_text("malformed")
    page.get_by_label("Find a step").fill("s499")
    page.keyboard.press("Enter")
    expect(step(page, "s499")).to_be_in_viewport()
    expect(region(page, "Output")).to_contain_text(str(499 * 499))
    expect(page.locator(".needed")).to_have_text("s399square")


def test_a_loop_of_500_shows_a_mark_for_each_and_opens_at_its_failure(page, serve):
    watch(page, serve(tools=[square]), plan=loop(500))
    expect_run(page, "partial")
    expect(page.locator('.pip[data-status="completed"]')).to_have_count(499)
    expect(page.locator("[data-step]")).to_have_count(2)
    expect(step(page, "each[123].row")).to_contain_text("malformed")
    page.get_by_title("each[400]: completed").click()
    expect(step(page, "each[400].row")).to_contain_text("160000")
