import asyncio
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from planfold import Agent, AsyncClient, Client, PlanError, PlanfoldError
from tests.support.model_server import ModelServer
from tests.support.refunds import TOOLS as REPAYING
from tests.support.service import SHOP, serving
from tests.support.shop import ANSWER, GOAL, REFUND, TRACKING, call, plan


@pytest.fixture
def url():
    script = {"plan": TRACKING, "answer": f"{ANSWER}\u2028\x85Soon."}
    with ModelServer(**script) as model, serving(model, [SHOP]) as http:
        yield http.url


@contextmanager
def cutting_proxy(url, cut_after):
    """Forwards to `url`, but drops each connection after the next of `cut_after` bytes."""
    listener = socket.create_server(("127.0.0.1", 0))

    def pump(source, sink, room):
        with suppress(OSError):
            while room and (data := source.recv(room)):
                sink.sendall(data)
                room -= len(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                far = socket.create_connection(("127.0.0.1", urlsplit(url).port))
                room = cut_after.pop(0) if cut_after else 1 << 20
                for ends in ((near, far, 1 << 20), (far, near, room)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_goal_gives_typed_events_and_a_typed_run(url):
    with Client(url) as client:
        events = list(client.stream(GOAL))
        run = client.get(events[0].run_id)

    assert "".join(event.text for event in events if event.type == "answer.delta") == run.answer
    assert events[-1].usage.model_calls == 2
    assert run.steps["s2"].output["location"] == "Lyon"
    assert run.plan.steps[0].tool == "get_order"


def test_dropped_connections_lose_no_event_and_start_no_second_run(url):
    cuts = [10, 900, 700, 650, 800]

    with cutting_proxy(url, cuts) as flaky, Client(flaky) as client, Client(url) as direct:
        events = list(client.stream(GOAL))
        (run,) = direct.runs().runs
        assert events == list(direct.events(run.id))

    assert cuts == []


def test_a_service_whose_first_answers_are_cut_off_gets_the_whole_patience(url):
    # Five tries take longer than the second that a service gets which has never answered.
    with cutting_proxy(url, [300] * 5) as flaky, Client(flaky) as client:
        assert "track" in [tool.name for tool in client.tools()]


async def listed(events):
    return [event async for event in events]


async def test_a_waiting_run_is_given_back_and_resumed(url):
    async with AsyncClient(url) as client:
        events = await listed(client.stream(plan=REFUND))
        run = await client.wait(events[0].run_id)
        assert (events[-1].type, run.status) == ("run.waiting", "waiting")
        follower = asyncio.create_task(listed(client.events(run.id, run.last_seq)))

        done = await client.resume(run.id, run.waiting_for[0].request_id, "approve")

        assert done.status == "completed"
        assert (await follower)[0].seq == run.last_seq + 1
        assert await listed(client.events(run.id, done.last_seq)) == []


def test_a_decision_inside_a_stream_lets_it_go_on(url):
    with Client(url) as client:
        for event in client.stream(plan=REFUND):
            if event.type == "input.required":
                client.resume(event.run_id, event.request_id, "approve", wait=False)

    assert (event.type, event.status) == ("run.finished", "completed")


def test_the_other_routes(url):
    with Client(url) as client:
        written = client.plan(GOAL)
        assert client.validate(written).complexity.depth == 2
        assert len(client.edit(written, remove="s2").plan.steps) == 1
        assert "track" in [tool.name for tool in client.tools()]
        assert client.strategies()[0].name == "plan_execute"
        assert client.info().models["planner"] == "scripted"
        run = client.run(plan=REFUND)
        assert client.cancel(run.id).status == "cancelled"
        client.delete(run.id)
        assert client.runs().runs == []


def test_errors_carry_the_services_words(url):
    with Client(url) as client:
        with pytest.raises(PlanError) as invalid:
            client.run(plan=plan(call("a", "trak")))
        with pytest.raises(PlanfoldError, match="no run") as missing:
            client.get("..")

    assert (invalid.value.issues[0].code, missing.value.code) == ("unknown_tool", "not_found")


def test_a_url_may_end_in_v1_and_text_that_cannot_be_sent_is_an_error(url):
    with Client(f"{url}/v1/") as client:
        assert client.runs().runs == []
        with pytest.raises(PlanfoldError, match="no run"):
            client.get("\udcff")
        with pytest.raises(PlanfoldError, match="not valid text"):
            client.runs(search="\udcff")


def test_a_missing_key_is_asked_for_as_the_client_takes_it():
    with (
        serving(api_keys="ana:secret") as http,
        Client(http.url) as client,
        pytest.raises(PlanfoldError, match="`api_key`, or set PLANFOLD_API_KEY"),
    ):
        client.tools()


def test_a_service_that_is_not_there_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with Client(url, retry_seconds=0) as client, pytest.raises(PlanfoldError, match=url):
            client.tools()


def test_both_forms_have_the_same_methods_and_load_no_langgraph():
    def methods(kind):
        return {name for name in vars(kind) if not name.startswith("_")}

    script = "import sys; from planfold import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert methods(Client) == methods(AsyncClient)
    assert "langgraph" not in loaded.split()


def test_the_client_and_an_agent_give_the_same_typed_writes():
    refunds = plan(call("a", "repay", order=1, amount=50), call("b", "repay", order=123))

    def writes_of(runner):
        run = runner.run(plan=refunds)
        edited, approved = sorted(run.waiting_for, key=lambda asked: asked.step_id)
        assert [write.outcome for write in run.writes] == ["pending", "pending"]
        runner.resume(run.id, edited.request_id, "edit", {"order": 1, "amount": 30})
        return runner.resume(run.id, approved.request_id, "approve")

    with serving(tools=[REPAYING]) as http, Client(http.url) as client:
        run = writes_of(client)
        *_, finished = client.events(run.id)
    with Agent(tools=[REPAYING]) as agent:
        assert writes_of(agent).writes == run.writes == finished.writes

    made, failed = run.writes
    assert (made.outcome, made.args["amount"], made.proposed_args["amount"]) == ("made", 30, 50)
    assert (failed.outcome, failed.error.message) == ("failed", "The card has expired.")
