"""`planfold chat`, and the commands and options that go with threads."""

import io
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from pydantic import SecretStr

from planfold import Agent, Client, PlanfoldError
from tests.support.cli import at_terminal, planfold
from tests.support.model_server import Call, ModelServer, Reply, Silence, prompt_of
from tests.support.service import ROOT, SHOP, model_variables, serving, until
from tests.support.shop import ANSWER, REFUND, TRACKING, call, plan
from tests.threads.test_secrets import TOKEN, whoami


def reply(text):
    return {"steps": [], "more": False, "answer": text}


def chat(model, lines, *arguments):
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines))):
        return planfold("chat", *arguments, **model_variables(model))


def runs_of(name, *where):
    return json.loads(planfold("threads", "show", name, "--json", *where).out)["runs"]


def outcomes(run):
    return [write["outcome"] for write in run["writes"]]


def test_the_example_desk_follows_a_change_of_mind():
    shutil.copytree(ROOT / "examples" / "desk", ".", dirs_exist_ok=True)
    ada = {"email": "ada@example.com"}
    teapot = {**ada, "order_id": "${orders[?status == 'pending'] | [0].order_id}"}
    plans = [
        reply("NEEDS_INPUT: What is your email address?"),
        plan(call("orders", "find_orders", **ada), call("stop", "cancel_order", **teapot)),
        plan(call("move", "change_address", **teapot, address="9 Quay Road")),
        reply("Some sencha, which has shipped [orders]."),
    ]
    with ModelServer(plan=plans, answer="It goes to 9 Quay Road [move].") as model:
        said = Path("conversation.txt").read_bytes()
        code, out, err = chat(model, said, "--agent", "desk", "--thread", "ada", "--no-cite")

    assert (code, [*filter(None, out.splitlines())]) == (
        0,
        [
            "What is your email address?",
            "It goes to 9 Quay Road.",
            "Some sencha, which has shipped.",
        ],
    ), err
    assert [outcomes(run) for run in runs_of("ada")] == [[], ["withdrawn", "made"], []]
    assert runs_of("ada")[1]["writes"][1]["output"]["status"] == "pending"
    assert err.count("find_orders(") == 1 and 'address = "9 Quay Road"' in err
    assert "Wait, keep it" in prompt_of(model.asked("plan")[2])
    assert all("Never promise" in prompt_of(body) for body in model.requests)
    assert "Sencha" in prompt_of(model.requests[-1])


def test_a_piped_chat_goes_on_where_it_was_left_and_cannot_pay_twice():
    desk = {"desk": {"instructions": "Be kind."}}
    with (
        ModelServer(plan=REFUND, answer="Paid.") as model,
        serving(model, [SHOP], agents=desk) as http,
    ):
        where = "--url", http.url
        left = chat(
            model, "\ufeffRefund café\r\n".encode(), "--thread", "a/b", "--agent", "desk", *where
        )
        again = chat(model, b"\r\nYes.\r\nRefund it\nyes\n", "--thread", "a/b", *where)
        first, second = runs_of("a/b", *where)
        listed = planfold("threads", "list", *where).out
        assert planfold("threads", "delete", "a/b", *where).code == 0
        assert planfold("threads", "list", *where).out == "No threads.\n"

    assert (left.code, left.out) == (1, "") and "--thread a/b" in left.err
    assert (again.code, again.out) == (1, "Paid.\n\n") and "cannot decide" in again.err
    assert (first["goal"], outcomes(first)) == ("Refund café", ["made"])
    assert (second["status"], second["agent"]) == ("waiting", "desk")
    assert listed.startswith("a/b  2 turns")


def test_at_a_terminal_ctrl_c_cancels_a_turn_and_a_killed_chat_is_picked_up():
    plans = [Silence(), REFUND, TRACKING, Silence(), reply("Here again.")]
    arguments = "chat", "--thread", "t", "--tools", SHOP
    with ModelServer(plan=plans, answer=ANSWER) as model:
        variables = {**model_variables(model), "PLANFOLD_LEASE_SECONDS": "1"}
        with at_terminal(*arguments, **variables) as terminal:
            terminal.answer("> ", "Think hard")
            until(lambda: model.requests)
            terminal.child.send_signal(signal.SIGINT)
            terminal.expect("cancelled")
            terminal.answer("> ", "Refund it")
            terminal.expect("what to change> ")
            terminal.interrupt_prompt()
            terminal.expect("cancelled")
            terminal.answer("> ", "Where is it?")
            assert terminal.answer("> ", "Still there?").count("It is in Lyon") == 1
            until(lambda: len(model.asked("plan")) == 4)
        code, out, _ = chat(model, b"", *arguments[1:])

    assert (code, out) == (0, "Here again.\n\n")
    assert [run["status"] for run in runs_of("t")] == ["cancelled"] * 2 + ["completed"] * 2


