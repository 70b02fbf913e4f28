"""How a stored run gets to a worker."""

import asyncio
import logging
from contextlib import suppress
from typing import Protocol

from planfold.runs.worker import Worker
from planfold.store import Store
from planfold_graphs.errors import StoreError

_log = logging.getLogger("planfold.runs")
_POLL_SECONDS = 0.5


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
        held = self._worker.leases
        if (room := self._concurrency - len(held)) < 1:
            return
        due = await self._store.leases.due(room + self._concurrency)
        suspects = [lease for lease in due if lease.is_suspect]
        has_suspect = any(lease.is_suspect for lease in held)
        chosen = suspects[: not has_suspect] + [lease for lease in due if not lease.is_suspect]
        for task in await asyncio.gather(*(self._worker.take(h.run_id) for h in chosen[:room])):
            if task and len(chosen) >= room:
                task.add_done_callback(lambda _: self._woken.set())
