"""The events that webhooks have yet to take. Each row is written with its event."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, delete, func, null, select, tuple_, update

from planfold.store.database import Database
from planfold.store.records import Frame
from planfold.store.tables import deliveries, entries, runs
from planfold.webhook import Webhook

RETRY_SECONDS = 86400
_WAITS = deliveries.c.due_at.is_not(None)


class Delivery(NamedTuple):
    webhook: str
    run_id: str
    seq: int
    failures: int
    body: str


class Backlog(NamedTuple):
    """How a webhook's deliveries stand."""

    pending: int = 0
    failing: int = 0
    abandoned: int = 0


class Deliveries:
    def __init__(self, database: Database, webhooks: Sequence[Webhook]) -> None:
        self._db, self.webhooks = database, webhooks
        add = deliveries.insert().values(failures=0, due_at=database.now)
        # RETURNING makes it one statement, as with the entries beside it.
        self.add = add.returning(deliveries.c.seq) if database.is_postgres else add

    def owed_for(self, run_id: str, owner: str, frames: list[Frame]) -> list[dict[str, Any]]:
        """The rows to `add` with these events."""
        return [
            {"webhook": webhook.key, "run_id": run_id, "seq": frame.seq}
            for webhook in self.webhooks
            if webhook.owner in (None, owner)
            for frame in frames
            if frame.type in webhook.events
        ]

    def none_owed(self) -> ColumnElement[bool]:
        """Of a row of `runs`: that no delivery of its events is still to be tried."""
        keys = deliveries.c.webhook.in_([webhook.key for webhook in self.webhooks])
        return ~select(deliveries).where(deliveries.c.run_id == runs.c.id, keys, _WAITS).exists()

    async def claim(self, webhook: Webhook, most: int, seconds: float) -> list[Delivery]:
        """Those that are due, which no other process will then try for `seconds`."""
        key = (deliveries.c.run_id, deliveries.c.seq)
        # As a subquery the clock is read once, so that Postgres can use the index.
        is_due = deliveries.c.due_at <= select(self._db.now).scalar_subquery()
        event = (entries.c.run_id == key[0]) & (entries.c.seq == key[1])
        due = select(deliveries.c.webhook, *key, deliveries.c.failures)
        due = due.where(deliveries.c.webhook == webhook.key, is_due)
        due = due.order_by(deliveries.c.due_at).limit(most)
        whole = due.add_columns(entries.c.event).join(entries, event)

        def work(connection: Connection) -> list[Delivery]:
            rows = connection.execute(whole.with_for_update(skip_locked=True, of=deliveries))
            taken = [Delivery(*row) for row in rows]
            these = tuple_(*key).in_([(one.run_id, one.seq) for one in taken])
            held = update(deliveries).where(deliveries.c.webhook == webhook.key, these)
            connection.execute(held.values(due_at=self._db.now + seconds))
            return taken

        # Read first, so that an idle service writes nothing.
        is_any_due = await self._db.read(lambda connection: connection.execute(due).first())
        return await self._db.write(work) if is_any_due else []

    async def hold(self, delivery: Delivery, seconds: float) -> None:
        held = update(deliveries).where(*_this(delivery))
        await self._execute(held.values(due_at=self._db.now + seconds))

    async def delivered(self, delivery: Delivery) -> None:
        await self._execute(delete(deliveries).filter_by(**_key(delivery)))

    async def failed(self, delivery: Delivery, error: str, pause: float) -> None:
        """Try again after `pause`, unless it has been failing for a day."""
        since = func.coalesce(deliveries.c.failing_since, self._db.now)
        due_at = case((since + RETRY_SECONDS < self._db.now, null()), else_=self._db.now + pause)
        changes = {"failures": delivery.failures + 1, "failing_since": since, "error": error}
        await self._execute(
            update(deliveries).where(*_this(delivery)).values(due_at=due_at, **changes)
        )

    async def backlogs(self) -> dict[str, Backlog]:
        """By the key of each webhook that has any, in the settings or not."""
        has_failed = deliveries.c.failures > 0
        states = (_WAITS & ~has_failed, _WAITS & has_failed, ~_WAITS)
        query = select(deliveries.c.webhook, *(func.count(case((one, 1))) for one in states))
        rows = await self._db.read(lambda c: c.execute(query.group_by(deliveries.c.webhook)).all())
        return {key: Backlog(*counts) for key, *counts in rows}

    async def last_error(self, webhook: Webhook) -> str | None:
        query = select(deliveries.c.error).filter_by(webhook=webhook.key)
        query = query.where(deliveries.c.failures > 0).order_by(deliveries.c.failing_since.desc())
        error: str | None = await self._db.read(lambda c: c.scalar(query.limit(1)))
        return error

    async def _execute(self, statement: Any) -> None:
        await self._db.write(lambda connection: connection.execute(statement).rowcount)


def _key(delivery: Delivery) -> dict[str, Any]:
    return {"webhook": delivery.webhook, "run_id": delivery.run_id, "seq": delivery.seq}


def _this(delivery: Delivery) -> list[ColumnElement[bool]]:
    """Its row, unless another process has since recorded a try of its own."""
    same = {**_key(delivery), "failures": delivery.failures}
    return [deliveries.c[name] == value for name, value in same.items()]
