"""Runs SQL beside the event loop. Writes that wait together are committed together."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Double, Insert, Table, literal_column
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from planfold.store.connecting import (
    begin_writing,
    cause,
    connect,
    is_in_memory,
    is_out_of_room,
    named,
)
from planfold_graphs.errors import PlanfoldError, StoreError

T = TypeVar("T")
Work = Callable[[Connection], T]

# How long a database server may be away, as for a restart, before callers hear of it.
_PATIENCE_TO_WRITE = 30
_PATIENCE_TO_READ = 10
_CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS double precision)",
}
_POSTGRES_START = "CAST(extract(epoch FROM pg_postmaster_start_time()) AS double precision)"


class Outage(StoreError):
    """The database is away, locked or full. The same statement may succeed later."""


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
        self._pending: deque[tuple[Work[Any], Future[Any]]] = deque()

    async def read(self, work: Work[T], *, is_urgent: bool = False) -> T:
        """An urgent read does not queue behind others, such as a thousand streams catching up."""

        def attempt() -> T:
            with self.engine.connect() as connection:
                return work(connection)

        patient = partial(self._patiently, attempt, time.monotonic() + _PATIENCE_TO_READ)
        return await asyncio.wrap_future(
            (self._urgent if is_urgent else self._readers).submit(patient)
        )

    async def write(self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self.write_soon(work))

    def write_soon(self, work: Work[T]) -> "Future[T]":
        """`work` shares a transaction, so it may raise `PlanfoldError` only before it changes
        anything. It is run again if the connection is lost."""
        future: Future[T] = Future()
        self._pending.append((work, future))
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
            with suppress(SQLAlchemyError), self.engine.connect() as connection:
                usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
                try:
                    connection.exec_driver_sql("PRAGMA busy_timeout = 200")
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")

        if not (self.is_postgres or self.is_in_memory):
            await asyncio.wrap_future(self._writer.submit(work))

    def close(self) -> None:
        self._is_closing = True
        self._writer.shutdown()
        self._readers.shutdown()
        self._urgent.shutdown()
        self.engine.dispose()

    def _commit_pending(self) -> None:
        waiting = [self._pending.popleft() for _ in range(len(self._pending))]
        if batch := [job for job in waiting if job[1].set_running_or_notify_cancel()]:
            self._commit(batch)

    def _commit(self, batch: list[tuple[Work[Any], "Future[Any]"]]) -> None:
        def attempt() -> list[Any]:
            with self.engine.connect() as connection:
                begin_writing(connection)
                outcomes = [_outcome(work, connection) for work, _ in batch]
                connection.commit()
                return outcomes

        try:
            outcomes = self._patiently(attempt, time.monotonic() + _PATIENCE_TO_WRITE)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Outage):
                for job in batch:  # one bad write must not fail the others
                    self._commit([job])
                return
            outcomes = [error] * len(batch)
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    def _patiently(self, attempt: Callable[[], T], deadline: float) -> T:
        while True:
            try:
                return attempt()
            except SQLAlchemyError as error:
                message = f"The database {named(self.url)} failed: {cause(error)}"
                if not _is_outage(error):
                    raise StoreError(message) from error
                # A server may be back in a moment, which a full disk will not.
                may_pass = self.is_postgres and not is_out_of_room(error) and not self._is_closing
                if not may_pass or time.monotonic() > deadline:
                    raise Outage(message) from error
            time.sleep(0.2)


def _outcome(work: Work[Any], connection: Connection) -> Any:
    try:
        return work(connection)
    except PlanfoldError as error:
        return error


def _is_outage(error: SQLAlchemyError) -> bool:
    is_lost = isinstance(error, DBAPIError) and error.connection_invalidated
    return is_lost or isinstance(error, OperationalError)
