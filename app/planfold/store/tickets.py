"""Tickets in DBOS's queue on Postgres: one for each time that a run needs a worker.

A ticket holds a run's id and its owner. It grants nothing either, since its worker must still
claim the run. So a ticket that is lost can be issued again, and a second one does no harm.
"""

import logging
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, func, select

from planfold.store.database import Database
from planfold.store.leases import Lease, Leases, share_of
from planfold.store.tables import runs

if TYPE_CHECKING:
    from dbos import DBOSClient, EnqueueOptions

APPLICATION = "planfold"
# DBOS gives a ticket only to workers of its version, and every release can work on every run.
VERSION = "1"
SCHEMA = "planfold_queue"
WORKFLOW = "work_on_run"
# Runs without an owner have nobody to share with.
RUNS, OWNED, SUSPECTS = "runs", "owned", "suspects"


def ticket_of(lease: Lease) -> str:
    return f"{lease.run_id}/{lease.epoch}"


class Tickets:
    def __init__(self, database: Database, leases: Leases) -> None:
        self._db, self._leases = database, leases

    @cached_property
    def _client(self) -> "DBOSClient":
        from dbos import DBOSClient

        # DBOS prints its log by itself, unless its logger has a handler.
        logging.getLogger("dbos").addHandler(logging.NullHandler())
        logging.getLogger("dbos").setLevel(logging.WARNING)
        return DBOSClient(
            system_database_engine=self._db.engine,
            dbos_system_schema=SCHEMA,
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def prepare(self, concurrency: int | None) -> None:
        """Create or migrate DBOS's tables. A worker gives its `concurrency`."""
        from dbos import DBOS

        client = self._client
        DBOS.migrate(self._db.url.render_as_string(hide_password=False), schema=SCHEMA)
        if concurrency:
            quick: Any = {"worker_concurrency": concurrency, "polling_interval_sec": 0.15}
            client.register_queue(RUNS, **quick)
            client.register_queue(
                OWNED, **quick, partition_worker_concurrency=share_of(concurrency)
            )
            client.register_queue(SUSPECTS, worker_concurrency=1, polling_interval_sec=1.0)

    async def issue(self, run_ids: Collection[str]) -> None:
        """See that each of these runs has a ticket, if it needs a worker."""
        # The lock keeps a run from being deleted under its ticket. One that is locked can wait.
        due = self._leases.due_query.where(runs.c.id.in_(run_ids)).with_for_update(skip_locked=True)

        def work(connection: Connection) -> None:
            for lease in [Lease(**row._asdict()) for row in connection.execute(due)]:
                options: EnqueueOptions = {
                    "queue_name": SUSPECTS if lease.is_suspect else OWNED if lease.owner else RUNS,
                    "workflow_name": WORKFLOW,
                    "workflow_id": ticket_of(lease),
                    "app_version": VERSION,
                    # A run that has begun goes before those that have not.
                    "priority": 1 if lease.epoch else 2,
                }
                if options["queue_name"] == OWNED:
                    options["queue_partition_key"] = lease.owner
                self._client.enqueue_in_transaction(connection, options, lease.run_id)

        await self._db.write(work, is_prompt=True)

    async def are_queued(self, tickets: list[str]) -> dict[str, bool]:
        """For each of these tickets that exists, whether no worker has drawn it yet."""
        found = await self._db.read(
            lambda _: self._client.list_workflows(
                workflow_ids=tickets, load_input=False, load_output=False
            )
        )
        return {ticket.workflow_id: ticket.status == "ENQUEUED" for ticket in found}

    async def remove(self, tickets: Iterable[str]) -> None:
        if listed := list(tickets):
            await self._db.read(lambda _: self._client.delete_workflows(listed))

    async def remove_all(self, run_ids: Collection[str]) -> None:
        """Remove every ticket that these runs ever had."""
        # A database that only an Agent or the command line has used has no queue.
        has_queue = func.to_regclass(f"{SCHEMA}.workflow_status").is_not(None)
        query = select(runs.c.id, runs.c.epoch).where(runs.c.id.in_(run_ids), has_queue)
        rows = await self._db.read(lambda connection: connection.execute(query).all())
        await self.remove(f"{id_}/{epoch}" for id_, last in rows for epoch in range(last + 1))
