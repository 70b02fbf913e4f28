"""The store by itself: its format, its leases and its queue."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from planfold import Agent
from planfold.store import Store
from planfold.store.leases import LostRun
from planfold.store.tables import metadata
from planfold_graphs.contract.events import RunStarted
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConfigError
from planfold_graphs.runtime.entries import Entry
from tests.durability.forks import forked
from tests.durability.scene import TOOLS, calls, client_of, ready, rows, run_when, start, step
from tests.support.service import PATIENCE, serving


@pytest.fixture
def store(db_url):
    with closing(Store(db_url)) as opened:
        yield opened


def execute(store, statement):
    with store.database.engine.begin() as connection:
        connection.execute(text(statement))


def test_the_migrations_make_the_tables_that_the_queries_use(store):
    with store.database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "planfold_version"})
        assert compare_metadata(context, metadata) == []


def test_a_database_of_a_newer_release_is_refused(store, db_url):
    execute(store, "UPDATE planfold_version SET version_num = '9999'")
    with pytest.raises(ConfigError, match="written by a newer planfold"):
        Store(db_url)


def test_an_unreachable_database_is_named_without_its_password(postgres_url):
    url = postgres_url.replace("planfold@", "planfold:hunter2@") + "_missing?password=hunter2"
    with pytest.raises(ConfigError, match="does not exist") as refusal:
        Store(url)
    assert "hunter2" not in str(refusal.value)


def test_processes_that_start_together_set_up_an_empty_postgres_once(postgres):
    url = postgres.new_database()

    def serve(name):
        with forked("serve", "--port", "0", "--tools", TOOLS, "--db", url) as service:
            client = client_of(service)
            run_id = start(client, ready(step(name)))
            all_up.wait(PATIENCE)
            run_when(client, run_id, "completed")
            all_up.wait(PATIENCE)

    all_up = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(serve, "abc"))
    assert sorted(calls()) == ["a", "b", "c"]


def test_postgres_without_a_service_has_no_queue_and_needs_none(postgres):
    url = postgres.new_database()
    with Agent(tools=[TOOLS], db=url) as agent, closing(Store(url)) as store:
        asyncio.run(store.erase(agent.run(**ready(step("a"))).id))
    assert rows(url)["runs"] == [] and "workflow_status" not in rows(url)


def test_text_that_postgres_cannot_hold_comes_back_as_it_was(db_url):
    odd = "nul \0, İstanbul, 100% 😀"
    with serving(tools=[TOOLS], db=db_url) as client:
        run = client.post("/v1/runs/wait", json=ready(step("a", name=odd), metadata={odd: odd}))
        assert (run.json()["answer"], run.json()["metadata"]) == (odd.upper(), {odd: odd})
        assert client.get("/v1/runs", params={"search": odd, "cursor": odd}).status_code == 200


async def test_only_the_latest_claim_can_store(store):
    run = Run(id="run_1", status="running")
    await store.runs.create(run, RunRequest(goal="g"), None, is_served=True)
    claims = await asyncio.gather(*(store.leases.claim(run.id) for _ in range(5)))
    (first,) = filter(None, claims)
    second = await store.leases.claim(run.id, by_force=True)
    batch = [Entry(RunStarted(run_id=run.id, seq=1, goal="g", strategy="plan_execute"))]
    with pytest.raises(LostRun):
        await store.leases.append(first, batch, run)
    # A commit whose confirmation was lost is made again.
    for _ in range(2):
        await store.leases.append(second, batch, run)
    assert len(await store.runs.frames(run.id, 0)) == 1


@pytest.mark.parametrize(
    "loss",
    [
        "DELETE FROM planfold_queue.workflow_status",
        "UPDATE planfold_queue.workflow_status SET status = 'PENDING', executor_id = 'dead'",
    ],
    ids=["never issued", "drawn by a worker that died"],
)
def test_a_lost_ticket_is_issued_again(postgres_url, loss):
    with serving(tools=[TOOLS], db=postgres_url, has_worker=False) as client:
        run_id = start(client, ready(step("a")))
    with closing(Store(postgres_url)) as store:
        execute(store, loss)
    with serving(tools=[TOOLS], db=postgres_url) as client:
        run_when(client, run_id, "completed")


def test_fifty_runs_at_once_and_a_second_process_meet_no_lock_error(db_url):
    request = ready(step("a"), step("b", "pay", after=["a"]), step("c", after=["b"]))
    with (
        forked("serve", "--port", "0", "--tools", TOOLS, "--db", db_url) as other,
        serving(tools=[TOOLS], db=db_url) as here,
        client_of(other) as there,
        ThreadPoolExecutor(50) as pool,
    ):
        ended = list(pool.map(lambda c: c.post("/v1/runs/wait", json=request), [here, there] * 25))
    assert [r.text for r in ended if r.json()["status"] != "completed"] == []
    assert calls().count("b") == 50
    assert "lock" not in other.log.read_text()
