"""SQL lives only here. One set of queries serves SQLite and Postgres."""

from planfold.store.database import Database
from planfold.store.items import Items
from planfold.store.leases import LEASE_SECONDS, Leases
from planfold.store.recipes import RecipeRecords
from planfold.store.records import Records
from planfold.store.tickets import Tickets
from planfold.store.turns import Turns
from planfold.store.vault import Vault


class Store:
    def __init__(
        self, url: str, lease_seconds: float = LEASE_SECONDS, vault: Vault | None = None
    ) -> None:
        """Open the database and migrate it. Raises `ConfigError`."""
        self.database = Database(url)
        self.vault = vault or Vault()
        self.runs = Records(self.database)
        self.recipes = RecipeRecords(self.database)
        self.turns = Turns(self.database)
        self.items = Items(self.database)
        self.leases = Leases(self.database, lease_seconds)
        self.tickets = Tickets(self.database, self.leases) if self.database.is_postgres else None

    async def erase(self, *run_ids: str) -> None:
        """Remove all trace of runs that have ended."""
        if self.tickets:
            await self.tickets.remove_all(run_ids)
        await self.runs.delete(*run_ids)
        await self.database.scrub()

    def close(self) -> None:
        self.database.close()
