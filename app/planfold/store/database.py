"""Runs SQL beside the event loop. Writes that wait together are committed together."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Double, literal_column
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from planfold.store.connecting import begin_writing, cause, connect, is_in_memory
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


class Database:
    def __init__(self, url: str) -> None:
        self._engine = connect(url)
        self.url = self._engine.url
        self.is_postgres = self._engine.dialect.name == "postgresql"
        self.is_in_memory = is_in_memory(self.url)
        # Seconds by the database's clock, on which all workers agree.
        self.now: ColumnElement[float] = literal_column(_CLOCKS[self._engine.dialect.name], Double)
        self._writer = ThreadPoolExecutor(1, "planfold-writer")
        self._readers = self._writer if self.is_in_memory else ThreadPoolExecutor(4, "planfold-db")
        self._pending: deque[tuple[Work[Any], Future[Any]]] = deque()

    async def read(self, work: Work[T]) -> T:
        def attempt() -> T:
            with self._engine.connect() as connection:
                return work(connection)

        patient = partial(self._patiently, attempt, _PATIENCE_TO_READ)
        return await asyncio.wrap_future(self._readers.submit(patient))

    async def write(self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self.write_soon(work))

    def write_soon(self, work: Work[T]) -> "Future[T]":
        """`work` shares a transaction, so it may raise `PlanfoldError` only before it changes
        anything. It is run again if the connection is lost."""
        future: Future[T] = Future()
        self._pending.append((work, future))
        self._writer.submit(self._commit_pending)
        return future

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        self._engine.dispose()

    def _commit_pending(self) -> None:
        waiting = [self._pending.popleft() for _ in range(len(self._pending))]
        if batch := [job for job in waiting if job[1].set_running_or_notify_cancel()]:
            self._commit(batch)

    def _commit(self, batch: list[tuple[Work[Any], "Future[Any]"]]) -> None:
        def attempt() -> list[Any]:
            with self._engine.connect() as connection:
                begin_writing(connection)
                outcomes = [_outcome(work, connection) for work, _ in batch]
                connection.commit()
                return outcomes

        try:
            outcomes = self._patiently(attempt, _PATIENCE_TO_WRITE)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error.__cause__, OperationalError):
                for job in batch:  # one bad write must not fail the others
                    self._commit([job])
                return
            outcomes = [error] * len(batch)
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    def _patiently(self, attempt: Callable[[], T], seconds: float) -> T:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return attempt()
            except SQLAlchemyError as error:
                if not (self.is_postgres and _may_pass(error)) or time.monotonic() > deadline:
                    raise StoreError(f"The database {self.url} failed: {cause(error)}") from error
            time.sleep(0.2)


def _outcome(work: Work[Any], connection: Connection) -> Any:
    try:
        return work(connection)
    except PlanfoldError as error:
        return error


def _may_pass(error: SQLAlchemyError) -> bool:
    """A lost connection or a deadlock may; a full disk will not."""
    if not isinstance(error, DBAPIError) or getattr(error.orig, "sqlstate", None) == "53100":
        return False
    return error.connection_invalidated or isinstance(error, OperationalError)
