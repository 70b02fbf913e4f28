"""Creating, reading and deleting runs, and the decisions that people send them."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from heapq import nlargest
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    case,
    delete,
    func,
    insert,
    literal,
    select,
    update,
)

from planfold.store.database import Database
from planfold.store.tables import (
    decisions,
    entries,
    files,
    requests,
    run_files,
    runs,
    secrets,
    turns,
)
from planfold.store.turns import next_turn
from planfold_graphs.basics.blocking import SMALL_BYTES, in_thread_if, in_thread_if_large
from planfold_graphs.basics.values import shrink, size_up_to, to_json
from planfold_graphs.contract.events import parse_event
from planfold_graphs.contract.fields import ENDED
from planfold_graphs.contract.request import Decision, RunRequest
from planfold_graphs.contract.run import Run, RunSummary
from planfold_graphs.errors import BusyError, ConflictError, NotFoundError, RequestError
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.fold import Fold
from planfold_graphs.runtime.journal import Journal

_FRAMES_A_PAGE = 200
# What a reader that has stopped reading can hold.
PAGE_BYTES = 128_000
_LISTED_METADATA = 2000
_LISTED_GOAL = 2000
_LISTED = set(RunSummary.model_fields)
START_LOCK = select(func.pg_advisory_xact_lock(0x72756E73))

# Is given a new run's id in its transaction, and may refuse it with a `PlanfoldError`.
Claim = Callable[[Connection, str], None]


_POSITION = select(runs.c.last_seq, runs.c.status, runs.c.decision_count).where(
    runs.c.id == bindparam("run")
)
_POSITIONS = select(runs.c.id, runs.c.last_seq, runs.c.status).where(
    runs.c.id.in_(bindparam("ids"))
)
_OWNER = select(runs.c.owner).where(runs.c.id == bindparam("run"))
_ACTIVE = select(func.count()).where(
    runs.c.status.in_(("queued", "running")), runs.c.owner == bindparam("who"), runs.c.is_served
)
_WITH_KEY = select(runs.c.id, runs.c.request_digest).where(
    runs.c.owner == bindparam("who"), runs.c.idempotency_key == bindparam("key")
)
_ADD_RUN, _ADD_REQUEST = insert(runs), insert(requests)
_RUN = (
    select(runs, requests.c.request, secrets.c.sealed)
    .select_from(runs.join(requests).outerjoin(secrets))
    .where(runs.c.id == bindparam("run"))
)
_LATER = (entries.c.run_id == bindparam("run"), entries.c.seq > bindparam("after"))
_JOURNAL = (
    select(entries.c.event, entries.c.key, entries.c.data)
    .where(*_LATER, entries.c.seq <= bindparam("last"))
    .order_by(entries.c.seq)
)
_FRAMES = (
    select(entries.c.seq, entries.c.type, entries.c.event)
    .where(*_LATER)
    .order_by(entries.c.seq)
    .limit(_FRAMES_A_PAGE)
)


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
    # Of the request and the entries, as they are stored.
    size: int
    decisions: list[Decision]
    sealed_secrets: str | None

    def blank(self) -> Run:
        """The run before its first entry."""
        return Run.of(self.request, id=self.id, created_at=self.summary.created_at)

    def journal(self) -> Journal:
        journal = Journal(self.blank(), entries=self.entries)
        journal.stored_bytes = self.size
        return journal

    def folded(self) -> Run:
        fold = Fold(self.blank())
        for entry in self.entries:
            fold.apply(entry)
        return as_it_stands(fold.run, self.status, self.decisions)


class Position(NamedTuple):
    """What a run's row says. All else of the run changes only when this does."""

    last_seq: int
    status: str
    decision_count: int


def as_it_stands(run: Run, status: str, decided: list[Decision]) -> Run:
    """The row is ahead of the journal between a decision and its worker."""
    settled = {decision.request_id for decision in decided}
    # Sending a call back withdraws the other requests of its plan.
    sent_back = {d.request_id for d in decided if d.decision == "revise"}
    is_void = any(asked.request_id in sent_back for asked in run.waiting_for)
    waiting_for = [r for r in run.waiting_for if not (is_void or r.request_id in settled)]
    return run.model_copy(update={"status": status, "waiting_for": waiting_for})


def first_page(frames: Iterable[Frame]) -> list[Frame]:
    page, size = [], 0
    for frame in frames:
        page.append(frame)
        if (size := size + len(frame.json)) >= PAGE_BYTES:
            break
    return page


