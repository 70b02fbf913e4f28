"""Creating, reading and deleting runs, and the decisions that people send them."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, delete, func, insert, select, update

from planfold.store.database import Database
from planfold.store.tables import decisions, entries, requests, runs, secrets, turns
from planfold.store.turns import next_turn
from planfold_graphs.basics.values import shrink, to_json
from planfold_graphs.contract.events import parse_event
from planfold_graphs.contract.fields import ENDED
from planfold_graphs.contract.request import Decision, RunRequest
from planfold_graphs.contract.run import Run, RunSummary
from planfold_graphs.errors import BusyError, ConflictError, NotFoundError, RequestError
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.fold import Fold

_FRAMES_A_PAGE = 500
_LISTED_GOAL = 2000
_START_LOCK = 0x72756E73


class Frame(NamedTuple):
    """An event as it is stored and sent."""

    seq: int
    type: str
    json: str


class Idempotency(NamedTuple):
    key: str
    request_digest: str


@dataclass(frozen=True, kw_only=True)
class Stored:
    """All that the store holds of one run."""

    id: str
    owner: str | None
    status: str
    request: RunRequest
    summary: RunSummary
    entries: list[Entry]
    decisions: list[Decision]
    sealed_secrets: str | None

    def blank(self) -> Run:
        """The run before its first entry."""
        return Run.of(self.request, id=self.id, created_at=self.summary.created_at)

    def folded(self) -> Run:
        fold = Fold(run := self.blank())
        for entry in self.entries:
            fold.apply(entry)
        # The row is ahead of the journal between a decision and its worker.
        run.status = self.status  # type: ignore[assignment]
        decided = {decision.request_id for decision in self.decisions}
        # Sending a call back withdraws the other requests of its plan.
        sent_back = {d.request_id for d in self.decisions if d.decision == "revise"}
        is_void = any(asked.request_id in sent_back for asked in run.waiting_for)
        run.waiting_for = [r for r in run.waiting_for if not (is_void or r.request_id in decided)]
        return run


def summary_json(run: RunSummary) -> str:
    """What a list of runs shows. It is rewritten at each step, so it is kept small."""
    summary = run.model_dump(mode="json", include=RunSummary.model_fields.keys() - {"metadata"})
    return json.dumps({**summary, "goal": shrink(run.goal, _LISTED_GOAL)})


def no_such_run(run_id: str) -> NotFoundError:
    return NotFoundError(f"There is no run {shrink(run_id, 100)}.")


class Records:
    """Where a method takes an `owner`, another owner's run is as if it were not there."""

    def __init__(self, database: Database) -> None:
        self._db = database

    async def create(
        self,
        run: Run,
        request: RunRequest,
        owner: str | None,
        *,
        is_served: bool,
        idempotency: Idempotency | None = None,
        most_active: int | None = None,
        sealed_secrets: str | None = None,
    ) -> str:
        """The id of the run: the new one's, or that of the one that has this idempotency key."""
        row = {
            "id": run.id,
            "owner": owner or "",
            "status": "queued",
            "strategy": run.strategy,
            "goal": _searchable(run.goal or "")[:_LISTED_GOAL],
            "summary": summary_json(run),
            "is_served": is_served,
            "idempotency_key": idempotency and idempotency.key,
            "request_digest": idempotency and idempotency.request_digest,
            **dict.fromkeys(["last_seq", "decision_count", "epoch", "crashes"], 0),
        }
        asked = {"run_id": run.id, "request": request.model_dump_json()}

        def work(connection: Connection) -> str:
            if self._db.is_postgres:
                # Starts take turns, so that two processes cannot both pass the checks. A lock for
                # each owner would deadlock, since a transaction holds many starts.
                connection.execute(select(func.pg_advisory_xact_lock(_START_LOCK)))
                if connection.scalar(select(runs.c.id).where(runs.c.id == run.id)):
                    return run.id
            if idempotency and (earlier := _with_key(connection, owner, idempotency)):
                return earlier
            if most_active is not None:
                _check_room(connection, owner, most_active)
            turn = run.thread_id and next_turn(connection, owner, run.thread_id)
            connection.execute(insert(runs), row)
            connection.execute(insert(requests), asked)
            if turn:
                connection.execute(insert(turns), {"run_id": run.id, **turn})
            if sealed_secrets:
                connection.execute(insert(secrets), {"run_id": run.id, "sealed": sealed_secrets})
            return run.id

        return await self._db.write(work)

    async def with_key(self, owner: str | None, idempotency: Idempotency) -> str | None:
        return await self._db.read(lambda connection: _with_key(connection, owner, idempotency))

    async def started_with(self, owner: str | None, key: str) -> str | None:
        """As `with_key`, whatever the request was."""
        mine = select(runs.c.id).where(runs.c.owner == (owner or ""), runs.c.idempotency_key == key)
        found: str | None = await self._db.read(lambda connection: connection.scalar(mine))
        return found

    async def owner_of(self, run_id: str) -> str | None:
        query = select(runs.c.owner).where(runs.c.id == run_id)
        if (owner := await self._db.read(lambda connection: connection.scalar(query))) is None:
            raise no_such_run(run_id)
        return owner or None

    async def request_of(self, run_id: str) -> RunRequest:
        query = select(requests.c.request).where(requests.c.run_id == run_id)
        if (text := await self._db.read(lambda connection: connection.scalar(query))) is None:
            raise no_such_run(run_id)
        return RunRequest.model_validate(json.loads(text))

    async def load(self, run_id: str) -> Stored:
        return await self._db.read(lambda connection: _load(connection, run_id))

    async def get(self, run_id: str) -> Run:
        return await self._db.read(lambda connection: _load(connection, run_id).folded())

    async def page(
        self,
        owner: str | None,
        *,
        limit: int,
        before: str | None = None,
        status: str | None = None,
        strategy: str | None = None,
        search: str | None = None,
        of_everyone: bool = False,
        among: Collection[str] | None = None,
    ) -> list[RunSummary]:
        """The newest runs first."""
        query = select(runs.c.status, runs.c.last_seq, runs.c.summary, requests.c.request)
        query = query.join(requests)
        query = query if of_everyone else query.where(runs.c.owner == (owner or ""))
        for column, wanted in ((runs.c.status, status), (runs.c.strategy, strategy)):
            query = query.where(column == _searchable(wanted)) if wanted else query
        if among is not None:
            query = query.where(runs.c.id.in_(among))
        if before:
            query = query.where(runs.c.id < _searchable(before))
        if search:
            query = query.where(runs.c.goal.contains(_searchable(search), autoescape=True))

        def summary(row: Any) -> RunSummary:
            known = {"status": row.status, "last_seq": row.last_seq}
            known["metadata"] = json.loads(row.request)["metadata"]
            return RunSummary.model_validate(json.loads(row.summary) | known)

        newest = query.order_by(runs.c.id.desc()).limit(limit)
        return await self._db.read(lambda connection: [*map(summary, connection.execute(newest))])

    async def frames(self, run_id: str, after: int) -> list[Frame]:
        query = (
            select(entries.c.seq, entries.c.type, entries.c.event)
            .where(entries.c.run_id == run_id, entries.c.seq > after)
            .order_by(entries.c.seq)
            .limit(_FRAMES_A_PAGE)
        )

        def work(connection: Connection) -> list[Frame]:
            found = [Frame(*row) for row in connection.execute(query)]
            if found and found[-1].type == "run.finished":
                found[-1] = _with_writes(found[-1], connection, run_id)
            return found

        return await self._db.read(work)

    async def positions(self, run_ids: Collection[str]) -> dict[str, tuple[int, str]]:
        """For each of these runs that exists, its last event's `seq` and its status."""
        query = select(runs.c.id, runs.c.last_seq, runs.c.status).where(runs.c.id.in_(run_ids))
        return await self._db.read(lambda c: {i: (seq, s) for i, seq, s in c.execute(query)})

    async def decide(self, run_id: str, decision: Decision, *, is_served: bool) -> bool:
        """Store a decision, and say whether the run now needs a worker."""
        this = runs.c.id == run_id
        same = (decisions.c.run_id == run_id, decisions.c.request_id == decision.request_id)
        row = {"run_id": run_id, "request_id": decision.request_id}

        def work(connection: Connection) -> bool:
            status = connection.scalar(select(runs.c.status).where(this).with_for_update())
            if status is None:
                raise no_such_run(run_id)
            if status in ENDED or connection.scalar(select(decisions.c.run_id).where(*same)):
                raise ConflictError(f"The request {decision.request_id} is already settled.")
            connection.execute(insert(decisions), {**row, "decision": decision.model_dump_json()})
            woken = {"status": "queued", "is_served": is_served} if status == "waiting" else {}
            counted = update(runs).where(this).values(decision_count=runs.c.decision_count + 1)
            connection.execute(counted.values(woken) if woken else counted)
            return bool(woken)

        return await self._db.write(work)

    async def decisions(self, run_id: str) -> list[Decision]:
        return await self._db.read(lambda connection: _decisions(connection, run_id))

    async def delete(self, *run_ids: str) -> None:
        query = delete(runs).where(runs.c.id.in_(run_ids))
        await self._db.write(lambda connection: connection.execute(query).rowcount)

    async def ended_before(self, seconds_ago: float, most: int) -> list[str]:
        old = select(runs.c.id).where(runs.c.finished_at < self._db.now - seconds_ago).limit(most)
        return await self._db.read(lambda connection: list(connection.scalars(old)))

    async def open_ids(self) -> list[str]:
        """Every owner's runs that have not ended."""
        query = select(runs.c.id).where(runs.c.status.not_in(ENDED)).order_by(runs.c.id)
        return await self._db.read(lambda connection: list(connection.scalars(query)))

    async def counts(self) -> dict[str, int]:
        """How many runs there are in each status that is no ending."""
        statuses = ("queued", "running", "waiting")
        sums = (func.count(case((runs.c.status == status, 1))) for status in statuses)
        query = select(*sums).where(runs.c.status.in_(statuses))
        row = await self._db.read(
            lambda connection: connection.execute(query).one(), is_urgent=True
        )
        return dict(zip(statuses, row, strict=True))


