"""Runs the plan until it ends, the judge is due, or only a person can help."""

from planfold_graphs.execution.execution import Execution
from planfold_graphs.runtime.context import RunContext, WorkerStopping
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.state import Halted, RunState, Update
from planfold_graphs.strategy import Strategy


async def executor(state: RunState, context: RunContext, strategy: Strategy) -> Update:
    execution = Execution(context, strategy, state.reviewed)
    try:
        async with context.cancel_scope():
            # Repairs are replayed from the journal, so that they never pass for approved steps.
            if not await execution.run(context.journal.plan_as_written):
                if context.is_draining:
                    raise WorkerStopping
                if not execution.awaits_review:
                    raise WaitingForInput
    except Halted as halt:
        return {"stop": halt.stop}
    return {}
