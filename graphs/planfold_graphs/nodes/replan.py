"""Replaces what is left of the plan. Finished work is kept, and nothing is merely tried again."""

from collections.abc import Container
from contextlib import nullcontext
from dataclasses import replace

from planfold_graphs.basics.values import sentences
from planfold_graphs.contract.events import JudgeVerdict
from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.errors import Error, PlanfoldError
from planfold_graphs.execution.early_start import early_start
from planfold_graphs.nodes.plan_changes import await_approval, revise_plan, stop_for_rejection
from planfold_graphs.plan.complexity import may_write
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import needs
from planfold_graphs.policies.planning import was_tried
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState, Stop, Update, Verdict
from planfold_graphs.strategy import PolicyContext, Strategy


async def replan(state: RunState, context: RunContext, strategy: Strategy) -> Update:
    verdict, ledger, own = state.verdict, context.journal.ledger, state.for_policy()
    assert verdict is not None and strategy.revise is not None
    given, stop = strategy.context(context), None
    is_stage = verdict.is_round and strategy.has_stages
    try:
        # Studio runs this node again from its top once a person has decided on the revision.
        if ledger.revision == state.revision:
            async with context.cancel_scope():
                eager = early_start(context, given.model_bounds, state.outputs())
                with eager if is_stage else nullcontext() as listener:
                    steps = await strategy.revise(own, replace(given, plan_listener=listener))
            if stop := stop_for_rejection(ledger):  # which came while the model wrote
                return {"stop": stop, "notes": own.notes}
            if not verdict.is_round and _leads_nowhere(steps, state, given):
                return {**_give_up(verdict, state, context.journal), "notes": own.notes}
            if (
                is_stage and not steps
            ):  # the stages have shown enough, so the judge has the last word
                return {"notes": own.notes, "reviewed": [*state.outputs()]}
            count = "rounds" if verdict.is_round else "replan_count"
            counted = own.model_copy(update={count: getattr(state, count) + 1})
            needs_approval = _adds_a_write(steps, state, given)
            revise_plan(
                counted,
                context,
                steps,
                verdict.reason,
                needs_approval=needs_approval,
                is_stage=is_stage,
            )
        await await_approval(context, strategy)
    except PlanfoldError as error:
        stop = Stop.of(error)
        if not is_stage and stop.reason not in ("cancelled", *HANDED_BACK):
            message = sentences(verdict.reason, f"The replan failed: {error}")
            stop = Stop(reason=stop.reason, error=Error(code=stop.error.code, message=message))
    if ledger.revision == state.revision:
        return {"stop": stop, "notes": own.notes}
    return {"stop": stop, **context.journal.checkpoint.as_update()}


def _leads_nowhere(steps: list[Step], state: RunState, context: PolicyContext) -> bool:
    is_healthy_review = context.request.judge == "every_step" and not state.failed_steps()
    if is_healthy_review and state.has_work_left and not steps:
        return False  # a good result made the rest of the plan pointless
    return was_tried(steps, state, context)


def _give_up(verdict: Verdict, state: RunState, journal: Journal) -> Update:
    reason = sentences(verdict.reason, "The replan had nothing new to try.")
    journal.add(JudgeVerdict(verdict="no_progress", reason=reason), keys.at(state, "gave_up"))
    stop = Stop.because("no_progress", reason)
    return {"verdict": Verdict(verdict="no_progress", reason=reason, stop=stop), "stop": stop}


def _adds_a_write(steps: list[Step], state: RunState, context: PolicyContext) -> bool:
    """Whether a person who approves plans has a write to see that they have not seen."""
    if context.request.approve != "plan":
        return False
    # A person has seen the plan as it was written, and not its repairs.
    seen = context.journal.plan_as_written.steps
    done = state.outputs()
    unused = [_with_sources(s, seen, done) for s in seen if not state.results[s.id].attempts]
    for step in steps:
        if any(may_write(inner, context.tools) for inner in walk([step])):
            if (work := _with_sources(step, steps, done)) not in unused:
                return True
            unused.remove(work)
    return False


def _with_sources(step: Step, steps: list[Step], done: Container[str]) -> list[Step]:
    """`step`, and those of `steps` still to run that decide what it is given."""
    holder = {inner.id: outer for outer in steps for inner in walk([outer])}
    found = [step]
    for known in found:
        for name in (name for inner in walk([known]) for name in needs(inner)):
            if name in holder and name not in done and holder[name] not in found:
                found.append(holder[name])
    return [step.model_copy(update={"id": ""}), *found[1:]]
