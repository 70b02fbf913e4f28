"""Drives a real `langgraph dev` through the API that Studio uses."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.support.model_server import ModelServer, prompt_of

pytest.importorskip("langgraph_api")

from langgraph_sdk import get_sync_client

TOOLS = '''
from pathlib import Path
from planfold import ToolContext, ToolError, tool

@tool
def locate(order: str) -> str:
    """Where an order is."""
    if order == "lost":
        raise ToolError("There is no such order.")
    return {"1": "Lyon", "2": "Oslo"}[order]

@tool(writes=True)
def refund(amount: int, context: ToolContext) -> str:
    """Refund an order."""
    if amount < 0:
        raise ToolError("The amount is negative.")
    with Path(context.metadata["ledger"]).open("a") as ledger:
        ledger.write(f"{amount}\\n")
    return "refunded"
'''
CITIES = ("Lyon", "Oslo", "Quito")


def locate(order, id_="s1"):
    return {"id": id_, "tool": "locate", "args": {"order": order}}


def refund(amount, id_):
    return {"id": id_, "tool": "refund", "args": {"amount": amount}}


def answer_from_evidence(body):
    return " and ".join(city for city in CITIES if city in prompt_of(body)) or "Done."


@pytest.fixture(scope="module")
def model():
    with ModelServer(answer=answer_from_evidence) as server:
        yield server


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    shutil.copy(Path(__file__).parents[1] / "langgraph.json", folder)
    (folder / "shop.py").write_text(TOOLS)
    (folder / "notes").mkdir()
    (folder / "notes" / "stock.csv").write_text("item,units\nlamp,3\ndesk,4\n")
    (folder / ".env").write_text(f"PLANFOLD_MODEL=test\nOPENAI_BASE_URL={model.url}\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = {
        "PLANFOLD_TOOLS": "shop.py",
        "PLANFOLD_FILES": "notes",
        "PLANFOLD_DATA_FOLDER": str(folder / "data"),
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
        "LANGSMITH_TRACING": "false",
    }
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload"]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=folder,
            env=os.environ | variables,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 180
        while not is_up(url):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        with get_sync_client(url=url, api_key=None) as client:
            yield client
    finally:
        server.kill()
        server.wait()


def is_up(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/ok", trust_env=False).is_success
    return False


class Thread:
    def __init__(self, client):
        self.client, self.id = client, client.threads.create()["thread_id"]
        self.events, self.errors = [], []

    def run(self, given=None, **options):
        """The thread's state once the run has stopped."""
        parts = self.client.runs.stream(
            self.id, "planfold", input=given, stream_mode=["custom"], **options
        )
        for part in parts:
            {"custom": self.events, "error": self.errors}.get(part.event, []).append(part.data)
        return self.client.threads.get_state(self.id)

    def reply(self, value):
        return self.run(command={"resume": value})

    def edit(self, values, **options):
        return self.client.threads.update_state(self.id, values, **options)


@pytest.fixture
def thread(client):
    return Thread(client)


def asked(state):
    [interrupt] = state["interrupts"]
    return interrupt["value"]


def test_the_five_nodes_and_their_conditional_edges_show(client):
    drawn = client.assistants.get_graph("planfold")
    edges = {(e["source"], e["target"]): e.get("conditional", False) for e in drawn["edges"]}
    assert edges == {
        ("__start__", "planner"): False,
        ("planner", "executor"): True,
        ("planner", "synthesize"): True,
        ("executor", "progress_judge"): False,
        ("progress_judge", "executor"): True,
        ("progress_judge", "replan"): True,
        ("progress_judge", "synthesize"): True,
        ("replan", "executor"): True,
        ("replan", "synthesize"): True,
        ("synthesize", "progress_judge"): True,
        ("synthesize", "__end__"): True,
    }
    design = (Path(__file__).parents[1] / "docs" / "design.md").read_text()
    arrows = re.findall(r'^  (\w+) (-->|-\. ".*" \.->) (\w+)$', design, re.MULTILINE)
    assert {(source, target): arrow != "-->" for source, arrow, target in arrows} == edges
    [assistant] = client.assistants.search()
    schemas = client.assistants.get_schemas(assistant["assistant_id"])
    assert set(schemas["input_schema"]["properties"]) == {"goal", "request"}
    assert {"plan", "results", "replan_count"} <= set(schemas["state_schema"]["properties"])


