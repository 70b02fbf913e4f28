"""SQL lives only here. One set of queries serves SQLite and Postgres."""

from planfold.store.database import Database
from planfold.store.leases import Leases
from planfold.store.records import Records


class Store:
    def __init__(self, url: str) -> None:
        """Open the database and migrate it. Raises `ConfigError`."""
        self.database = Database(url)
        self.runs = Records(self.database)
        self.leases = Leases(self.database)

    def close(self) -> None:
        self.database.close()
