"""How a stored run gets to a worker."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from typing import Protocol

from planfold.runs.worker import Worker
from planfold.store import Store
from planfold.store.leases import Lease, share_of
from planfold_graphs.errors import StoreError

_log = logging.getLogger("planfold.runs")
_POLL_SECONDS = 0.5
# Runs begun in one go, so that a backlog does not hold up the event loop.
_AT_ONCE = 32
_CONSIDERED = 500


class Queue(Protocol):
    async def put(self, run_id: str) -> None:
        """The run is stored as queued."""

    async def work(self) -> None:
        """Feed this process's worker, until cancelled."""


def open_queue(store: Store, worker: Worker, concurrency: int, *, has_worker: bool) -> Queue:
    if not store.database.is_postgres:
        return TableQueue(store, worker, concurrency)
    from planfold.runs.dbos_queue import DbosQueue

    return DbosQueue(store, worker, concurrency if has_worker else None)


class TableQueue:
    """On SQLite the table of runs is its own queue."""

    def __init__(self, store: Store, worker: Worker, concurrency: int) -> None:
        self._store, self._worker, self._concurrency = store, worker, concurrency
        self._woken = asyncio.Event()
        self._has_backlog = False

    async def put(self, run_id: str) -> None:
        self._woken.set()

    async def work(self) -> None:
        while True:
            self._woken.clear()
            try:
                await self._take_due()
            except StoreError as error:
                _log.warning("%s", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _POLL_SECONDS)

    async def _take_due(self) -> None:
        self._has_backlog = True
        if len(self._worker.leases) >= self._concurrency:
            return
        due = await self._store.leases.due(_CONSIDERED)
        chosen = _admitted(due, self._worker.leases, self._concurrency)
        self._has_backlog = len(chosen) < len(due)
        tasks = await asyncio.gather(*(self._worker.take(lease.run_id) for lease in chosen))
        for task in filter(None, tasks):
            task.add_done_callback(self._make_way)
        if len(chosen) == _AT_ONCE and any(tasks):
            self._woken.set()

    def _make_way(self, _: object) -> None:
        if self._has_backlog:
            self._woken.set()


def _admitted(due: list[Lease], held: list[Lease], concurrency: int) -> list[Lease]:
    """The runs to begin now: first those of the owners who have the fewest at work."""
    counts, in_hand = Counter(lease.owner for lease in held), {lease.run_id for lease in held}
    free, has_suspect = concurrency - len(held), any(lease.is_suspect for lease in held)
    chosen: list[Lease] = []
    for lease in sorted(due, key=lambda one: (not one.is_suspect, counts[one.owner])):
        if free < 1 or len(chosen) == _AT_ONCE:
            break
        own = counts[lease.owner]
        # What the others leave is shared so again, and thus some is always left for a newcomer.
        has_its_share = lease.owner and own >= share_of(own + free)
        if not (has_its_share or lease.run_id in in_hand or (lease.is_suspect and has_suspect)):
            chosen.append(lease)
            counts[lease.owner] += 1
            free, has_suspect = free - 1, has_suspect or lease.is_suspect
    return chosen
