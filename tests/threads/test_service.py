"""Threads, named agents, instructions and `cite` over HTTP."""

import pytest

from planfold import Agent
from planfold_graphs.errors import ConfigError
from tests.durability.scene import decide, run_when, tables_naming, whole_stream
from tests.support.model_server import ModelServer, prompt_of
from tests.support.service import SHOP, serving, until
from tests.support.shop import REFUND, call, plan

LOOK = plan(call("s1", "get_order", order_id="4471"))
TRACK = plan(call("s2", "track", tracking_code="${s1.tracking_code}"))
DESK = {
    "description": "Answers customers.",
    "instructions": "Never promise a date.",
    "tools": ["get_order", "refund"],
    "model": "desk-model",
    "approve": "writes",
    "limits": {"max_steps": 5},
}


def wait(http, **request):
    return http.post("/v1/runs/wait", json=request).json()


def test_a_thread_goes_on_after_a_restart_and_is_its_owners(db_url):
    name, keys = "mail/ann@example.com #7", "shop:one,rival:other"
    place = "/v1/threads/mail%2Fann@example.com%20%237"
    with ModelServer(plan=[LOOK, TRACK, LOOK], answer="Found [s1].") as model:
        runs = []
        for goal in ("Look at 4471", "Where is it?"):
            with serving(model, [SHOP], db=db_url, api_keys=keys) as http:
                http.headers["Authorization"] = "Bearer one"
                runs.append(wait(http, goal=goal, thread_id=name))
        assert [run["status"] for run in runs] == ["completed"] * 2
        assert "Look at 4471" in prompt_of(model.asked("plan")[1])
        with serving(model, [SHOP], db=db_url, api_keys=keys) as http:
            http.headers["Authorization"] = "Bearer other"
            assert [http.request(m, place).status_code for m in ("GET", "DELETE")] == [404, 404]
            rivals = wait(http, goal="Mine", thread_id=name)
            assert "Look at 4471" not in prompt_of(model.asked("plan")[2])
            http.headers["Authorization"] = "Bearer one"
            assert http.get(place).json() == {"id": name, "runs": runs}
            assert http.delete(place).status_code == 204
            assert http.get("/v1/threads").json() == {"threads": [], "next": None}
    assert not any(tables_naming(db_url, run["id"]) for run in runs)
    assert "turns" in tables_naming(db_url, rivals["id"])


def test_a_thread_has_one_open_run_and_threads_are_listed_by_last_use(db_url):
    with serving(tools=[SHOP], db=db_url) as http:
        key = {"Idempotency-Key": "first"}
        asked = {"plan": REFUND, "thread_id": "a"}
        first = http.post("/v1/runs/wait", json=asked, headers=key).json()
        busy = http.post("/v1/runs", json=asked)
        assert (busy.status_code, busy.json()["code"]) == (409, "thread_busy")
        assert first["id"] in busy.json()["detail"]
        assert http.post("/v1/runs", json=asked, headers=key).json()["id"] == first["id"]
        wait(http, plan=LOOK, thread_id="b")
        decide(http, first["id"], first["waiting_for"][0], "approve")
        run_when(http, first["id"], "completed")

        again = wait(http, **asked, approve="none")

        assert again["waiting_for"][0]["repeats"]["outcome"] == "made"
        page = http.get("/v1/threads", params={"limit": 1}).json()
        rest = http.get("/v1/threads", params={"cursor": page["next"]}).json()
        listed = [(t["id"], t["run_count"]) for t in page["threads"] + rest["threads"]]
        assert listed == [("a", 2), ("b", 1)] and rest["next"] is None
        assert page["threads"][0]["last_run"]["status"] == "waiting"
        assert http.delete("/v1/threads/a").status_code == 204
        assert wait(http, **asked, approve="none")["status"] == "completed"


def test_a_deleted_or_expired_run_leaves_its_thread(db_url):
    with serving(tools=[SHOP], db=db_url) as http:
        first = wait(http, plan=LOOK, thread_id="a")
        waiting = wait(http, plan=TRACK, thread_id="a", approve="plan")
        http.delete(f"/v1/runs/{first['id']}")
        decide(http, waiting["id"], waiting["waiting_for"][0], "approve")
        assert whole_stream(http, waiting["id"])[-1]["status"] == "failed"
        assert wait(http, plan=TRACK, thread_id="a")["code"] == "invalid_plan"
    with serving(db=db_url, retention_days=1e-7) as http:
        until(lambda: http.get("/v1/threads/a").status_code == 404)


