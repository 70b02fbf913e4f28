"""AG-UI, with each event read by the protocol's own models."""

import json
from itertools import count

import jsonpatch
import pytest
from ag_ui.core import Event, RunAgentInput
from pydantic import TypeAdapter

from tests.protocols import desk
from tests.support.model_server import ModelServer, Reply, prompt_of
from tests.support.service import serving

EVENT, NUMBERS = TypeAdapter(Event), count()


class Ui:
    def __init__(self, http, agent=None):
        self.http, self.params = http, {"agent": agent} if agent else {}
        self.thread_id, self.messages = f"thread-{next(NUMBERS)}", []

    def say(self, text, **more):
        self.messages.append({"id": f"m{next(NUMBERS)}", "role": "user", "content": text})
        return self.send(**more)

    def answer(self, payload, status="resolved", interrupt_id=None):
        interrupt_id = interrupt_id or self.events[-1]["outcome"]["interrupts"][0]["id"]
        return self.send(
            resume=[{"interruptId": interrupt_id, "status": status, "payload": payload}]
        )

    def send(self, **more):
        self.body = {
            "threadId": self.thread_id,
            "runId": f"r{next(NUMBERS)}",
            "messages": self.messages,
        }
        self.body |= more
        RunAgentInput.model_validate(self.body)
        lines = self.http.post("/v1/ag-ui", json=self.body, params=self.params).text.splitlines()
        self.events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
        assert not any(EVENT.validate_python(event).model_extra for event in self.events)
        return self.events[-1]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def text(self):
        pieces = self.of("TEXT_MESSAGE_CONTENT")
        return "".join(e["delta"] for e in pieces if e["messageId"] == pieces[-1]["messageId"])


def test_a_run_shows_its_plan_steps_calls_and_answer(http):
    ui = Ui(http, "desk")
    last = ui.say("Where is order 7?", state={"theme": "dark"})
    assert (last["outcome"], last["result"], ui.text) == (
        {"type": "success"},
        *["It is in Lyon."] * 2,
    )
    assert ui.of("STEP_STARTED")[0]["stepName"] == ui.of("STEP_FINISHED")[0]["stepName"] == "o"
    assert json.loads(ui.of("TOOL_CALL_ARGS")[0]["delta"]) == {"order_id": "7"}
    assert json.loads(ui.of("TOOL_CALL_RESULT")[0]["content"]) == {"city": "Lyon"}
    first, final = (event["snapshot"] for event in ui.of("STATE_SNAPSHOT"))
    patched = jsonpatch.apply_patch(first, [op for e in ui.of("STATE_DELTA") for op in e["delta"]])
    assert patched | {"status": "completed", "stop_reason": "answered"} == final
    assert (final["theme"], final["plan"]["steps"][0]["tool"]) == ("dark", "get_order")


def test_messages_from_before_the_thread_and_context_reach_the_model(http, model):
    ui = Ui(http)
    ui.messages = [
        {"id": "a", "role": "user", "content": "I am Ada."},
        {"id": "b", "role": "assistant", "content": "Ahoy."},
    ]
    ui.say("Hi", context=[{"description": "page", "value": "checkout"}])
    assert all(word in prompt_of(model.requests[-1]) for word in ("I am Ada.", "checkout"))


def test_an_interrupt_is_answered_once(http, paid):
    ui = Ui(http)
    (first,) = ui.say("Refund A1=5, then B2=6")["outcome"]["interrupts"]
    assert "Pay back 5 on A1." in first["message"] and first["metadata"]["tool"] == "refund"
    second = ui.answer({"approved": True})
    assert ui.answer({"approved": True}, interrupt_id=first["id"])["outcome"] == second["outcome"]
    assert paid == [("A1", 5)]
    ui.answer(None, "cancelled")
    assert paid == [("A1", 5)] and "rejected" in ui.text


def test_feedback_goes_to_the_planner_and_an_edit_is_refused(http, paid):
    ui = Ui(http)
    asked = ui.say("Refund A1=5")["outcome"]["interrupts"][0]["id"]
    for edit in ({"approved": True, "editedArgs": {"amount": 500}}, {"decision": "edit"}, "sure"):
        assert ui.answer(edit, interrupt_id=asked)["type"] == "RUN_ERROR"
    ui.answer({"approved": False, "feedback": "Make it 3"}, interrupt_id=asked)
    ui.answer({"approved": True})
    assert paid == [("A1", 3)]


def test_what_a_rule_raised_is_no_interrupt_and_cannot_be_answered(http, paid):
    ui = Ui(http)
    assert ui.say("Refund A1=500")["outcome"] == {"type": "success"}
    assert ui.text == "This waits for someone else to decide."
    run = http.get(f"/v1/threads/{ui.thread_id}").json()["runs"][0]
    refused = ui.answer({"approved": True}, interrupt_id=run["waiting_for"][0]["request_id"])
    assert (refused["code"], paid) == ("not_yours_to_decide", [])
    assert ui.say("Hello?")["code"] == "thread_busy"


def test_a_write_that_may_repeat_an_unknown_one_is_no_interrupt(http, paid):
    ui = Ui(http, "trusted")
    ui.say("Refund L1=5")
    http.post(f"/v1/runs/{ui.of('STATE_SNAPSHOT')[-1]['snapshot']['run_id']}/cancel")
    assert ui.say("Refund L1=5")["outcome"] == {"type": "success"}
    (asked,) = http.get(f"/v1/threads/{ui.thread_id}").json()["runs"][-1]["waiting_for"]
    assert (asked["kind"], asked["repeats"]["outcome"]) == ("tool", "unknown")
    refused = ui.answer({"approved": True}, interrupt_id=asked["request_id"])
    assert (refused["code"], paid) == ("not_yours_to_decide", [("L1", 5)])


def test_an_input_that_is_sent_again_gets_its_first_run(http, paid):
    ui = Ui(http, "trusted")
    ui.say("Refund A1=5")
    ui.send(runId=ui.body["runId"])
    assert (ui.text, paid) == ("Done.", [("A1", 5)])


def test_a_draft_that_is_taken_back_leaves_the_messages():
    broken = Reply("It is in Paris, or so it seems to me.", cut="drop", piece_size=4)
    with (
        ModelServer(plan=desk.plan, answer=[broken, "Lyon."]) as model,
        serving(model, [desk.__name__]) as http,
    ):
        (ui := Ui(http)).say("Where is order 7?")
    (kept,) = ui.of("MESSAGES_SNAPSHOT")
    assert [message["role"] for message in kept["messages"]] == ["user", "assistant", "tool"]
    assert ui.text == "Lyon."


@pytest.mark.parametrize(
    ("agent", "goal", "cause"), [("dsk", "Hi", "desk"), (None, "Fail.", "broken")]
)
def test_a_failure_is_the_protocols_own_error(http, agent, goal, cause):
    last = Ui(http, agent).say(goal)
    assert last["type"] == "RUN_ERROR" and cause in last["message"]