def test_a_goal_runs_and_the_next_on_its_thread_starts_afresh(thread, model):
    model.script["plan"] = lambda body: {
        "steps": [locate("2" if "no such order" in prompt_of(body) else "lost")]
    }
    request = {"context": "ask Zebedee", "limits": {"max_replans": 1}}
    model.script["repair"] = {"steps": []}
    first = thread.run({"goal": "Where is it?", "request": request})["values"]
    assert (first["status"], first["answer"], first["replan_count"]) == ("completed", "Oslo", 1)
    assert [event["seq"] for event in thread.events] == list(range(1, len(thread.events) + 1))
    assert {"step.failed", "plan.revised", "step.completed", "run.finished"} <= {
        event["type"] for event in thread.events
    }

    model.script["plan"] = {"steps": [locate("1")]}
    second = thread.run({"goal": "And the other?"})["values"]
    assert (second["answer"], second["replan_count"]) == ("Lyon", 0)
    assert list(second["results"]) == ["s1"]
    assert second["run_id"] != first["run_id"]
    assert "Zebedee" not in prompt_of(model.asked("plan")[-1])


def test_an_edited_result_changes_the_answer_also_after_the_run_has_ended(thread, model):
    model.script["plan"] = {"steps": [locate("1")]}
    paused = thread.run({"goal": "Where is it?"}, interrupt_before=["progress_judge"])
    assert paused["next"] == ["progress_judge"]
    results = paused["values"]["results"]
    assert results["s1"]["output"] == "Lyon"
    thread.edit({"results": {"s1": {**results["s1"], "output": "Quito"}}})
    assert thread.run()["values"]["answer"] == "Quito"

    fork = thread.edit({"results": {"s1": {"output": "Oslo"}}}, checkpoint=paused["checkpoint"])
    assert thread.run(checkpoint=fork["checkpoint"])["values"]["answer"] == "Oslo"
    assert thread.run(checkpoint=paused["checkpoint"])["values"]["answer"] == "Lyon"


def test_a_step_can_be_marked_as_failed_and_a_failed_one_given_a_result(thread):
    plan = {"steps": [locate("1"), locate("lost", "s2")]}
    thread.run({"request": {"plan": plan}}, interrupt_before=["progress_judge"])
    thread.edit({"results": {"s1": {"status": "failed"}, "s2": {"output": "Quito"}}})
    values = thread.run()["values"]
    assert (values["status"], values["answer"]) == ("partial", "Quito")
    assert values["stop"]["error"]["message"].startswith("s1 failed")


def test_an_edited_plan_is_validated_and_then_run(thread, model):
    model.script["plan"] = {"steps": [locate("1")]}
    thread.run({"goal": "Where is it?"}, interrupt_before=["executor"])
    thread.edit({"plan": {"steps": [{"id": "s1", "tool": "locat"}]}})
    thread.run()
    assert "Did you mean locate" in thread.errors[0]["message"]
    thread.edit({"plan": {"steps": [locate("2")]}})
    assert thread.run()["values"]["answer"] == "Oslo"


