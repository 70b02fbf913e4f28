"""Reads the evidence and decides: go on, replan, or finish. It also holds the caps."""

from planfold_graphs.basics.values import sentences
from planfold_graphs.contract.events import JudgeVerdict
from planfold_graphs.errors import Error, PlanfoldError
from planfold_graphs.nodes.plan_changes import stop_for_rejection
from planfold_graphs.policies.judging import by_rules, worst_failure
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.budget import Budget
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.ledger import Ledger
from planfold_graphs.runtime.writes import told
from planfold_graphs.state import FINAL_CODES, Checkpoint, RunState, Stop, Update, Verdict
from planfold_graphs.strategy import Strategy


async def progress_judge(state: RunState, context: RunContext, strategy: Strategy) -> Update:
    key, own = keys.at(state, "judged"), state.for_policy()
    verdict = Verdict.ending(state.stop) if state.stop else await _judge(own, context, strategy)
    event = JudgeVerdict(
        verdict=verdict.verdict, reason=verdict.reason, is_round=verdict.is_round or None
    )
    update = {"verdict": verdict, "stop": verdict.stop, "notes": own.notes}
    if verdict.verdict != "continue":
        context.journal.add(event, keys.named(key, verdict.verdict))
        return update
    saved = Checkpoint(rounds=state.rounds, reviewed=[*state.outputs()], notes=own.notes)
    context.journal.add_checkpoint(event, saved, key)
    return {**update, **saved.as_update()}


async def _judge(state: RunState, context: RunContext, strategy: Strategy) -> Verdict:
    trouble = worst_failure(state)
    # A rejection, a rule, a refusal, a question back and the budget cannot be planned around.
    if trouble and trouble.cause in FINAL_CODES and not state.has_work_left:
        return Verdict.ending(trouble)
    policy = strategy.judge if context.request.goal else by_rules
    try:
        async with context.cancel_scope():
            verdict = await policy(state, strategy.context(context))
    except PlanfoldError as error:
        return Verdict.ending(Stop.of(error))
    if verdict.verdict != "replan":
        is_met = verdict.verdict != "continue" and verdict.stop is None
        owed = _stop_for_writes(context.journal.ledger) if is_met else None
        return Verdict.ending(owed) if owed else verdict
    if trouble and trouble.cause in FINAL_CODES:
        return Verdict.ending(trouble)
    if stop := stop_for_rejection(context.journal.ledger):
        return Verdict.ending(stop)
    return _within_caps(
        verdict, state, context.budget, bool(context.request.goal and strategy.revise)
    )


def _stop_for_writes(ledger: Ledger) -> Stop | None:
    """No verdict makes a run `completed` while one of its writes is outstanding."""
    if not (owed := ledger.outstanding()):
        return None
    error = Error(code="write_not_made", message=f"Nothing made good {told(owed[0].latest.write)}.")
    return stop_for_rejection(ledger) or Stop(reason="step_failed", error=error)


def _within_caps(verdict: Verdict, state: RunState, budget: Budget, can_revise: bool) -> Verdict:
    limits, trouble = budget.limits, worst_failure(state)
    if verdict.is_round:
        if limits.max_rounds is None or state.rounds < limits.max_rounds:
            return verdict
        spent = budget.exceeded("max_rounds")
        return Verdict.ending(Stop.because("budget", sentences(verdict.reason, str(spent))))
    if can_revise and state.replan_count < limits.max_replans:
        return verdict
    if trouble and not (can_revise and limits.max_replans):
        return Verdict.ending(trouble)
    error = trouble.error if trouble else Stop.because("replan_limit", verdict.reason).error
    reason = sentences(verdict.reason, "No replan is left.")
    stop = Stop(reason="replan_limit" if can_revise else "no_progress", error=error)
    return Verdict(verdict="finish", reason=reason, stop=stop)