def _with_writes(finished: Frame, connection: Connection, run_id: str) -> Frame:
    """The first release stored `run.finished` without `writes`."""
    if "writes" in (event := json.loads(finished.json)):
        return finished
    writes = _load(connection, run_id).folded().writes
    event["writes"] = [write.for_event().model_dump(mode="json") for write in writes]
    return finished._replace(json=to_json(event))


def _searchable(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode().casefold()


def _with_key(connection: Connection, owner: str | None, idempotency: Idempotency) -> str | None:
    query = select(runs.c.id, runs.c.request_digest).where(
        runs.c.owner == (owner or ""), runs.c.idempotency_key == idempotency.key
    )
    if (row := connection.execute(query).first()) is None:
        return None
    if row.request_digest != idempotency.request_digest:
        message = "This Idempotency-Key was used with another request. Take a new key."
        raise RequestError(message, code="idempotency_key_reused")
    return str(row.id)


def _check_room(connection: Connection, owner: str | None, most: int) -> None:
    active = select(func.count()).where(
        runs.c.status.in_(("queued", "running")), runs.c.owner == (owner or ""), runs.c.is_served
    )
    if connection.execute(active).scalar_one() >= most:
        raise BusyError(f"You have {most} runs queued or running. Try again when one has ended.")


def _load(connection: Connection, run_id: str) -> Stored:
    tables = runs.join(requests).outerjoin(secrets)
    query = select(runs, requests.c.request, secrets.c.sealed).select_from(tables)
    query = query.where(runs.c.id == run_id)
    if (row := connection.execute(query).first()) is None:
        raise no_such_run(run_id)
    journal = connection.execute(
        select(entries.c.event, entries.c.key, entries.c.data)
        .where(entries.c.run_id == run_id, entries.c.seq <= row.last_seq)
        .order_by(entries.c.seq)
    ).all()
    decided = _decisions(connection, run_id) if row.decision_count else []
    connection.rollback()  # reading a long journal must not keep a transaction open
    return Stored(
        id=run_id,
        owner=row.owner or None,
        status=row.status,
        request=RunRequest.model_validate(json.loads(row.request)),
        summary=RunSummary.model_validate_json(row.summary),
        entries=[
            Entry(parse_event(json.loads(event)), key, json.loads(data) if data else {})
            for event, key, data in journal
        ],
        decisions=decided,
        sealed_secrets=row.sealed,
    )


def _decisions(connection: Connection, run_id: str) -> list[Decision]:
    query = select(decisions.c.decision).where(decisions.c.run_id == run_id)
    return [Decision.model_validate_json(text) for text in connection.scalars(query)]
