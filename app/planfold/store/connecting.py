"""Opening a database by its URL, and bringing it to the current format."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from planfold.store.tables import metadata
from planfold_graphs.errors import ConfigError

IN_MEMORY = "sqlite://"
_FORMS = "Give --db as sqlite:///file.db or postgresql://user:password@host/name."
_OPENING_SECONDS = 30
# How long one attempt waits for a lock. Its caller decides whether to make another.
_LOCK_SECONDS = 1
# Those of `Database`, each of which keeps a connection.
_THREADS = 6
_MIGRATION_LOCK = 0x706C616E
_MIGRATIONS = Path(__file__).with_name("migrations")


def connect(address: str) -> Engine:
    """An engine on a database in the current format. Raises `ConfigError`."""
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise ConfigError(f"The database's URL cannot be read. {_FORMS}") from None
    backend = url.get_backend_name()
    if backend not in ("sqlite", "postgresql", "postgres"):
        raise ConfigError(f"planfold cannot store runs in {backend}. {_FORMS}")
    try:
        engine = _sqlite(url) if backend == "sqlite" else _postgres(url)
        with engine.connect() as connection:
            with waiting_for_locks(connection, _OPENING_SECONDS):
                begin_writing(connection)
            migrate(connection)
            connection.commit()
    except (DBAPIError, OSError) as error:
        raise ConfigError(f"The database {named(url)} cannot be opened: {cause(error)}") from None
    return engine


def named(url: URL) -> str:
    """For messages, which callers read too. A query may hold a password."""
    return str(URL.create(url.get_backend_name(), None, None, url.host, url.port, url.database))


def is_in_memory(url: URL) -> bool:
    return url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:")


def begin_writing(connection: Connection) -> None:
    # A SQLite transaction that starts as a reader fails, and does not wait, if another has written.
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")


@contextmanager
def waiting_for_locks(connection: Connection, seconds: float) -> Iterator[None]:
    """On SQLite, wait this long in place of the usual."""
    if connection.dialect.name != "sqlite":
        yield
        return
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_LOCK_SECONDS * 1000}")


def cause(error: BaseException) -> str:
    """The driver's own words, without the statement and its values."""
    said = str(getattr(error, "orig", None) or error).strip()
    advice = " Check that its disk has room." if is_out_of_room(error) else ""
    return f"{(said.splitlines() or [type(error).__name__])[0].rstrip('.')}.{advice}"


def is_out_of_room(error: BaseException) -> bool:
    # SQLite reports a quota, and a full disk under its shared memory, as I/O errors.
    return _code(error) in ("53100", "SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


def is_locked(error: BaseException) -> bool:
    return _code(error).startswith("SQLITE_BUSY")


def is_outage(error: BaseException) -> bool:
    is_lost = isinstance(error, DBAPIError) and error.connection_invalidated
    # A Postgres that only reads, such as a replica.
    return is_lost or isinstance(error, OperationalError) or _code(error) == "25006"


def _code(error: BaseException) -> str:
    original = getattr(error, "orig", None)
    return getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorname", None) or ""


def _sqlite(url: URL) -> Engine:
    options: dict[str, Any] = {"poolclass": StaticPool}
    if not is_in_memory(url):
        path = Path(str(url.database)).expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        url, options = url.set(database=str(path)), {"pool_size": _THREADS}
    arguments = {"timeout": _LOCK_SECONDS, "check_same_thread": False, "isolation_level": None}
    engine = create_engine(url.set(drivername="sqlite"), connect_args=arguments, **options)
    event.listen(engine, "connect", _tune_sqlite)
    return engine


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Switching to WAL does not wait for a lock, so two processes that start together must retry.
    deadline = time.monotonic() + _OPENING_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    # FULL, so that the record of a write's start outlives a power cut.
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")


def libpq_options(url: URL) -> dict[str, int]:
    """Give up on a server that has gone silent, as after a failover. The URL can overrule this."""
    options = {
        "connect_timeout": 5,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "keepalives_count": 3,
        "tcp_user_timeout": 10_000,
    }
    return {name: value for name, value in options.items() if name not in url.query}


def _postgres(url: URL) -> Engine:
    if not (find_spec("psycopg") and find_spec("dbos")):
        raise ConfigError(
            "Postgres needs the postgres extra. In a clone: pip install '.[postgres]'"
        )
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args=libpq_options(url),
        pool_size=_THREADS,
    )

    @event.listens_for(engine, "connect")
    def limit_idleness(connection: Any, _: object) -> None:
        # A frozen worker must not keep its rows locked against the one that takes over.
        connection.execute("SET idle_in_transaction_session_timeout = '5s'")
        connection.execute(f"SET lock_timeout = '{_LOCK_SECONDS}s'")
        connection.commit()

    return engine


def migrate(connection: Connection, target: str = "head") -> None:
    """Upgrade within the caller's transaction."""
    if is_in_memory(connection.engine.url):
        metadata.create_all(connection)
        return
    from alembic.migration import MigrationContext
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

    if connection.dialect.name == "postgresql":
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(text("SET LOCAL lock_timeout = 0"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    # Alembic's commands and its `op` keep their state in globals, which other threads and the
    # program's own migrations share. So each script is handed its operations.
    context = MigrationContext.configure(connection, opts={"version_table": "planfold_version"})
    scripts, current = ScriptDirectory(_MIGRATIONS), context.get_current_revision()
    if current not in (None, *(script.revision for script in scripts.walk_revisions())):
        message = f"The database {named(connection.engine.url)} was written by a newer planfold."
        raise ConfigError(f"{message} Upgrade planfold to open it.")
    for script in reversed(list(scripts.iterate_revisions(target, current))):
        script.module.upgrade(Operations(context))
        context.stamp(scripts, script.revision)
