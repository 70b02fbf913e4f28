"""One suite for both databases, on services in this process."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest

from planfold import Agent, tool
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
    tables_naming,
    whole_stream,
)
from tests.support.service import PATIENCE, events_of, serving, until

QUESTION = {"id": "q", "kind": "ask", "question": "Which colour?"}


@pytest.fixture
def serve(db_url):
    with ExitStack() as stack:
        yield lambda tools=(TOOLS,), **settings: stack.enter_context(
            serving(tools=tools, db=db_url, **settings)
        )


def test_a_client_that_drops_comes_back_to_another_process_without_a_gap(serve):
    working, other = serve(ping_seconds=0.05), serve(has_worker=False)
    run_id = start(other, ready(step("quiet", held=True), step("last", after=["quiet"])))
    called("quiet")
    path = f"/v1/runs/{run_id}/events"
    with working.stream("GET", path) as response:
        seen = []
        for line in response.iter_lines():
            seen += [int(line[4:])] if line.startswith("id: ") else []
            if line.startswith(":") and len(seen) == 3:  # a ping, after the step has started
                break
    with other.stream("GET", path, headers={"Last-Event-ID": "3"}) as response:
        let_go("quiet")
        rest = list(events_of(response))
    assert seen + [event["seq"] for event in rest] == list(range(1, rest[-1]["seq"] + 1))
    assert rest[-1]["answer"] == "LAST"


def test_a_write_beside_questions_is_made_once_however_often_the_run_is_resumed(serve):
    client = serve()
    second = {**QUESTION, "id": "q2", "depends_on": ["q"]}
    run_id = start(client, ready(step("count", "pay"), QUESTION, second))
    for answer in ("red", "blue"):
        (asked,) = run_when(client, run_id, "waiting")["waiting_for"]
        assert decide(client, run_id, asked, "answer", answer).status_code == 200
    assert run_when(client, run_id, "completed")["answer"] == "blue"
    assert calls() == ["count"]


def test_a_waiting_run_holds_no_worker_and_outlives_a_restart(db_url):
    with serving(tools=[TOOLS], db=db_url, concurrency=1) as client:
        run_id = start(client, ready(step("before"), QUESTION))
        (asked,) = run_when(client, run_id, "waiting")["waiting_for"]
        run_when(client, start(client, ready(step("other"))), "completed")
    with serving(tools=[TOOLS], db=db_url) as client:
        decide(client, run_id, asked, "answer", "red")
        assert whole_stream(client, run_id)[-1]["answer"] == "red"
    assert calls() == ["before", "other"]


def test_one_of_many_decisions_wins_and_reaches_a_run_at_work_elsewhere(serve):
    clients = serve(), serve(has_worker=False)
    run_id = start(clients[0], ready(step("long", held=True), QUESTION))
    (asked,) = run_when(clients[1], run_id, lambda run: run["waiting_for"])["waiting_for"]
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda n: decide(clients[1], run_id, asked, "answer", n), range(6))
        codes = [response.status_code for response in answers]
    assert sorted(codes) == [200] + [409] * 5
    run = run_when(clients[0], run_id, lambda run: run["steps"]["q"]["status"] == "completed")
    assert (run["steps"]["q"]["output"], run["status"]) == (codes.index(200), "running")


def test_any_process_cancels_a_run_and_its_worker_stops_the_tool(serve):
    began, stopped = threading.Event(), threading.Event()

    @tool
    async def endless() -> None:
        """Never return."""
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    clients = serve([TOOLS, endless]), serve([TOOLS, endless], has_worker=False)
    middle = {"id": "b", "tool": "endless", "depends_on": ["a"]}
    run_id = start(clients[0], ready(step("a"), middle, step("c", "pay", after=["b"])))
    assert began.wait(PATIENCE)
    with ThreadPoolExecutor(4) as pool:
        path = f"/v1/runs/{run_id}/cancel"
        ended = list(pool.map(lambda client: client.post(path).json(), [clients[1]] * 4))
    assert stopped.wait(PATIENCE)
    for run in ended:
        statuses = [result["status"] for result in run["steps"].values()]
        assert (run["status"], statuses) == ("cancelled", ["completed", "cancelled", "skipped"])
    assert whole_stream(clients[0], run_id)[-1]["status"] == "cancelled"
    assert calls() == ["a"]


def test_a_run_cancelled_in_the_queue_never_starts(serve):
    front = serve(has_worker=False)
    cancelled, kept = (start(front, ready(step(name, "pay"))) for name in ("no", "yes"))
    assert front.post(f"/v1/runs/{cancelled}/cancel").json()["status"] == "cancelled"
    run_when(serve(), kept, "completed")
    assert calls() == ["yes"]


def test_one_key_sent_to_two_processes_at_once_makes_one_run(serve):
    clients, key = (serve(), serve(has_worker=False)), {"Idempotency-Key": "order-4471"}
    request = ready(step("once", "pay"))
    with ThreadPoolExecutor(8) as pool:
        (run_id,) = set(pool.map(lambda client: start(client, request, headers=key), clients * 4))
    run_when(clients[0], run_id, "completed")
    assert calls() == ["once"]
    other = clients[1].post("/v1/runs", json=ready(step("twice", "pay")), headers=key)
    assert (other.status_code, other.json()["code"]) == (422, "idempotency_key_reused")


def test_each_owner_has_a_cap_of_its_own_across_processes(serve):
    settings = {"api_keys": ["a:key-a", "b:key-b"], "max_active_runs": 2}
    clients = serve(**settings), serve(has_worker=False, **settings)
    request = ready(step("held", held=True))

    def post(client, key="key-a"):
        return client.post("/v1/runs", json=request, headers={"Authorization": f"Bearer {key}"})

    with ThreadPoolExecutor(6) as pool:
        responses = sorted(pool.map(post, clients * 3), key=lambda response: response.status_code)
    assert [response.status_code for response in responses] == [202] * 2 + [429] * 4
    assert int(responses[-1].headers["Retry-After"]) > 0
    assert post(clients[1], "key-b").status_code == 202
    let_go("held")
    until(lambda: post(clients[1]).status_code == 202)


def test_runs_beyond_the_concurrency_wait_their_turn(serve):
    client = serve(concurrency=2)
    ids = [start(client, ready(step(name, held=True))) for name in "abcd"]
    called("a", "b")
    let_go("a")
    called("c")
    assert client.get(f"/v1/runs/{ids[3]}").json()["status"] == "queued"


def test_deleting_a_run_at_work_leaves_no_trace(serve, db_url, caplog):
    client = serve()
    secret = step("b", after=["q"], held=True) | {"description": "a-private-matter"}
    run_id = start(client, ready(QUESTION, secret), headers={"Idempotency-Key": "k"})
    (asked,) = run_when(client, run_id, "waiting")["waiting_for"]
    decide(client, run_id, asked, "answer", "red")
    called("b")
    queue = {"workflow_status"} if db_url.startswith("postgres") else set()
    assert tables_naming(db_url, run_id) >= {"runs", "entries", "decisions"} | queue
    assert client.delete(f"/v1/runs/{run_id}").status_code == 204
    assert not any(b"a-private-matter" in file.read_bytes() for file in Path().glob("runs.db*"))
    assert client.get(f"/v1/runs/{run_id}").status_code == 404
    run_when(client, start(client, ready(step("c")), headers={"Idempotency-Key": "k"}), "completed")
    assert not tables_naming(db_url, run_id)
    assert not [record for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


def test_retention_deletes_only_the_runs_that_have_ended(serve, db_url):
    client = serve(retention_days=0.3 / 86400)
    waiting = start(client, ready(QUESTION))
    run_when(client, waiting, "waiting")
    ended = start(client, ready(step("a")))
    until(lambda: client.get(f"/v1/runs/{ended}").status_code == 404)
    assert calls() == ["a"]
    assert not tables_naming(db_url, ended)
    assert client.get(f"/v1/runs/{waiting}").json()["status"] == "waiting"


def test_twice_the_steps_store_about_twice_the_bytes(db_url):
    def stored_by(agent, count):
        before = sum(len(row) for found in rows(db_url).values() for row in found)
        steps = [{"id": f"s{n}", "tool": "text", "args": {"size": 2000}} for n in range(count)]
        for earlier, later in pairwise(steps):
            later["depends_on"] = [earlier["id"]]
        assert agent.run(plan={"steps": steps}).status == "completed"
        return sum(len(row) for found in rows(db_url).values() for row in found) - before

    with Agent(tools=[TOOLS], db=db_url) as agent:
        assert 1.8 < stored_by(agent, 60) / stored_by(agent, 30) < 2.2


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_a_reader_that_reads_nothing_holds_up_nobody_and_misses_nothing(serve):
    client = serve()
    body = [{"id": "t", "tool": "text", "args": {"size": 15_000}}]
    loop = {"id": "each", "kind": "loop", "over": list(range(600)), "steps": body}
    run_id = start(client, ready(step("gate", held=True), loop | {"depends_on": ["gate"]}))
    with socket.socket() as slow:
        # 9 MB of events are more than the buffers of both ends hold.
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.settimeout(PATIENCE)
        slow.connect((client.base_url.host, client.base_url.port))
        slow.sendall(f"GET /v1/runs/{run_id}/events HTTP/1.0\r\n\r\n".encode())
        until(lambda: "planfold_open_streams 1.0" in client.get("/metrics").text)
        let_go("gate")
        events = whole_stream(client, run_id)
        assert events[-1]["status"] == "completed"
        with slow.makefile("rb") as lines:
            late = [int(line[4:]) for line in lines if line.startswith(b"id: ")]
    assert late == [event["seq"] for event in events]
