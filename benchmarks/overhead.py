"""What durability costs: time beyond the critical path, and CPU and bytes for each step.

    python -m benchmarks.overhead

The service runs in a process of its own, on a SQLite file. Exits with 1 if a target is missed.
"""

import asyncio
import random
import sqlite3
import sys
import time
from collections import Counter
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import psutil
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from benchmarks.timed_tools import notes
from planfold import Client
from tests.support.service import process

TOOLS = str(Path(__file__).with_name("timed_tools.py").resolve())
DAGS, DAG_STEPS = 20, 24
LIMITS = {"max_steps": 10_000, "max_parallel": 16}
PATH_TARGET, GROWTH_TARGET = 1.05, 1.2


@contextmanager
def service():
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        process("serve", "--port", "0", "--tools", TOOLS, "--db", "sqlite:///runs.db") as child,
        Client(child.url) as client,
    ):
        completed(client, layers(20, 4))  # the first run pays for imports
        yield client, psutil.Process(child.pid)


def completed(client, steps):
    run = client.run(plan={"steps": steps}, limits=LIMITS)
    assert run.status == "completed", run.error
    return run


def random_dag(chance):
    """Its steps, and the seconds along its critical path."""
    steps, ends = [], {}
    for number in range(DAG_STEPS):
        after = chance.sample(list(ends), min(len(ends), chance.randint(0, 3)))
        seconds = chance.uniform(0.05, 0.5)
        ends[f"s{number}"] = seconds + max((ends[step_id] for step_id in after), default=0)
        step = {"id": f"s{number}", "tool": "pause", "args": {"seconds": seconds}}
        steps.append({**step, "depends_on": after})
    return steps, max(ends.values())


def over_critical_path():
    chance, ratios = random.Random(0), []
    with service() as (client, _):
        for _ in range(DAGS):
            steps, critical = random_dag(chance)
            results = completed(client, steps).steps.values()
            span = max(r.finished_at for r in results) - min(r.started_at for r in results)
            ratios.append(span.total_seconds() / critical)
    print(f"Time over the critical path: mean {mean(ratios):.3f}, worst {max(ratios):.3f}")
    return mean(ratios) <= PATH_TARGET


def layers(count, width):
    """`width` chains of calls that each return 2 KB."""
    return [
        {
            "id": f"s{n}",
            "tool": "notes",
            "args": {"number": n},
            "depends_on": [f"s{n - width}"] if n >= width else [],
        }
        for n in range(count)
    ]


def stored_bytes(path):
    with closing(sqlite3.connect(path)) as database:
        pages, size = (
            database.execute(f"PRAGMA page_{n}").fetchone()[0] for n in ("count", "size")
        )
    return pages * size


def repeats(count):
    """Short runs are made more often, since a process's CPU is counted in ticks of 10 ms."""
    return min(max(1000 // count, 5), 50)


def costs_of_a_step(width, counts, rounds):
    """For each size of run, the service's CPU milliseconds and stored bytes a step.

    The sizes take turns, so that a machine whose speed drifts treats them alike.
    """
    seconds, sizes = Counter(), Counter()
    with service() as (client, server):
        for count in counts * rounds:
            started, before = sum(server.cpu_times()[:2]), stored_bytes("runs.db")
            completed(client, layers(count, width))
            seconds[count] += sum(server.cpu_times()[:2]) - started
            sizes[count] += stored_bytes("runs.db") - before
    steps = {count: count * runs for count, runs in Counter(counts * rounds).items()}
    return {n: (1000 * seconds[n] / steps[n], sizes[n] / steps[n]) for n in steps}


def cost_of_a_step(count, width):
    return costs_of_a_step(width, [count], repeats(count))[count]


class Caller(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


async def peers_cost_of_a_call(count, width):
    """The same calls through create_agent, with a model that costs nothing."""

    def turns():
        for first in range(0, count, width):
            numbers = range(first, first + width)
            calls = [{"id": f"c{n}", "name": "notes", "args": {"number": n}} for n in numbers]
            yield AIMessage("", tool_calls=calls)
        yield AIMessage("Done.")

    with TemporaryDirectory() as folder:
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/peer.db") as saver:
            times = []
            for thread in range(repeats(count)):
                agent = create_agent(Caller(messages=turns()), [notes.function], checkpointer=saver)
                config = {"configurable": {"thread_id": thread}, "recursion_limit": 10 * count}
                started = time.process_time()
                state = await agent.ainvoke({"messages": "Go."}, config)
                times.append(time.process_time() - started)
                assert sum(message.type == "tool" for message in state["messages"]) == count
            size = stored_bytes(f"{folder}/peer.db")
    return 1000 * mean(times) / count, size / len(times) / count


def against_the_peer():
    print(f"A whole run of one step: planfold {cost_of_a_step(1, 1)[0]:.1f} ms")
    wins = []
    for count, width in ((20, 1), (20, 4), (200, 4), (200, 200)):
        own, peers = cost_of_a_step(count, width), asyncio.run(peers_cost_of_a_call(count, width))
        figures = (f"{cpu:.2f} ms and {size:,.0f} bytes" for cpu, size in (own, peers))
        print(f"{count} steps, {width} wide, each: planfold {', peer '.join(figures)}")
        wins.append(own[0] < peers[0])
    return all(wins)


def with_size():
    growths = []
    for width in (1, 16):
        small, large = costs_of_a_step(width, [200] * 10 + [10_000], rounds=2).values()
        cpu, size = (after / before for before, after in zip(small, large, strict=True))
        print(
            f"From 200 to 10,000 steps, {width} wide: CPU {small[0]:.2f} to {large[0]:.2f} ms "
            f"({cpu:.2f}), bytes {small[1]:,.0f} to {large[1]:,.0f} ({size:.2f})"
        )
        growths += [cpu, size]
    return max(growths) <= GROWTH_TARGET


if __name__ == "__main__":
    missed = [
        part.__name__ for part in (over_critical_path, against_the_peer, with_size) if not part()
    ]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
