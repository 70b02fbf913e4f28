"""What the first release stored must open, and go on, in every later one.

The fixture holds a memory, a recipe and these runs, oldest first:

| run       | has written | stands                                                    |
| --------- | ----------- | --------------------------------------------------------- |
| completed | stamp       | at its end                                                |
| looping   | ann, bob    | waits to pay ann a second time, and dee                   |
| acting    | deposit     | waits, inside an agent step, to pay the rent              |
| failing   | tax         | waits at a question, and its next step will fail          |
| replanned | bonus       | waits at a question of a replan, which restates the bonus |
| killed    | fee         | was cut off in `tip`, and in the idempotent `stock`       |
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData, create_engine, insert, select

from planfold.store.connecting import migrate
from tests.durability.scene import (
    TOOLS,
    calls,
    decide,
    let_go,
    ready,
    run_when,
    start,
    step,
    whole_stream,
)
from tests.support.model_server import ModelServer, prompt_of
from tests.support.receiver import Receiver
from tests.support.service import serving, until
from tests.uploads import calls as uploads

# The line that the first release's call left in the tools' log, with its idempotency key.
STOCK_CALL = "stock e3bee0d49e0c6d100da0b8dd"
# The writes of the table above, and `tip`, which a person confirms. `stock` is called again.
WRITTEN_EARLIER = ["stamp", "ann", "bob", "deposit", "tax", "bonus", "fee", "tip"]
STAMP = {"step_id": "stamp", "tool": "pay", "args": {"name": "stamp"}, "outcome": "made"}
STAMP |= {"output": "paid stamp", "error": None}
REPLAN = {"steps": [{**step("tax", "pay"), "id": "again"}, step("receipt", after=["again"])]}


def copy_to_postgres(sqlite_url, url):
    """Put the same rows into the tables of the first migration."""
    source = create_engine(sqlite_url)
    target = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with source.connect() as reading, target.begin() as writing:
        migrate(writing, "0001")
        stored = MetaData()
        stored.reflect(reading, only=lambda name, _: name != "planfold_version")
        for table in stored.sorted_tables:
            writing.execute(insert(table), reading.execute(select(table)).mappings().all())
    source.dispose()
    target.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def old_url(request):
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript(Path(__file__).with_name("format_0001.sql").read_text())
        # The lease has run out, whatever this machine's clock says.
        connection.executescript("UPDATE runs SET lease_until = 0")
    if request.param == "sqlite":
        return "sqlite:///old.db"
    copy_to_postgres("sqlite:///old.db", url := request.getfixturevalue("postgres").new_database())
    return url


def writes_of(run):
    """Each write of a run or of its `run.finished`, as the name that it paid and its outcome."""
    return [(write["args"]["name"], write["outcome"]) for write in run["writes"]]


def answer_all(client, run_id, decision, value=None):
    """Decide what the run waits for now. Gives those requests, and the run as it ended."""
    requests = run_when(client, run_id, "waiting")["waiting_for"]
    for asked in requests:
        assert decide(client, run_id, asked, decision, value).is_success
    run = run_when(client, run_id, lambda run: run["status"] not in ("queued", "running"))
    assert run["status"] == "completed", run
    finished = whole_stream(client, run_id)[-1]
    assert (finished["answer"], finished["writes"]) == (run["answer"], run["writes"])
    return requests, run


def test_the_first_format_opens_and_its_runs_go_on(old_url):
    let_go("stock", "tip")
    script = {"agent": "Paid.", "answer": "It is paid.", "repair": {"steps": []}, "plan": REPLAN}
    with (
        ModelServer(**script) as model,
        serving(model, [TOOLS], db=old_url, api_keys=["shop:key"], lease_seconds=1) as client,
    ):
        client.headers["Authorization"] = "Bearer key"
        ids = [run["id"] for run in client.get("/v1/runs").json()["runs"]]
        killed, replanned, failing, acting, looping, completed = ids

        def get(run_id):
            return client.get(f"/v1/runs/{run_id}").json()

        finished = whole_stream(client, completed)[-1]
        assert finished["answer"] == "LEDGER"
        assert finished["writes"] == get(completed)["writes"] == [STAMP]
        assert finished["artifacts"] == get(completed)["artifacts"] == []
        assert writes_of(get(looping)) == [
            *[("ann", "made"), ("bob", "made")],
            *[("ann", "pending"), ("dee", "pending")],
        ]
        assert writes_of(get(acting)) == [("deposit", "made"), ("rent", "pending")]
        assert writes_of(get(failing)) == [("tax", "made")]
        assert writes_of(get(replanned)) == [("bonus", "made")]
        cut_off = run_when(client, killed, "waiting")
        assert dict(writes_of(cut_off)) == {"fee": "made", "tip": "unknown", "stock": "made"}

        repeated = ready(step("stamp", "pay"), step("ledger", after=["stamp"]))
        assert start(client, repeated, headers={"Idempotency-Key": "first"}) == completed

        (asked,), _ = answer_all(client, killed, "answer", "paid")
        assert (asked["kind"], asked["step_id"]) == ("unknown_outcome", "tip")
        assert calls() == [STOCK_CALL]

        _, run = answer_all(client, acting, "approve")
        assert run["answer"] == "It is paid."
        assert "paid deposit" in prompt_of(model.asked("agent")[0])
        assert "The shop is in Lyon." in prompt_of(model.asked("answer")[0])
        assert (calls()[1:], len(model.requests)) == (["rent"], 2)

        _, run = answer_all(client, looping, "approve")
        assert run["answer"] == ["paid ann", "paid bob", "paid ann", "paid dee"]
        assert sorted(calls()[2:]) == ["ann", "dee"]

        _, run = answer_all(client, replanned, "answer", "yes")
        assert run["steps"]["again"]["output"] == "paid bonus"
        assert (calls()[4:], model.asked("plan")) == ([], [])

        _, run = answer_all(client, failing, "answer", "yes")
        assert (run["replan_count"], run["steps"]["again"]["output"]) == (1, "paid tax")
        assert calls()[4:] == ["receipt"]

        logged = [*WRITTEN_EARLIER, *(call.split()[0] for call in calls() if call != "receipt")]
        writes = [write for run_id in ids for write in writes_of(get(run_id))]
        assert sorted(writes) == sorted((name, "made") for name in logged)

        by_recipe = start(client, {"recipe": "lookup", "params": {"what": "till"}})
        assert run_when(client, by_recipe, "completed")["answer"] == "TILL"
        assert client.get("/v1/memories/notes").json()["lessons"][0]["text"] == "Pay on Mondays."
        files = [uploads.upload(client)]
        assert uploads.run(client, plan=uploads.QUERY, files=files)["answer"] == uploads.SUMS


def test_the_first_format_gains_schedules_and_webhooks(old_url):
    settings = {"tools": [TOOLS], "db": old_url, "api_keys": ["shop:key"]}
    with Receiver() as receiver, serving(webhooks=[receiver.setting()], **settings) as client:
        client.headers["Authorization"] = "Bearer key"
        old = client.get("/v1/runs", params={"status": "waiting"}).json()["runs"][0]["id"]
        client.post(f"/v1/runs/{old}/cancel")
        schedule = {"cron": "* * * * * *", "request": ready(step("tick"))}
        assert client.put("/v1/schedules/tick", json=schedule).status_code == 200

        until(lambda: any(event.get("answer") == "TICK" for event in receiver.taken))
        until(lambda: any(event["run_id"] == old for event in receiver.taken))
