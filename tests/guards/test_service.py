"""Previews and rules through HTTP, across restarts, and with recipes."""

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


@pytest.fixture
def client():
    with serving(tools=[TOOLS], rules=RULES) as http, Client(http.url) as client:
        yield client


def decided(client, run, decision="approve", value=None):
    return client.resume(run.id, run.waiting_for[0].request_id, decision, value)


def test_a_recipe_runs_under_a_preview_and_the_rules(client):
    client.save_recipe("all", plan=plan(*REFUND_ALL))
    owe(5, 50, 500)

    run = client.run(recipe="all", approve="preview")

    assert ([write.args["amount"] for write in run.waiting_for[0].writes], amounts()) == ([50], [5])
    run = decided(client, run)
    assert (sorted(w.outcome for w in run.writes), amounts()) == (
        ["denied", "made", "made"],
        [5, 50],
    )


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
