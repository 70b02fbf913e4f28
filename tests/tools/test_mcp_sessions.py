"""Owners' sessions, servers that hang, and sign-ins."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytest.importorskip("mcp")

from mcp import types
from mcp.client import stdio as sdk_stdio
from mcp.server.mcpserver import Context

from planfold import Agent
from planfold.testing import Call, ScriptedModel
from planfold.tools.mcp import pool, watchdog
from planfold_graphs.errors import StepError, ToolError
from planfold_graphs.tools.invocation import TIMED_OUT, invoke
from planfold_graphs.tools.tool import ToolContext, as_tool
from tests.support.mcp_file import READ, WRITE, call, http, is_alive, stdio, wait_until
from tests.support.mcp_http import HttpServer


def test_each_owner_has_a_session_unless_the_server_is_shared(mcp):
    tools = mcp.connect(own=stdio(WRITE), ours=stdio(READ, shared=True))
    owners = ["ann", "bob", "ann", None, "bob"]
    assert [call(tools["bump"], owner)["count"] for owner in owners] == [1, 1, 2, 1, 2]
    assert [call(tools["look"], owner)["count"] for owner in owners] == [1, 2, 3, 4, 5]
    pids = [call(tools["bump"], owner)["pid"] for owner in owners]
    mcp.servers.close()
    assert not any(map(is_alive, pids))


def test_each_owner_has_an_http_session(mcp):
    def session_id(ctx: Context) -> str:
        return ctx.request_context.request.headers["mcp-session-id"]

    with HttpServer(sessions=True, more_tools=[session_id]) as server:
        tool = mcp.connect(s=http(server))["session_id"]
        ann, bob, again = (call(tool, owner) for owner in ("ann", "bob", "ann"))
        mcp.servers.close()
    assert ann == again != bob


def test_the_least_recent_session_makes_room_but_never_one_in_use(mcp, monkeypatch):
    tool = mcp.connect(s=stdio(WRITE, maxSessions=2))["bump"]
    ann, bob, _, _ = (call(tool, owner)["pid"] for owner in ("ann", "bob", "ann", "cy"))
    assert (is_alive(ann), is_alive(bob)) == (True, False)
    with ThreadPoolExecutor(3) as threads:
        busy = [threads.submit(call, tool, o, log=o, until="go") for o in ("ann", "cy")]
        wait_until(lambda: Path("ann").exists() and Path("cy").exists())
        with monkeypatch.context() as patch:
            patch.setattr(pool, "ROOM_SECONDS", 0.01)
            with pytest.raises(ToolError, match="2 sessions are all in use"):  # surely not sent
                call(tool, "bob")
        queued = threads.submit(call, tool, "bob")
        Path("go").touch()
        assert [future.result()["count"] for future in (*busy, queued)] == [3, 2, 1]


def test_an_owners_session_ends_when_idle(mcp):
    tool = mcp.connect(s=stdio(READ, idleSeconds=0.01))["look"]
    nobodys, anns = call(tool)["pid"], call(tool, "ann")["pid"]
    wait_until(lambda: not is_alive(anns))
    assert (call(tool, "ann")["count"], call(tool)["pid"]) == (1, nobodys)


def time_out(tool, key="", **args):
    """The call's time is up as soon as the server has it."""

    async def run():
        context = ToolContext(idempotency_key=key)
        task = asyncio.create_task(tool.run({**args, "log": "arrived"}, context))
        await asyncio.to_thread(wait_until, Path("arrived").exists)
        task.cancel(TIMED_OUT)
        await asyncio.wait([task])

    asyncio.run(run())
    Path("arrived").unlink()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "ANSWER_SECONDS", 0.05)
    monkeypatch.setattr(sdk_stdio, "PROCESS_TERMINATION_TIMEOUT", 0.05)
    monkeypatch.setattr(sdk_stdio, "FORCE_KILL_TIMEOUT", 0.05)


def test_a_server_that_hangs_in_a_call_is_restarted(mcp, impatient):
    tool = mcp.connect(s=stdio(READ))["look"]
    hung = call(tool)["pid"]
    time_out(tool, freeze=True)
    assert (call(tool)["count"], is_alive(hung)) == (1, False)


async def test_a_tool_is_told_that_its_time_was_up():
    causes = []

    async def hang():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError as cancelled:
            causes.extend(cancelled.args)
            raise

    with pytest.raises(StepError, match="no result within"):
        await invoke(as_tool(hang), {}, ToolContext(), 0.01)
    assert causes == [TIMED_OUT]


def test_a_write_is_not_sent_to_a_server_that_hung_while_idle(mcp, impatient):
    tools = mcp.connect(s=stdio(READ, WRITE))
    os.kill(hung := call(tools["look"])["pid"], signal.SIGSTOP)
    assert (call(tools["bump"], log="log")["count"], is_alive(hung)) == (1, False)
    assert Path("log").read_text() == "called\n"


