"""The engine without a store, for tests that make thousands of runs or stop one at will."""

from planfold_graphs.contract.run import Run
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.journal import Journal


def context_after(entries, request, engine, on_commit=lambda batch: None):
    """A context that goes on from `entries`, and adds its own to them."""

    async def sink(batch, _):
        entries.extend(batch)
        on_commit(batch)

    journal = Journal(Run(id="run", goal=request.goal), sink, entries)
    return RunContext(engine, request, journal)
