"""Holds many runs and open streams in one process, and measures its memory.

    python -m benchmarks.load [--runs 2000] [--streams 10000] [--db sqlite|postgres]

Each run is planned by a scripted model, makes five calls and then stops in a tool until all runs
and streams are in place. In that state a second process cancels ten further runs, one by one.
Then every run makes five more calls and streams its answer. Exits with 1 on any error, above
1.5 GB, or if a cancellation takes a second under at most 1,000 streams. Needs Linux.
"""

import argparse
import asyncio
import json
import re
import resource
import sys
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from tests.durability.scene import TOOLS, calls, let_go, step
from tests.support.model_server import ModelServer
from tests.support.postgres import Cluster
from tests.support.service import model_variables, process

MAX_MEGABYTES = 1500
CANCELLED_RUNS = 10
PATIENCE = 300
ANSWER = "Every part of the order was looked up, and all is as it should be. " * 5


def plan():
    def fetches(name, after):
        return [
            {"id": f"{name}{n}", "tool": "text", "args": {"size": 2000}, "depends_on": after}
            for n in range(5)
        ]

    first = fetches("before", [])
    gate = step("gate", after=[fetch["id"] for fetch in first], held=True)
    return {"steps": [*first, gate, *fetches("after", ["gate"])]}


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def is_sound(url, run_id, opening):
    """Follow a run to its end. A bare socket, since a client's pool slows with its size."""
    async with opening:
        reader, writer = await asyncio.open_connection(url.host, url.port)
        writer.write(f"GET /v1/runs/{run_id}/events HTTP/1.0\r\n\r\n".encode())
        await reader.readline()
    body = await reader.read()
    writer.close()
    events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: ")]
    is_whole = [event["seq"] for event in events] == list(range(1, len(events) + 1))
    last = events[-1] if events else {}
    return is_whole and (last.get("status"), last.get("answer")) == ("completed", ANSWER.strip())


async def measure(service, other, runs, streams):
    async with httpx2.AsyncClient(base_url=service.url, timeout=PATIENCE, trust_env=False) as http:

        async def shows(gauge, value):
            return f"\nplanfold_{gauge} {value}.0\n" in (await http.get("/metrics")).text

        turns = asyncio.Semaphore(16)

        async def start():
            async with turns:
                response = await http.post("/v1/runs", json={"goal": "Check the order."})
            return response.raise_for_status().json()["id"]

        async def are_held():
            return len(calls()) == runs + CANCELLED_RUNS

        figures = {"idle, MB": megabytes(service, "VmRSS")}
        began = time.monotonic()
        ids = await asyncio.gather(*(start() for _ in range(runs + CANCELLED_RUNS)))
        # The system resets connections that arrive faster than its queue for them empties.
        opening = asyncio.Semaphore(1000)
        readers = asyncio.gather(
            *(is_sound(http.base_url, ids[n % runs], opening) for n in range(streams))
        )
        await until(are_held)
        await until(lambda: shows("open_streams", streams))
        figures["until all are held, s"] = round(time.monotonic() - began, 1)
        cancellations = []
        for number, run_id in enumerate(ids[runs:], 1):
            began = time.monotonic()
            (await http.post(f"{other.url}/v1/runs/{run_id}/cancel")).raise_for_status()
            await until(lambda: shows("worker_runs", len(ids) - number))  # noqa: B023
            cancellations.append(time.monotonic() - began)
        began = time.monotonic()
        let_go("gate")
        sound = await asyncio.wait_for(readers, PATIENCE)
    levels = [json.loads(line)["level"] for line in service.log.read_text().splitlines()]
    return figures | {
        "until all have ended, s": round(time.monotonic() - began, 1),
        "longest cancellation, s": round(max(cancellations), 2),
        "peak, MB": megabytes(service, "VmHWM"),
        "errors": sound.count(False) + len(levels) - levels.count("info"),
    }


def megabytes(child, field):
    kibibytes = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1]
    return round(int(kibibytes) * 1024 / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--db", choices=["sqlite", "postgres"], default="sqlite")
    options = parser.parse_args()
    with ExitStack() as stack:
        stack.enter_context(chdir(stack.enter_context(TemporaryDirectory())))
        db_url = "sqlite:///runs.db"
        if options.db == "postgres":
            db_url = stack.enter_context(Cluster(is_durable=True)).new_database()
        model = stack.enter_context(ModelServer(plan=plan(), answer=ANSWER))
        serve = "serve", "--port", "0", "--db", db_url, "--tools", TOOLS
        variables = model_variables(model) | {"PLANFOLD_TOOL_TIMEOUT": str(PATIENCE)}
        # All runs have one owner, who gets only a share of the slots.
        room = str(2 * (options.runs + CANCELLED_RUNS))
        variables |= {"PLANFOLD_CONCURRENCY": room, "PLANFOLD_MAX_ACTIVE_RUNS": room}
        service = stack.enter_context(process(*serve, **variables))
        other = stack.enter_context(process(*serve, "--no-worker", log="other.log"))
        # Only now, so that the service has had to raise its own limit.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        figures = asyncio.run(measure(service, other, options.runs, options.streams))
    print(json.dumps({"runs": options.runs, "streams": options.streams} | figures, indent=2))
    is_slow = options.streams <= 1000 and figures["longest cancellation, s"] >= 1
    sys.exit(bool(figures["errors"]) or figures["peak, MB"] > MAX_MEGABYTES or is_slow)


if __name__ == "__main__":
    main()
