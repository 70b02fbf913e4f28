"""Kills the service at random moments with ten runs in flight, and audits what the runs did.

    python -m benchmarks.crash [--db sqlite|postgres] [--kills 40] [--seed 1]

On SQLite one process serves and is restarted. On Postgres, in a cluster of the benchmark's own,
two serve and either is killed. Each run is planned by a scripted model, and has a parallel loop,
an agent step, a polling loop and four to seven writes. The callers approve writes, and settle an
unknown outcome by looking in the tools' ledger, as a person would look in the bank's.

The seed fixes the plans and the delays before the kills; what a kill hits depends on timing too.
Exits with 1 on any fault, or if a recovery takes over 20 s.
"""

import argparse
import json
import math
import os
import random
import re
import signal
import socket
import statistics
import sys
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, suppress
from datetime import datetime
from itertools import count, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from tests.support.model_server import Call, ModelServer, Reply, prompt_of
from tests.support.postgres import Cluster
from tests.support.service import PATIENCE, events_of, model_variables, process, until

TOOLS = str(Path(__file__).with_name("crash_tools.py"))
IN_FLIGHT = 10
MAX_RECOVERY_SECONDS = 20


class Order:
    """One run's plan, and what must come of it."""

    def __init__(self, seed, number):
        rng = random.Random(f"{seed}/{number}")
        self.number = number
        self.items = rng.sample(range(1, 1000), rng.randint(2, 5))
        self.approve = rng.choice(["none", "none", "writes"])
        self.fee, self.polls = rng.randrange(10_000, 20_000), rng.randint(1, 3)
        prices = [item * 7 + 1 for item in self.items]
        self.charges = [*prices, self.fee, (self.polls - 1) * 7 + 1 + 50_000]
        receipts = [amount + 1_000_000 for amount in self.charges]
        self.outputs = {
            "each": receipts[:-2],
            "clerk": f"Receipt {receipts[-2]}",
            "last": receipts[-1],
        }

    def plan(self):
        def call(name, tool, **args):
            return {"id": name, "tool": tool, "args": args}

        body = [call("cost", "price", item="${item}"), call("bill", "charge", amount="${cost}")]
        polling = {"until": f"${{index}} >= {self.polls - 1}", "max_iterations": 5}
        steps = [
            {"id": "each", "kind": "loop", "over": self.items, "steps": body},
            {"id": "clerk", "kind": "agent", "goal": f"Charge the fee of order #{self.number}."},
            {
                "id": "poll",
                "kind": "loop",
                **polling,
                "steps": [call("p", "price", item="${index}")],
            },
            call("sum", "calculate", expression="${poll} + 50000"),
            call("last", "charge", amount="${sum}") | {"depends_on": ["each", "clerk"]},
        ]
        return {"steps": steps}


