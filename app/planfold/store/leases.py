"""Who may work on a run. Every write to a journal checks the writer's claim."""

import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass

from pydantic_core import to_json
from sqlalchemy import Connection, bindparam, case, delete, func, insert, select, tuple_, update

from planfold.store.database import Database, Outage
from planfold.store.deliveries import Deliveries
from planfold.store.records import Frame, summary_json
from planfold.store.tables import entries, runs, secrets
from planfold.store.turns import closing
from planfold_graphs.contract.fields import ENDED
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import StoreError
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.history import Turn

LEASE_SECONDS = 8.0
_SUSPECT_CRASHES = 2
_PROGRESS = ("step.completed", "step.failed", "tool.returned", "model.called", "input.required")

# RETURNING makes it one statement. Postgres would not time out a worker frozen amid several.
_ADD_ENTRIES = {True: insert(entries).returning(entries.c.seq), False: insert(entries)}
_ADVANCE = update(runs).where(
    runs.c.id == bindparam("run"),
    runs.c.epoch == bindparam("claimed"),
    runs.c.last_seq == bindparam("before"),
)

_NEWS = select(runs.c.id, runs.c.epoch, runs.c.decision_count).where(
    runs.c.id.in_(bindparam("ids"))
)
_ERASE_SECRETS = delete(secrets).where(secrets.c.run_id == bindparam("run"))

OnOutage = Callable[[Outage], Awaitable[None]]


class LostRun(StoreError):
    """The run was taken over, cancelled or deleted by another process."""


@dataclass(kw_only=True)
class Lease:
    run_id: str
    epoch: int
    # Empty where the service has no keys.
    owner: str = ""
    # Workers lost since the run last got something done.
    crashes: int
    # How many of the run's decisions its worker has read.
    decisions_seen: int = 0

    @property
    def is_suspect(self) -> bool:
        """Runs that keep losing their worker go one at a time, so that only the culprit fails."""
        return self.crashes >= _SUSPECT_CRASHES


