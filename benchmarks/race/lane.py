"""One racer in a process of its own: a job on each line of input, an outcome on each of output."""

import asyncio
import json
import sys
import time
from importlib import import_module
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.race import racers


async def main(racer, folder):
    outcomes, sys.stdout = sys.stdout, sys.stderr
    setting = None
    while line := await asyncio.to_thread(sys.stdin.readline):
        job = json.loads(line)
        if job["desk"] != setting or job["starts_anew"]:
            module, options = setting = job["desk"]
            desk = import_module(module).desk(**options)
            run = getattr(racers, racer)(desk, mkdtemp(dir=folder))
        started = time.perf_counter()
        outcome = {"answer": await run(job), "seconds": time.perf_counter() - started}
        print(json.dumps({**outcome, **desk.close()}), file=outcomes, flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        asyncio.run(main(sys.argv[1], temporary))
