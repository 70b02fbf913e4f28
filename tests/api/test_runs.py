"""Goals through HTTP, on a scripted model server that enforces OpenAI's strict-schema rules."""

import threading
from contextlib import contextmanager

import pytest

from planfold import tool
from tests.support.model_server import ModelServer, prompt_of
from tests.support.service import SHOP, events_of, serving, until
from tests.support.shop import ANSWER, GOAL, LOOK_UP, REFUND, TRACKING, call, plan


@contextmanager
def shop(*tools, **script):
    with ModelServer(**script) as model, serving(model, [SHOP, *tools]) as http:
        yield http, model
    assert model.violations == []


def streamed(http, **request):
    with http.stream("POST", "/v1/runs/stream", json=request) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        events = list(events_of(response))
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events].index("run.finished") == len(events) - 1
    return events, http.get(response.headers["location"]).json()


def of_type(events, name):
    return [event for event in events if event["type"] == name]


def test_a_clean_run_streams_its_steps_and_makes_two_model_calls():
    with shop(plan=TRACKING, answer=ANSWER) as (http, model):
        events, run = streamed(http, goal=GOAL, metadata={"ticket": "secret-77"})

    types = [event["type"] for event in events if not event["type"].startswith(("answer", "model"))]
    assert types == [
        *("run.started", "plan.created"),
        *("step.started", "step.completed") * 2,
        *("judge.verdict", "run.finished"),
    ]
    assert "".join(event["text"] for event in of_type(events, "answer.delta")) == ANSWER
    assert (run["status"], run["stop_reason"], run["answer"]) == ("completed", "answered", ANSWER)
    assert run["steps"]["s2"]["args"] == {"tracking_code": "KE-20954"}
    assert run["citations"] == [{"step_id": "s2", "source": None}]
    assert (run["progress"], run["last_seq"]) == (100, len(events))
    assert (run["usage"]["model_calls"], len(model.requests)) == (2, 2)
    assert not any("tools" in body for body in model.requests)
    assert "Lyon" in prompt_of(model.asked("answer")[0])
    assert run["metadata"] == {"ticket": "secret-77"}
    assert "secret-77" not in str(model.requests)


def test_a_tool_that_fails_once_is_retried_without_the_model():
    failures = [ConnectionError("reset")]

    @tool
    def flaky() -> str:
        """Works the second time."""
        if failures:
            raise failures.pop()
        return "fine"

    with shop(flaky, plan=plan(call("s1", "flaky")), answer="Fine.") as (http, model):
        events, run = streamed(http, goal="Try it.")

    assert "reset" in of_type(events, "step.retrying")[0]["error"]["message"]
    assert (run["status"], run["steps"]["s1"]["attempts"]) == ("completed", 2)
    assert len(model.requests) == 2


def guessing(step_id, code):
    return plan(call(step_id, "track", tracking_code=code))


def test_a_replan_keeps_finished_work_and_mends_the_rest():
    first = plan(LOOK_UP, *guessing("s2", "4471")["steps"])
    script = {"plan": [first, guessing("s3", "${s1.tracking_code}")], "answer": "In Lyon [s3]."}
    with shop(**script, repair=guessing("s2", "4471")) as (http, _):
        events, run = streamed(http, goal=GOAL)

    assert (run["status"], run["replan_count"]) == ("completed", 1)
    assert [event["step_id"] for event in of_type(events, "step.started")] == ["s1", "s2", "s3"]
    assert run["steps"]["s2"]["status"] == "failed"
    assert run["steps"]["s3"]["output"]["location"] == "Lyon"


def test_replanning_stops_at_its_cap_with_a_partial_answer():
    plans = [plan(LOOK_UP, *guessing("s2", "A")["steps"]), guessing("s3", "B"), guessing("s4", "C")]
    with shop(plan=plans, repair=guessing("r", "A"), answer="No parcel was found.") as (
        http,
        model,
    ):
        _, run = streamed(http, goal=GOAL)

    assert (run["status"], run["stop_reason"], run["replan_count"]) == (
        "partial",
        "replan_limit",
        1,
    )
    assert len(model.asked("plan")) == 2
    assert "stopped short" in prompt_of(model.asked("answer")[0])


