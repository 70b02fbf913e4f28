"""How long a quiet owner's one-step run takes while another owner does its worst.

    python -m benchmarks.neighbours [--seconds 6] [--only pattern]

One service on SQLite has both owners. The quiet one starts a run every 20 ms, and waits for it.
The other, in a process of its own, does one thing over and over. Exits with 1 if the quiet
owner's 99th percentile is ever over five times what it is alone.
"""

import argparse
import json
import multiprocessing
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx2
import psutil

from benchmarks.timed_tools import __file__ as tools_file
from tests.support.model_server import ModelServer
from tests.support.service import model_variables, process

TARGET = 5
LONG_NAME = "Alexandra Wilhelmina Featherstonehaugh Cholmondeley of Auchtermuchty."


def call(tool, id="s", **args):
    return {"id": id, "tool": tool, "args": args}


def loop(count, step, **limits):
    each = {"id": "each", "kind": "loop", "over": list(range(count)), "steps": [step]}
    return {"plan": {"steps": [each]}, "limits": {"max_steps": 10_000, **limits}}


def posting(body, route="/v1/runs/wait"):
    content = json.dumps(body, separators=(",", ":"))
    return lambda http: lambda: http.post(route, content=content)


def slow_runs(http):
    for _ in range(260):
        http.post("/v1/runs", json={"plan": [call("pause", seconds=25)]})
    return lambda: time.sleep(0.1)


def large_yaml(http):
    text = "plan:\n  steps:\n" + "".join(f"  - {{id: s{n}, tool: notes}}\n" for n in range(40_000))
    return lambda: http.put("/v1/recipes/large/yaml", content=text)


def polling(http):
    run = http.post("/v1/runs/wait", json=loop(5000, call("pause", seconds=0))).json()
    pool = ThreadPoolExecutor(8)
    return lambda: list(pool.map(http.get, [f"/v1/runs/{run['id']}"] * 8))


def deciding(http):
    run = http.post("/v1/runs/wait", json=loop(600, call("pay", number="${item}"))).json()

    def approve():
        if not run["waiting_for"]:
            return time.sleep(0.1)
        said = {"request_id": run["waiting_for"].pop()["request_id"], "decision": "approve"}
        return http.post(f"/v1/runs/{run['id']}/resume", json=said)

    return approve


def stalled_readers(http):
    run = http.post("/v1/runs/wait", json=loop(1000, call("text", size=15_900))).json()
    head = (
        f"GET /v1/runs/{run['id']}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer loud\r\n\r\n"
    )
    readers = []

    def open_another():
        if len(readers) < 20:
            readers.append(socket.create_connection((http.base_url.host, http.base_url.port)))
            readers[-1].sendall(head.encode())
        time.sleep(0.2)

    return open_another


def listing(http):
    for _ in range(4):
        body = {"plan": [call("notes", number=1)], "params": {"rows": [[1, "a"]] * 120_000}}
        http.post("/v1/runs/wait", json=body)
    return lambda: http.get("/v1/runs", params={"limit": 4})


MISSPELT = [call("pause", f"step_{n}", seconds=f"${{stp_{(n + 1) % 300}}}") for n in range(300)]
NAME = {"type": "string", "pattern": "^(?=.)([A-Za-z]+ ?)+$"}
# By name: what prepares the deed, and gives it.
DEEDS = {
    "slow-runs": slow_runs,
    "pattern": posting({"goal": "Name her.", "output_schema": NAME}),
    "large-result": posting({"plan": [call("rows", megabytes=48)]}),
    "many-references": posting(
        {
            "plan": [call("length", text="${params.text} " * 20_000)],
            "params": {"text": "x" * 500_000},
        }
    ),
    "generator": posting({"plan": [call("trickle", seconds=5)]}),
    "unknown-fields": posting({"goal": "Go.", **{f"field_{n}": 1 for n in range(20_000)}}),
    "misspelt-references": posting({"plan": MISSPELT}),
    "empty-steps": posting({"plan": {"steps": [{}] * 600_000}}),
    "large-yaml": large_yaml,
    "polling": polling,
    "deciding": deciding,
    "stalled-readers": stalled_readers,
    "listing": listing,
    "hung-calls": posting(loop(300, call("hang") | {"timeout_s": 0.05})),
}


def client(url, key):
    headers = {"Authorization": f"Bearer {key}"}
    return httpx2.Client(base_url=url, headers=headers, timeout=120, trust_env=False)


def be_loud(url, name, is_ready):
    deed = DEEDS[name](client(url, "loud"))
    is_ready.set()
    while True:
        deed()


def quiet_times(url, seconds):
    times, end = [], time.monotonic() + seconds
    with client(url, "quiet") as http:
        while time.monotonic() < end or len(times) < 2:
            began = time.monotonic()
            try:
                run = http.post(
                    "/v1/runs/wait", json={"plan": [call("notes", number=1)]}, timeout=20
                )
                assert run.json()["status"] == "completed", run.text
            except httpx2.TimeoutException:
                return [20_000, 20_000]
            times.append(1000 * (time.monotonic() - began))
            time.sleep(0.02)
    return times


def measure(name, seconds):
    with ExitStack() as stack:
        stack.enter_context(chdir(stack.enter_context(TemporaryDirectory())))
        plan = {"steps": [call("notes", number=1)]}
        model = stack.enter_context(ModelServer(plan=plan, answer=json.dumps(LONG_NAME)))
        variables = model_variables(model) | {"PLANFOLD_API_KEYS": "quiet:quiet,loud:loud"}
        serve = "serve", "--port", "0", "--db", "sqlite:///runs.db", "--tools", tools_file
        service = stack.enter_context(process(*serve, **variables))
        quiet_times(service.url, 1)  # the first runs pay for imports
        if name != "alone":
            spawning = multiprocessing.get_context("spawn")
            is_ready = spawning.Event()
            loud = spawning.Process(target=be_loud, args=(service.url, name, is_ready))
            loud.start()
            stack.callback(loud.kill)
            assert is_ready.wait(120)
        times = quiet_times(service.url, seconds)
        megabytes = psutil.Process(service.pid).memory_info().rss / 1e6
    worst = quantiles(times, n=100, method="inclusive")[-1]
    figures = f"median {median(times):6.0f} ms, p99 {worst:6.0f} ms, {megabytes:5.0f} MB"
    print(f"{name:20} {len(times):4} runs, {figures}", flush=True)
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--only", choices=DEEDS, action="append")
    given = parser.parse_args()
    alone = measure("alone", given.seconds)
    missed = [n for n in given.only or DEEDS if measure(n, given.seconds) > TARGET * alone]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
