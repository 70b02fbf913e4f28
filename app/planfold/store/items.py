"""LangGraph's store, on the same database, connections and migrations as the runs."""

import json
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from sqlalchemy import ColumnElement, Connection, delete, select, true

from planfold.store.database import Database
from planfold.store.tables import items

Namespace = tuple[str, ...]


class Items(BaseStore):
    """It has no semantic index and no expiry, and a search's `filter` compares for equality."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._db.write_soon(partial(self._apply, list(ops))).result()

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        listed = list(ops)
        run = self._db.write if any(isinstance(op, PutOp) for op in listed) else self._db.read
        return await run(partial(self._apply, listed))

    def _apply(self, ops: list[Op], connection: Connection) -> list[Result]:
        return [self._one(op, connection) for op in ops]

    def _one(self, op: Op, connection: Connection) -> Result:
        if isinstance(op, SearchOp):
            return _search(op, connection)
        if isinstance(op, ListNamespacesOp):
            return _namespaces(op, connection)
        this = (items.c.namespace == _text(op.namespace), items.c.key == op.key)
        if isinstance(op, GetOp):
            row = connection.execute(select(items).where(*this)).first()
            return Item(**_fields(row)) if row else None
        if op.value is None:
            connection.execute(delete(items).where(*this))
            return None
        item = {"namespace": _text(op.namespace), "key": op.key, "value": json.dumps(op.value)}
        times = dict.fromkeys(["created_at", "updated_at"], time.time())
        connection.execute(self._db.upsert(items, item | times, "value", "updated_at"))
        return None


def _search(op: SearchOp, connection: Connection) -> list[SearchItem]:
    query = select(items).where(_under(op.namespace_prefix)).order_by(items.c.updated_at.desc())
    found = (SearchItem(**_fields(row)) for row in connection.execute(query))
    wanted = (op.filter or {}).items()
    return [item for item in found if wanted <= item.value.items()][op.offset :][: op.limit]


def _namespaces(op: ListNamespacesOp, connection: Connection) -> list[Namespace]:
    conditions = op.match_conditions or ()
    plain = [c.path for c in conditions if c.match_type == "prefix" and "*" not in c.path]
    query = select(items.c.namespace).where(*map(_under, plain)).distinct()
    found = map(_labels, connection.scalars(query))
    cut = {one[: op.max_depth] for one in found if all(_meets(one, c) for c in conditions)}
    return sorted(cut)[op.offset :][: op.limit]


def _meets(namespace: Namespace, condition: MatchCondition) -> bool:
    if (spare := len(namespace) - len(condition.path)) < 0:
        return False
    labels = namespace[spare:] if condition.match_type == "suffix" else namespace
    return all(want in ("*", label) for want, label in zip(condition.path, labels, strict=False))


def _under(prefix: Namespace) -> ColumnElement[bool]:
    if not prefix:
        return true()
    # "/" is the character after ".".
    return (items.c.namespace >= _text(prefix)) & (items.c.namespace < f"{_text(prefix)[:-1]}/")


def _text(namespace: Namespace) -> str:
    return "".join(f"{label}." for label in namespace)


def _labels(text: str) -> Namespace:
    return tuple(text.split(".")[:-1])


def _fields(row: Any) -> dict[str, Any]:
    return {
        "namespace": _labels(row.namespace),
        "key": row.key,
        "value": json.loads(row.value),
        "created_at": datetime.fromtimestamp(row.created_at, UTC),
        "updated_at": datetime.fromtimestamp(row.updated_at, UTC),
    }
