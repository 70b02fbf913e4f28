import re

from playwright.sync_api import expect

from planfold import tool
from tests.support.model_server import Call, Reply, prompt_of
from tests.support.service import serving
from tests.web.driving import (
    ORDER,
    PARCEL,
    call,
    expect_run,
    expect_step,
    gate,
    plan,
    press,
    region,
    step,
    watch,
)

HELD = plan(ORDER, call("wait", "hold"), PARCEL | {"depends_on": ["wait"]})


def test_a_goal_becomes_a_live_graph_and_an_answer_that_cites_its_steps(page, serve, model):
    hold, opened = gate()
    model.script.update(plan=HELD, answer="It is in **Lyon** [parcel].")
    api = serve(model, [hold], prices={"scripted": [1000, 1000]})
    page.goto(api.url)
    page.get_by_label("Goal", exact=True).fill("Where is order 4471?")
    page.get_by_role("button", name=re.compile(r"\d+ tools")).click()
    page.get_by_role("checkbox", name="refund").uncheck()
    press(page, "More")
    page.get_by_label("Memory").fill("shop")
    press(page, "Run")

    for path, status in {"order": "completed", "wait": "running", "parcel": "pending"}.items():
        expect_step(page, path, status)
    expect(page.locator(".edges path")).to_have_count(2)
    opened.set()

    expect_run(page, "completed")
    expect(region(page, "Answer").locator("strong")).to_have_text("Lyon")
    expect(region(page, "Activity")).to_contain_text(re.compile("Recalled shop.*Judge: finish"))
    expect(region(page, "Timeline")).to_contain_text(re.compile("Waited for.*the model.*tools"))
    expect(region(page, "Timeline").locator(".critical", has_text="hold")).to_have_count(1)
    [run] = api.get("/v1/runs").json()["runs"]
    expect(page.locator(".meters")).to_contain_text(f"cost${run['usage']['cost_usd']:.2f}")
    assert "refund" not in prompt_of(model.asked("plan")[0])

    region(page, "Answer").get_by_role("link", name="parcel").click()
    expect(step(page, "parcel")).to_have_attribute("aria-current", "true")
    page.reload()
    expect(region(page, "Arguments")).to_contain_text("KE-20954")
    expect(region(page, "Output")).to_contain_text("in transit")


