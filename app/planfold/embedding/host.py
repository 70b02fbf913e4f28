"""Works on runs on the event loop of whoever asks for them."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from langchain_core.runnables.config import var_child_runnable_config

from planfold.runs.service import Runs
from planfold.store import Store
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.contract.fields import ENDED
from planfold_graphs.errors import NotFoundError
from planfold_graphs.runtime.config import EngineConfig

_MOST_KEPT = 1000


@contextmanager
def outside_callers_graph() -> Iterator[None]:
    """Hide LangChain's ambient config from this block, and from the tasks that it starts.

    Under it our graph would be a subgraph of the caller's, and answer from its checkpoints. The
    caller's other context variables, such as a tenant or a span, still reach the tools.
    """
    token = var_child_runnable_config.set(None)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


class Host:
    def __init__(self, engine: EngineConfig, store: Store) -> None:
        self.engine, self._store = engine, store
        # Threads that bring their own loops share these, so each change is one operation.
        self._runs: dict[asyncio.AbstractEventLoop, Runs] = {}
        self._callers: list[str] = []
        self._kept: OrderedDict[str, None] = OrderedDict()

    def here(self) -> Runs:
        """Async tools run on their caller's loop, where their own connections are."""
        loop = asyncio.get_running_loop()
        if loop not in self._runs:
            for old in self._runs.copy():
                if old.is_closed():
                    self._runs.pop(old, None)
            self._runs[loop] = Runs(self.engine, self._store)
        return self._runs[loop]

    async def having(self, run_id: str) -> Runs:
        """As `here`. Raises `NotFoundError` if there is no such run."""
        try:
            await self.here().owner_of(run_id)
        except NotFoundError as error:
            if not self._store.database.is_in_memory:
                raise
            cause = "Without `db`, a run lasts until it ends or, in a thread, as long as its Agent."
            raise NotFoundError(f"{error} {cause}") from None
        return self.here()

    @asynccontextmanager
    async def minding(self, run_id: str, *, may_return: bool = False) -> AsyncIterator[None]:
        """Cancel a run that its caller walks away from, and forget one that nothing needs."""
        runs = self.here()
        self._callers.append(run_id)
        try:
            yield
        except asyncio.CancelledError:
            await runs.worker.cancel(run_id)
            raise
        except GeneratorExit:
            # One that has asked something may be resumed.
            if not (await runs.get(run_id)).waiting_for:
                await runs.worker.cancel(run_id)
            raise
        finally:
            self._callers.remove(run_id)
            is_unwanted = self._store.database.is_in_memory and run_id not in self._callers
            is_over = is_unwanted and await runs.status(run_id) in ENDED
            if is_over and not await self._store.turns.has(run_id):
                has_files = await in_thread(lambda: self._store.files.artifacts_of(run_id))
                await (self._keep if may_return or has_files else self._store.erase)(run_id)

    async def _keep(self, run_id: str) -> None:
        self._kept[run_id] = None
        if len(self._kept) > _MOST_KEPT:
            await self._store.erase(self._kept.popitem(last=False)[0])
