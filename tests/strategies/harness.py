"""Runs a strategy on the real graph, with a journal that is kept as JSON text."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from planfold_graphs.admission import admit, parse_request
from planfold_graphs.contract.events import parse_event
from planfold_graphs.contract.request import Decision
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import StoreError
from planfold_graphs.llm.model import Role
from planfold_graphs.runner import drive
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.history import NO_HISTORY
from planfold_graphs.runtime.journal import Journal


@dataclass
class Ride:
    """One context of a run. `rows` is all that outlives it."""

    context: RunContext
    rows: list[str]
    # As the operator gave it. The context's has the request's own instructions too.
    engine: EngineConfig

    @property
    def run(self):
        return self.context.journal.run

    @property
    def ending(self):
        return self.run.status, self.run.stop_reason

    def events(self, *types):
        events = [entry.event for entry in self.context.journal.entries]
        return [event for event in events if not types or event.type in types]

    async def go(self, decisions=()):
        await drive(self.context, [(decision, None) for decision in decisions])
        return self

    async def decide(self, decision, value=None):
        """Settle the first open request, in a new context."""
        asked = self.run.waiting_for[0]
        said = Decision(request_id=asked.request_id, decision=decision, value=value)
        return await resumed(self.engine, self.context.request, self.rows).go([said])


def resumed(engine, request, rows, crashes=lambda: False, history=NO_HISTORY):
    rows = list(rows)

    async def sink(batch, run):
        if crashes():
            raise StoreError("The worker died before this commit.")
        rows.extend(json.dumps([e.event.model_dump(mode="json"), e.key, e.data]) for e in batch)

    entries = [Entry(parse_event(event), key, data) for event, key, data in map(json.loads, rows)]
    journal = Journal(Run(id="run_1", goal=request.goal), sink, entries)
    return Ride(RunContext(engine, request, journal, history=history), rows, engine)


def ready(strategy, model, tools=(), /, *, goal="Find it.", rows=(), operator=None, **request):
    engine = EngineConfig(
        models=dict.fromkeys(get_args(Role), model),
        tools={tool.name: tool for tool in tools},
        **(operator or {}),
    )
    asked = parse_request({"goal": goal, "strategy": strategy, **request})
    return resumed(engine, admit(asked, engine), rows)


async def to_its_end(ride, decide, rng):
    """Workers die at random, and `decide` is given the open requests in any order."""
    engine, context, decisions = ride.engine, ride.context, {}
    while not ride.run.has_ended:
        for asked in ride.run.waiting_for:
            if asked.request_id not in decisions and rng.random() < 0.7:
                decision, value = decide(asked)
                said = Decision(request_id=asked.request_id, decision=decision, value=value)
                decisions[asked.request_id] = said
        with suppress(StoreError):
            await ride.go(decisions.values())
        ride = resumed(
            engine, context.request, ride.rows, lambda: rng.random() < 0.02, context.history
        )
    return ride


async def ride(*args, **request):
    return await ready(*args, **request).go()


def prompts(model, purpose):
    return [call.prompt for call in model.calls if call.purpose == purpose]


def purposes(model):
    return [call.purpose for call in model.calls]


def scored(score):
    return {"reason": f"It is worth {score}.", "score": score}


def step(tool, id="s1", **args):
    return {"id": id, "tool": tool, "args": args}


def plan(*steps):
    return {"steps": list(steps)}


def thoughts(*texts, final=None):
    finals = [{"text": final, "is_final": True}] if final else []
    return {"thoughts": [*({"text": text, "is_final": False} for text in texts), *finals]}


def tasks(*texts, is_met=None, needs_tools=True):
    review = {} if is_met is None else {"reason": "So it seems.", "is_met": is_met}
    return {**review, "tasks": [{"task": text, "needs_tools": needs_tools} for text in texts]}


def drafted(answer, *queries, missing=(), references=()):
    return {
        "answer": answer,
        "reflection": {"missing": [*missing], "superfluous": []},
        "queries": [*queries],
        "references": [*references],
    }
