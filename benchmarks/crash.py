"""Kills the service at random moments with ten runs in flight, and audits what the runs did.

    python -m benchmarks.crash [--db sqlite|postgres] [--kills 40] [--seed 1]

On SQLite one process serves and is restarted. On Postgres, in a cluster of the benchmark's own,
two serve and either is killed. Each run is planned by a scripted model, and has a parallel loop,
an agent step, a polling loop and four to seven charges. Two runs in three also give a credit, lose
a later read, and get a replan that gives the credit again in other words: a model step's, or the
planner's own.

The callers act as a person would. They approve writes, and settle an unknown outcome by looking in
the tools' ledger. Told that a write may repeat one that the ledger has, they reject it or edit it
back to the first. Each run's `writes` must agree with the ledger.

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

from benchmarks.crash_orders import Order, receipt
from tests.support.model_server import Call, ModelServer, Reply, prompt_of
from tests.support.postgres import Cluster
from tests.support.service import PATIENCE, events_of, model_variables, process, until

TOOLS = str(Path(__file__).with_name("crash_tools.py"))
IN_FLIGHT = 10
MAX_RECOVERY_SECONDS = 20
WRITE_TOOLS = ("charge", "credit")


class Trial:
    def __init__(self, seed):
        self.seed, self.urls, self.callers, self.is_over = seed, [], [], False
        self._numbers = count()
        # When the model was last asked, by order, step or else purpose, and turn.
        self.asked = {}
        # For each caller, the times of the events that it has had.
        self.heard = [[0.0] for _ in range(IN_FLIGHT)]
        self.unknown_outcomes, self.repeats = Counter(), Counter()

    def reply(self, keyword):
        def to(body):
            prompt = prompt_of(body)
            order = Order(self.seed, int(re.search(r"order #(\d+)", prompt)[1]))
            results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
            name = "clerk" if keyword == "agent" else keyword
            if keyword == "plan" and "The plan must change" in prompt:
                name = "replan"
            elif keyword == "answer" and (asked := re.search(r"Give the (\w+) of order", prompt)):
                name = asked[1] if "You do one step" in prompt else name
            self.asked[order.number, name, len(results)] = time.time()
            return _reply(order, name, results)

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
                events = self._follow(http, seat, run_id, order)
                seen.append((order, self._send(http, "GET", f"/{run_id}"), events))
        return seen

    def all_moved_after(self, then):
        """Wait until every caller's run has gone on, and give the time at which the last did."""

        def have_all_moved():
            for caller in self.callers:
                if caller.done():
                    caller.result()
            return all(times[-1] > then for times in self.heard)

        until(have_all_moved)
        return max(next(t for t in times if t > then) for times in self.heard)

    def _send(self, http, method, path, **options):
        def attempt():
            with suppress(httpx2.TransportError):
                return http.request(method, f"{random.choice(self.urls)}/v1/runs{path}", **options)

        response = until(attempt)
        # A decision may have been stored by a process that died before it could say so.
        return None if response.status_code == 409 else response.raise_for_status().json()

    def _follow(self, http, seat, run_id, order):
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
                            said = {"request_id": event["request_id"], **self._decide(event, order)}
                            self._send(http, "POST", f"/{run_id}/resume", json=said)
            except httpx2.TransportError:
                if self.is_over and time.time() - self.heard[seat][-1] > PATIENCE:
                    raise
                time.sleep(0.1)
        return events

    def _decide(self, asked, order):
        if asked["kind"] == "unknown_outcome":
            is_done = has_taken_effect(asked["run_id"], asked)
            self.unknown_outcomes["had taken effect" if is_done else "had not"] += 1
            if is_done:
                return {"decision": "answer", "value": receipt(asked["args"]["amount"])}
        elif (earlier := asked.get("repeats")) and has_taken_effect(asked["run_id"], earlier):
            self.repeats[f"{order.worded_by}, {order.on_repeat}"] += 1
            value = earlier["args"] if order.on_repeat == "edit" else "It is paid already."
            return {"decision": order.on_repeat, "value": value}
        return {"decision": "approve"}


def _reply(order, name, results):
    match name:
        case "plan" | "replan":
            return Reply(getattr(order, name)(), delay=0.05, piece_size=200)
        case "repair":
            return Reply({"steps": []}, delay=0.05)
        case "answer":
            return Reply(order.answer, piece_delay=0.02, piece_size=8)
        case "clerk":
            turns = [Call("price", {"item": 0}), Call("charge", {"amount": order.fee})]
            if len(results) < len(turns):
                return Reply(calls=[turns[len(results)]], delay=0.05)
            return Reply(f"Receipt {results[-1]}", delay=0.05)
    # Other words each time, also when a kill has the same step asked again.
    return Reply(f"goodwill-{random.randrange(10**9)}", delay=0.05)