def summary_json(run: RunSummary) -> str:
    """What a list of runs shows. It is rewritten at each step, so it is kept small."""
    is_small = size_up_to(run.metadata, _LISTED_METADATA) <= _LISTED_METADATA
    summary = run.model_dump(mode="json", include=_LISTED if is_small else _LISTED - {"metadata"})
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
        claim: Claim | None = None,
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
                connection.execute(START_LOCK)
                if connection.scalar(select(runs.c.id).where(runs.c.id == run.id)):
                    return run.id
            if idempotency and (earlier := _with_key(connection, owner, idempotency)):
                return earlier
            if most_active is not None:
                _check_room(connection, owner, most_active)
            turn = run.thread_id and next_turn(connection, owner, run.thread_id)
            if claim:
                claim(connection, run.id)
            connection.execute(_ADD_RUN, row)
            connection.execute(_ADD_REQUEST, asked)
            if turn:
                connection.execute(insert(turns), {"run_id": run.id, **turn})
            if request.files:
                kept = select(literal(run.id), files.c.id).where(files.c.id.in_(request.files))
                connection.execute(insert(run_files).from_select(["run_id", "file_id"], kept))
            if sealed_secrets:
                connection.execute(insert(secrets), {"run_id": run.id, "sealed": sealed_secrets})
            return run.id

        return await self._db.write(work, is_prompt=True)

    async def with_key(self, owner: str | None, idempotency: Idempotency) -> str | None:
        return await self._db.read(lambda connection: _with_key(connection, owner, idempotency))

    async def started_with(self, owner: str | None, key: str) -> str | None:
        """As `with_key`, whatever the request was."""
        mine = select(runs.c.id).where(runs.c.owner == (owner or ""), runs.c.idempotency_key == key)
        found: str | None = await self._db.read(lambda connection: connection.scalar(mine))
        return found

    async def tagged(self, owner: str | None, tag: str, most: int) -> list[str]:
        """The newest runs whose idempotency key is this digest and another."""
        keys = runs.c.idempotency_key.between(tag + "0" * len(tag), tag + "f" * len(tag))
        mine = select(runs.c.id).where(runs.c.owner == (owner or ""), keys)
        # Sorted here, since SQLite would rather go through all of an owner's runs in order.
        return nlargest(most, await self._db.read(lambda c: c.scalars(mine).all()))

    async def owner_of(self, run_id: str) -> str | None:
        if (owner := await self._db.read(lambda c: c.scalar(_OWNER, {"run": run_id}))) is None:
            raise no_such_run(run_id)
        return owner or None

    async def request_of(self, run_id: str) -> RunRequest:
        query = select(requests.c.request).where(requests.c.run_id == run_id)
        if (text := await self._db.read(lambda connection: connection.scalar(query))) is None:
            raise no_such_run(run_id)
        return RunRequest.model_validate(json.loads(text))

    async def load(self, run_id: str) -> Stored:
        # Parsed apart from the few threads that read, which a long journal would hold for all.
        found = await self._db.read(lambda connection: _rows(connection, run_id))
        return await in_thread_if(found.size > SMALL_BYTES, found.parsed)

    async def get(self, run_id: str) -> Run:
        stored = await self.load(run_id)
        return await in_thread_if(stored.size > SMALL_BYTES, stored.folded)

    async def position(self, run_id: str) -> Position:
        row = await self._db.read(lambda c: c.execute(_POSITION, {"run": run_id}).first())
        if row is None:
            raise no_such_run(run_id)
        return Position(*row)

    async def entries(self, run_id: str, after: int, last: int) -> tuple[list[Entry], int]:
        """A stretch of a journal, and its stored size."""
        rows = await self._db.read(lambda connection: _journal(connection, run_id, after, last))
        return await in_thread_if_large(rows, lambda: (_parsed(rows), _size(rows)))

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
        query = select(runs.c.status, runs.c.last_seq, runs.c.summary)
        query = query if of_everyone else query.where(runs.c.owner == (owner or ""))
        for column, wanted in ((runs.c.status, status), (runs.c.strategy, strategy)):
            query = query.where(column == _searchable(wanted)) if wanted else query
        if among is not None:
            query = query.where(runs.c.id.in_(among))
        if before:
            query = query.where(runs.c.id < _searchable(before))
        if search:
            query = query.where(runs.c.goal.contains(_searchable(search), autoescape=True))

        def summary(row: Any, connection: Connection) -> RunSummary:
            known = json.loads(row.summary) | {"status": row.status, "last_seq": row.last_seq}
            if "metadata" not in known:
                asked = select(requests.c.request).where(requests.c.run_id == known["id"])
                known["metadata"] = json.loads(connection.scalar(asked) or "{}").get("metadata", {})
            return RunSummary.model_validate(known)

        newest = query.order_by(runs.c.id.desc()).limit(limit)
        return await self._db.read(lambda c: [summary(row, c) for row in c.execute(newest).all()])

    async def frames(self, run_id: str, after: int) -> list[Frame]:
        def work(connection: Connection) -> list[Frame]:
            with connection.execute(_FRAMES, {"run": run_id, "after": after}) as rows:
                found = first_page(Frame(*row) for row in rows)
            if found and found[-1].type == "run.finished":
                found[-1] = _with_writes(found[-1], connection, run_id)
            return found

        return await self._db.read(work)

    async def positions(self, run_ids: Collection[str]) -> dict[str, tuple[int, str]]:
        """For each of these runs that exists, its last event's `seq` and its status."""
        rows = await self._db.read(lambda c: c.execute(_POSITIONS, {"ids": run_ids}).all())
        return {run_id: (seq, status) for run_id, seq, status in rows}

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

        return await self._db.write(work, is_prompt=True)

    async def decisions(self, run_id: str, among: Collection[str]) -> tuple[list[Decision], int]:
        """The run's decisions on these requests, and how many it has in all."""
        rows = await self._db.read(lambda connection: _decisions(connection, run_id))
        return [Decision.model_validate_json(text) for id_, text in rows if id_ in among], len(rows)

    async def delete(self, *run_ids: str) -> None:
        query = delete(runs).where(runs.c.id.in_(run_ids))
        await self._db.write(lambda c: c.execute(query).rowcount, is_prompt=True)

    async def ended_before(
        self, seconds_ago: float, most: int, also: ColumnElement[bool]
    ) -> list[str]:
        old = select(runs.c.id).where(runs.c.finished_at < self._db.now - seconds_ago, also)
        return await self._db.read(lambda connection: list(connection.scalars(old.limit(most))))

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
    """The first release stored `run.finished` without `writes` and `artifacts`."""
    if "writes" in (event := json.loads(finished.json)):
        return finished
    event["artifacts"] = []
    writes = _rows(connection, run_id).parsed().folded().writes
    event["writes"] = [write.for_event().model_dump(mode="json") for write in writes]
    return finished._replace(json=to_json(event))


