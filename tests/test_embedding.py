"""An `Agent` inside a program that has graphs, threads and migrations of its own."""

import asyncio
import json
import subprocess
import sys
from contextvars import ContextVar
from pathlib import Path

import pytest
from alembic import command, config
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from typing_extensions import TypedDict

from planfold import Agent, tool
from planfold.testing import ScriptedModel
from tests.support.service import PATIENCE
from tests.support.shop import call, plan

THREAD = {"configurable": {"thread_id": "host", "user": "ann"}}


class State(TypedDict, total=False):
    result: object


def host(node):
    graph = StateGraph(State).add_node("work", node).add_edge(START, "work")
    return graph.compile(checkpointer=InMemorySaver(), store=InMemoryStore())


async def use(agent, form, *arguments, **request):
    """Call the method `form`, a blocking one from a thread as LangGraph does for a plain node."""

    def blocking():
        result = getattr(agent, form)(*arguments, **request)
        return list(result)[-1] if form == "stream" else result

    if form == "astream":
        return [event async for event in agent.astream(*arguments, **request)][-1]
    if form.startswith("a"):
        return await getattr(agent, form)(*arguments, **request)
    return await asyncio.to_thread(blocking)


@pytest.mark.parametrize(
    ("start", "resume"),
    [("arun", "aresume"), ("astream", "aresume"), ("run", "resume"), ("stream", "resume")],
)
async def test_a_write_is_made_once_across_an_interrupt_of_the_callers_graph(start, resume):
    paid, started = [], []

    @tool(writes=True)
    def refund(amount: int) -> str:
        paid.append(amount)
        return "Refunded."

    async def node(state):
        # LangGraph runs the node again after an interrupt, and the second run is never approved.
        ended = await use(agent, start, "Refund 10.")
        started.append(getattr(ended, "run_id", None) or ended.id)
        (asked,) = (await agent.aresume(started[0])).waiting_for
        return {"result": (await use(agent, resume, started[0], asked.request_id, interrupt("?")))}

    model = ScriptedModel(plan=plan(call("pay", "refund", amount=10)), answer="Refunded.")
    with Agent(model, [refund]) as agent:
        graph = host(node)
        await graph.ainvoke({}, THREAD)
        assert paid == []
        run = (await graph.ainvoke(Command(resume="approve"), THREAD))["result"]

    assert (run.status, run.answer, paid) == ("completed", "Refunded.", [10])
    assert {
        saved.config["configurable"]["checkpoint_ns"] for saved in graph.checkpointer.list(None)
    } == {""}


class Listener(BaseCallbackHandler):
    calls = 0

    def on_chat_model_start(self, *_, **__):
        self.calls += 1

    on_tool_start = on_chat_model_start


@pytest.mark.parametrize("form", ["arun", "astream", "aplan", "run", "stream", "plan"])
async def test_models_tools_and_checks_get_nothing_of_the_callers_graph(form):
    seen, hosts, models = set(), Listener(), Listener()

    @langchain_tool
    def peek(by: str, config: RunnableConfig) -> str:
        """Note what LangChain hands to a tool."""
        seen.add((by, config["configurable"].get("user")))
        return "Seen."

    @tool
    def stored() -> None:
        seen.add(("store", get_store()))

    def check(plan, request):
        peek.invoke({"by": "check"})

    async def node(state):
        await use(agent, form, "Look.", judge="rules")
        return {"result": get_config()["configurable"]["user"]}

    replies = [json.dumps(plan(call("a", "peek", by="step"), call("b", "stored"))), "Seen."]
    model = FakeListChatModel(responses=replies, callbacks=[models])
    with Agent(model, [peek, stored], checks=[check]) as agent:
        settings = {**THREAD, "callbacks": [hosts], "recursion_limit": 2}
        modes = ["messages", "custom", "updates"]
        parts = [
            p async for p in host(node).astream({}, settings, stream_mode=modes, subgraphs=True)
        ]

    assert parts == [((), "updates", {"work": {"result": "ann"}})]
    callers, replied = (["check"], 1) if "plan" in form else (["check", "step", "store"], 2)
    assert seen == {(by, None) for by in callers}
    assert (models.calls, hosts.calls) == (replied, 0)


@pytest.mark.parametrize("form", ["arun", "astream", "run", "stream"])
async def test_tools_see_the_callers_own_variables_and_span(form):
    tenant = ContextVar("tenant")

    def plain() -> list:
        return [tenant.get(), trace.get_current_span().name]

    async def awaited() -> list:
        return plain()

    both = {"id": "both", "kind": "parallel", "steps": [call("a", "plain"), call("b", "awaited")]}
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("host")
    with Agent(tools=[plain, awaited]) as agent:
        for name in ("ann", "bob"):
            tenant.set(name)
            with tracer.start_as_current_span(f"for {name}"):
                ended = await use(agent, form, plan=plan(both))

            assert ended.answer == [[name, f"for {name}"]] * 2


SLOW_TOOLS = """
import time
from planfold import tool

time.sleep(0.2)

@tool
def double(n: int) -> int:
    return 2 * n
"""
IN_THREADS = """
import asyncio, sys
from concurrent.futures import ThreadPoolExecutor
from planfold import Agent

def plan(n):
    return {"steps": [{"id": "a", "tool": "double", "args": {"n": n}}]}

def on_its_own(n):
    with Agent(tools=["slow.py"], db=f"sqlite:///{n}.db") as agent:
        return agent.run(plan=plan(n)).answer

with ThreadPoolExecutor(8) as pool:
    print(list(pool.map(on_its_own, range(16))))
    with Agent(tools=["slow.py"]) as shared:
        sys.setswitchinterval(1e-6)
        print(list(pool.map(lambda n: asyncio.run(shared.arun(plan=plan(n))).answer, range(16))))
"""


def test_agents_are_built_and_shared_in_threads():
    Path("slow.py").write_text(SLOW_TOOLS)

    # A new process, so that the threads also race for what is imported on first use.
    done = subprocess.run(
        [sys.executable, "-c", IN_THREADS], capture_output=True, text=True, timeout=PATIENCE
    )

    assert done.stdout.splitlines() == [str(list(range(0, 32, 2)))] * 2, done.stderr


def test_an_agent_is_built_while_the_programs_own_alembic_is_at_work():
    Path("migrations").mkdir()
    # An env.py imports its application, which may build an Agent.
    Path("migrations/env.py").write_text(
        "from alembic import context\n"
        "from planfold import Agent\n"
        "Agent(db='sqlite:///runs.db').close()\n"
        "context.config.attributes['is_offline'] = context.is_offline_mode()\n"
    )
    settings = config.Config()
    settings.set_main_option("script_location", "migrations")

    command.upgrade(settings, "head", sql=True)

    assert settings.attributes["is_offline"] is True