def test_a_preview_is_one_interrupt_and_its_reads_are_made_again(thread, tmp_path):
    ledger, steps = tmp_path / "ledger", [refund(5, "a"), refund("${length(s1)}", "b")]
    request = {"plan": {"steps": [locate("1"), *steps]}, "metadata": {"ledger": str(ledger)}}
    shown = asked(thread.run({"request": request | {"approve": "preview"}}))
    assert (shown["kind"], [w["args"]["amount"] for w in shown["writes"]]) == ("preview", [5, 4])

    state = thread.reply({"decision": "edit", "value": {"a": {"amount": 6}}})

    assert (state["values"]["status"], sorted(ledger.read_text().split())) == ("completed", [*"46"])
    assert "preview.checking" in {event["type"] for event in thread.events}


def test_each_write_waits_for_its_own_decision_and_is_made_once(thread, model, tmp_path):
    ledger = tmp_path / "ledger"
    question = {"id": "q", "kind": "ask", "question": "Which order?", "depends_on": ["b"]}
    model.script["plan"] = {"steps": [refund(5, "a"), refund(7, "b"), question, locate("${q}")]}
    state = thread.run({"goal": "Refund", "request": {"metadata": {"ledger": str(ledger)}}})
    assert (asked(state)["tool"], asked(state)["args"]) == ("refund", {"amount": 5})

    state = thread.reply("perhaps")
    assert "approve" in asked(state)["error"]
    assert not ledger.exists()
    state = thread.reply("approve")
    assert (asked(state)["step_id"], ledger.read_text()) == ("b", "5\n")
    state = thread.reply({"decision": "edit", "value": {"amount": 6}})
    assert asked(state)["question"] == "Which order?"
    assert thread.reply("2")["values"]["answer"] == "Oslo"
    assert ledger.read_text() == "5\n6\n"


def refunding(*amounts, approve="writes"):
    """The input for refunds one after another, and the tool's log."""
    steps = [
        refund(amount, f"r{n}") | {"depends_on": [f"r{n - 1}"] if n else []}
        for n, amount in enumerate(amounts)
    ]
    (ledger := Path("ledger").resolve()).touch()
    request = {"plan": {"steps": steps}, "approve": approve, "metadata": {"ledger": str(ledger)}}
    return {"request": request}, ledger


def advised(thread):
    """The checkpoint from which the last refusal says to go on."""
    return re.search(r"Run on from the checkpoint (\S+)", thread.errors.pop()["message"])[1]


def writes(thread):
    *_, finished = (event for event in thread.events if event["type"] == "run.finished")
    return [(w["args"]["amount"], w["outcome"], w["output"]) for w in finished["writes"]]


@pytest.mark.parametrize("as_node", [None, "executor"])
def test_an_edit_during_an_approval_is_refused_once_a_write_is_made(thread, as_node):
    given, ledger = refunding(5, 7, 9)
    thread.run(given)
    for made, next_ in ((5, 7), (7, 9)):
        thread.reply("approve")
        paid = ledger.read_text()
        thread.edit({"results": {"r2": {"output": "skipped"}}}, as_node=as_node)
        thread.reply("approve")
        assert f"has started refund(amount={made})" in thread.errors[-1]["message"]
        state = thread.run(checkpoint_id=advised(thread))
        assert (asked(state)["args"], ledger.read_text()) == ({"amount": next_}, paid)

    assert thread.reply("approve")["values"]["status"] == "completed"
    assert (ledger.read_text(), thread.errors) == ("5\n7\n9\n", [])
    assert writes(thread) == [(amount, "made", "refunded") for amount in (5, 7, 9)]


def test_an_edit_during_an_approval_is_taken_while_nothing_is_written(thread):
    given, ledger = refunding(5)
    thread.run(given)
    thread.edit({"plan": {"steps": [refund(6, "r0")]}})
    assert asked(thread.run())["args"] == {"amount": 6}
    assert thread.reply("approve")["values"]["status"] == "completed"
    assert ledger.read_text() == "6\n"