def test_a_run_that_needs_an_earlier_one_is_not_saved_as_half_a_recipe():
    with serving(tools=[SHOP]) as http:
        wait(http, plan=LOOK, thread_id="a")
        run = wait(http, plan=plan(call("day", "now"), *TRACK["steps"]), thread_id="a")
        refused = http.put("/v1/recipes/half", json={"run_id": run["id"]})
    assert "s1, a step of an earlier run" in refused.json()["detail"]


def test_an_agent_brings_its_choices_and_instructions_follow_each_other(db_url):
    with (
        ModelServer(plan=LOOK, answer="It has shipped [s1].") as model,
        serving(model, [SHOP], db=db_url, instructions="Be brief.", agents={"desk": DESK}) as http,
    ):
        asked = {"goal": "Where is 4471?", "instructions": "Write French.", "cite": False}
        run = wait(http, **asked, agent="desk")
        streamed = "".join(event.get("text", "") for event in whole_stream(http, run["id"]))
        [listed] = http.get("/v1/agents").json()

    assert (run["agent"], run["answer"], streamed) == ("desk", *["It has shipped."] * 2)
    assert run["citations"] == [{"step_id": "s1", "source": None}]
    assert (listed["name"], listed["limits"]) == ("desk", {"max_steps": 5})
    assert "Never promise" not in str(listed) and "- track(" not in prompt_of(model.requests[0])
    for body in model.requests:
        rules = "Be brief.\n\nNever promise a date.\n\nWrite French."
        assert body["model"] == "desk-model" and body["messages"][0]["content"].startswith(rules)


def test_a_request_narrows_an_agent_and_never_widens_it():
    agents = {"desk": {**DESK, "strategy": "rewoo"}}
    wider = [
        {"tools": ["track"]},
        {"approve": "none"},
        {"strategy": "reactive"},
        {"limits": {"max_steps": 6}},
    ]
    many = plan(*(call(f"s{n}", "get_order", order_id="4471") for n in range(6)))
    with ModelServer() as model, serving(model, [SHOP], agents=agents) as http:
        codes = [wait(http, plan=LOOK, agent="desk", **fields)["code"] for fields in wider]
        other_tool = plan(call("s", "track", tracking_code="x"))
        assert wait(http, plan=other_tool, agent="desk")["code"] == "invalid_plan"
        assert wait(http, plan=many, agent="desk")["stop_reason"] == "budget"
        narrower = wait(http, plan=LOOK, agent="desk", tools=["get_order"], limits={"max_steps": 1})
        wait(http, plan=LOOK, agent="desk", thread_id="t")
        assert wait(http, plan=other_tool, thread_id="t")["code"] == "invalid_plan"
        for route in ("/v1/plans/validate", "/v1/plans/edit"):
            assert not http.post(route, json={"plan": other_tool, "thread_id": "t"}).json()["valid"]
        assert "Did you mean desk?" in wait(http, plan=LOOK, agent="dessk")["detail"]
    assert codes == ["wider_than_agent"] * 4
    assert (narrower["status"], narrower["strategy"]) == ("completed", "rewoo")


def test_a_run_whose_agent_is_gone_ends_and_writes_nothing():
    with serving(tools=[SHOP], agents={"desk": {}}) as http:
        run = wait(http, plan=REFUND, agent="desk")
    with serving(tools=[SHOP]) as http:
        decide(http, run["id"], run["waiting_for"][0], "approve")
        ended = whole_stream(http, run["id"])[-1]
    assert "There is no agent desk" in ended["error"]["message"]
    assert [write["outcome"] for write in ended["writes"]] == ["withdrawn"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"tools": ["get_ordr"]}, "Did you mean get_order?"),
        ({"strategy": "best"}, "no strategy best"),
        ({"limits": {"max_depth": 99}}, "limits.max_depth"),
        ({"instruction": "Hi"}, "Did you mean instructions?"),
        ({"limits": {"max_step": 1}}, "Did you mean max_steps?"),
    ],
)
def test_a_faulty_agent_stops_the_start(table, cause):
    with pytest.raises(ConfigError, match=cause):
        Agent(tools=[SHOP], agents={"desk": table})


@pytest.mark.parametrize("name", ["", " ", "..", "a\nb", "a\0", "x" * 201])
def test_a_name_that_no_url_could_hold_is_refused(name):
    with Agent() as agent, pytest.raises(Exception, match="`thread_id`: give one line"):
        agent.run(plan=[], thread_id=name)
