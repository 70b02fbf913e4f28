"""Random runs at the refund desk, with crashes and decisions, held against the tools' log."""

import json
import random
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple
from unittest.mock import patch

from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.request import Decision
from planfold_graphs.contract.run import prefix_of
from planfold_graphs.errors import StoreError
from planfold_graphs.execution.calls import Invocation
from planfold_graphs.execution.work import StepWork
from planfold_graphs.execution.write_guard import WriteGuard
from planfold_graphs.strategies import STRATEGIES
from tests.engine.refund_desk import GOAL, Logged, Unreliable, desk_tools
from tests.strategies.harness import ready, resumed

# The default has the most ways to go wrong.
_STRATEGIES = [*STRATEGIES, *["plan_execute"] * 5]
# The others' own planners write steps, or agents, that can refund.
_NEED_A_READY_PLAN = ("tree_of_thoughts", "revisor")


async def _nothing(*_, **__):
    return None


def _none(*_, **__):
    return None


def without(guard):
    """Takes one guard out of the engine."""
    return GUARDS[guard]()


GUARDS = {
    "approval": lambda: patch.object(WriteGuard, "get_approval", _nothing),
    "reuse of an equal write": lambda: patch.object(WriteGuard, "earlier", _none),
    "a write that may be the same": lambda: patch.object(WriteGuard, "_repeats", _none),
    "twins in a reply": lambda: patch(
        "planfold_graphs.execution.agent_step._write_fingerprint", _none
    ),
    "unknown outcomes": lambda: patch.object(Invocation, "_put_to_person", _nothing),
    "an earlier call in doubt": lambda: patch.object(Invocation, "_doubt", _none),
    "a repair that redirects": lambda: patch.object(StepWork, "sources_of", lambda *_: set()),
    "a step owes its write": lambda: patch("planfold_graphs.execution.owed.require_made", _none),
    "dependants in a new plan": lambda: patch.object(
        Invocation, "_wait_for_writes_before_it", _nothing
    ),
    "a run owes its writes": lambda: patch(
        "planfold_graphs.nodes.progress_judge._stop_for_writes", _none
    ),
}


class Decided(NamedTuple):
    asked: InputRequest
    decision: str
    args: dict | None


def _decide(asked, log, rng):
    """A careless person, who still tells the truth about what took effect."""
    choices = ["approve"] * 12 + ["reject"]
    if asked.kind == "tool" and asked.tool == "refund":
        choices += ["edit"]
    if asked.kind == "unknown_outcome":
        same = [c for c in _calls(log, asked.tool) if c.args == asked.args]
        calls = [call for call in same if call.step_id == asked.step_id]
        choices += ["answer"] * 24 * bool(calls and calls[-1].has_acted)
    decision = rng.choice(choices)
    value = (
        {**asked.args, "amount": 7}
        if decision == "edit"
        else "ok"
        if decision == "answer"
        else None
    )
    log.append(Decided(asked, decision, value if decision == "edit" else asked.args))
    return Decision(request_id=asked.request_id, decision=decision, value=value)


async def trial(seed):
    """The run as it ended, and the promises that it broke."""
    rng, log = random.Random(seed), []
    strategy, model = _STRATEGIES[seed % len(_STRATEGIES)], Unreliable(rng)
    limits = {"max_replans": rng.randint(1, 3), "max_plan_steps": 40, "max_rounds": 3}
    request = {"approve": rng.choice(["writes", "plan", "none"]), "limits": limits}
    if strategy in _NEED_A_READY_PLAN or (strategy != "lats" and rng.random() < 0.3):
        request["plan"] = model.steps()
    ride = ready(strategy, model, desk_tools(rng, log), goal=GOAL, **request)
    config, asked_for, decisions = ride.context.config, ride.context.request, {}
    while not ride.run.has_ended:
        for asked in ride.run.waiting_for:
            if asked.request_id not in decisions and rng.random() < 0.7:
                decisions[asked.request_id] = _decide(asked, log, rng)
        with suppress(StoreError):
            await ride.go(decisions.values())
        ride = resumed(config, asked_for, ride.rows, crashes=lambda: rng.random() < 0.02)
    checks = [_twice, _unapproved, _untrue, _mailed_too_soon, _fee_in_doubt, _outstanding]
    faults = [fault for check in checks for fault in check(log, ride)]
    if ride.run.stop_reason == "internal_error":
        faults.append(ride.run.error.message)
    return ride.run, faults


def _calls(log, *tools):
    tools = tools or ("refund", "mail", "tag")
    return [entry for entry in log if isinstance(entry, Logged) and entry.tool in tools]