def test_a_slow_tool_keeps_its_session_but_a_deadlock_of_the_tools_does_not(mcp, monkeypatch):
    monkeypatch.setattr(watchdog, "LEAST_ANSWER_SECONDS", 10)
    tool = mcp.connect(s=stdio(READ))["look"]
    pid = call(tool)["pid"]
    time_out(tool, "one call", until="never")
    time_out(tool, "one call", until="never")
    assert call(tool)["pid"] == pid
    time_out(tool, "another", until="never")
    time_out(tool, "a third", until="never")
    assert call(tool)["pid"] != pid


async def test_silence_does_not_count_while_another_call_may_keep_the_server_busy(monkeypatch):
    monkeypatch.setattr(watchdog, "ANSWER_SECONDS", 0.001)
    retired = asyncio.Event()
    dog = watchdog.Watchdog(probe=asyncio.Event().wait, retire=retired.set)
    dog.set_busy(True)
    dog.gave_up(time_limit=1)
    await asyncio.sleep(0.05)
    assert not retired.is_set()
    dog.set_busy(False)
    await dog.verdict()
    assert retired.is_set()


ENV = {"CLIENT": "planfold-app", "KEY": "secret-123"}
LINK = "https://crm.test/connect?client=planfold-app&key=***"
IDEMPOTENT = {**WRITE, "annotations": {"idempotentHint": True}}


@pytest.mark.parametrize(
    ("listed", "kind", "decision", "outcomes"),
    [
        (READ, "question", "answer", []),
        (WRITE, "unknown_outcome", "approve", ["unknown"]),
        (IDEMPOTENT, "unknown_outcome", "approve", ["unknown"]),
    ],
    ids=["read", "write", "idempotent"],
)
def test_a_sign_in_is_put_to_the_person_and_the_call_waits(mcp, listed, kind, decision, outcomes):
    step = {"id": "s1", "tool": listed["name"], "args": {"sign_in": "signed", "log": "log"}}
    with Agent(mcp=mcp.save(crm=stdio(listed, env=ENV))) as agent:
        run = agent.run(plan={"steps": [step]}, approve="none")
        assert [write.outcome for write in run.writes] == outcomes
        for calls in (1, 2):  # the first time, they say so too soon
            (asked,) = run.waiting_for
            assert (asked.kind, Path("log").read_text().count("called")) == (kind, calls)
            assert "The MCP server crm " in asked.question
            assert f"Connect it. Open {LINK} in" in asked.question
            if calls == 2:
                Path("signed").touch()
            run = agent.resume(run.id, asked.request_id, decision, "done")
    assert (run.status, run.answer["count"]) == ("completed", 3)


def test_an_agents_reads_wait_for_a_sign_in_and_a_refusal_ends_the_run(mcp):
    reads = tuple(Call("look", {"sign_in": "signed", "n": n}) for n in range(2))
    model = ScriptedModel(
        plan={"steps": [{"id": "s1", "kind": "agent", "goal": "Look."}]},
        steps={"s1": lambda asked: "Seen." if '"pid"' in asked.prompt else reads},
        answer="Seen.",
    )
    with Agent(model, mcp=mcp.save(crm=stdio(READ, env=ENV))) as agent:
        refused, run = agent.run("Look."), agent.run("Look.")
        refused = agent.resume(refused.id, refused.waiting_for[0].request_id, "reject")
        Path("signed").touch()
        # The two were asked in either order, and the agent takes up its calls in its own.
        for asked in refused.waiting_for:
            refused = agent.resume(refused.id, asked.request_id, "answer", "done")
        assert [LINK in asked.question for asked in run.waiting_for] == [True, True]
        for asked in run.waiting_for:
            run = agent.resume(run.id, asked.request_id, "answer", "done")
    assert (run.status, refused.stop_reason) == ("completed", "rejected")
    assert not any("crm.test" in asked.prompt for asked in model.calls)


def test_a_sign_in_of_the_stateless_protocol_goes_on_with_the_servers_state(mcp):
    def files(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.input_responses:
            return f"{ctx.input_responses['login'].action} {ctx.request_state}"
        assert ctx.client_capabilities.elicitation.url is not None
        page = types.ElicitRequestURLParams(message="Connect it", url="https://crm.test/go")
        requests = {"login": types.ElicitRequest(params=page)}
        return types.InputRequiredResult(input_requests=requests, request_state="round-1")

    with (
        HttpServer(sessions=False, more_tools=[files]) as server,
        Agent(mcp=mcp.save(crm=http(server))) as agent,
    ):
        run, other = (agent.run(plan={"steps": [{"id": "s1", "tool": "files"}]}) for _ in range(2))
        assert "https://crm.test/go" in other.waiting_for[0].question
        run = agent.resume(run.id, run.waiting_for[0].request_id, "answer", "done")
    assert run.answer == "accept round-1"