def test_the_same_plan_twice_ends_the_run_and_nothing_is_run_again():
    failing = plan(LOOK_UP, *guessing("s2", "A")["steps"])
    with shop(plan=failing, repair=guessing("s2", "A"), answer="Not found.") as (http, _):
        _, run = streamed(http, goal=GOAL, limits={"max_replans": 5})

    assert (run["status"], run["stop_reason"]) == ("partial", "no_progress")
    assert run["usage"]["tool_calls"] == 2


def test_a_draft_that_finds_the_evidence_short_leads_to_a_replan():
    plans = [plan(LOOK_UP), guessing("s2", "${s1.tracking_code}")]
    with shop(plan=plans, answer=["MISSING: where the parcel is", ANSWER]) as (http, model):
        events, run = streamed(http, goal=GOAL)

    assert (run["status"], run["replan_count"], run["answer"]) == ("completed", 1, ANSWER)
    assert "where the parcel is" in prompt_of(model.asked("plan")[1])
    assert "".join(event["text"] for event in of_type(events, "answer.delta")) == ANSWER


def test_a_bad_plan_goes_back_to_the_planner_with_its_issues():
    bad = plan(call("s1", "get_ordr", order_id="4471"))
    with shop(plan=[bad, TRACKING], answer=ANSWER) as (http, model):
        _, run = streamed(http, goal=GOAL)

    assert run["status"] == "completed"
    assert "Did you mean get_order?" in prompt_of(model.asked("plan")[1])


def test_events_stay_on_one_line_and_a_finished_stream_stops_an_event_source():
    said = "one\u2028two\u2029three\x85four"
    with shop(plan=TRACKING, answer=said) as (http, _):
        events, run = streamed(http, goal=GOAL)
        path = f"/v1/runs/{run['id']}/events"
        whole = http.get(path).text
        seen = [{"Last-Event-ID": str(run["last_seq"] + more)} for more in (-1, 0, 5)]
        assert [http.get(path, headers=last).status_code for last in seen] == [200, 204, 204]

    assert events[-1]["answer"] == said
    assert whole.splitlines() == whole.split("\n")[:-1]


def test_a_dropped_client_comes_back_to_a_run_that_lived():
    released = threading.Event()

    @tool
    def quiet() -> bool:
        """Blocks its thread."""
        return released.wait(60)

    with (
        ModelServer(plan=plan(call("s1", "quiet")), answer="Done.") as model,
        serving(model, [quiet], ping_seconds=0.02) as http,
    ):
        with http.stream("POST", "/v1/runs/stream", json={"goal": "Wait."}) as response:
            place, lines = response.headers["location"], []
            for line in response.iter_lines():
                lines.append(line)
                if line.startswith(":") and "event: step.started" in lines:
                    break
        seen = [int(line[4:]) for line in lines if line.startswith("id: ")]
        assert http.get(place).json()["status"] == "running"
        released.set()
        until(lambda: http.get(place).json()["status"] == "completed")
        rest = list(
            events_of(http.get(f"{place}/events", headers={"Last-Event-ID": str(seen[-1])}))
        )
        whole = list(events_of(http.get(f"{place}/events")))

    assert seen + [event["seq"] for event in rest] == [event["seq"] for event in whole]
    assert (rest[0]["type"], rest[-1]["type"]) == ("step.completed", "run.finished")


@pytest.fixture
def http():
    with serving(tools=[SHOP]) as client:
        yield client


def test_a_ready_plan_starts_with_202_and_needs_no_model(http):
    started = http.post("/v1/runs", json={"plan": TRACKING})

    assert started.status_code == 202
    assert started.headers["location"] == f"/v1/runs/{started.json()['id']}"
    finished = list(events_of(http.get(f"{started.headers['location']}/events")))[-1]
    assert finished["answer"]["location"] == "Lyon"


