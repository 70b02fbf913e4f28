"""Runs the plan until it ends, the judge is due, or only a person can help."""

from planfold_graphs.execution.execution import Execution
from planfold_graphs.nodes.plan_changes import changes_of
from planfold_graphs.runtime.context import RunContext, WorkerStopping
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.state import Halted, RunState, Update


async def executor(state: RunState, session: RunContext) -> Update:
    try:
        async with session.cancel_scope():
            execution = Execution(session, state.reviewed)
            # Repairs are replayed from the journal, so that they never pass for approved steps.
            if not await execution.run(session.journal.adopted):
                if session.is_draining:
                    raise WorkerStopping
                if not execution.awaits_review:
                    raise WaitingForInput
    except Halted as halt:
        state.stop = halt.stop
    changes_of(state, session)
    return {"plan": state.plan, "results": state.results, "stop": state.stop}
