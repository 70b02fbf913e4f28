"""`model-calls`: what a model was sent, stored once."""

from planfold import Agent
from planfold.testing import ScriptedModel
from tests.durability.scene import decide, rows, run_when
from tests.support.model_server import Call, HttpError, ModelServer
from tests.support.service import SHOP, serving
from tests.support.shop import call, plan


def test_each_call_is_given_back_as_the_server_got_it(db_url):
    clerk = {"id": "clerk", "kind": "agent", "goal": "Look at 4471, ünïcode and all"}
    script = {
        "plan": [HttpError(503), plan(clerk)],
        "agent": [Call("get_order", {"order_id": "4471"}), "Shipped."],
        "answer": "It has shipped.",
    }
    with ModelServer(**script) as model, serving(model, [SHOP], db=db_url) as http:
        run = http.post("/v1/runs/wait", json={"goal": "Where is 4471?"}).json()
        calls = http.get(f"/v1/runs/{run['id']}/model-calls").json()

    def said(request):
        return [(m["role"], m.get("content") or "") for m in request["messages"]]

    assert [*map(said, calls)] == [*map(said, model.requests)]
    assert [one["purpose"] for one in calls] == ["plan", "plan", "step", "step", "answer"]
    assert calls[0]["error"] and calls[0]["reply"] is None
    asked_for = model.requests[1]["response_format"]["json_schema"]
    assert calls[1]["reply_schema"] == {"name": "plan", "schema": asked_for["schema"]}
    assert calls[2]["reply"]["tool_calls"][0]["args"] == {"order_id": "4471"}
    assert (calls[2]["tools"][0]["name"], calls[2]["step_id"]) == ("get_order", "clerk")
    assert (calls[4]["reply"]["content"], calls[4]["finish"]) == ("It has shipped.", "stop")


def test_what_stages_repeat_is_stored_once_although_the_run_waits_between_them(db_url):
    stages = [
        plan(call(f"s{n}", "refund", order_id="4471", amount=n)) | {"more": True}
        for n in range(1, 5)
    ]
    script = {"plan": [*stages, plan() | {"answer": "Done."}]}
    with ModelServer(**script) as model, serving(model, [SHOP], db=db_url) as http:
        run = http.post("/v1/runs/wait", json={"goal": "Pay", "context": "Said once"}).json()
        for _ in stages:
            decide(
                http, run["id"], run_when(http, run["id"], "waiting")["waiting_for"][0], "approve"
            )
        run_when(http, run["id"], "completed")
        calls = http.get(f"/v1/runs/{run['id']}/model-calls").json()

    assert [len(one["messages"]) for one in calls] == [2, 4, 6, 8, 10]
    assert str(rows(db_url)["entries"]).count("Said once") == 1


def test_the_input_that_a_loops_calls_end_with_is_stored_once(db_url):
    ask = {"id": "ask", "kind": "llm", "prompt": "Is ${item} in this? ${params.text}"}
    loop = {"id": "all", "kind": "loop", "over": [1, 22, 333], "steps": [ask]}
    with Agent(model := ScriptedModel(steps={"ask": "No."}), db=db_url) as agent:
        calls = agent.model_calls(agent.run(plan=[loop], params={"text": "Said once"}).id)

    sent = ["\n".join(message["content"] for message in one.messages) for one in calls]
    assert sorted(sent) == sorted(asked.prompt for asked in model.calls)
    assert str(rows(db_url)["entries"]).count("Said once") == sent[0].count("Said once") > 0