class Trial:
    def __init__(self, seed):
        self.seed, self.urls, self.is_over = seed, [], False
        self._numbers = count()
        # When the model was last asked, by order, purpose and turn.
        self.asked = {}
        # For each caller, the times of the events that it has had.
        self.heard = [[0.0] for _ in range(IN_FLIGHT)]
        self.unknown_outcomes = Counter()

    def reply(self, purpose):
        def to(body):
            order = Order(self.seed, int(re.search(r"order #(\d+)", prompt_of(body))[1]))
            results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
            self.asked[order.number, purpose, len(results)] = time.time()
            if purpose == "plan":
                return Reply(order.plan(), delay=0.05, piece_size=200)
            if purpose == "answer":
                return Reply(f"Order {order.number} is billed.", piece_delay=0.02, piece_size=8)
            turns = [Call("price", {"item": 0}), Call("charge", {"amount": order.fee})]
            if len(results) < len(turns):
                return Reply(calls=[turns[len(results)]], delay=0.05)
            return Reply(f"Receipt {results[-1]}", delay=0.05)

        return to

    def call_in(self, seat):
        """Be one caller: see run after run through, and give each with its events."""
        seen = []
        with httpx2.Client(timeout=PATIENCE, trust_env=False) as http:
            while not self.is_over:
                order = Order(self.seed, next(self._numbers))
                request = {"goal": f"Bill order #{order.number}.", "approve": order.approve}
                key = {"Idempotency-Key": str(order.number)}
                run_id = self._send(http, "POST", "", json=request, headers=key)["id"]
                events = self._follow(http, seat, run_id)
                seen.append((order, self._send(http, "GET", f"/{run_id}"), events))
        return seen

    def all_moved_after(self, then):
        """Wait until every caller's run has gone on, and give the time at which the last did."""
        until(lambda: all(times[-1] > then for times in self.heard))
        return max(next(t for t in times if t > then) for times in self.heard)

    def _send(self, http, method, path, **options):
        def attempt():
            with suppress(httpx2.TransportError):
                return http.request(method, f"{random.choice(self.urls)}/v1/runs{path}", **options)

        response = until(attempt)
        # A decision may have been stored by a process that died before it could say so.
        return None if response.status_code == 409 else response.raise_for_status().json()

    def _follow(self, http, seat, run_id):
        events = []
        while not (events and events[-1]["type"] == "run.finished"):
            url = f"{random.choice(self.urls)}/v1/runs/{run_id}/events"
            after = {"Last-Event-ID": str(len(events))}
            try:
                with http.stream("GET", url, headers=after) as response:
                    for event in events_of(response.raise_for_status()):
                        events.append(event)
                        self.heard[seat].append(moment(event))
                        if event["type"] == "input.required":
                            self._send(http, "POST", f"/{run_id}/resume", json=self._decide(event))
            except httpx2.TransportError:
                if self.is_over and time.time() - self.heard[seat][-1] > PATIENCE:
                    raise
                time.sleep(0.1)
        return events

    def _decide(self, asked):
        decision = {"request_id": asked["request_id"], "decision": "approve"}
        if asked["kind"] != "unknown_outcome":
            return decision
        call = asked["run_id"], "charge", asked["args"]
        is_done = any((line["run"], line["tool"], line["args"]) == call for line in ledger())
        self.unknown_outcomes["had taken effect" if is_done else "had not"] += 1
        receipt = {"decision": "answer", "value": asked["args"]["amount"] + 1_000_000}
        return decision | (receipt if is_done else {})


def moment(event):
    return datetime.fromisoformat(event["time"]).timestamp()


def ledger():
    # What follows the last line end is being written.
    return [json.loads(line) for line in Path("ledger.jsonl").read_text().split("\n")[:-1]]


def faults_of(order, run, events, calls, asked):
    if run["status"] != "completed":
        yield "lost runs"
        return
    outputs = {name: run["steps"][name]["output"] for name in order.outputs}
    text = ""
    for event in events:
        text = "" if event["type"] == "answer.reset" else text + event.get("text", "")
    if outputs != order.outputs or {text, run["answer"]} != {f"Order {order.number} is billed."}:
        yield "wrong results"
    charged = Counter(call["args"]["amount"] for call in calls if call["tool"] == "charge")
    yield from ["repeated writes"] * (charged - Counter(order.charges)).total()
    yield from ["missing writes"] * (Counter(order.charges) - charged).total()
    if [event["seq"] for event in events] != list(range(1, len(events) + 1)):
        yield "broken streams"
    turns = Counter()
    for event in events:
        times = []
        if event["type"] in ("step.completed", "tool.returned"):
            own = [call for call in calls if call["step"] == event["step_id"]]
            times = [call["time"] for call in own if event.get("tool") in (None, call["tool"])]
        elif event["type"] == "model.called" and "error" not in event:
            purpose = event["purpose"]
            times = [asked.get((order.number, purpose, turns[purpose]), math.inf)]
            turns[purpose] += 1
        # Events are timed to the millisecond.
        if max(times, default=0) > moment(event) + 0.002:
            yield "finished work done again"


