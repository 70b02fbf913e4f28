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
_SUSPECT_CRASHES = 2


class Queue(Protocol):
    async def put(self, run_id: str) -> None:
        """The run is stored as queued."""

    async def work(self) -> None:
        """Feed this process's worker, until cancelled."""


class TableQueue:
    """The table of runs as its own queue."""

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
        # Runs that keep losing their worker go one at a time, so that only the culprit fails.
        suspects = [lease for lease in due if lease.crashes >= _SUSPECT_CRASHES]
        has_suspect = any(lease.crashes >= _SUSPECT_CRASHES for lease in held)
        chosen = suspects[: not has_suspect] + [h for h in due if h.crashes < _SUSPECT_CRASHES]
        for task in await asyncio.gather(*(self._worker.take(h.run_id) for h in chosen[:room])):
            if task and len(chosen) >= room:
                task.add_done_callback(lambda _: self._woken.set())