def test_run_sends_a_write_back_from_the_terminal():
    less = plan(call("less", "refund", order_id="4471", amount=0.25))
    with (
        ModelServer(plan=[REFUND, less], answer="Paid.") as model,
        serving(model, [SHOP]) as http,
        at_terminal("run", "Refund it", "--url", http.url) as terminal,
    ):
        terminal.answer("[f] send back with feedback: ", "f")
        terminal.answer("Feedback for the planner: ", "Half of that")
        assert "amount = 0.25" in terminal.answer("[f] send back with feedback: ", "y")
        terminal.expect("Writes: 1 withdrawn, 1 made")
    assert "Half of that" in prompt_of(model.asked("plan")[1])


def test_run_leaves_choices_to_the_agent_and_takes_secrets_from_variables():
    desk = {"desk": {"description": "Helps.", "approve": "plan"}}
    Path(".env").write_text(f"crm={TOKEN}\n")
    with (
        ModelServer(plan=plan(call("me", "whoami")), answer="You [me].") as model,
        serving(model, [whoami], agents=desk) as http,
    ):

        def run(*arguments):
            return planfold("run", "Who am I?", "--json", "--url", http.url, *arguments)

        waiting = json.loads(run("--agent", "desk").out)
        ended = json.loads(run("--secret", "crm", "--no-cite", "--instructions", "Be brief.").out)
        unset, typed = run("--secret", "other"), run("--secret", f"crm={TOKEN}")
        assert planfold("agents", "--url", http.url).out == "desk  Helps.\n"
        with Client(http.url) as client, pytest.raises(PlanfoldError, match="plain string"):
            client.run("Who am I?", secrets={"crm": SecretStr(TOKEN)})

    assert waiting["waiting_for"][0]["kind"] == "plan"
    assert (ended["answer"], ended["steps"]["me"]["output"]["is_right"]) == ("You.", True)
    assert prompt_of(model.requests[-1]).startswith("Be brief.")
    assert (unset.code, typed.code) == (2, 2) and "other is not set" in unset.err
    assert TOKEN not in typed.err


def test_a_plan_is_checked_against_its_thread_and_a_run_outlasts_a_missing_agent():
    Path("later.json").write_text(json.dumps(plan(TRACKING["steps"][1] | {"id": "s3"})))
    desk = {"PLANFOLD_AGENTS": '{"desk": {}}'}
    planfold(
        "run", "--plan", "refund.json", "--tools", SHOP, "--thread", "t", "--agent", "desk", **desk
    )
    resume = "runs", "resume", runs_of("t")[0]["id"], "--decision", "approve", "--tools", SHOP

    assert "There is no agent desk" in planfold(*resume).err
    assert planfold(*resume, **desk).code == 0
    assert planfold("validate", "later.json", "--tools", SHOP, "--thread", "t").code == 0
    assert planfold("validate", "later.json", "--tools", SHOP).code == 2


def test_model_calls_show_what_each_adds():
    turns = [Reply(calls=[Call("get_order", {"order_id": "4471"})]), "Kestrel\x1b[2J"]
    db = "sqlite:///runs.db"
    with (
        ModelServer(agent=turns) as model,
        patch.dict(os.environ, model_variables(model)),
        Agent(tools=[SHOP], db=db) as agent,
    ):
        run = agent.run(plan=plan({"id": "a", "kind": "agent", "goal": "Find the courier"}))
        assert len(agent.model_calls(run.id)) == 2

    brief, whole = (
        planfold("runs", "model-calls", run.id, "--db", db, *a).out for a in ([], ["--whole"])
    )

    assert (brief.count("Find the courier"), whole.count("Find the courier")) == (1, 2)
    assert "Call 2: step of a" in brief and "(2 messages, as in call 1)" in brief
    assert 'get_order({"order_id":"4471"})' in brief and "Kestrel\\u001b" in brief