def test_the_answer_shows_while_it_streams_and_the_run_can_be_cancelled(page, serve, model):
    text = "The first words come early, and the last words never come at all. " * 4
    model.script.update(plan=plan(ORDER), answer=Reply(text, cut="stall"))
    watch(page, serve(model), goal="Tell me")
    expect(region(page, "Answer")).to_contain_text("The first words")
    expect_run(page, "running")
    press(page, "Cancel run")
    expect_run(page, "cancelled")
    page.mouse.down()
    page.mouse.up()
    expect(region(page, "Answer")).to_contain_text("Answer, cut offThe first words")
    step(page, "order").click()
    expect(region(page, "Output")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect_step(page, "order", "completed")


def test_a_replan_shows_what_failed_and_what_changed(page, serve, model):
    guess = call("guess", "track", tracking_code="KE-1")
    model.script.update(
        plan=[plan(ORDER, guess), plan(PARCEL)],
        repair=plan(call("guess", "track", tracking_code="KE-2")),
        answer="Lyon [parcel].",
    )
    watch(page, serve(model), goal="Where is order 4471?")
    expect_run(page, "completed")

    activity = region(page, "Activity")
    expect(activity).to_contain_text(re.compile("Repair written.*Judge: replan.*Replanned"))
    expect(activity.locator("del")).to_have_text([re.compile("guess.*KE-2")])
    expect(activity.locator("ins").last).to_contain_text("${order.tracking_code}")
    for path, tags in {"guess": ["removed", "repair"], "parcel": ["new"], "order": []}.items():
        expect(step(page, path).locator(".tag")).to_have_text(tags)

    press(page, "Earlier version")
    expect(step(page, "parcel")).to_have_count(0)
    step(page, "guess").click()
    attempts = region(page, "Attempts").get_by_role("listitem")
    expect(attempts).to_contain_text(["tracking code KE-1", "tracking code KE-2"])


def test_a_reload_in_mid_run_shows_the_same_run_and_goes_on(page, serve):
    hold, opened = gate()
    watch(page, serve(tools=[hold]), plan=HELD)
    expect_step(page, "order", "completed")
    page.reload()
    expect_step(page, "order", "completed")
    expect_step(page, "wait", "running")
    expect(region(page, "Timeline")).to_contain_text("up to 2 at once")
    opened.set()
    expect(region(page, "Answer")).to_contain_text("Lyon")
    expect(region(page, "Activity").get_by_text("Plan of 3 steps")).to_have_count(1)


def test_the_page_outlives_a_restart_of_the_service(page):
    asking = plan({"id": "who", "kind": "ask", "question": "Which order?"})
    with serving() as api:
        path = watch(page, api, plan=asking)
        expect_run(page, "waiting")
        seen = api.get(path).json()["last_seq"]
        page.get_by_label("Your answer").fill("The blue one")
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    press(page, "Cancel run")
    notice = page.locator(".notice")
    expect(notice).to_have_text("The service cannot be reached. Nothing was cancelled.")
    with serving(port=api.base_url.port):
        expect(notice).to_have_text("The service is back. Nothing was cancelled.")
        press(page, "Send")
        expect(region(page, "Answer")).to_contain_text("The blue one")
        expect(page.get_by_role("alert")).to_have_count(0)
    expect(region(page, "Activity").get_by_text("Plan of 1 step")).to_have_count(1)
    streams = [request for request in page.requests if request.url.endswith("/events")]
    assert [streams[n].headers["last-event-id"] for n in (0, -1)] == ["0", str(seen)]


def test_loops_subtasks_and_agents_unfold(page, serve, model):
    body = [call("order", "get_order", order_id="${item}")]
    steps = plan(
        {"id": "each", "kind": "loop", "over": ["4469", "4472"], "steps": body},
        {"id": "sub", "kind": "subtask", "goal": "List the late orders"},
        {"id": "scout", "kind": "agent", "goal": "Find order 4470", "tools": ["get_order"]},
    )
    model.script.update(
        plan=plan(call("late", "list_orders", status="late")),
        agent=[Call("get_order", {"order_id": "4470"}), "It is being packed."],
        answer="Three are late.",
    )
    watch(page, serve(model), plan=steps)
    for path in ("each[0].order", "each[1].order", "sub.late", "scout"):
        expect_step(page, path, "completed")

    press(page, "Steps of each")
    expect(step(page, "each[1].order")).to_have_count(0)
    page.goto(f"{page.url}?step=each[1].order")
    expect(step(page, "each[1].order")).to_have_attribute("aria-current", "true")
    expect(region(page, "Output")).to_contain_text("matcha")

    step(page, "scout").click()
    region(page, "Tool calls").get_by_text("get_order").click()
    expect(region(page, "Tool calls").get_by_text("2 glass cups")).to_be_visible()


def test_a_search_shows_its_tree_with_the_winning_path(page, serve, model):
    def moves(*steps, answer=None):
        return {"thought": "", "steps": list(steps), "answer": answer}

    def score(body):
        mark = 9 if "kettle" in prompt_of(body) else 2
        return {"reason": f"Worth {mark}.", "score": mark}

    late = call("late", "list_orders", status="late")
    model.script.update(actions=[moves(late, ORDER), moves(answer="Shipped.")], score=score)
    page.goto(serve(model).url)
    page.get_by_label("Goal", exact=True).fill("Find it")
    page.get_by_label("Strategy", exact=True).select_option("lats")
    press(page, "Run")
    expect_run(page, "completed")

    tree = page.get_by_role("group", name="Search tree")
    expect(tree.get_by_role("button")).to_contain_text(["Find it", "20%", "90%", "Shipped."])
    expect(tree.locator(".chosen")).to_contain_text(["Find it", "get_order", "Shipped."])
    tree.get_by_role("button", name="list_orders").click()
    expect(region(page, "Scored 20%")).to_contain_text("Worth 2.")
    page.locator(".inspector").get_by_role("link").click()
    expect(region(page, "Output")).to_contain_text("4474")


def test_an_output_that_its_event_cut_can_be_read_whole(page, serve):
    @tool
    def long_text() -> str:
        """A text past the size of an event."""
        return f"{'a ' * 4500}the middle{' z' * 4500}"

    watch(page, serve(tools=[long_text]), plan=plan(call("text", "long_text"), ORDER))
    step(page, "text").click()
    expect(region(page, "Output")).not_to_contain_text("the middle")
    press(page, "This is cut. Load the whole")
    expect(region(page, "Output")).to_contain_text("the middle")
