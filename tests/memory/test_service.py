"""Memories through HTTP, the client and the command line."""

import json
from pathlib import Path

import pytest

from planfold import Client, PlanfoldError
from tests.support.cli import planfold
from tests.support.model_server import ModelServer
from tests.support.service import serving
from tests.support.shop import call, plan

KEYS = {"ann": "key-of-ann-0123456", "bob": "key-of-bob-0123456"}
KEEP = plan(call("keep", "remember", text="My tea is oolong."))


def test_a_fact_from_one_run_reaches_its_owners_later_run_after_a_restart(db_url):
    settings = {"db": db_url, "api_keys": [f"{owner}:{key}" for owner, key in KEYS.items()]}
    with (
        ModelServer(plan=KEEP, answer="Noted.") as model,
        serving(model, **settings) as http,
        Client(http.url, KEYS["ann"]) as ann,
    ):
        first = ann.run("Remember that my tea is oolong.", memory="me")

    def answer(asked):
        return "Oolong." if "My tea is oolong." in str(asked) else "No idea."

    with (
        ModelServer(plan=plan(), answer=answer) as model,
        serving(model, **settings) as http,
        Client(http.url, KEYS["ann"]) as ann,
        Client(http.url, KEYS["bob"]) as bob,
    ):
        assert ann.run("What is my tea?", memory="me").answer == "Oolong."
        assert ann.run("What is my tea?").answer == "No idea."
        assert bob.run("What is my tea?", memory="me").answer == "No idea."
        assert bob.memories().memories == []
        with pytest.raises(PlanfoldError, match="no memory me"):
            bob.delete_memory("me")
        assert [lesson.run_id for lesson in ann.memory("me").lessons] == [first.id]


def test_bad_input_names_its_cause_and_changes_nothing():
    with serving() as http:
        kept = http.put("/v1/memories/m/blocks/user", json={"text": "Ann"}).json()
        refusals = [
            (http.put("/v1/memories/m/blocks/user", json={"text": " "}), 422, "is empty"),
            (http.put("/v1/memories/m/blocks/user", json={"text": "x" * 2001}), 422, "2000"),
            (http.put("/v1/memories/m/blocks/a b", json={"text": "x"}), 422, "name of a block"),
            (http.post("/v1/memories/%00/lessons", json={"text": "x"}), 422, "name of a memory"),
            (http.get("/v1/memories?cursor=x"), 422, "`next`"),
            (http.get("/v1/memories/other"), 404, "no memory other"),
            (http.delete("/v1/memories/m/lessons/user"), 404, "has no lesson"),
        ]

        for response, status, said in refusals:
            assert (response.status_code, said in response.json()["detail"]) == (status, True)
        assert http.get("/v1/memories/m").json() == kept


def test_names_come_in_pages():
    with serving() as http, Client(http.url) as client:
        for name in "cab":
            client.add_lesson(name, "x")
        first = client.memories(limit=2)
        last = client.memories(limit=2, cursor=first.next)

    assert (first.memories, last.memories, last.next) == (["a", "b"], ["c"], None)


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_commands(is_remote):
    with serving() as http:

        def memory(*arguments):
            return planfold("memory", *arguments, *(("--url", http.url) if is_remote else ()))

        assert memory("list").out == "No memories.\n"
        memory("set", "ann", "user", "Ann, in Lyon.")
        memory("set", "ann", "style", "Terse.")
        memory("add", "ann", "Likes \x1b[31mtea.")
        memory("add", "ann", "Wrong.")
        wrong = json.loads(memory("show", "ann", "--json").out)["lessons"][1]["id"]
        assert memory("delete", "ann", "--lesson", wrong, "--block", "user").code == 2
        memory("delete", "ann", "--lesson", wrong)
        memory("delete", "ann", "--block", "style")

        shown = memory("show", "ann").out
        assert shown.startswith("[user]\nAnn, in Lyon.\n\n")
        assert shown.endswith("Likes \\u001b[31mtea.\n")
        assert memory("list").out == "ann\n"
        assert (memory("delete", "ann").code, memory("show", "ann").code) == (0, 2)


def test_the_command_line_resumes_a_run_that_has_yet_to_remember():
    asking = {"id": "q", "kind": "ask", "question": "Your tea?"}
    Path("p.json").write_text(json.dumps(plan(asking, call("keep", "remember", text="${q}"))))
    run = json.loads(planfold("run", "--plan", "p.json", "--memory", "ann", "--json").out)

    resumed = planfold("runs", "resume", run["id"], "--decision", "answer", "--value", "Oolong")

    assert resumed.code == 0
    assert planfold("memory", "show", "ann").out.endswith("Oolong\n")
