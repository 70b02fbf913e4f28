"""Runs a second and memory, for one process on SQLite and for workers on Postgres.

    python -m benchmarks.throughput [--runs 300]

A run is a ready plan of five steps in a chain. Quick steps return 2 KB at once, so the CPU is the
limit. Slow ones take 200 ms, with 16 runs to a worker, so the workers' slots are.
"""

import argparse
import asyncio
import time
from contextlib import ExitStack, chdir
from tempfile import TemporaryDirectory

import psutil

from benchmarks.timed_tools import __file__ as tools_file
from planfold import AsyncClient
from tests.support.postgres import Cluster
from tests.support.service import process

STEPS = 5
# By name: each step's call, and how many runs a worker takes at once.
LOADS = {
    "quick": ({"tool": "notes", "args": {"number": 1}}, 256),
    "slow": ({"tool": "pause", "args": {"seconds": 0.2}}, 16),
}


async def runs_a_second(url, call, count):
    steps = [
        {"id": f"s{n}", "depends_on": [f"s{n - 1}"] if n else [], **call} for n in range(STEPS)
    ]
    async with AsyncClient(url) as client:

        async def batch(size):
            started, unstarted = time.time(), iter(range(size))

            async def submit():
                for _ in unstarted:
                    await client.start(plan={"steps": steps})

            await asyncio.gather(*(submit() for _ in range(8)))
            for status in ("queued", "running") * 2:
                while (await client.runs(status=status, limit=1)).runs:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            return size / (time.time() - started)

        await batch(40)  # the first runs pay for imports
        rate = await batch(count)
        for status in ("failed", "partial"):
            assert not (await client.runs(status=status)).runs
    return rate


def measure(db, workers, load, count):
    call, concurrency = LOADS[load]
    common = ("--tools", tools_file, "--db", db)
    variables = {"PLANFOLD_CONCURRENCY": str(concurrency)}
    with TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        alone = ("--no-worker",) if workers else ()
        api = stack.enter_context(process("serve", "--port", "0", *alone, *common, **variables))
        working = [
            stack.enter_context(process("worker", *common, log=f"{number}.log", **variables))
            for number in range(workers)
        ]
        rate = asyncio.run(runs_a_second(api.url, call, count))
        memory = max(psutil.Process(child.pid).memory_info().rss for child in working or [api])
    where = f"Postgres, {workers} workers" if workers else "SQLite, one process"
    print(f"{where}, {load} steps: {rate:.1f} runs a second, {memory / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    measure("sqlite:///runs.db", 0, "quick", runs)
    with Cluster(is_durable=True) as cluster:
        for name in LOADS:
            for number in (1, 2):
                measure(cluster.new_database(), number, name, runs)
