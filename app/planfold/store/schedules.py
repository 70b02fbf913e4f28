"""Each owner's schedules. A due time belongs to the worker that moves `next_at` past it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from planfold.store.database import Database
from planfold.store.records import START_LOCK
from planfold.store.tables import runs, schedules
from planfold_graphs.contract.fields import ENDED
from planfold_graphs.errors import ConflictError, Error, RequestError

MOST_SCHEDULES = 1000
_ALL = select(schedules, runs.c.status.label("last_status")).outerjoin_from(schedules, runs)


class Overtaken(ConflictError):
    """Another worker has dealt with the due time, or the schedule has changed."""


class StoredSchedule(NamedTuple):
    owner: str
    name: str
    cron: str
    timezone: str
    request: str
    next_at: float
    skipped: int
    last_run_id: str | None
    error: str | None
    last_status: str | None

    @property
    def has_open_run(self) -> bool:
        return self.last_status not in (None, *ENDED)


class ScheduleRecords:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def put(
        self, owner: str | None, name: str, given: dict[str, str], after: Callable[[float], int]
    ) -> None:
        """`given` is the cron, the timezone and the request. `after` gives the next due time."""
        owned = select(func.count()).where(schedules.c.owner == (owner or ""))

        def work(connection: Connection) -> None:
            old = connection.execute(select(schedules).where(_this(owner, name)).with_for_update())
            row = old.first()
            if row is None and connection.execute(owned).scalar_one() >= MOST_SCHEDULES:
                message = f"You have {MOST_SCHEDULES} schedules, which is the most. Delete one."
                raise RequestError(message, code="too_many_schedules")
            changes: dict[str, Any] = {**given, "error": None}
            next_at = after(connection.execute(select(self._db.now)).scalar_one())
            # To save it again, as each deployment may, must not lose a time that is due.
            is_moved = not row or (row.cron, row.timezone) != (given["cron"], given["timezone"])
            new = {"owner": owner or "", "name": name, "next_at": next_at, "skipped": 0, **changes}
            connection.execute(self._db.upsert(schedules, new, *changes, *["next_at"] * is_moved))

        await self._db.write(work, is_prompt=True)

    async def get(self, owner: str | None, name: str) -> StoredSchedule | None:
        return next(iter(await self._found(_ALL.where(_this(owner, name)))), None)

    async def all(self, owner: str | None) -> list[StoredSchedule]:
        found = await self._found(_ALL.where(schedules.c.owner == (owner or "")))
        return sorted(found, key=lambda one: one.name)

    async def failing(self) -> list[tuple[str, str, Error]]:
        """The owner, name and error of each whose last due time started no run."""
        query = select(schedules.c.owner, schedules.c.name, schedules.c.error)
        query = query.where(schedules.c.error.is_not(None))
        rows = await self._db.read(lambda connection: connection.execute(query).all())
        return [(owner, name, Error.model_validate_json(error)) for owner, name, error in rows]

    async def delete(self, owner: str | None, name: str) -> bool:
        """Whether it was there."""
        query = delete(schedules).where(_this(owner, name))
        return bool(await self._db.write(lambda c: c.execute(query).rowcount, is_prompt=True))

    async def due(self, most: int | None) -> tuple[list[StoredSchedule], float]:
        """Those that are due, with the owners taking turns, and the database's time."""
        turn = func.row_number().over(partition_by=schedules.c.owner, order_by=schedules.c.next_at)

        def work(connection: Connection) -> tuple[list[StoredSchedule], float]:
            now = connection.execute(select(self._db.now)).scalar_one()
            query = _ALL.where(schedules.c.next_at <= now).order_by(turn).limit(most)
            return [StoredSchedule(*row) for row in connection.execute(query)], now

        return await self._db.read(work)

    def claim(self, seen: StoredSchedule, next_at: int) -> Callable[[Connection, str], None]:
        """Takes the due time for a run, in the transaction that makes that run."""
        return lambda connection, run_id: _move_on(
            connection, seen, next_at=next_at, last_run_id=run_id, error=None
        )

    async def pass_over(self, seen: StoredSchedule, next_at: int, error: Error | None) -> None:
        """Start no run: for this error or, with none, since the last run is open."""
        why = {"error": error.model_dump_json()} if error else {"skipped": seen.skipped + 1}

        def work(connection: Connection) -> None:
            if self._db.is_postgres:  # or two workers' batches could each hold what the other needs
                connection.execute(START_LOCK)
            _move_on(connection, seen, next_at=next_at, **why)

        await self._db.write(work)

    async def _found(self, query: Any) -> list[StoredSchedule]:
        return await self._db.read(lambda c: [StoredSchedule(*row) for row in c.execute(query)])


def _move_on(connection: Connection, seen: StoredSchedule, **changes: Any) -> None:
    names = ("owner", "name", "cron", "timezone", "request", "next_at")
    unchanged = update(schedules).filter_by(**{name: getattr(seen, name) for name in names})
    if not connection.execute(unchanged.values(changes)).rowcount:
        raise Overtaken(f"The schedule {seen.name} has moved on.")


def _this(owner: str | None, name: str) -> ColumnElement[bool]:
    return (schedules.c.owner == (owner or "")) & (schedules.c.name == name)
