"""Each framework, set up on the same desk. A racer imports only its own framework."""

import asyncio
import inspect
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from pydantic import TypeAdapter


class Desk(NamedTuple):
    functions: list[Callable]
    writes: Collection[str] = ()
    instructions: str | None = None
    # What the task has changed and called. It also resets the desk for the next.
    close: Callable[[], dict] = dict


def _planning(desk, folder):
    from planfold import Agent, tool

    tools = [tool(f, writes=f.__name__ in desk.writes) for f in desk.functions]
    told = {"instructions": desk.instructions} if desk.instructions else {}
    return Agent(model="race", tools=tools, db=f"sqlite:///{folder}/race.db", **told)


def planfold(desk, folder):
    agent = _planning(desk, folder)

    async def run(job):
        thread, answers = uuid4().hex if job["later"] else None, []
        for said in (job["question"], *job["later"]):
            ended = await agent.arun(said, approve="none", thread_id=thread)
            if ended.status != "completed":
                raise RuntimeError(f"The run is {ended.status}: {ended.error or ended.waiting_for}")
            answers.append(ended.answer)
        return "\n".join(answers)

    return run


def recipe(desk, folder):
    agent = _planning(desk, folder)

    async def run(job):
        return f"The answer is {(await agent.arun(plan=job['plan'])).answer['value']}."

    return run


def create_agent(desk, folder):
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    tools = [StructuredTool.from_function(coroutine=f) for f in desk.functions]
    make = partial(create_agent, ChatOpenAI(model="race"), tools, system_prompt=desk.instructions)
    once, remembering = make(), make(checkpointer=InMemorySaver())

    async def run(job):
        agent, answers = remembering if job["later"] else once, []
        config = {"configurable": {"thread_id": uuid4().hex}}
        for said in (job["question"], *job["later"]):
            answers.append(
                (await agent.ainvoke({"messages": said}, config))["messages"][-1].content
            )
        return "\n".join(answers)

    return run


def code_mode(desk, folder):
    from pydantic_ai import Agent
    from pydantic_ai_harness import CodeMode

    agent = Agent(
        "openai-chat:race",
        tools=desk.functions,
        instructions=desk.instructions,
        capabilities=[CodeMode(allow_final_output=True)],
    )

    async def run(job):
        return (await agent.run(job["question"])).output

    return run


def smolagents(desk, folder):
    from smolagents import CodeAgent, OpenAIModel

    tools = [_smolagents_tool(function) for function in desk.functions]
    agent = CodeAgent(
        tools, OpenAIModel("race"), instructions=desk.instructions, verbosity_level=-1
    )

    async def run(job):
        return str(await asyncio.to_thread(agent.run, job["question"]))

    return run


def _smolagents_tool(function):
    from smolagents import Tool

    arguments = TypeAdapter(function).json_schema()["properties"]
    result = TypeAdapter(function.__annotations__["return"]).json_schema()

    class Wrapped(Tool):
        name, description = function.__name__, inspect.getdoc(function)
        inputs = {key: {"description": "", **value} for key, value in arguments.items()}
        output_type = result["type"]
        output_schema = result if "properties" in result else None
        skip_forward_signature_validation = True

        def forward(self, **args):
            return asyncio.run(function(**args))

    return Wrapped()
