"""Writes the first plan. It has no tools: it can only say which calls to make."""

from planfold_graphs.contract.events import PlanCreated
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.nodes.plan_changes import approved, changes_of
from planfold_graphs.plan.model import Plan
from planfold_graphs.policies.recalling import recall
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import RunState, Stop, Update


async def planner(state: RunState, session: RunContext) -> Update:
    journal, request = session.journal, session.request
    try:
        if journal.run.plan is None:
            async with session.cancel_scope():
                await recall(session)
                ready = request.plan
                steps = (
                    ready.steps
                    if isinstance(ready, Plan)
                    else await session.strategy.plan(state, session)
                )
            state.needs_approval = request.approve == "plan" and bool(steps)
            journal.add(PlanCreated(plan=Plan(steps=steps)), state=state.snapshot())
        else:
            state = RunState.saved_in(journal)
        await approved(state, session)
    except PlanfoldError as error:
        state.stop = Stop.of(error)
    return {"run_id": journal.run.id, **changes_of(state, session)}
