"""SQL lives only here. One set of queries serves SQLite and Postgres."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from secrets import token_hex

from sqlalchemy import Connection, delete, false, insert, update

from planfold.store.database import Database
from planfold.store.deliveries import Deliveries
from planfold.store.files import Files
from planfold.store.items import Items
from planfold.store.leases import LEASE_SECONDS, Leases
from planfold.store.recipes import RecipeRecords
from planfold.store.records import Records
from planfold.store.schedules import ScheduleRecords
from planfold.store.tables import items, runs
from planfold.store.tickets import Tickets
from planfold.store.turns import Turns
from planfold.store.vault import Vault
from planfold.webhook import Webhook
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.values import digest


class Store:
    def __init__(
        self,
        url: str,
        lease_seconds: float = LEASE_SECONDS,
        vault: Vault | None = None,
        webhooks: Sequence[Webhook] = (),
        cache: Path | None = None,
    ) -> None:
        """Open the database and migrate it. Raises `ConfigError`."""
        self.database = Database(url)
        self.vault = vault or Vault()
        self.runs = Records(self.database)
        self.recipes = RecipeRecords(self.database)
        self.turns = Turns(self.database)
        self.items = Items(self.database)
        self.schedules = ScheduleRecords(self.database)
        self.deliveries = Deliveries(self.database, webhooks)
        self.leases = Leases(self.database, lease_seconds, self.deliveries)
        # Several databases may share a cache, and each deletes the copies that it does not know.
        own = cache and cache.resolve() / f"uploads-{digest(str(self.database.url))}"
        self.files = Files(self.database, None if self.database.is_in_memory else own)
        self.tickets = Tickets(self.database, self.leases) if self.database.is_postgres else None

    async def erase(self, *run_ids: str) -> None:
        """Remove all trace of runs that have ended."""
        if self.tickets:
            await self.tickets.remove_all(run_ids)
        transient = await in_thread(lambda: self.files.transient_in(run_ids))
        await self.runs.delete(*run_ids)
        await self.erase_files(transient and await in_thread(lambda: self.files.unused(transient)))

    async def erase_files(self, ids: list[str]) -> None:
        for id_ in ids:
            await in_thread(partial(self.files.delete, id_))
        await self.database.scrub()

    async def try_writing(self) -> None:
        """Raises `StoreError` unless a row can be stored now. It leaves none."""
        row = {"namespace": "", "key": token_hex(8), "value": "", "created_at": 0, "updated_at": 0}

        def work(connection: Connection) -> None:
            connection.execute(update(runs).where(false()).values(epoch=0))  # for its table's lock
            connection.execute(insert(items), row)
            connection.execute(delete(items).filter_by(namespace="", key=row["key"]))

        await self.database.write(work, is_prompt=True)

    def close(self) -> None:
        self.database.close()
        self.files.close()
