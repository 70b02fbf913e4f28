"""Runs SQL beside the event loop. Writes that wait together are committed together."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, Double, Insert, Table, literal_column
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from planfold.store.connecting import (
    begin_writing,
    cause,
    connect,
    is_in_memory,
    is_locked,
    is_out_of_room,
    is_outage,
    named,
    waiting_for_locks,
)
from planfold_graphs.errors import PlanfoldError, StoreError

T = TypeVar("T")
Work = Callable[[Connection], T]

# How long a database server may be away, as for a restart, before callers hear of it.
_PATIENCE_TO_WRITE = 30
_PATIENCE_TO_READ = 10
# The same, for a write that a request to a service waits for.
_PROMPT_SECONDS = {"sqlite": 2, "postgresql": 5}
_RETRY_SECONDS = 0.2
_CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS double precision)",
}
_POSTGRES_START = "CAST(extract(epoch FROM pg_postmaster_start_time()) AS double precision)"


class Outage(StoreError):
    """The database is away, locked or full. The same statement may succeed later."""


class _Write(NamedTuple):
    work: Work[Any]
    future: "Future[Any]"
    deadline: float


class Database:
    def __init__(self, url: str) -> None:
        self.engine = connect(url)
        self.url = self.engine.url
        self.is_postgres = self.engine.dialect.name == "postgresql"
        self.is_in_memory = is_in_memory(self.url)
        # Seconds by the database's clock, on which all workers agree.
        self.now: ColumnElement[float] = literal_column(_CLOCKS[self.engine.dialect.name], Double)
        self.started = literal_column(_POSTGRES_START, Double) if self.is_postgres else None
        self._is_closing = False
        self._writer = ThreadPoolExecutor(1, "planfold-writer")
        self._readers = self._writer if self.is_in_memory else ThreadPoolExecutor(4, "planfold-db")
        self._urgent = self._writer if self.is_in_memory else ThreadPoolExecutor(1, "planfold-db")
        self._pending: deque[_Write] = deque()
        self._prompt_seconds = _PATIENCE_TO_WRITE
        # The length of the outages that are over, and when the present one began.
        self._stalls: tuple[float, float | None] = (0, None)

    @property
    def is_writable(self) -> bool:
        """Whether the last attempt to write found the database neither away, locked nor full."""
        return self._stalls[1] is None

    def stalled_seconds(self) -> float:
        before, since = self._stalls
        return before if since is None else before + time.monotonic() - since

    def be_prompt(self) -> None:
        self._prompt_seconds = _PROMPT_SECONDS[self.engine.dialect.name]

    async def read(self, work: Work[T], *, is_urgent: bool = False) -> T:
        """An urgent read does not queue behind others, such as a thousand streams catching up."""
        return await asyncio.wrap_future(self.read_soon(work, is_urgent=is_urgent))

    def read_soon(self, work: Work[T], *, is_urgent: bool = False) -> "Future[T]":
        deadline = time.monotonic() + _PATIENCE_TO_READ

        def patiently() -> T:
            while True:
                try:
                    with self.engine.connect() as connection:
                        return work(connection)
                except SQLAlchemyError as error:
                    if not self._may_pass(error) or time.monotonic() > deadline:
                        raise self._failure(error) from error
                time.sleep(_RETRY_SECONDS)

        readers = self._urgent if is_urgent else self._readers
        return readers.submit(patiently)

    async def write(self, work: Work[T], *, is_prompt: bool = False) -> T:
        """A prompt write is one that a caller waits for, so a service soon gives it up."""
        return await asyncio.wrap_future(self.write_soon(work, is_prompt=is_prompt))

    def write_soon(self, work: Work[T], *, is_prompt: bool = False) -> "Future[T]":
        """`work` shares a transaction, so it may raise `PlanfoldError` only before it changes
        anything. It is run again if the connection is lost."""
        future: Future[T] = Future()
        patience = self._prompt_seconds if is_prompt else _PATIENCE_TO_WRITE
        self._pending.append(_Write(work, future, time.monotonic() + patience))
        self._writer.submit(self._commit_pending)
        return future

    def upsert(self, table: Table, row: dict[str, Any], *replaced: str) -> Insert:
        """A statement that adds `row` or, if its key is there, sets the `replaced` columns."""
        statement = (postgresql if self.is_postgres else sqlite).insert(table).values(row)
        changes = {name: statement.excluded[name] for name in replaced}
        upsert: Insert = statement.on_conflict_do_update(
            index_elements=[*table.primary_key], set_=changes
        )
        return upsert

    async def scrub(self) -> None:
        """Empty SQLite's write-ahead log, in which deleted rows linger."""

        def work() -> None:
            # A long reader, such as a backup, is not waited for. The log is overwritten later.
            with (
                suppress(SQLAlchemyError),
                self.engine.connect() as connection,
                waiting_for_locks(connection, 0.2),
            ):
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

        if not (self.is_postgres or self.is_in_memory):
            await asyncio.wrap_future(self._writer.submit(work))

    def close(self) -> None:
        self._is_closing = True
        self._writer.shutdown()
        self._readers.shutdown()
        self._urgent.shutdown()
        self.engine.dispose()

    def _commit_pending(self) -> None:
        batch: list[_Write] = []
        while True:
            fresh = [self._pending.popleft() for _ in range(len(self._pending))]
            batch += [write for write in fresh if write.future.set_running_or_notify_cancel()]
            if not (batch := batch and self._commit(batch)):
                return
            time.sleep(_RETRY_SECONDS)

    def _commit(self, batch: list[_Write]) -> list[_Write]:
        """Settles these writes, but for those that it gives back to be tried again."""
        began = time.monotonic()
        try:
            with self.engine.connect() as connection:
                begin_writing(connection)
                outcomes = [_outcome(write.work, connection) for write in batch]
                connection.commit()
        except Exception as error:
            if is_outage(error) and self.is_writable:
                self._stalls = self._stalls[0], began
            return self._give_up(batch, error)
        self._stalls = self.stalled_seconds(), None
        for write, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                write.future.set_exception(outcome)
            else:
                write.future.set_result(outcome)
        return []

    def _give_up(self, batch: list[_Write], error: Exception) -> list[_Write]:
        if len(batch) > 1 and not is_outage(error):  # one bad write must not fail the others
            return [left for write in batch for left in self._commit([write])]
        now = time.monotonic() if self._may_pass(error) else math.inf
        for write in batch:
            if write.deadline < now:
                write.future.set_exception(self._failure(error))
        return [write for write in batch if write.deadline >= now]

    def _may_pass(self, error: Exception) -> bool:
        """A server may be back in a moment, and a lock be lifted. A full disk stays full."""
        is_away = self.is_postgres and is_outage(error) and not is_out_of_room(error)
        return (is_away or is_locked(error)) and not self._is_closing

    def _failure(self, error: Exception) -> Exception:
        if not isinstance(error, SQLAlchemyError):
            return error
        kind = Outage if is_outage(error) else StoreError
        return kind(f"The database {named(self.url)} failed: {cause(error)}")


def _outcome(work: Work[Any], connection: Connection) -> Any:
    try:
        return work(connection)
    except PlanfoldError as error:
        return error
