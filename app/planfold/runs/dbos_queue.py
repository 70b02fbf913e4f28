"""DBOS as the queue on Postgres. It spreads runs over the workers, and the leases do the rest."""

import asyncio
import contextvars
import logging
import secrets
import time
from contextlib import suppress

from dbos import DBOS
from dbos import error as dbos_errors
from sqlalchemy.exc import SQLAlchemyError

from planfold.runs.worker import Worker
from planfold.store import Store, tickets
from planfold.store.connecting import cause, libpq_options, named
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.errors import ConfigError, StoreError

_log = logging.getLogger("planfold.runs")
_SWEEP_SECONDS = 0.5
_SWEPT_RUNS = 500
# A ticket that was drawn this long ago, and whose run nobody has claimed, is lost.
_CLAIM_SECONDS = 3
_FAILURES = (dbos_errors.DBOSException, SQLAlchemyError)


class DbosQueue:
    """DBOS is a singleton, so a process can have one worker."""

    def __init__(self, store: Store, worker: Worker, concurrency: int | None) -> None:
        """Without `concurrency`, this process only puts runs in. Raises `ConfigError`."""
        assert store.tickets is not None
        self._store, self._tickets, self._worker = store, store.tickets, worker
        self._is_launched = False
        # By ticket: when it was first seen drawn, with its run still unclaimed.
        self._drawn: dict[str, float] = {}
        try:
            self._tickets.prepare(concurrency)
        except _FAILURES as error:
            where = f"the schema {tickets.SCHEMA} of {named(store.database.url)}"
            raise ConfigError(f"The queue cannot be set up in {where}: {cause(error)}") from None

    async def put(self, run_id: str) -> None:
        try:
            await self._tickets.issue([run_id])
        except StoreError as error:  # the run is stored, so a sweep finds it
            _log.warning("%s", error, extra={"run_id": run_id})
        if self._is_launched:
            _wake()

    async def work(self) -> None:
        loop = asyncio.get_running_loop()
        logging.getLogger("dbos").addFilter(self._is_news)
        # From a thread, so that DBOS keeps to a loop of its own and leaves this one as it is.
        launch = asyncio.create_task(in_thread(lambda: self._launch(loop)))
        try:
            while not await asyncio.shield(launch):
                await asyncio.sleep(1)
                launch = asyncio.create_task(in_thread(lambda: self._launch(loop)))
            self._is_launched = True
            while True:
                try:
                    await self._sweep()
                except StoreError as error:
                    _log.warning("%s", error)
                await asyncio.sleep(_SWEEP_SECONDS)
        finally:
            self._is_launched = False
            await asyncio.wait([launch])
            await in_thread(lambda: DBOS.destroy(destroy_registry=True))
            logging.getLogger("dbos").removeFilter(self._is_news)

    def _is_news(self, record: logging.LogRecord) -> bool:
        """DBOS complains of a ticket that is deleted in its hands, or drawn as it shuts down."""
        error = record.exc_info and record.exc_info[1]
        is_deleted = isinstance(error, dbos_errors.DBOSNonExistentWorkflowError)
        is_disowned = "no longer owned by this execution" in record.getMessage()
        return not (is_deleted or is_disowned or self._worker.is_draining)

    def _launch(self, loop: asyncio.AbstractEventLoop) -> bool:
        @DBOS.workflow(name=tickets.WORKFLOW)
        async def work_on_run(run_id: str) -> None:
            # In an empty context, so that no tool finds itself inside a DBOS workflow.
            start = asyncio.run_coroutine_threadsafe
            held = contextvars.Context().run(start, self._hold_place(run_id), loop)
            await asyncio.shield(asyncio.wrap_future(held))

        url = self._store.database.url
        # No Conductor key and no OTLP: DBOS talks to the database alone, and opens no port.
        DBOS(
            config={
                "name": tickets.APPLICATION,
                "system_database_url": url.render_as_string(hide_password=False),
                "dbos_system_schema": tickets.SCHEMA,
                "application_version": tickets.VERSION,
                "executor_id": secrets.token_hex(8),
                "sys_db_pool_size": 4,
                "db_engine_kwargs": {"connect_args": libpq_options(url)},
                "sys_db_idle_transaction_timeout_sec": 5,
                "run_migrations": False,
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )
        try:
            DBOS.launch()
        except _FAILURES as error:
            _log.warning("The queue did not start, and is tried again: %s", cause(error))
            DBOS.destroy(destroy_registry=True)
            return False
        return True

    async def _hold_place(self, run_id: str) -> None:
        """Work on a run. Until this returns, it counts towards its queue's concurrency."""
        with suppress(StoreError):  # the ticket is issued again
            if (task := await self._worker.take(run_id)) is None:
                return
            lease = next((held for held in self._worker.leases if held.run_id == run_id), None)
            if lease is None or not lease.is_suspect:
                await asyncio.wait([task])
            # A suspect that gets something done is cleared, and makes way for the next.
            while lease and lease.is_suspect and not task.done():
                await asyncio.wait([task], timeout=0.2)

    async def _sweep(self) -> None:
        """Issue the tickets that are missing: of dead workers' runs, above all."""
        leases = await self._store.leases.due(_SWEPT_RUNS)
        due = {tickets.ticket_of(lease): lease for lease in leases}
        are_queued = await self._tickets.are_queued(list(due)) if due else {}
        now = time.monotonic()
        self._drawn = {t: self._drawn.get(t, now) for t in are_queued if not are_queued[t]}
        lost = [ticket for ticket, seen in self._drawn.items() if now - seen > _CLAIM_SECONDS]
        await self._tickets.remove(lost)
        if lacking := [due[t].run_id for t in due if t not in are_queued or t in lost]:
            await self._tickets.issue(lacking)
            _wake()


def _wake() -> None:
    for name in (tickets.RUNS, tickets.OWNED):
        DBOS.wake_queue(name)
