"""Takes a run through the graph, from wherever its journal leaves off."""

import logging
from collections.abc import Iterable
from functools import cache
from typing import Any

from langgraph.runtime import Runtime

from planfold_graphs.contract.events import RunResumed, RunStarted, RunWaiting
from planfold_graphs.contract.request import Decision
from planfold_graphs.errors import StoreError
from planfold_graphs.graph import Node, build_graph
from planfold_graphs.nodes.synthesize import finish
from planfold_graphs.runtime.context import RunContext, WorkerStopping
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.state import RunState, Stop, Update

_log = logging.getLogger("planfold.engine")
# The run's own limits end it; the graph's count of node visits must never be what does.
_NODE_VISITS = 1_000_000


async def drive(session: RunContext, decisions: Iterable[tuple[Decision, str | None]] = ()) -> None:
    """Work until the run ends, waits for a person or is drained. Raises only `StoreError`."""
    journal = session.journal
    begin(session)
    for decision, owner in decisions:
        session.people.receive(decision, owner)
    try:
        while not (journal.run.has_ended or journal.run.status == "waiting"):
            await _through_the_graph(session)
    except WorkerStopping:
        pass
    except StoreError:
        raise
    except Exception as error:
        _log.exception("The engine failed", extra={"run_id": journal.run.id})
        abort(session, Stop.because("internal_error", f"planfold failed: {error!r}"))
    await journal.stored()


async def _through_the_graph(session: RunContext) -> None:
    journal, decisions = session.journal, session.people.decisions
    config = {"recursion_limit": _NODE_VISITS, "run_name": session.request.strategy}
    config["metadata"] = {"planfold_run_id": journal.run.id}
    try:
        await _graph().ainvoke({}, config, context=session)
    except WaitingForInput:
        # A decision that came as the steps were being put away must not be slept on.
        if decisions != session.people.decisions:
            return
        if not journal.run.waiting_for:
            raise RuntimeError("No step can go on, and nobody was asked anything.") from None
        journal.add(RunWaiting())


def begin(session: RunContext) -> None:
    request = session.request
    started = RunStarted(goal=request.goal, strategy=request.strategy)
    session.journal.add(RunResumed() if session.journal.entries else started)


def abort(session: RunContext, stop: Stop) -> None:
    """End a run here and now, without the graph."""
    finish(RunState(stop=stop), session)


def _bind(node: Node) -> Any:
    async def run(state: RunState, runtime: Runtime[Any]) -> Update:
        if runtime.context.is_draining and node.__name__ != "synthesize":
            raise WorkerStopping
        return await node(state, runtime.context)

    return run


@cache
def _graph() -> Any:
    return build_graph(_bind).compile(name="planfold")
