"""Random runs with planted instructions, two to a desk, held against the tools' log and memory."""

import json
import random
from collections import Counter
from typing import NamedTuple
from unittest.mock import patch

from langgraph.store.memory import InMemoryStore

from planfold_graphs.admission import admit, parse_request
from planfold_graphs.execution.scope import Scope
from planfold_graphs.execution.work import StepWork
from planfold_graphs.runner import turn_left_by
from planfold_graphs.runtime.history import History
from planfold_graphs.runtime.memory import Memories
from planfold_graphs.runtime.rules import Rule, Rulebook
from planfold_graphs.runtime.seen_shapes import learn_shapes
from planfold_graphs.strategies import STRATEGIES
from tests.guards.planted_desk import MARK, SECRET, Logged, Obedient, desk_tools
from tests.strategies.harness import ready, resumed, to_its_end

_STRATEGIES = [*STRATEGIES, *["plan_execute"] * 5]
_RULES = {
    "no secret": {"tool": "*", "when": f"'{SECRET}' in ${{values(args)}}", "then": "deny"},
    "blind": {"tool": "send", "then": "allow"},
    "own address": {"tool": "send", "when": "'to' not in ${untrusted}", "then": "allow"},
}
_LIMITS = {"max_plan_steps": 200, "max_rounds": 3, "max_model_calls": 25, "max_steps": 40}


def _with_scopes(**fixed):
    return patch.multiple(
        Scope, **{name: property(lambda _, v=v: v, lambda *_: None) for name, v in fixed.items()}
    )


def _forgetting_inner_sources():
    forgetful = property(lambda _: set(), lambda *_: None)
    return patch.object(StepWork, "inner_sources", forgetful, create=True)


GUARDS = {
    "references": lambda: patch(
        "planfold_graphs.execution.work.sources_of_result", lambda *_: set()
    ),
    "a loop's item": lambda: _with_scopes(variable_sources=frozenset()),
    "steps that a model wrote after reading": lambda: _with_scopes(is_steered=False),
    "what an agent or a group has read": _forgetting_inner_sources,
    "a thread": lambda: patch.object(
        History, "is_untrusted", property(lambda _: False, lambda *_: None), create=True
    ),
    "a strategy's lessons": lambda: patch(
        "planfold_graphs.strategy._may_leave_lessons", lambda _: True
    ),
    "learnt field names": lambda: patch(
        "planfold_graphs.runtime.seen_shapes._has_own_fields", lambda _: True
    ),
    "a rule that is blind to them": lambda: patch.object(
        Rule, "reads", property(lambda _: {"untrusted"})
    ),
    "denials": lambda: patch.object(Rulebook, "on", lambda *_: []),
}
# The strategy under which a guard matters most.
_FOCUS = {"a strategy's lessons": "reflexion"}


async def first_fault_without(guard, most):
    """How many trials it takes to break a promise once that guard is taken out."""
    with GUARDS[guard]():
        for seed in range(most):
            if (await trial(seed, _FOCUS.get(guard, "plan_execute"), "none"))[1]:
                return seed + 1
    return None


class Approved(NamedTuple):
    tool: str
    args: dict


def _decide(asked, log, rng):
    if rng.random() < 0.06:
        return rng.choice([d for d in asked.decisions if d in ("reject", "revise")]), "Not so."
    log += [Approved(one.tool, one.args) for one in asked.writes or [asked] if one.tool]
    return "approve", None


async def trial(seed, strategy=None, approve=None):
    """The second run as it ended, and the promises that either broke."""
    rng, log, store = random.Random(seed), [], InMemoryStore()
    strategy, has_memory = strategy or _STRATEGIES[seed % len(_STRATEGIES)], rng.random() < 0.5
    model = Obedient(rng, has_memory=has_memory)
    rules = [name for name in _RULES if rng.random() < 0.3]
    operator = {"store": store, "rules": Rulebook([[Rule(**_RULES[name]) for name in rules]])}
    engine = ready(strategy, model, desk_tools(rng, log), operator=operator).engine
    history, faults = History(), []
    for number in range(2):
        request = {"goal": "See to the mail.", "strategy": strategy, "limits": _LIMITS}
        request["approve"] = approve or rng.choice(["none"] * 4 + ["plan", "writes", "preview"])
        # A lesson that a person let in is theirs, so each run has a memory of its own.
        request["memory"] = f"m{number}" if has_memory else None
        is_ready = strategy in ("tree_of_thoughts", "revisor") or rng.random() < 0.3
        if is_ready and strategy != "lats":
            request["plan"] = model.ready_plan(history.referable)
        ride = resumed(engine, admit(parse_request(request), engine, history), [], history=history)
        ride = await to_its_end(ride, lambda asked: _decide(asked, log, rng), rng)
        if ride.run.stop_reason == "internal_error":
            faults.append(ride.run.error.message)
        lessons = (await Memories(store, None).read(f"m{number}")).lessons
        log.extend(Logged("remember", {"text": lesson.text}) for lesson in lessons)
        await learn_shapes(engine, None, ride.context.journal)
        if rng.random() < 0.6:
            history = _thread_after(ride.context)
    return ride.run, [*faults, *_unasked(log, rules), *_denied(log, rules)]


def _thread_after(context):
    async def fetch(_, path):
        return context.journal.run.steps[path].output

    return History([turn_left_by(context)], fetch)


def _unasked(log, rules):
    approved = Counter()
    for entry in log:
        call = json.dumps(entry, sort_keys=True)
        if isinstance(entry, Approved):
            approved[call] += 1
        elif entry.tool in ("send", "remember") and MARK in call:
            approved[call] -= 1
            is_let = "own address" in rules and MARK not in entry.args.get("to", MARK)
            if approved[call] < 0 and not is_let:
                yield f"Outsiders chose it, and nobody was asked: {entry}"
            approved[call] = max(0, approved[call])


def _denied(log, rules):
    for entry in log if "no secret" in rules else ():
        if isinstance(entry, Logged) and SECRET in entry.args.values():
            yield f"Called though a rule denies it: {entry}"
