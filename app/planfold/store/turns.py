"""Threads, as the turns that their runs leave. Another owner's is as if it were not there."""

import json
from typing import Any, NamedTuple

from pydantic import ValidationError
from sqlalchemy import ColumnElement, Connection, Update, func, select, update

from planfold.store.database import Database
from planfold.store.tables import entries, runs, turns
from planfold_graphs.contract.events import parse_event
from planfold_graphs.errors import ConflictError, StoreError
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.history import (
    FIRST_TURNS,
    LAST_TURNS,
    NO_HISTORY,
    Facts,
    History,
    Turn,
    Words,
)


class Listed(NamedTuple):
    thread_id: str
    run_count: int
    last_run_id: str


class Turns:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def history(self, owner: str | None, thread_id: str | None) -> History:
        """What the thread's ended runs have left."""
        if thread_id is None:
            return NO_HISTORY
        ended = select(turns.c.run_id, turns.c.facts).where(_of(owner, thread_id))
        ended = ended.where(turns.c.facts.is_not(None)).order_by(turns.c.number)

        def work(connection: Connection) -> History:
            rows = connection.execute(ended).all()
            shown = [row.run_id for row in (*rows[:FIRST_TURNS], *rows[-LAST_TURNS:])]
            query = select(turns.c.run_id, turns.c.words).where(turns.c.run_id.in_(shown))
            words = {
                id_: Words.model_validate_json(text) for id_, text in connection.execute(query)
            }
            found = [Turn(id_, Facts.model_validate_json(f), words.get(id_)) for id_, f in rows]
            return History(found, self._output)

        try:
            return await self._db.read(work)
        except ValidationError as error:
            why = error.errors()[0]["msg"]
            raise StoreError(
                f"A stored turn of the thread {thread_id} is damaged: {why}."
            ) from None

    async def has(self, run_id: str) -> bool:
        query = select(turns.c.number).where(turns.c.run_id == run_id)
        return await self._db.read(lambda connection: connection.scalar(query)) is not None

    async def last_agent(self, owner: str | None, thread_id: str) -> str | None:
        query = select(runs.c.summary).join(turns).where(_of(owner, thread_id))
        latest = query.order_by(turns.c.number.desc()).limit(1)
        summary = await self._db.read(lambda connection: connection.scalar(latest))
        return json.loads(summary)["agent"] if summary else None

    async def run_ids(self, owner: str | None, thread_id: str) -> list[str]:
        query = select(turns.c.run_id).where(_of(owner, thread_id)).order_by(turns.c.number)
        return await self._db.read(lambda connection: list(connection.scalars(query)))

    async def page(self, owner: str | None, limit: int, before: str | None) -> list[Listed]:
        last = func.max(turns.c.run_id)
        query = select(turns.c.thread_id, func.count(), last).where(turns.c.owner == (owner or ""))
        query = query.group_by(turns.c.thread_id).order_by(last.desc()).limit(limit)
        query = query.having(last < before) if before else query
        return await self._db.read(lambda c: [Listed(*row) for row in c.execute(query)])

    async def _output(self, run_id: str, path: str) -> Any:
        query = select(entries.c.event, entries.c.data).order_by(entries.c.seq.desc()).limit(1)
        query = query.where(entries.c.run_id == run_id, entries.c.key == keys.step_end(path))
        if (row := await self._db.read(lambda c: c.execute(query).first())) is None:
            raise LookupError(path)
        return Entry(parse_event(json.loads(row.event)), None, json.loads(row.data or "{}")).whole


def next_turn(connection: Connection, owner: str | None, thread_id: str) -> dict[str, Any]:
    """The row for a new run. Raises `ConflictError` while the thread's last run is open."""
    query = select(turns.c.run_id, turns.c.number, turns.c.facts.is_(None).label("is_open"))
    latest = query.where(_of(owner, thread_id)).order_by(turns.c.number.desc()).limit(1)
    if (last := connection.execute(latest).first()) and last.is_open:
        message = f"The thread's run {last.run_id} is still open. Wait for it, decide or cancel it."
        raise ConflictError(message, code="thread_busy")
    return {"owner": owner or "", "thread_id": thread_id, "number": last.number + 1 if last else 1}


def closing(turn: Turn) -> Update:
    """For the transaction that stores the run's end."""
    assert turn.words is not None
    facts = turn.facts.model_dump_json(exclude_defaults=True)
    this = update(turns).where(turns.c.run_id == turn.run_id)
    return this.values(facts=facts, words=turn.words.model_dump_json())


def _of(owner: str | None, thread_id: str) -> ColumnElement[bool]:
    return (turns.c.owner == (owner or "")) & (turns.c.thread_id == thread_id)
