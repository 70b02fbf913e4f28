"""Runs the plan until it ends, the judge is due, or only a person can help."""

from planfold_graphs.errors import PlanfoldError
from planfold_graphs.execution.execution import Execution
from planfold_graphs.nodes.plan_changes import await_approval
from planfold_graphs.runtime.context import RunContext, WorkerStopping
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.state import RunState, Stop, Update
from planfold_graphs.strategy import Strategy


async def executor(state: RunState, context: RunContext, strategy: Strategy) -> Update:
    journal, reviewed, update = context.journal, state.reviewed, Update()
    try:
        while True:
            # Studio runs this node again from its top once a person has decided on a revision.
            if journal.ledger.is_sent_back or journal.ledger.revision != state.revision:
                await await_approval(context, strategy)
                reviewed, update = journal.checkpoint.reviewed, journal.checkpoint.as_update()
            if await _run_plan(context, strategy, reviewed):
                return update
    except PlanfoldError as error:
        return {**update, "stop": Stop.of(error)}


async def _run_plan(context: RunContext, strategy: Strategy, reviewed: list[str]) -> bool:
    """Whether the judge is due, and not another pass."""
    execution = Execution(context, strategy, reviewed)
    async with context.cancel_scope():
        # Repairs are replayed from the journal, so that they never pass for approved steps.
        has_ended = await execution.run(context.journal.plan_as_written)
    if not has_ended and context.is_draining:
        raise WorkerStopping
    if execution.is_confirmed or context.journal.ledger.is_sent_back:
        return False
    if not (has_ended or execution.awaits_review):
        raise WaitingForInput
    return True
