"""Owners share a worker, and a store that takes no writes keeps nobody waiting."""

import asyncio
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg

from planfold import tool
from planfold.config.settings import load_settings
from tests.durability.scene import TOOLS, called, let_go, ready, run_when, start, step
from tests.support.service import serving, until

KEYS = ["a:key-a", "b:key-b", "c:key-c"]


def as_owner(name):
    return {"Authorization": f"Bearer key-{name}"}


def test_by_default_one_owners_runs_cannot_fill_a_worker():
    settings = load_settings()
    assert settings.max_active_runs < settings.concurrency


def test_an_owner_with_a_backlog_leaves_room_for_another(db_url):
    held, released = [], []

    @tool
    async def slow() -> None:
        held.append(1)
        while not released:
            await asyncio.sleep(0.05)

    with serving(tools=[TOOLS, slow], db=db_url, concurrency=8, api_keys=KEYS) as client:
        client.headers.update(as_owner("a"))
        backlog = [start(client, ready({"id": "s", "tool": "slow"})) for _ in range(12)]
        until(lambda: len(held) == 6)
        client.headers.update(as_owner("b"))
        run_when(client, start(client, ready(step("quiet"))), "completed")
        assert len(held) == 6
        released.append(1)
        client.headers.update(as_owner("a"))
        for run_id in backlog:
            run_when(client, run_id, "completed")


def test_two_owners_with_backlogs_leave_room_for_a_third():
    with serving(tools=[TOOLS], db="sqlite:///runs.db", concurrency=8, api_keys=KEYS) as client:
        for owner in "a" * 9 + "b" * 9:
            start(client, ready(step(owner, held=True)), headers=as_owner(owner))
        called("a", "b")
        client.headers.update(as_owner("c"))
        run_when(client, start(client, ready(step("quiet"))), "completed")


@contextmanager
def locked(db_url):
    if db_url.startswith("sqlite"):
        with closing(sqlite3.connect(db_url.removeprefix("sqlite:///"))) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield
    else:
        with psycopg.connect(db_url) as connection:
            connection.execute("LOCK TABLE runs IN EXCLUSIVE MODE")
            yield


def test_a_locked_store_is_reported_and_not_charged_to_a_run(db_url):
    with serving(tools=[TOOLS], db=db_url, lease_seconds=60) as client:
        steps = step("first", held=True), step("second", after=["first"])
        run_id = start(client, ready(*steps, limits={"max_seconds": 6}))
        called("first")
        with locked(db_url), ThreadPoolExecutor() as pool:
            deadline = time.monotonic() + 6
            let_go("first")
            refused = pool.submit(client.post, "/v1/runs", json=ready(step("refused")))
            readiness, metrics = pool.map(client.get, ["/readyz", "/metrics"])
            assert refused.result().json()["code"] == "store_unavailable"
            assert refused.result().status_code == readiness.status_code == 503
            assert "\nplanfold_store_writable 0.0\n" in metrics.text
            assert client.get(f"/v1/runs/{run_id}").json()["status"] == "running"
            until(lambda: time.monotonic() > deadline)
        assert run_when(client, run_id, "completed")["answer"] == "SECOND"
        assert client.get("/readyz").status_code == 200
        assert "\nplanfold_store_writable 1.0\n" in client.get("/metrics").text
        assert len(client.get("/v1/runs").json()["runs"]) == 1
