"""planfold against LangChain's create_agent on a real model, over plain `dict` tools.

    OPENAI_BASE_URL=... python -m benchmarks.lending --model NAME [--half tuning] [--only planfold]

A run is right if its answer holds what is asked for, and it made just the write that is due. One
agent takes the goals in turn, so planfold has the result shapes that earlier ones showed it.
"""

import argparse
import re
import time
from collections import Counter
from functools import partial

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.errors import GraphRecursionError

from benchmarks.lending.goals import REPORT, TUNING
from benchmarks.lending.library import tools
from planfold import Agent, ToolError, tool

MOST_CALLS, REPLY_TOKENS = 10, 400


def planfold(model, changes, **limits):
    reads, writes = tools(changes)
    declared = [*map(tool, reads), *(tool(write, writes=True) for write in writes)]
    agent = Agent(
        model,
        declared,
        builtin_tools=[],
        temperature=0,
        max_reply_tokens=REPLY_TOKENS,
        model_timeout=600,
    )

    def attempt(goal):
        run = agent.run(goal, approve="none", limits={"max_model_calls": MOST_CALLS, **limits})
        return str(run.answer), run.status == "completed", run.usage.model_calls

    return attempt


def tool_loop(model, changes):
    def told_of_errors(function):
        def call(**args):
            try:
                return function(**args)
            except ToolError as error:
                return f"Error: {error}"

        return StructuredTool.from_function(function).model_copy(update={"func": call})

    chat = ChatOpenAI(model=model, temperature=0, max_tokens=REPLY_TOKENS)
    agent = create_agent(chat, [told_of_errors(one) for kind in tools(changes) for one in kind])

    def attempt(goal):
        try:
            messages = agent.invoke({"messages": goal}, {"recursion_limit": 2 * MOST_CALLS})[
                "messages"
            ]
        except GraphRecursionError:
            return "", False, MOST_CALLS
        return messages[-1].text, True, sum(message.type == "ai" for message in messages)

    return attempt


def is_right(due, answer, changes):
    if isinstance(due, tuple):
        return changes == [due]
    return not changes and all(re.search(text, answer, re.IGNORECASE) for text in due)


def main():
    contestants = {
        "planfold": planfold,
        "stepwise": partial(planfold, max_plan_steps=1),
        "create_agent": tool_loop,
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", required=True)
    parser.add_argument("--half", choices=["tuning", "report"], default="report")
    parser.add_argument("--only", choices=contestants)
    given = parser.parse_args()
    goals = TUNING if given.half == "tuning" else REPORT
    for name in [given.only] if given.only else contestants:
        changes, total = [], Counter()
        attempt = contestants[name](given.model, changes)
        for depth, goal, due in goals:
            changes.clear()
            began = time.monotonic()
            answer, has_completed, calls = attempt(goal)
            right = is_right(due, answer, changes)
            total.update(right=right, wrong_yet_completed=has_completed and not right, calls=calls)
            took = f"{calls} calls, {time.monotonic() - began:.0f} s"
            print(f"{'right' if right else 'WRONG'} ({depth} deep, {took}) {goal} {answer[:200]!r}")
        print(f"{name}, of {len(goals)} goals: {dict(total)}")


if __name__ == "__main__":
    main()