def trial(db_url, *, seed, kills, lease=None, launch=process):
    """Run in the working directory, and give the figures. `launch` starts a planfold process."""
    scene, rng, starts, recoveries = Trial(seed), random.Random(seed), [], []
    script = {"plan": scene.reply("plan"), "agent": scene.reply("step")}
    with ExitStack() as stack, ThreadPoolExecutor(IN_FLIGHT) as pool:
        model = stack.enter_context(ModelServer(**script, answer=scene.reply("answer")))
        model.requests = model.headers = deque(maxlen=1)
        variables = model_variables(model) | {"PLANFOLD_LEASE_SECONDS": str(lease or "")}

        def serve(port):
            arguments = "serve", "--port", str(port), "--db", db_url, "--tools", TOOLS
            return stack.enter_context(launch(*arguments, log=f"{port}.log", **variables))

        ports = free_ports(1 if db_url.startswith("sqlite") else 2)
        services = {port: serve(port) for port in ports}
        scene.urls = [service.url for service in services.values()]
        callers = [pool.submit(scene.call_in, seat) for seat in range(IN_FLIGHT)]
        try:
            scene.all_moved_after(0)
            for _ in range(kills):
                time.sleep(rng.uniform(0, 2))
                port = rng.choice(ports)
                os.kill(services[port].pid, signal.SIGKILL)
                killed = time.time()
                until(lambda: not is_taken(port))  # noqa: B023
                dead = time.time()
                services[port] = serve(port)
                starts.append(time.time() - dead)
                recoveries.append(scene.all_moved_after(dead) - killed)
        finally:
            scene.is_over = True
        seen = [run for caller in callers for run in caller.result(PATIENCE)]
        listed = runs_in_store(scene.urls[0])
    calls = defaultdict(list)
    for line in ledger():
        calls[line["run"]].append(line)
    faults = Counter(f for o, r, e in seen for f in faults_of(o, r, e, calls[r["id"]], scene.asked))
    faults += Counter({"doubled runs": listed - len(seen)})
    pairs = [pair for *_, events in seen for pair in pairwise(e["type"] for e in events)]
    return {
        "kills": kills,
        "runs": len(seen),
        "writes": sum(len(order.charges) for order, *_ in seen),
        "takeovers": sum(a != "run.waiting" and b == "run.resumed" for a, b in pairs),
        "unknown outcomes": dict(scene.unknown_outcomes),
        "longest start of a process, s": round(max(starts), 1),
        "median recovery, s": round(statistics.median(recoveries), 1),
        "longest recovery, s": round(max(recoveries), 1),
        "faults": dict(faults),
    }


def free_ports(how_many):
    """Below the range that outgoing connections use, so that none takes a port between restarts."""
    candidates = random.sample(range(20_000, 32_000), 100)
    return list(islice((port for port in candidates if not is_taken(port)), how_many))


def is_taken(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return True
    return False


def runs_in_store(url):
    total, page = 0, {"limit": 200}
    while True:
        found = httpx2.get(f"{url}/v1/runs", params=page, timeout=PATIENCE, trust_env=False).json()
        total, page["cursor"] = total + len(found["runs"]), found["next"]
        if not found["next"]:
            return total


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--kills", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with ExitStack() as stack:
        stack.enter_context(chdir(stack.enter_context(TemporaryDirectory())))
        db_url = "sqlite:///runs.db"
        if options.db == "postgres":
            db_url = stack.enter_context(Cluster(is_durable=True)).new_database()
        figures = trial(db_url, seed=options.seed, kills=options.kills)
    print(json.dumps(figures, indent=2))
    sys.exit(bool(figures["faults"]) or figures["longest recovery, s"] > MAX_RECOVERY_SECONDS)


if __name__ == "__main__":
    main()
