"""planfold against LangChain's create_agent, on the same tools and the same scripted model.

    python -m benchmarks.race [--tasks 24] [--only deep]

Exits with 1 if an answer is wrong, or a target is missed on the deep tasks with notes.
"""

import argparse
import asyncio
import math
import os
import re
import sys
import time
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from benchmarks.race.model import bound, model_server
from benchmarks.race.tasks import functions, langchain_tools, tasks
from planfold import Agent, tool

DEEP = range(4, 100)
# By name: the depths of the tasks, and the bytes of notes in each result.
COURSES = {
    "deep": (DEEP, 2048),
    "deep-tiny": (DEEP, 0),
    "depth-3": ([3], 2048),
    "depth-3-tiny": ([3], 0),
    "depth-2": ([2], 2048),
    "depth-2-tiny": ([2], 0),
    "depth-1": ([1], 2048),
    "depth-1-tiny": ([1], 0),
}
TOKENS_TARGET, TIME_TARGET = 3, 1.6


class Lap(NamedTuple):
    calls: float
    tokens: float
    seconds: float


async def lap(racer, task):
    started = time.perf_counter()
    value, calls, tokens = await racer(task)
    seconds = time.perf_counter() - started
    if not math.isclose(value, task["answer"], rel_tol=1e-3, abs_tol=1e-6):
        sys.exit(f"{racer.__name__} answered {value}, not {task['answer']}: {task['question']}")
    return Lap(calls, tokens, seconds)


def number_in(answer):
    found = re.search(r"is (\S+?)(?: \[|\.$)", answer)
    return float(found[1]) if found else math.nan


def racers(notes_bytes, folder):
    looping = create_agent(ChatOpenAI(model="race"), langchain_tools(notes_bytes))
    tools = [tool(function) for function in functions(notes_bytes).values()]
    planning = Agent(model="race", tools=tools, db=f"sqlite:///{folder}/race.db")

    async def peer(task):
        messages = (await looping.ainvoke({"messages": task["question"]}))["messages"]
        used = [message.usage_metadata for message in messages if message.type == "ai"]
        return number_in(messages[-1].content), len(used), sum(u["total_tokens"] for u in used)

    def spent(run):
        return run.usage.model_calls, run.usage.input_tokens + run.usage.output_tokens

    async def planfold(task):
        run = await planning.arun(task["question"])
        return number_in(run.answer), *spent(run)

    async def recipe(task):
        steps = [
            {"id": s["id"], "tool": s["tool"], "args": bound(s["args"], "${{{}.value}}".format)}
            for s in task["steps"]
        ]
        run = await planning.arun(plan={"steps": steps})
        return run.answer["value"], *spent(run)

    return peer, planfold, recipe


async def race(name, chosen, notes_bytes):
    """Prints a course's results, and says whether planfold met the targets on it."""
    with TemporaryDirectory() as folder:
        contestants = racers(notes_bytes, folder)
        for racer in contestants:  # imports and connections are not part of the race
            await lap(racer, chosen[0])
        rounds = [[await lap(racer, task) for racer in contestants] for task in chosen]
    peer, ours, recipe = (
        Lap(*map(mean, zip(*laps, strict=True))) for laps in zip(*rounds, strict=True)
    )
    print(f"\n{name}: {len(chosen)} tasks of mean depth {mean(t['depth'] for t in chosen):.1f}")
    for racer, result in zip(contestants, (peer, ours, recipe), strict=True):
        figures = f"{result.calls:4.1f} calls {result.tokens:7,.0f} tokens {result.seconds:5.2f} s"
        print(f"  {racer.__name__:9}{figures}")
    fewer, faster = peer.tokens / ours.tokens, peer.seconds / ours.seconds
    print(f"  peer over planfold: {fewer:.2f} in tokens, {faster:.2f} in time")
    for measure in Lap._fields:
        lost = sum(getattr(theirs, measure) < getattr(own, measure) for theirs, own, _ in rounds)
        print(f"  the peer wins on {measure} in {lost} tasks")
    return ours.calls == 2 and fewer >= TOKENS_TARGET and faster >= TIME_TARGET


async def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--only", choices=COURSES, action="append")
    given = parser.parse_args()
    courses = {name: tasks(given.tasks, COURSES[name][0]) for name in given.only or COURSES}
    with model_server([task for chosen in courses.values() for task in chosen]) as url:
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="race", LANGSMITH_TRACING="false")
        met = {name: await race(name, chosen, COURSES[name][1]) for name, chosen in courses.items()}
    if not met.get("deep", True):
        sys.exit("\nA target was missed.")


if __name__ == "__main__":
    asyncio.run(main())
