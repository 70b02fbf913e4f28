"""Keeps runs that wait for several decisions in memory, so that none of those replays the run."""

import asyncio

from planfold.store.leases import Lease, LostRun
from planfold_graphs.basics.limits import MB
from planfold_graphs.basics.redaction import also_masking
from planfold_graphs.contract.request import Decision
from planfold_graphs.contract.run import Run
from planfold_graphs.runner import drive
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry

_SECONDS = 600
_MOST_RUNS = 64
_MOST_BYTES = 64 * MB


class Driver:
    """Takes a run through the graph in a task of its own, which can outlive a lease."""

    def __init__(self, context: RunContext, *, may_rest: bool) -> None:
        self.context = context
        self._task: asyncio.Task[None] | None = None
        self._paused: asyncio.Future[None] = asyncio.Future()
        self._decisions: asyncio.Future[list[Decision]] = asyncio.Future()
        if may_rest:
            context.next_decisions = self._next_decisions

    async def work(self, decisions: list[Decision]) -> bool:
        """Go on until the run ends or waits, and say whether it rests. Raises `StoreError`."""
        self._paused = asyncio.Future()
        if self._task:
            self._decisions.set_result(decisions)
        else:
            self._task = asyncio.create_task(self._drive(decisions))
        try:
            await asyncio.wait([self._task, self._paused], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._task.cancel()
            await asyncio.wait([self._task])
            raise
        if self._task.done():
            self._task.result()
        return not self._task.done()

    def drop(self) -> None:
        """The store has all of a run that rests."""
        self.context.journal.sink = _refuse
        if self._task:
            self._task.cancel()

    async def _drive(self, decisions: list[Decision]) -> None:
        context = self.context
        try:
            with also_masking(context.request.secrets.values()):
                await drive(context, [(decision, context.owner) for decision in decisions])
        finally:
            context.next_decisions = None  # a circle, which would keep the run in memory

    async def _next_decisions(self) -> list[Decision]:
        self._decisions = asyncio.Future()
        self._paused.set_result(None)
        return await self._decisions


async def _refuse(batch: list[Entry], run: Run) -> None:
    raise LostRun(f"The run {run.id} is no longer kept here.")


class Resting:
    def __init__(self) -> None:
        # By run, the longest at rest first.
        self._kept: dict[str, tuple[Driver, int, asyncio.TimerHandle]] = {}

    def keep(self, lease: Lease, driver: Driver) -> None:
        expiry = asyncio.get_running_loop().call_later(_SECONDS, self.drop, lease.run_id)
        self._kept[lease.run_id] = driver, lease.epoch, expiry
        while len(self._kept) > _MOST_RUNS or self._bytes() > _MOST_BYTES:
            self.drop(next(iter(self._kept)))

    def take(self, lease: Lease) -> Driver | None:
        """The run as it was left, unless another process has held it since."""
        driver, epoch, expiry = self._kept.get(lease.run_id, (None, 0, None))
        if expiry and lease.epoch == epoch + 1:
            expiry.cancel()
            del self._kept[lease.run_id]
            return driver
        self.drop(lease.run_id)
        return None

    def drop(self, run_id: str) -> None:
        if kept := self._kept.pop(run_id, None):
            kept[0].drop()
            kept[2].cancel()

    def drop_all(self) -> None:
        for run_id in list(self._kept):
            self.drop(run_id)

    def _bytes(self) -> int:
        return sum(driver.context.journal.stored_bytes for driver, *_ in self._kept.values())
