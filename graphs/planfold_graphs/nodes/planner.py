"""Writes the first plan. It has no tools: it can only say which calls to make."""

from dataclasses import replace

from planfold_graphs.contract.events import PlanCreated
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.execution.early_start import early_start
from planfold_graphs.nodes.plan_changes import await_approval
from planfold_graphs.plan.model import Plan, Step
from planfold_graphs.policies.recalling import recall
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import Checkpoint, RunState, Stop, Update
from planfold_graphs.strategy import Strategy


async def planner(state: RunState, context: RunContext, strategy: Strategy) -> Update:
    journal, own, stop = context.journal, state.for_policy(), None
    try:
        if journal.run.plan is None:
            async with context.cancel_scope():
                steps = await _first_steps(own, context, strategy)
            needs_approval = context.request.approve == "plan" and bool(steps)
            saved = Checkpoint(notes=own.notes, needs_approval=needs_approval)
            journal.add_checkpoint(PlanCreated(plan=Plan(steps=steps)), saved)
        await await_approval(context, strategy)
    except PlanfoldError as error:
        stop = Stop.of(error)
    update = journal.checkpoint.as_update() if journal.run.plan else {"notes": own.notes}
    return {**update, "stop": stop}


async def _first_steps(state: RunState, context: RunContext, strategy: Strategy) -> list[Step]:
    given = strategy.context(context)
    await recall(given)
    if isinstance(ready := context.request.plan, Plan):
        return ready.steps
    with early_start(context, given.model_bounds, {}) as listener:
        return await strategy.plan(state, replace(given, plan_listener=listener))
