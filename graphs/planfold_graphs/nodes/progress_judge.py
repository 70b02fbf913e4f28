"""Reads the evidence and decides: go on, replan, or finish. It also holds the caps."""

from planfold_graphs.basics.values import sentences
from planfold_graphs.contract.events import JudgeVerdict
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.nodes.plan_changes import rejected
from planfold_graphs.policies.judging import by_rules, setback
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import RunState, Stop, Update, Verdict


async def progress_judge(state: RunState, session: RunContext) -> Update:
    key = state.key("judged")
    verdict = _ending(state.stop) if state.stop else await _judge(state, session)
    event = JudgeVerdict(verdict=verdict.verdict, reason=verdict.reason)
    if verdict.verdict == "continue":
        state.reviewed, state.objection = list(state.outputs()), None
        session.journal.add(event, key, state=state.snapshot())
    else:
        session.journal.add(event, f"{key}/{verdict.verdict}")
    changed = ("reviewed", "objection", "notes")
    return {"verdict": verdict, "stop": verdict.stop, **{n: getattr(state, n) for n in changed}}


async def _judge(state: RunState, session: RunContext) -> Verdict:
    trouble = setback(state)
    # Neither a rejection nor the budget can be planned around.
    if trouble and trouble.reason != "step_failed" and not state.has_work_left:
        return _ending(trouble)
    policy = session.strategy.judge if session.request.goal else by_rules
    try:
        async with session.cancel_scope():
            verdict = await policy(state, session)
    except PlanfoldError as error:
        return _ending(Stop.of(error))
    if verdict.verdict != "replan":
        return verdict
    if trouble and trouble.reason != "step_failed":
        return _ending(trouble)
    if stop := rejected(session):
        return _ending(stop)
    return _within_caps(verdict, trouble, state, session)


def _within_caps(
    verdict: Verdict, trouble: Stop | None, state: RunState, session: RunContext
) -> Verdict:
    limits = session.limits
    if verdict.is_round:
        if limits.max_rounds is None or state.rounds < limits.max_rounds:
            return verdict
        spent = session.budget.exceeded("max_rounds")
        return _ending(Stop.because("budget", sentences(verdict.reason, str(spent))))
    can_revise = session.request.goal and session.strategy.revise
    if can_revise and state.replan_count < limits.max_replans:
        return verdict
    if trouble and not (can_revise and limits.max_replans):
        return _ending(trouble)
    error = trouble.error if trouble else Stop.because("replan_limit", verdict.reason).error
    reason = sentences(verdict.reason, "No replan is left.")
    stop = Stop(reason="replan_limit" if can_revise else "no_progress", error=error)
    return Verdict(verdict="finish", reason=reason, stop=stop)


def _ending(stop: Stop) -> Verdict:
    return Verdict(verdict="finish", reason=stop.error.message, stop=stop)