def share_of(slots: int) -> int:
    """How many of a worker's slots one owner may fill."""
    return max(1, slots * 3 // 4)


class Leases:
    def __init__(self, database: Database, seconds: float, deliveries: Deliveries) -> None:
        self._db, self.seconds, self._deliveries = database, seconds, deliveries
        is_abandoned = (runs.c.status == "running") & (runs.c.lease_until < database.now)
        if database.started is not None:
            # Nobody could renew a lease while the server was away.
            is_abandoned &= database.started + seconds < database.now
        self._is_free = (runs.c.status == "queued") | is_abandoned
        crashes = runs.c.crashes + case((runs.c.status == "running", 1), else_=0)
        columns = (runs.c.id.label("run_id"), runs.c.owner, runs.c.epoch, crashes.label("crashes"))
        self.due_query = select(*columns).where(runs.c.is_served, self._is_free)
        turn = func.row_number().over(partition_by=runs.c.owner, order_by=runs.c.id)
        self._in_turn = self.due_query.order_by(turn, runs.c.id).limit(bindparam("most"))
        take = (
            update(runs)
            .where(runs.c.id == bindparam("run"))
            .values(status="running", epoch=runs.c.epoch + 1, lease_until=database.now + seconds)
            .returning(runs.c.owner, runs.c.epoch, runs.c.crashes)
        )
        self._claim = take.where(self._is_free).values(crashes=crashes)
        self._seize = take.where(runs.c.status.not_in(ENDED))

    async def due(self, most: int) -> list[Lease]:
        """Served runs that need a worker, each with its last lease. Owners take turns."""
        rows = await self._db.read(lambda c: c.execute(self._in_turn, {"most": most}).all())
        return [Lease(**row._asdict()) for row in rows]

    async def claim(self, run_id: str, *, by_force: bool = False) -> Lease | None:
        """Take a run that needs a worker or, `by_force`, any that has not ended."""
        query, run = self._seize if by_force else self._claim, {"run": run_id}
        row = await self._db.write(lambda c: c.execute(query, run).first(), is_prompt=by_force)
        return None if row is None else Lease(run_id=run_id, **row._asdict())

    def renew(self, leases: Collection[Lease]) -> "Future[int]":
        held = tuple_(runs.c.id, runs.c.epoch).in_([(h.run_id, h.epoch) for h in leases])
        query = update(runs).where(runs.c.status == "running", held)
        renewal = query.values(lease_until=self._db.now + self.seconds)
        return self._db.write_soon(lambda connection: connection.execute(renewal).rowcount)

    async def release(self, lease: Lease) -> None:
        """Put an unfinished run back in the queue."""
        held = (runs.c.id == lease.run_id, runs.c.epoch == lease.epoch, runs.c.status == "running")
        query = update(runs).where(*held).values(status="queued")
        await self._db.write(lambda connection: connection.execute(query).rowcount)

    async def news(self, run_ids: Collection[str]) -> dict[str, tuple[int, int]]:
        """For each of these runs that exists, its epoch and how many decisions it has."""
        rows = await self._db.read(
            lambda c: c.execute(_NEWS, {"ids": run_ids}).all(), is_urgent=True
        )
        return {run_id: (epoch, decisions) for run_id, epoch, decisions in rows}

    async def append(
        self,
        lease: Lease,
        batch: list[Entry],
        run: Run,
        on_outage: OnOutage | None = None,
        turn: Turn | None = None,
    ) -> tuple[list[Frame], int, str]:
        """Store entries, and give them as frames, with their size and the run's status.

        Raises `LostRun`. Given `on_outage`, it tries again for as long as the database is away or
        full. A run that ends leaves its `turn`, and loses its secrets.
        """
        frames = [Frame(e.event.seq, e.event.type, e.event.model_dump_json()) for e in batch]
        data = [to_json(entry.data).decode() if entry.data else None for entry in batch]
        size = sum(len(frame.json) for frame in frames) + sum(map(len, filter(None, data)))
        rows = [
            {"run_id": run.id, "seq": seq, "type": kind, "event": event, "key": e.key, "data": text}
            for (seq, kind, event), e, text in zip(frames, batch, data, strict=True)
        ]
        owed = self._deliveries.owed_for(run.id, lease.owner, frames)
        if any(frame.type in _PROGRESS for frame in frames):
            lease.crashes = 0
        status, seen = run.status, lease.decisions_seen
        changes = {
            "run": run.id,
            "claimed": lease.epoch,
            "before": frames[0].seq - 1,
            "last_seq": frames[-1].seq,
            "status": status,
            "summary": summary_json(run),
            "crashes": lease.crashes,
            "finished_at": time.time() if run.has_ended else None,
        }

        def work(connection: Connection) -> str:
            if not connection.execute(_ADVANCE, changes).rowcount:
                # A commit can succeed although the connection is lost before it says so.
                done = {"id": run.id, "epoch": lease.epoch, "last_seq": frames[-1].seq}
                if stored := connection.scalar(select(runs.c.status).filter_by(**done)):
                    return str(stored)
                raise LostRun(f"The run {run.id} has passed to another process.")
            connection.execute(_ADD_ENTRIES[self._db.is_postgres], rows)
            if owed:
                connection.execute(self._deliveries.add, owed)
            if status in ENDED:
                connection.execute(_ERASE_SECRETS, {"run": run.id})
            if turn:
                connection.execute(closing(turn))
            if status == "waiting":
                # A decision that came as the run was being put away must not be slept on.
                unread = update(runs).where(runs.c.id == run.id, runs.c.decision_count > seen)
                if connection.execute(unread.values(status="queued")).rowcount:
                    return "queued"
            return status

        while True:
            try:
                return frames, size, await self._db.write(work)
            except Outage as outage:
                if on_outage is None:
                    raise
                await on_outage(outage)
