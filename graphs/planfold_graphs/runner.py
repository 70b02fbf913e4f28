"""Takes a run through the graph, from wherever its journal leaves off."""

import logging
from collections.abc import Iterable
from functools import cache
from typing import Any

from langgraph.runtime import Runtime

from planfold_graphs.contract.events import RunRestored, RunResumed, RunStarted, RunWaiting
from planfold_graphs.contract.request import Decision
from planfold_graphs.errors import StoreError
from planfold_graphs.graph import GraphNode, build_graph
from planfold_graphs.nodes.synthesize import finish
from planfold_graphs.policies.turn import turn_of
from planfold_graphs.runtime.context import RunContext, WorkerStopping
from planfold_graphs.runtime.history import Turn
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.metering import count_lost_calls
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.runtime.seen_shapes import with_seen_shapes
from planfold_graphs.state import RunState, Stop, Update
from planfold_graphs.strategies import STRATEGIES

_log = logging.getLogger("planfold.engine")
# The run's own limits end it; the graph's count of node visits must never be what does.
_NODE_VISITS = 1_000_000


async def drive(context: RunContext, decisions: Iterable[tuple[Decision, str | None]] = ()) -> None:
    """Work until the run ends, waits for a person or is drained. Raises only `StoreError`."""
    journal = context.journal
    begin(context)
    for decision, owner in decisions:
        context.people.receive(decision, owner)
    try:
        if context.request.goal:
            context.config = await with_seen_shapes(context.config, context.owner, context.history)
        while not (journal.run.has_ended or journal.run.status == "waiting"):
            await _through_the_graph(context)
    except WorkerStopping:
        pass
    except StoreError:
        raise
    except Exception as error:
        _log.exception("The engine failed", extra={"run_id": journal.run.id})
        abort(context, Stop.because("internal_error", f"planfold failed: {error!r}"))
    await journal.stored()


async def _through_the_graph(context: RunContext) -> None:
    journal, decisions = context.journal, context.people.decisions_received
    config = {"recursion_limit": _NODE_VISITS, "run_name": context.request.strategy}
    config["metadata"] = {"planfold_run_id": journal.run.id}
    try:
        await _graph().ainvoke({}, config, context=context)
    except WaitingForInput:
        # A decision that came as the steps were being put away must not be slept on.
        if decisions != context.people.decisions_received:
            return
        if not journal.run.waiting_for:
            raise RuntimeError("No step can go on, and nobody was asked anything.") from None
        journal.add(RunWaiting())


def begin(context: RunContext) -> None:
    request = context.request
    started = RunStarted(goal=request.goal, strategy=request.strategy)
    context.journal.add(started if context.journal.run.status == "queued" else RunResumed())
    count_lost_calls(context.journal)


def mark_restored(journal: Journal) -> None:
    """From here on the run asks before any write, since it may have made it after the backup."""
    journal.add(RunRestored())
    if journal.run.status == "waiting":
        journal.add(RunWaiting())  # followers take the last event for how the run stands


def abort(context: RunContext, stop: Stop) -> None:
    """End a run here and now, without the graph."""
    count_lost_calls(context.journal)
    finish(RunState(stop=stop), context)


def turn_left_by(context: RunContext) -> Turn:
    return turn_of(context, has_stages=STRATEGIES[context.request.strategy].has_stages)


async def visit(node: GraphNode, state: RunState, context: RunContext) -> Update:
    """The node's update, with the plan and the results as the journal then holds them."""
    update = await node(state, context, STRATEGIES[context.request.strategy])
    return {**update, **context.journal.view()}


def _bind(node: GraphNode) -> Any:
    async def run(state: RunState, runtime: Runtime[Any]) -> Update:
        if runtime.context.is_draining and node.__name__ != "synthesize":
            raise WorkerStopping
        return await visit(node, state, runtime.context)

    return run


@cache
def _graph() -> Any:
    return build_graph(_bind).compile(name="planfold")