def _is_yes(entry):
    return isinstance(entry, Decided) and entry.decision in ("approve", "edit")


def _spelled(tool, args):
    return tool, json.dumps(args, sort_keys=True)


def _twice(log, ride):
    made = Counter(
        (c.tool, c.args["order_id"]) for c in _calls(log, "refund", "tag") if c.has_acted
    )
    for asked, _, args in filter(_is_yes, log):
        if asked.repeats or asked.kind == "unknown_outcome":
            made[asked.tool, args.get("order_id")] -= 1
    return [f"Made twice unasked: {what}" for what, times in made.items() if times > 1]


def _unapproved(log, ride):
    allowed = Counter()
    for entry in log if ride.context.request.approve != "none" else ():
        if _is_yes(entry) and entry.asked.kind == "plan":
            tool_steps = [s for s in entry.asked.plan.walk() if s.kind == "tool" and s.description]
            allowed.update((s.tool, order) for s in tool_steps for order in s.description.split())
        elif _is_yes(entry):
            allowed[_spelled(entry.asked.tool, entry.args)] += 1
        elif entry in _calls([entry]):
            forms = (_spelled(entry.tool, entry.args), (entry.tool, entry.args["order_id"]))
            if not (form := next((form for form in forms if allowed[form]), None)):
                yield f"Made unapproved: {entry}"
            allowed[form] -= bool(form)


def _untrue(log, ride):
    def listed(*outcomes):
        return Counter(_spelled(w.tool, w.args) for w in ride.run.writes if w.outcome in outcomes)

    acted = Counter(_spelled(c.tool, c.args) for c in _calls(log) if c.has_acted)
    called = Counter(_spelled(c.tool, c.args) for c in _calls(log))
    if not (listed("made") <= acted <= listed("made", "unknown")) or listed("pending"):
        yield f"`writes` disagrees with what was done: {ride.run.writes} {acted}"
    if not called <= listed("made", "unknown", "failed"):
        yield f"`writes` leaves out a call: {ride.run.writes} {called}"
    if ride.events("run.finished")[0].writes != ride.run.writes:
        yield "run.finished has other writes than the run"


def _owing(log):
    """Each entry, with the calls before it that nothing has made good, by tool and order."""
    owed = {}
    for entry in log:
        yield entry, owed
        if entry in _calls([entry]):
            what = entry.tool, entry.args["order_id"]
            if entry.has_acted:
                owed.pop(what, None)
            else:
                owed[what] = entry
        elif _is_yes(entry) and (other := entry.asked.stands_in_for):
            owed.pop((other.tool, other.args["order_id"]), None)
    yield None, owed


def _mailed_too_soon(log, ride):
    refunded = set()
    for entry, owed in _owing(log):
        if entry in _calls([entry], "refund") and entry.has_acted:
            refunded.add(entry.args["order_id"])
        if entry in _calls([entry], "mail") and entry.args["order_id"] not in refunded:
            failed = owed.get(("refund", entry.args["order_id"]))
            if failed and _follows(entry, failed, ride):
                yield f"Mailed without its refund: {entry} after {failed}"


def _follows(mail, failed, ride):
    """Whether the mail is the failed refund's own, or comes in a later plan than that one."""
    if not failed.step_id.rpartition(".")[2].startswith("due") or mail.step_id.startswith("sub"):
        return False
    number, own = (int(re.search(r"\d+$", call.step_id)[0]) for call in (mail, failed))
    seq = {event.step_id: event.seq for event in ride.events("step.started")}
    is_later = any(
        seq[failed.step_id] < e.seq < seq[mail.step_id] for e in ride.events("plan.revised")
    )
    is_retry = sum(w.tool == "mail" and w.args == mail.args for w in ride.run.writes) > 1
    is_own = number == own + 1 and prefix_of(mail.step_id) == prefix_of(failed.step_id)
    return is_own or (is_later and not is_retry)


def _fee_in_doubt(log, ride):
    is_in_doubt = False
    for entry in log:
        if entry in _calls([entry], "pay_fee"):
            if is_in_doubt:
                yield f"Called again unasked, after it may have acted: {entry}"
            is_in_doubt = entry.end == "lost"
        elif _is_yes(entry) and entry.asked.tool == "pay_fee":
            is_in_doubt = False


def _outstanding(log, ride):
    *_, (_, owed) = _owing(log)
    refused = [
        entry.asked for entry in log if isinstance(entry, Decided) and entry.decision == "reject"
    ]
    if ride.run.status == "completed" and (owed or refused):
        yield f"Completed with a write outstanding: {owed or refused}"
