"""Real processes that are killed, frozen and stopped, on both databases."""

import json
import os
import signal
import socket
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.durability.forks import forked
from tests.durability.scene import (
    TOOLS,
    called,
    calls,
    client_of,
    decide,
    let_go,
    ready,
    run_when,
    start,
    step,
    tables_naming,
    whole_stream,
)
from tests.support.model_server import Call, ModelServer, Silence
from tests.support.service import PATIENCE, model_variables, serving, until


@pytest.fixture
def launch(db_url):
    def start_process(*arguments, lease=1, **variables):
        variables |= {"PLANFOLD_DB": db_url, "PLANFOLD_LEASE_SECONDS": str(lease)}
        return stack.enter_context(forked(*arguments, "--tools", TOOLS, **variables))

    with ExitStack() as stack:
        yield start_process


@pytest.fixture
def front(db_url):
    """An API without a worker."""
    with serving(tools=[TOOLS], db=db_url, has_worker=False) as client:
        yield client


def test_after_a_kill_nothing_finished_is_done_again(launch):
    errand = {"id": "errand", "kind": "agent", "goal": "Pay.", "tools": ["pay"]}
    plan = {"steps": [step("first"), errand | {"depends_on": ["first"]}]}
    turns = [Call("pay", {"name": "rent"}), Silence(), "Paid."]
    with ModelServer(plan=plan, agent=turns, answer="All done.") as model:
        doomed = launch("serve", "--port", "0", **model_variables(model))
        run_id = start(client_of(doomed), {"goal": "Pay the rent.", "approve": "none"})
        until(lambda: len(model.asked("agent")) == 2)
        doomed.kill()
        events = whole_stream(
            client_of(launch("serve", "--port", "0", **model_variables(model))), run_id
        )
    assert (events[-1]["status"], events[-1]["answer"]) == ("completed", "All done.")
    assert calls() == ["first", "rent"]
    assert (len(model.asked("plan")), len(model.asked("agent"))) == (1, 3)
    # The budget goes on from the calls before the kill, the one that it cut off included.
    assert events[-1]["usage"]["model_calls"] == len(model.requests) == 5


def test_a_write_cut_off_in_mid_call_is_put_to_a_person_unless_it_is_idempotent(launch, front):
    doomed = launch("worker")
    steps = step("read", held=True), step("keyed", "upsert"), step("fee", "pay", held=True)
    run_id = start(front, ready(*steps))
    called("read", "keyed", "fee")
    doomed.kill()
    doomed.join()
    let_go("read", "keyed", "fee")
    launch("worker")
    (asked,) = run_when(front, run_id, "waiting")["waiting_for"]
    assert (asked["kind"], asked["step_id"]) == ("unknown_outcome", "fee")
    decide(front, run_id, asked, "answer", "it went through")
    assert run_when(front, run_id, "completed")["answer"] == "it went through"
    keyed, again = (call for call in calls() if call.startswith("keyed"))
    assert (calls().count("read"), calls().count("fee"), keyed) == (2, 1, again)


def test_a_frozen_worker_that_wakes_stores_nothing_and_starts_nothing(launch, front):
    frozen = launch("worker")
    run_id = start(front, ready(step("slow", held=True), step("fee", "pay", after=["slow"])))
    called("slow")
    freeze(frozen)
    let_go("slow")
    successor = launch("worker")
    events = whole_stream(front, run_id)
    assert events[-1]["status"] == "completed"
    successor.terminate()
    successor.join()
    os.kill(frozen.pid, signal.SIGCONT)
    run_when(front, start(front, ready(step("next"))), "completed")
    frozen.terminate()
    frozen.join()
    assert calls() == ["slow", "slow", "fee", "next"]
    assert whole_stream(front, run_id) == events