def _searchable(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode().casefold()


def _with_key(connection: Connection, owner: str | None, idempotency: Idempotency) -> str | None:
    row = connection.execute(_WITH_KEY, {"who": owner or "", "key": idempotency.key}).first()
    if row is None:
        return None
    if row.request_digest != idempotency.request_digest:
        message = "This Idempotency-Key was used with another request. Take a new key."
        raise RequestError(message, code="idempotency_key_reused")
    return str(row.id)


def _check_room(connection: Connection, owner: str | None, most: int) -> None:
    if connection.execute(_ACTIVE, {"who": owner or ""}).scalar_one() >= most:
        raise BusyError(f"You have {most} runs queued or running. Try again when one has ended.")


class _Rows(NamedTuple):
    run: Any
    journal: list[Any]
    decisions: list[Any]
    size: int

    def parsed(self) -> Stored:
        return Stored(
            id=self.run.id,
            owner=self.run.owner or None,
            status=self.run.status,
            request=RunRequest.model_validate(json.loads(self.run.request)),
            summary=RunSummary.model_validate_json(self.run.summary),
            entries=_parsed(self.journal),
            size=self.size,
            decisions=[Decision.model_validate_json(text) for _, text in self.decisions],
            sealed_secrets=self.run.sealed,
        )


def _rows(connection: Connection, run_id: str) -> _Rows:
    if (row := connection.execute(_RUN, {"run": run_id}).first()) is None:
        raise no_such_run(run_id)
    journal = _journal(connection, run_id, 0, row.last_seq)
    decided = _decisions(connection, run_id) if row.decision_count else []
    return _Rows(row, journal, decided, len(row.request) + _size(journal))


def _journal(connection: Connection, run_id: str, after: int, last: int) -> list[Any]:
    stretch = {"run": run_id, "after": after, "last": last}
    return [*map(tuple, connection.execute(_JOURNAL, stretch).all())] if last > after else []


def _parsed(journal: list[Any]) -> list[Entry]:
    return [
        Entry(parse_event(json.loads(event)), key, json.loads(data) if data else {})
        for event, key, data in journal
    ]


def _size(journal: list[Any]) -> int:
    return sum(len(event) + len(data or "") for event, _, data in journal)


def _decisions(connection: Connection, run_id: str) -> list[Any]:
    query = select(decisions.c.request_id, decisions.c.decision)
    return [*connection.execute(query.where(decisions.c.run_id == run_id))]
