"""What a decision, a read and a stream cost late in a long run, counted in work and not in time."""

import socket
import time
from collections import Counter

import pytest
from sqlalchemy import Engine, event

from benchmarks.neighbours import call, loop
from benchmarks.timed_tools import notes, pay, text
from planfold.runs.feeds import Feeds
from planfold_graphs.basics.blocking import SMALL_BYTES
from planfold_graphs.runtime.fold import Fold
from planfold_graphs.tools.tool import Tool
from tests.durability.scene import decide, run_when, start, whole_stream
from tests.support.service import serving, until

# Large enough to be kept between readings.
PAYMENTS = loop(40, call("pay", number="${item}")) | {"metadata": {"note": "x" * SMALL_BYTES}}


@pytest.fixture
def work(monkeypatch):
    """How often an entry was folded, and a call's arguments were checked."""
    counts = Counter()

    def count(kind, name):
        real = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *args: counts.update([name]) or real(*args))

    count(Fold, "apply")
    count(Tool, "checked")
    return counts


def waiting_with(client, run_id, count):
    def is_there(run):
        return (run["status"], len(run["waiting_for"])) == ("waiting", count)

    return run_when(client, run_id, is_there)["waiting_for"]


def test_a_decision_does_not_replay_the_run(db_url, work):
    with serving(tools=[pay], db=db_url) as client:
        run_id = start(client, PAYMENTS)
        asked = waiting_with(client, run_id, 40)
        for number in range(3):
            work.clear()
            assert decide(client, run_id, asked[number], "approve").status_code == 200
            waiting_with(client, run_id, 39 - number)
            assert work["apply"] < 20 and work["checked"] < 2
        assert decide(client, run_id, asked[0], "approve").status_code == 409
        decide(client, run_id, asked[3], "edit", {"number": 777})
        waiting_with(client, run_id, 36)
        writes = client.post(f"/v1/runs/{run_id}/cancel").json()["writes"]
        assert [w["output"] for w in writes if w["outcome"] == "made"] == [0, 1, 2, 777]
        whole_stream(client, run_id)


def test_a_run_that_rests_is_not_charged_and_can_be_cancelled():
    with serving(tools=[pay]) as client:
        run_id = start(client, loop(3, call("pay", number="${item}"), max_seconds=1.5))
        asked = waiting_with(client, run_id, 3)
        time.sleep(1.6)
        decide(client, run_id, asked[0], "approve")
        waiting_with(client, run_id, 2)
        run = client.post(f"/v1/runs/{run_id}/cancel").json()
        assert run["status"] == "cancelled"
        assert [write["outcome"] for write in run["writes"]].count("made") == 1
        assert decide(client, run_id, asked[1], "approve").status_code == 409


def test_a_run_that_another_process_has_worked_on_is_read_anew():
    settings = {"tools": [pay], "db": "sqlite:///runs.db"}
    with serving(**settings, has_worker=False) as api, serving(**settings) as first:
        run_id = start(first, loop(4, call("pay", number="${item}")))
        asked = waiting_with(first, run_id, 4)
        with serving(**settings) as second:
            for number, client in enumerate([second, first, second]):
                decide(client, run_id, asked[number], "approve")
                waiting_with(api, run_id, 3 - number)
        decide(first, run_id, asked[3], "approve")
        assert run_when(api, run_id, "completed")["answer"] == [0, 1, 2, 3]
        events = whole_stream(api, run_id)
    assert sum(e["type"] == "step.started" and e["kind"] == "tool" for e in events) == 4


def test_iterations_that_wait_keep_no_other_from_starting():
    choice = {"id": "c", "kind": "condition", "if": "${item} < 90"}
    choice |= {"then": [call("pay", number="${item}")], "else": [call("notes", "n", number=1)]}
    with serving(tools=[pay, notes]) as client:
        run = client.post("/v1/runs/wait", json=loop(100, choice)).json()
    done = [s for s in run["steps"].values() if (s["tool"], s["status"]) == ("notes", "completed")]
    assert (len(run["waiting_for"]), len(done)) == (90, 10)


def test_an_ended_run_is_folded_once_however_often_it_is_read(work):
    with serving(tools=[notes]) as client:
        run = client.post("/v1/runs/wait", json=loop(100, call("notes", number="${item}"))).json()
        work.clear()
        assert [client.get(f"/v1/runs/{run['id']}").json() for _ in range(3)] == [run] * 3
        assert not work
        client.delete(f"/v1/runs/{run['id']}")
        assert client.get(f"/v1/runs/{run['id']}").status_code == 404


def test_a_list_does_not_read_the_requests():
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    with serving(tools=[notes]) as client:
        body = {"plan": [call("notes", number=1)], "params": {"text": "x" * 1_000_000}}
        client.post("/v1/runs/wait", json=body | {"metadata": {"ticket": 7}})
        event.listen(Engine, "before_cursor_execute", note)
        try:
            assert client.get("/v1/runs").json()["runs"][0]["metadata"] == {"ticket": 7}
        finally:
            event.remove(Engine, "before_cursor_execute", note)
        assert statements and not any("requests" in statement for statement in statements)
        client.post("/v1/runs/wait", json=body | {"metadata": {"note": "y" * 5000}})
        assert client.get("/v1/runs").json()["runs"][0]["metadata"] == {"note": "y" * 5000}


def test_a_reader_that_stops_reading_is_handed_little(monkeypatch):
    pages, follow = [], Feeds.follow

    async def counting(self, run_id, after=0):
        async for frames in follow(self, run_id, after):
            pages.append(sum(len(frame.json) for frame in frames))
            yield frames

    with serving(tools=[text]) as client:
        run = client.post("/v1/runs/wait", json=loop(600, call("text", size=15_900))).json()
        monkeypatch.setattr(Feeds, "follow", counting)
        with socket.create_connection((client.base_url.host, client.base_url.port)) as reader:
            reader.sendall(f"GET /v1/runs/{run['id']}/events HTTP/1.0\r\n\r\n".encode())
            until(lambda: len(pages) > 2)
            time.sleep(0.3)
            # The system's own buffers take a few megabytes of the ten.
            assert max(pages) < 200_000 and sum(pages) < 7_000_000