def freeze(worker):
    """Stop a process, though not while it has SQLite's lock, which nobody can take from it."""
    with ExitStack() as stack:
        if Path("runs.db").exists():
            connection = stack.enter_context(closing(sqlite3.connect("runs.db", timeout=PATIENCE)))
            connection.execute("BEGIN IMMEDIATE")
        os.kill(worker.pid, signal.SIGSTOP)
        until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)


def test_a_tool_that_blocks_for_longer_than_the_lease_runs_once_among_two_workers(launch, front):
    for _ in range(2):
        launch("worker", lease=2)
    run_id = start(front, ready(step("slow", "block", seconds=3.5)))
    assert "run.resumed" not in [event["type"] for event in whole_stream(front, run_id)]
    assert calls() == ["slow"]


def test_sigterm_lets_a_write_finish_and_hands_the_rest_on(launch):
    # With this lease, the run goes on only if it is handed back.
    leaving = launch("serve", "--port", "0", lease=3600)
    request = ready(step("fee", "pay", held=True), step("next", after=["fee"]))
    run_id = start(client := client_of(leaving), request)
    called("fee")
    leaving.terminate()
    until(lambda: client.get("/readyz").status_code == 503)
    let_go("fee")
    leaving.join(PATIENCE)
    assert (leaving.exitcode, calls()) == (0, ["fee"])
    assert run_when(client_of(launch("serve", "--port", "0")), run_id, "completed")
    assert calls() == ["fee", "next"]


def test_a_run_that_kills_its_workers_fails_and_its_neighbour_does_not(launch, front):
    poison = start(front, ready({"id": "boom", "tool": "crash", "args": {"gate": "boom"}}))
    neighbour = start(front, ready(step("calm", held=True)))
    worker = launch("worker")
    called("calm")
    let_go("boom")

    def has_failed():
        nonlocal worker
        if not worker.is_alive():
            if calls().count("crash") == 2:
                let_go("calm")
            worker = launch("worker")
        return front.get(f"/v1/runs/{poison}").json()["status"] == "failed"

    until(has_failed)
    assert "died 4 times" in front.get(f"/v1/runs/{poison}").json()["error"]["message"]
    assert calls().count("crash") == 4
    run_when(front, neighbour, "completed")


def test_runs_resume_takes_up_a_killed_run_of_the_command_line(launch, front):
    steps = step("fee", "pay"), step("slow", after=["fee"], held=True)
    Path("plan.json").write_text(json.dumps({"steps": steps}))
    doomed = launch("run", "--plan", "plan.json", "--approve", "none")
    called("slow")
    doomed.kill()
    doomed.join()
    let_go("slow")
    (run,) = front.get("/v1/runs").json()["runs"]
    resumed = launch("runs", "resume", run["id"])
    resumed.join(PATIENCE)
    assert resumed.exitcode == 0, resumed.log.read_text()
    assert front.get(f"/v1/runs/{run['id']}").json()["answer"] == "SLOW"
    assert calls() == ["fee", "slow", "slow"]


def test_a_worker_is_scraped_on_its_own_port_and_logs_json_with_the_run_id(launch, front, db_url):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    worker = launch("worker", PLANFOLD_METRICS_PORT=str(port))

    def metrics():
        return httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    run_id = start(front, ready(step("private", held=True)))
    called("private")
    assert "planfold_worker_runs 1.0" in metrics()
    listening = [c for c in psutil.Process(worker.pid).net_connections() if c.status == "LISTEN"]
    assert [connection.laddr.port for connection in listening] == [port]
    front.delete(f"/v1/runs/{run_id}")
    until(lambda: "planfold_worker_runs 0.0" in metrics())
    run_when(front, start(front, ready(step("next"))), "completed")
    worker.terminate()
    worker.join(PATIENCE)
    assert (worker.exitcode, tables_naming(db_url, run_id)) == (0, set())
    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert {line["level"] for line in lines} == {"info"}, lines
    of_the_run = {line["message"] for line in lines if line.get("run_id") == run_id}
    assert of_the_run >= {"run.started", "Looking"}
    assert "private" not in worker.log.read_text()