def test_a_fork_from_before_a_write_does_not_make_it_again(thread):
    given, ledger = refunding(5, approve="none")
    before = thread.run(given, interrupt_before=["executor"])["checkpoint"]
    thread.run()
    assert thread.run(checkpoint=before)["values"]["answer"] == "refunded"

    fork = thread.edit({"plan": {"steps": [refund(5, "other")]}}, checkpoint=before)
    thread.run(checkpoint=fork["checkpoint"])
    thread.run(checkpoint_id=advised(thread), interrupt_before=["progress_judge"])
    thread.edit({"results": {"r0": {"output": "edited"}}})
    assert thread.run()["values"]["answer"] == "edited"
    assert (ledger.read_text(), thread.errors) == ("5\n", [])


def test_a_reply_on_a_fork_that_was_overtaken_approves_no_other_write(thread):
    given, ledger = refunding(5, 7)
    overtaken = thread.run(given)["checkpoint"]
    thread.run(checkpoint=overtaken)
    thread.reply("approve")

    state = thread.run(checkpoint=overtaken, command={"resume": "approve"})
    assert (thread.errors, ledger.read_text()) == ([], "5\n")
    state = thread.client.threads.get_state(thread.id, checkpoint=overtaken)
    assert asked(state)["args"] == {"amount": 7}
    state = thread.run(checkpoint=overtaken, command={"resume": "approve"})
    assert (state["values"]["status"], ledger.read_text()) == ("completed", "5\n7\n")


@pytest.mark.parametrize(
    ("amount", "edit", "status", "output"),
    [
        (5, {"output": "edited"}, "completed", "refunded"),
        (5, {"status": "failed"}, "failed", "refunded"),
        (-5, {"output": "paid by hand"}, "completed", "paid by hand"),
    ],
)
def test_an_edited_result_changes_only_the_record_of_a_write_that_was_not_made(
    thread, amount, edit, status, output
):
    thread.run(refunding(amount, approve="none")[0], interrupt_before=["progress_judge"])
    thread.edit({"results": {"r0": edit}})
    values = thread.run()["values"]
    assert (values["status"], writes(thread)) == (status, [(amount, "made", output)])
    assert edit.items() <= values["results"]["r0"].items()


def test_a_plan_is_sent_back_and_its_revision_approved(thread, model):
    model.script["plan"] = lambda body: {
        "steps": [locate("2" if "the second one" in prompt_of(body) else "1")]
    }
    model.requests.clear()
    thread.run({"goal": "Where is it?", "request": {"approve": "plan"}})
    state = thread.reply({"decision": "revise", "value": "I meant the second one"})
    assert asked(state)["plan"]["steps"][0]["args"] == {"order": "2"}
    assert thread.reply("approve")["values"]["answer"] == "Oslo"
    assert len(model.asked("plan")) == 2


def test_a_call_is_sent_back_and_only_its_revision_is_made(thread, model, tmp_path):
    model.script["plan"] = lambda body: {
        "steps": [refund(3 if "Only three" in prompt_of(body) else 9, "r")]
    }
    ledger = tmp_path / "ledger"
    thread.run({"goal": "Refund it", "request": {"metadata": {"ledger": str(ledger)}}})
    assert asked(thread.reply({"decision": "revise", "value": "Only three"}))["args"]["amount"] == 3
    assert (thread.reply("approve")["values"]["status"], ledger.read_text()) == ("completed", "3\n")


def test_the_built_in_tools_pass_the_servers_check_for_blocking_calls(thread):
    steps = [
        {"id": "rows", "tool": "sql", "args": {"query": "SELECT sum(units) AS n FROM stock"}},
        {"id": "day", "tool": "now"},
        {"id": "twice", "tool": "python", "args": {"code": "${rows[0].n} * 2"}},
    ]
    values = thread.run({"request": {"plan": {"steps": steps}}})["values"]
    assert (values["status"], values["answer"]) == ("completed", 14)


def test_a_bad_request_is_explained(thread):
    thread.run({"goal": "Where is it?", "request": {"aprove": "plan"}})
    assert "Did you mean approve" in thread.errors[0]["message"]
