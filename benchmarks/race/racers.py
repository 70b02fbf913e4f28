"""Each framework, set up on the same desk. A racer imports only its own framework."""

import asyncio
import inspect
from collections.abc import Callable, Collection
from typing import NamedTuple

from pydantic import TypeAdapter


class Desk(NamedTuple):
    functions: list[Callable]
    writes: Collection[str] = ()
    instructions: str | None = None
    # What the task has changed. It also resets the desk for the next.
    close: Callable[[], dict] = dict


def _planning(desk, folder):
    from planfold import Agent, tool

    tools = [tool(f, writes=f.__name__ in desk.writes) for f in desk.functions]
    told = {"instructions": desk.instructions} if desk.instructions else {}
    return Agent(model="race", tools=tools, db=f"sqlite:///{folder}/race.db", **told)


def planfold(desk, folder):
    agent = _planning(desk, folder)

    async def run(job):
        ended = await agent.arun(job["question"], approve="none")
        if ended.status != "completed":
            raise RuntimeError(f"The run is {ended.status}: {ended.error or ended.pending}")
        return ended.answer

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

    tools = [StructuredTool.from_function(coroutine=f) for f in desk.functions]
    agent = create_agent(ChatOpenAI(model="race"), tools, system_prompt=desk.instructions)

    async def run(job):
        return (await agent.ainvoke({"messages": job["question"]}))["messages"][-1].content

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
