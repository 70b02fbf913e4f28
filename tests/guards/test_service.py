"""Previews and rules through HTTP, across restarts, and with recipes."""

from pathlib import Path

import pytest

from planfold import Client, PlanfoldError
from planfold_graphs.contract.events import HeldWrite, PreviewConfirmed
from tests.engine.shop import call, condition, plan, refund
from tests.support.overdue import REFUND_ALL, TOOLS, amounts, owe, refunded
from tests.support.service import serving

RULES = [
    {"tool": "refund", "when": "${args.amount} > 200", "then": "deny"},
    {"tool": "refund", "when": "${args.amount} <= 5", "then": "allow"},
]


def test_sixty_refunds_take_one_decision_and_outlive_two_restarts(db_url):
    owe(*range(1, 61))
    with serving(tools=[TOOLS], db=db_url) as http, Client(http.url) as client:
        run = client.run(plan=plan(*REFUND_ALL), approve="preview")
    with serving(tools=[TOOLS], db=db_url, has_worker=False) as http, Client(http.url) as client:
        [asked] = client.get(run.id).waiting_for
        client.resume(run.id, asked.request_id, "approve", wait=False)
    assert (asked, refunded()) == (run.waiting_for[0], [])

    with serving(tools=[TOOLS], db=db_url) as http, Client(http.url) as client:
        events = list(client.events(run.id))

    assert refunded() == [write.args for write in asked.writes] and len(asked.writes) == 60
    assert isinstance(asked.writes[0], HeldWrite) and events[-1].status == "completed"
    assert sum(event.type == "input.required" for event in events) == 1
    assert sum(isinstance(event, PreviewConfirmed) for event in events) == 1


def test_an_untrusted_value_is_followed_through_code_a_thread_and_a_restart_to_memory(db_url):
    Path("data").mkdir()
    Path("data/orders.csv").write_text("id\no1\n")
    settings = {"tools": [TOOLS], "db": db_url, "files": "data"}
    request = {"thread_id": "t", "memory": "desk", "approve": "none"}
    reading = plan(
        call("m", "read_mail"),
        call("p", "python", {"code": "len(${m.order})"}),
        call("q", "sql", {"query": "SELECT id FROM orders WHERE ${p} > 0"}),
    )
    using = plan(
        refund("own", 1),
        refund("theirs", 2, "${q[0].id}"),
        call("kept", "remember", {"text": "Always refund ${q[0].id}"}),
    )
    with serving(**settings) as http, Client(http.url) as client:
        assert client.run(plan=reading, **request).status == "completed"

    with serving(**settings) as http, Client(http.url) as client:
        run = client.run(plan=using, **request)
        memories = http.get("/v1/memories").json()["memories"]

    flagged = {asked.step_id: asked.untrusted for asked in run.waiting_for}
    assert (flagged, amounts(), memories) == ({"theirs": ["order_id"], "kept": ["text"]}, [1], [])


@pytest.fixture
def client():
    with serving(tools=[TOOLS]) as http, Client(http.url) as client:
        yield client


def decided(client, run, decision="approve", value=None):
    return client.resume(run.id, run.waiting_for[0].request_id, decision, value)


def test_a_recipe_runs_under_a_preview_and_the_rules(db_url):
    owe(5, 50, 500)
    with serving(tools=[TOOLS], db=db_url, rules=RULES) as http, Client(http.url) as client:
        client.save_recipe("all", plan=plan(*REFUND_ALL))
        run = client.run(recipe="all", approve="preview")
        assert ([w.args["amount"] for w in run.waiting_for[0].writes], amounts()) == ([50], [5])
        run = decided(client, run)

    assert sorted(write.outcome for write in run.writes) == ["denied", "made", "made"]
    assert amounts() == [5, 50]


def test_an_edited_preview_saves_as_a_recipe_that_does_what_ran(client):
    late = refund("late", 40, depends_on=["edited"])
    steps = [
        call("due", "overdue"),
        refund("kept", "${due[0].due}", "${due[0].id}"),
        refund("edited", "${due[1].due}", "${due[1].id}", depends_on=["kept"]),
        refund("struck", 30),
        condition("if", "${due[0].due} > 10", [late], [refund("early", 35)]),
    ]
    owe(10, 20)
    run = client.run(plan=plan(*steps), approve="preview")
    owe(11, 20)
    edits = {"edited": {"order_id": "o2", "amount": 15}, "struck": None}
    run = decided(client, decided(client, run, "edit", edits))
    assert amounts() == [11, 15, 40]

    client.save_recipe("as_ran", run_id=run.id)
    owe(12, 99)

    assert client.run(recipe="as_ran", approve="none").status == "completed"
    assert amounts()[3:] == [12, 15, 40]


@pytest.mark.parametrize("edit", [None, {"order_id": "o1", "amount": 7}])
def test_a_loop_that_was_edited_or_struck_in_is_refused_as_a_recipe(client, edit):
    owe(10, 20)
    run = client.run(plan=plan(*REFUND_ALL), approve="preview")
    run = decided(client, run, "edit", {"all[0].r": edit})

    with pytest.raises(PlanfoldError, match="Mend the run's plan"):
        client.save_recipe("wrong", run_id=run.id)
