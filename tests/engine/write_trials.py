"""Random runs at the refund desk, with crashes and decisions, held against the tools' log."""

import json
import random
import re
from collections import Counter
from unittest.mock import patch

from planfold_graphs.contract.run import prefix_of
from planfold_graphs.execution.calls import Invocation
from planfold_graphs.execution.screening import Screening
from planfold_graphs.execution.work import StepWork
from planfold_graphs.execution.write_guard import WriteGuard
from planfold_graphs.runtime.previews import Previews
from planfold_graphs.runtime.rules import Rule, Rulebook
from planfold_graphs.strategies import STRATEGIES
from tests.engine.desk_person import CAP, RULES, Decided, Person
from tests.engine.refund_desk import GOAL, Books, Logged, Unreliable, desk_tools
from tests.strategies.harness import ready, to_its_end

# The default has the most ways to go wrong.
_STRATEGIES = [*STRATEGIES, *["plan_execute"] * 5]
# The others' own planners write steps, or agents, that can refund.
_NEED_A_READY_PLAN = ("tree_of_thoughts", "revisor")


async def _nothing(*_, **__):
    return None


def _none(*_, **__):
    return None


def _unruled(*_):
    return Screening(None, None)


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
    "a preview's second reading": lambda: patch(
        "planfold_graphs.execution.previewing.steps_to_run_again", lambda *_: []
    ),
    "a preview's comparison": lambda: patch(
        "planfold_graphs.execution.previewing._compared", lambda _, edits, held: (edits, [])
    ),
    "a preview's edits": lambda: patch.object(Previews, "edits", {}),
    "rules": lambda: patch.object(Rulebook, "on", lambda *_: []),
    "rules after an edit": lambda: patch("planfold_graphs.execution.calls.screen", _unruled),
}
# The strategy and the `approve` under which a guard matters, where few runs would come to it.
_FOCUS = {
    "a repair that redirects": ("plan_execute", "plan"),
    "an earlier call in doubt": ("plan_execute", "none"),
    **{guard: ("plan_execute", "preview") for guard in GUARDS if "preview" in guard},
}


async def first_fault_without(guard, most):
    """How many runs it takes to break a promise once that guard is taken out."""
    with GUARDS[guard]():
        for seed in range(most):
            if (await trial(seed, *_FOCUS.get(guard, ())))[1]:
                return seed + 1
    return None


async def trial(seed, strategy=None, approve=None):
    """The run as it ended, and the promises that it broke."""
    rng, log = random.Random(seed), []
    strategy = strategy or _STRATEGIES[seed % len(_STRATEGIES)]
    model, books = Unreliable(rng), Books(rng)
    limits = {"max_replans": rng.randint(1, 3), "max_plan_steps": 40, "max_rounds": 3}
    mode = rng.choice(["writes", "plan", "none", "preview", "preview"])
    request = {"approve": approve or mode, "limits": limits}
    if strategy in _NEED_A_READY_PLAN or (strategy != "lats" and rng.random() < 0.3):
        request["plan"] = model.steps()
    request["metadata"] = {"rules": [name for name in RULES if rng.random() < 0.15]}
    rules = Rulebook([[Rule(**RULES[name]) for name in request["metadata"]["rules"]]])
    tools = desk_tools(rng, log, books)
    ride = ready(strategy, model, tools, goal=GOAL, operator={"rules": rules}, **request)
    ride = await to_its_end(ride, Person(rng, log, books, model).decide, rng)
    checks = [_twice, _unapproved, _untrue, _mailed_too_soon, _fee_in_doubt, _outstanding]
    checks += [_denied, _left_out]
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
    for asked, kind, _, args, _ in filter(_is_yes, log):
        if asked.repeats or kind == "unknown_outcome":
            made[asked.tool, args.get("order_id")] -= 1
    return [f"Made twice unasked: {what}" for what, times in made.items() if times > 1]


def _needs_approval(call, request):
    rules = request.metadata["rules"]
    if "ask mail" in rules and call.tool == "mail":
        return True
    return request.approve != "none" and not ("allow o1" in rules and call.args["order_id"] == "o1")


def _unapproved(log, ride):
    allowed, request = Counter(), ride.context.request
    for entry in log:
        if _is_yes(entry) and entry.kind == "plan":
            tool_steps = [s for s in entry.asked.plan.walk() if s.kind == "tool" and s.description]
            allowed.update((s.tool, order) for s in tool_steps for order in s.description.split())
        elif _is_yes(entry) and not entry.is_stale:
            allowed[_spelled(entry.asked.tool, entry.args)] += 1
        elif entry in _calls([entry]) and _needs_approval(entry, request):
            forms = [_spelled(entry.tool, entry.args), (entry.tool, entry.args["order_id"])]
            if entry.tool == "mail" and "ask mail" in request.metadata["rules"]:
                forms.pop()  # a plan's approval does not do
            if not (form := next((form for form in forms if allowed[form]), None)):
                yield f"Made unapproved: {entry}"
            allowed[form] -= bool(form)


def _left_out(log, ride):
    """A completed run has made all that its previews showed, unless a person sent some back."""
    decided = [entry for entry in log if isinstance(entry, Decided)]
    if ride.run.status == "completed" and all(entry.decision != "revise" for entry in decided):
        called = {_spelled(call.tool, call.args) for call in _calls(log)}
        for entry in filter(_is_yes, decided):
            if entry.kind == "preview" and _spelled(entry.asked.tool, entry.args) not in called:
                yield f"Approved, and never called: {entry}"


def _denied(log, ride):
    rules, refunds = ride.context.request.metadata["rules"], _calls(log, "refund")
    for call in refunds:
        if ("not o4" in rules and call.args["order_id"] == "o4") or (
            "not much" in rules and call.args["amount"] > 90
        ):
            yield f"Called though a rule denies it: {call}"
    if "cap" in rules and sum(c.args["amount"] for c in refunds if c.has_acted) > CAP:
        yield f"Refunded more than the cap: {refunds}"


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