def moment(event):
    return datetime.fromisoformat(event["time"]).timestamp()


def ledger():
    # What follows the last line end is being written.
    return [json.loads(line) for line in Path("ledger.jsonl").read_text().split("\n")[:-1]]


def has_taken_effect(run_id, write):
    call = run_id, write["tool"], write["args"]
    return any((line["run"], line["tool"], line["args"]) == call for line in ledger())


def faults_of_writes(order, run, finished, calls):
    acted = [call for call in calls if call["tool"] in WRITE_TOOLS]
    paid, due = Counter((c["tool"], c["args"]["amount"]) for c in acted), Counter(order.writes)
    yield from ["repeated writes"] * (paid - due).total()
    yield from ["missing writes"] * (due - paid).total()

    def line(step, call, output):
        return json.dumps([step, call["tool"], call["args"], output], sort_keys=True)

    by_outcome = defaultdict(list)
    for write in run["writes"]:
        by_outcome[write["outcome"]].append(write)
    made = by_outcome.pop("made", [])
    # An attempt that a person had made again stays on the record.
    by_outcome["unknown"] = [
        write for write in by_outcome["unknown"] if write["args"] not in [w["args"] for w in made]
    ]
    others = [
        (write["step_id"], outcome) for outcome in by_outcome for write in by_outcome[outcome]
    ]
    if (
        sorted(line(write["step_id"], write, write["output"]) for write in made)
        != sorted(line(call["step"], call, receipt(call["args"]["amount"])) for call in acted)
        or others != ([("credit_again", "rejected")] if order.is_rejected else [])
        or finished["writes"] != run["writes"]
    ):
        yield "untrue records of writes"


def faults_of(order, run, events, calls, asked):
    yield from faults_of_writes(order, run, events[-1], calls)
    if (run["status"], run["stop_reason"]) != order.ending:
        yield "lost runs"
        return
    outputs = {name: run["steps"][name]["output"] for name in order.outputs}
    text = ""
    for event in events:
        text = "" if event["type"] == "answer.reset" else text + event.get("text", "")
    # The engine adds its own paragraphs to the answer of a run that fell short.
    said = text.partition("\n\n")[0] if order.is_rejected else text
    if outputs != order.outputs or (said, text) != (order.answer, run["answer"]):
        yield "wrong results"
    if [event["seq"] for event in events] != list(range(1, len(events) + 1)):
        yield "broken streams"
    turns = Counter()
    for event in events:
        times = []
        if event["type"] in ("step.completed", "tool.returned"):
            own = [call for call in calls if call["step"] == event["step_id"]]
            times = [call["time"] for call in own if event.get("tool") in (None, call["tool"])]
        elif event["type"] == "model.called" and "error" not in event:
            name = event["step_id"] if event["purpose"] == "step" else event["purpose"]
            times = [asked.get((order.number, name, turns[name]), math.inf)]
            turns[name] += 1
        # Events are timed to the millisecond.
        if max(times, default=0) > moment(event) + 0.002:
            yield "finished work done again"


def trial(db_url, *, seed, kills, lease=None, launch=process):
    """Run in the working directory, and give the figures. `launch` starts a planfold process."""
    scene, rng, starts, recoveries = Trial(seed), random.Random(seed), [], []
    # A write can be cut off, and be asked about, before any tool has left a line.
    Path("ledger.jsonl").touch()
    script = {keyword: scene.reply(keyword) for keyword in ("plan", "repair", "agent", "answer")}
    with ExitStack() as stack, ThreadPoolExecutor(IN_FLIGHT) as pool:
        model = stack.enter_context(ModelServer(**script))
        model.requests = model.headers = deque(maxlen=1)
        variables = model_variables(model) | {"PLANFOLD_LEASE_SECONDS": str(lease or "")}

        def serve(port):
            arguments = "serve", "--port", str(port), "--db", db_url, "--tools", TOOLS
            return stack.enter_context(launch(*arguments, log=f"{port}.log", **variables))

        ports = free_ports(1 if db_url.startswith("sqlite") else 2)
        services = {port: serve(port) for port in ports}
        scene.urls = [service.url for service in services.values()]
        scene.callers = [pool.submit(scene.call_in, seat) for seat in range(IN_FLIGHT)]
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
        seen = [run for caller in scene.callers for run in caller.result(PATIENCE)]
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
        "writes": sum(len(order.writes) for order, *_ in seen),
        "takeovers": sum(a != "run.waiting" and b == "run.resumed" for a, b in pairs),
        "unknown outcomes": dict(scene.unknown_outcomes),
        "reworded writes put to a person": dict(sorted(scene.repeats.items())),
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