def test_a_write_waits_for_one_decision(http):
    run = http.post("/v1/runs/wait", json={"plan": REFUND}).json()
    (asked,) = run["waiting_for"]
    place, approval = f"/v1/runs/{run['id']}", {"request_id": asked["request_id"]}
    assert (run["status"], asked["args"]) == ("waiting", {"order_id": "4471", "amount": 0.5})

    def decide(decision, value=None):
        return http.post(f"{place}/resume", json={**approval, "decision": decision, "value": value})

    assert "amount" in decide("edit", {"order_id": "4471"}).json()["detail"]
    assert decide("edit", {"order_id": "4471", "amount": 0.25}).status_code == 200
    assert decide("approve").status_code == 409
    assert list(events_of(http.get(f"{place}/events")))[-1]["answer"].startswith("Refunded 0.25")


def test_a_run_is_cancelled_with_its_work_kept_and_then_deleted(http):
    place = http.post("/v1/runs/wait", json={"plan": REFUND}).headers["location"]

    run = http.post(f"{place}/cancel").json()

    assert (run["status"], run["steps"]["s1"]["status"]) == ("cancelled", "completed")
    assert http.delete(place).status_code == 204
    assert [http.get(path).status_code for path in (place, f"{place}/events")] == [404, 404]


def test_the_list_is_paged_and_filtered(http):
    plans = [TRACKING, REFUND, TRACKING]
    ids = [http.post("/v1/runs/wait", json={"plan": p}).json()["id"] for p in plans]

    def listed(**query):
        page = http.get("/v1/runs", params=query).json()
        return [run["id"] for run in page["runs"]], page["next"]

    assert listed(limit=2) == ([ids[2], ids[1]], ids[1])
    assert listed(limit=2, cursor=ids[1]) == ([ids[0]], None)
    assert listed(status="waiting") == ([ids[1]], None)


def test_an_idempotency_key_gives_one_run_on_every_starting_route(http):
    asked = {"json": {"plan": TRACKING}, "headers": {"Idempotency-Key": "once"}}
    places = {
        http.post(f"/v1/runs{route}", **asked).headers["location"]
        for route in ("", "/wait", "/stream")
    }

    assert len(places) == 1
    assert http.post("/v1/runs", **{**asked, "json": {"plan": REFUND}}).status_code == 422


def test_a_runs_request_comes_back_as_a_body_that_is_no_wider_and_has_no_secret():
    desk = {"approve": "none", "limits": {"max_model_calls": 80, "max_steps": 9}}
    # Both narrow the agent, and both are what a request without one would get.
    given = {"agent": "desk", "approve": "writes", "limits": {"max_model_calls": 50}}
    with serving(tools=[SHOP], agents={"desk": desk}) as http:
        sent = {**given, "plan": REFUND, "secrets": {"token": "hush-hush"}}
        run = http.post("/v1/runs/wait", json=sent).json()

        kept = http.get(f"/v1/runs/{run['id']}/request")

        assert given.items() <= kept.json().items() and "hush" not in kept.text
        again = http.post("/v1/runs/wait", json=kept.json()).json()
        assert (again["status"], again["plan"]) == ("waiting", run["plan"])
        assert http.get("/v1/runs").json()["runs"][0]["last_seq"] == again["last_seq"]


def test_plans_are_written_checked_and_edited_without_running():
    with shop(plan=REFUND) as (http, _):
        written = http.post("/v1/plans", json={"goal": "Refund 4471."}).json()
        broken = http.post("/v1/plans/validate", json={"plan": plan(call("a", "trak"))})
        edit = {"plan": written["plan"], "remove": ["pay"], "add": [{**LOOK_UP, "id": "twin"}]}
        edited = http.post("/v1/plans/edit", json=edit).json()
        assert http.get("/v1/runs").json()["runs"] == []

    assert (written["complexity"]["writes"], written["usage"]["tool_calls"]) == (1, 0)
    assert (broken.status_code, broken.json()["valid"]) == (200, False)
    assert [(i["step_id"], i["code"]) for i in broken.json()["issues"]] == [("a", "unknown_tool")]
    assert [step["id"] for step in edited["plan"]["steps"]] == ["s1", "twin"]


def test_the_service_says_what_it_offers(http):
    tools = {tool["name"]: tool for tool in http.get("/v1/tools").json()}

    assert tools["refund"]["effect"] == "write"
    assert list(tools["refund"]["parameters"]["properties"]) == ["order_id", "amount"]
    assert http.get("/v1/strategies").json()[0]["name"] == "plan_execute"
    assert http.get("/v1/info").json()["models"] == {}
    assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3
