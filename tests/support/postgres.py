"""A Postgres cluster of the tests' own, on loopback, and fixtures for both databases.

`db_url` runs a test once on SQLite and once on Postgres, each time on a database of its own.
`postgres_url` is the second alone.
"""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest


def binaries():
    """The folder of Postgres's server programs. Debian keeps them off the PATH."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((p.parent for p in installed), key=lambda p: float(p.parent.name), default=None)


def obstacle():
    """Why no cluster can be started here, if none can."""
    if not (find_spec("psycopg") and find_spec("dbos")):
        return "the postgres extra is not installed"
    if binaries() is None:
        return "Postgres's server programs (initdb, pg_ctl) are not installed"
    if os.geteuid() == 0 and "postgres" not in {user.pw_name for user in pwd.getpwall()}:
        return "Postgres does not run as root, and there is no postgres user"
    return None


def _folder_in_memory():
    """A database is a thousand files, which some disks take a second to delete."""
    folder = Path("/dev/shm")
    return folder if folder.is_dir() and shutil.disk_usage(folder).free > 2**32 else None


class Cluster:
    """With `is_durable`, commits wait for the disk, as they do in production."""

    def __init__(self, *, is_durable=False):
        self._fsync = "on" if is_durable else "off"
        self._parent = None if is_durable else _folder_in_memory()
        self._numbers = count(1)
        self._user = "postgres" if os.geteuid() == 0 else None

    def __enter__(self):
        # Not under pytest's folder, which only its own user may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="planfold-postgres-", dir=self._parent))
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._run("initdb", "--username=planfold", "--auth=trust", "--encoding=UTF8", "--no-sync")
        with (self.folder / "data" / "postgresql.conf").open("a") as settings:
            print(f"listen_addresses = '127.0.0.1'\nport = {self.port}", file=settings)
            print(f"unix_socket_directories = ''\nfsync = {self._fsync}", file=settings)
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", f"--log={self.folder / 'log'}")

    def stop(self):
        """As in a crash: nobody is told, and the next start replays the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self, like="template1"):
        """The URL of an empty database, or of a copy of the one that has the URL `like`."""
        import psycopg

        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://planfold@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [binaries() / program, f"--pgdata={self.folder / 'data'}", *arguments]
        done = subprocess.run(
            command, user=self._user, cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            log = self.folder / "log"
            said = log.read_text()[-2000:] if log.exists() else ""
            raise RuntimeError(f"{program} failed: {done.stderr}{said}")


@pytest.fixture(scope="session")
def postgres():
    if reason := obstacle():
        pytest.skip(reason)
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def migrated_postgres_url(postgres):
    from planfold.store import Store

    store = Store(url := postgres.new_database())
    store.tickets.prepare(None)
    store.close()
    return url


@pytest.fixture
def postgres_url(postgres, migrated_postgres_url):
    return postgres.new_database(like=migrated_postgres_url)


@pytest.fixture(params=["sqlite", "postgres"])
def db_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'runs.db'}"
    return request.getfixturevalue("postgres_url")
