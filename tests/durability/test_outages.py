"""The database goes away, or has no room."""

import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.durability.forks import forked
from tests.durability.scene import (
    TOOLS,
    called,
    calls,
    client_of,
    let_go,
    ready,
    run_when,
    start,
    step,
    whole_stream,
)
from tests.support.service import events_of, serving, until


def test_postgres_restarted_in_mid_run_loses_nothing(postgres, postgres_url):
    lease = 2
    variables = {"PLANFOLD_DB": postgres_url, "PLANFOLD_LEASE_SECONDS": str(lease)}
    with (
        forked("serve", "--port", "0", "--tools", TOOLS, **variables) as service,
        forked("worker", "--tools", TOOLS, **variables),
        client_of(service) as client,
    ):
        first, second = step("fee", "pay", held=True), step("tip", "pay", held=True)
        run_id = start(client, ready(first, second, step("last", "pay", after=["fee", "tip"])))
        called("fee", "tip")
        with client.stream("GET", f"/v1/runs/{run_id}/events") as response:
            postgres.stop()
            try:
                let_go("fee")  # its result has nowhere to go
                # This takes longer than the lease, which the other worker must not act on.
                assert client.get("/readyz").status_code == 503
                assert client.get("/healthz").status_code == 200
            finally:
                postgres.start()
            run_when(client, start(client, ready(step("after"))), "completed")
            let_go("tip")
            events = list(events_of(response))
        assert events == whole_stream(client, run_id)
    assert events[-1]["answer"] == "paid last"
    assert "run.resumed" not in [event["type"] for event in events]
    assert sorted(calls()) == ["after", "fee", "last", "tip"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux to limit another process")
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_full_disk_gives_a_clear_error_and_the_store_still_opens(is_killed):
    db_url = "sqlite:///runs.db"
    arguments = "serve", "--port", "0", "--tools", TOOLS, "--db", db_url
    with forked(*arguments, PLANFOLD_LEASE_SECONDS="1") as service, client_of(service) as client:
        earlier = run_when(client, start(client, ready(step("earlier"))), "completed")
        run_id = start(client, ready(step("fee", "pay", held=True), step("tip", "pay", ["fee"])))
        called("fee")
        # Room for less than a page, so that the next write is torn.
        room = Path("runs.db-wal").stat().st_size + 100
        before = resource.prlimit(service.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (room, before[1]))
        refused = client.post("/v1/runs", json=ready(step("refused", "pay")))
        assert refused.status_code == 503
        assert "runs.db" in refused.text and "disk has room" in refused.text
        let_go("fee")
        until(lambda: "The run waits for it" in service.log.read_text())
        assert client.get(f"/v1/runs/{earlier['id']}").json() == earlier
        assert calls() == ["earlier", "fee"]
        if not is_killed:
            resource.prlimit(service.pid, resource.RLIMIT_FSIZE, before)
            assert run_when(client, run_id, "completed")["answer"] == "paid tip"
    with closing(sqlite3.connect("runs.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with serving(tools=[TOOLS], db=db_url) as client:
        run_when(client, run_id, "waiting" if is_killed else "completed")
        assert len(client.get("/v1/runs").json()["runs"]) == 2
    assert calls().count("fee") == 1
