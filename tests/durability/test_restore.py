"""A backup is taken while runs are open, they go on and write, and then it is restored."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.durability.scene import (
    TOOLS,
    called,
    calls,
    decide,
    let_go,
    ready,
    rows,
    run_when,
    start,
    step,
    whole_stream,
)
from tests.support.cli import planfold
from tests.support.postgres import binaries
from tests.support.service import serving

# No run may have to wait for the lease that it had in the backup.
SERVICE = {"tools": [TOOLS], "api_keys": ["ann:ann-key", "bob:bob-key"], "lease_seconds": 600}


@pytest.fixture
def back_up(db_url, request):
    """Copies the live database, with its queue's tickets, and gives the copy's URL."""

    def on_sqlite():
        path = db_url.removeprefix("sqlite:///")
        with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect("copy.db")) as copy:
            live.backup(copy)
        return "sqlite:///copy.db"

    def on_postgres():
        url = request.getfixturevalue("postgres").new_database()
        subprocess.run([binaries() / "pg_dump", "-Fc", "--file=dump", db_url], check=True)
        subprocess.run([binaries() / "pg_restore", f"--dbname={url}", "dump"], check=True)
        return url

    return on_sqlite if db_url.startswith("sqlite") else on_postgres


def as_owner(client, name):
    client.headers["Authorization"] = f"Bearer {name}-key"
    return client


def approve(client, run_id):
    (asked,) = run_when(client, run_id, "waiting")["waiting_for"]
    assert (asked["kind"], decide(client, run_id, asked, "approve").is_success) == ("tool", True)


def confirm(client, run_id, path):
    """Say that the write which the run asks about has taken effect."""
    (asked,) = run_when(client, run_id, "waiting")["waiting_for"]
    assert (asked["kind"], asked["step_id"]) == ("unknown_outcome", path)
    assert "restored from a backup" in asked["question"]
    decide(client, run_id, asked, "answer", "it went through")
    run = run_when(client, run_id, "completed")
    assert {write["outcome"] for write in run["writes"]} == {"made"}
    assert [event["type"] for event in whole_stream(client, run_id)].count("run.restored") == 1


def test_runs_that_were_open_in_a_backup_ask_before_any_write(db_url, back_up):
    with serving(db=db_url, **SERVICE) as client:
        as_owner(client, "ann")
        ended = start(client, ready(step("early", "pay")))
        run_when(client, ended, "completed")
        two = step("rent", "pay"), step("tax", "pay", after=["rent"])
        waiting = start(client, ready(*two, approve="writes"))
        approve(client, waiting)
        run_when(client, waiting, "waiting")
        decided = start(client, ready(step("fee", "pay"), approve="writes"))
        run_when(client, decided, "waiting")
    with serving(db=db_url, **SERVICE, concurrency=1) as client:
        slow = step("slow", held=True), step("tip", "pay", after=["slow"])
        running = start(as_owner(client, "ann"), ready(*slow))
        called("slow")
        # The worker has no room for these two.
        approve(client, decided)
        queued = start(as_owner(client, "bob"), ready(step("stock", "upsert")))
        copy = back_up()
        let_go("slow", "stock")
        run_when(client, queued, "completed")
        approve(as_owner(client, "ann"), waiting)
        for run_id in (waiting, decided, running):
            run_when(client, run_id, "completed")
    made = calls()
    assert len(made) == 7

    def statuses():
        listed = planfold("runs", "list", "--db", copy).out.splitlines()
        return [line.split()[3] for line in reversed(listed)]

    assert statuses() == ["completed", "waiting", "queued", "running", "queued"]
    marked = planfold("restored", "--db", copy)
    assert (marked.code, marked.out[:21]) == (0, "Marked 4 open runs in")
    assert statuses() == ["completed", "waiting", "queued", "queued", "queued"]
    once = rows(copy)
    assert (planfold("restored", "--db", copy), rows(copy)) == (marked, once)

    with serving(db=copy, **SERVICE) as client:
        confirm(as_owner(client, "bob"), queued, "stock")
        confirm(as_owner(client, "ann"), running, "tip")
        confirm(client, decided, "fee")
        approve(client, waiting)
        confirm(client, waiting, "tax")
        assert "run.restored" not in {event["type"] for event in whole_stream(client, ended)}
        run_when(client, start(client, ready(step("new", "pay"))), "completed")
    assert calls() == [*made, "slow", "new"]


def test_a_run_that_has_gone_on_since_one_restore_is_marked_again_after_the_next():
    with serving(tools=[TOOLS], db=(db := "sqlite:///runs.db")) as client:
        run_id = start(client, ready(step("fee", "pay"), approve="writes"))
        run_when(client, run_id, "waiting")
    resume = "runs", "resume", run_id, "--db", db, "--tools", TOOLS
    for _ in range(2):
        assert "Marked 1 open run in" in planfold("restored", "--db", db).out
        # A follower takes the last event for how the run stands, and would otherwise hang.
        assert planfold(*resume).code == 1
        # Whatever was asked before this restore may have been approved and made since.
        assert (planfold(*resume, "--decision", "approve").code, calls()) == (1, [])
    assert (planfold(*resume, "--decision", "approve").code, calls()) == (0, ["fee"])
    assert planfold("restored", "--db", db).out.startswith("No run is open in")


def test_the_default_database_is_not_marked_in_the_place_of_a_services():
    refused = planfold("restored", PLANFOLD_URL="http://127.0.0.1:1")
    assert (refused.code, "Give its --db" in refused.err) == (2, True)
