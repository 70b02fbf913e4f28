"""Keeps large runs that were read lately, so that reading one again folds only what is new."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from planfold.store.records import Position, Records, Stored, as_it_stands
from planfold_graphs.basics.blocking import SMALL_BYTES, in_thread_if
from planfold_graphs.basics.limits import MB
from planfold_graphs.contract.events import InputRequired
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.fold import Fold

# As they are stored. In memory they take about five times that.
_MOST_BYTES = 32 * MB


@dataclass(kw_only=True)
class Reading:
    """A run at one position. Its parts change when it is read again, so hand on only copies."""

    owner: str | None
    request: RunRequest
    sealed_secrets: str | None
    run: Run
    fold: Fold
    size: int
    position: Position | None = None
    # The ids of all the requests that it has opened.
    asked: set[str] = field(default_factory=set)
    json: bytes | None = None

    @classmethod
    def of(cls, stored: Stored) -> "Reading":
        reading = cls(
            owner=stored.owner,
            request=stored.request,
            sealed_secrets=stored.sealed_secrets,
            run=(run := stored.blank()),
            fold=Fold(run),
            size=stored.size,
        )
        reading.apply(stored.entries)
        reading.run = as_it_stands(run, stored.status, stored.decisions)
        reading.position = Position(run.last_seq, stored.status, len(stored.decisions))
        return reading

    def apply(self, entries: list[Entry]) -> None:
        for entry in entries:
            self.fold.apply(entry)
            if isinstance(entry.event, InputRequired):
                self.asked.add(entry.event.request_id)


class Readings:
    def __init__(self, records: Records) -> None:
        self._records = records
        # The longest unread first.
        self._kept: dict[str, Reading] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def json(self, run_id: str) -> bytes:
        """The run as the API gives it."""
        async with self.current(run_id) as reading:
            if reading.json is None:
                text = await in_thread_if(reading.size > SMALL_BYTES, reading.run.model_dump_json)
                reading.json = text.encode()
            return reading.json

    @asynccontextmanager
    async def current(self, run_id: str) -> AsyncIterator[Reading]:
        """The run as it is stored now, which nothing changes within the block."""
        async with self._locks.setdefault(run_id, asyncio.Lock()):
            # Taken out meanwhile, so that one that a cancellation leaves half done is not kept.
            if reading := self._kept.pop(run_id, None):
                await self._catch_up(run_id, reading)
            else:
                stored = await self._records.load(run_id)
                reading = await in_thread_if(stored.size > SMALL_BYTES, lambda: Reading.of(stored))
            self._keep(run_id, reading)
            yield reading

    def forget(self, run_id: str) -> None:
        self._kept.pop(run_id, None)

    async def _catch_up(self, run_id: str, reading: Reading) -> None:
        if (position := await self._records.position(run_id)) == reading.position:
            return
        run = reading.fold.run
        entries, size = await self._records.entries(run_id, run.last_seq, position.last_seq)
        await in_thread_if(size > SMALL_BYTES, lambda: reading.apply(entries))
        still_open = {request.request_id for request in run.waiting_for}
        decided, _ = await self._records.decisions(run_id, still_open) if still_open else ([], 0)
        reading.run = as_it_stands(run, position.status, decided)
        reading.position, reading.json, reading.size = position, None, reading.size + size

    def _keep(self, run_id: str, reading: Reading) -> None:
        if reading.size > SMALL_BYTES:
            self._kept[run_id] = reading
            size = sum(kept.size for kept in self._kept.values())
            while size > _MOST_BYTES and len(self._kept) > 1:
                size -= self._kept.pop(next(iter(self._kept))).size
