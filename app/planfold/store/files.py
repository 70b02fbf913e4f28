"""Uploads and artifacts. They lie in the database in parts, so that every worker has them."""

import hashlib
import json
import time
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

from sqlalchemy import ColumnElement, Executable, Row, Select, delete, exists, select, update

from planfold.store.database import Database
from planfold.store.local_copies import LocalCopies
from planfold.store.tables import entries, file_parts, files, recipes, run_files, schedules, turns
from planfold_graphs.basics.values import digest
from planfold_graphs.contract.reports import Upload
from planfold_graphs.errors import StoreError, ToolError
from planfold_graphs.tools.file_store import LocalCopy

_PART_BYTES = 1_000_000
# Few at a time, since the runs at work share the writer.
_PARTS_DELETED_AT_ONCE = 20
# How long an upload that is transient or unfinished may wait for its first run.
_GRACE_SECONDS = 86_400
_IS_UPLOAD = files.c.made_by.is_(None)
_UPLOADS = select(files.c.id, files.c.name, files.c.bytes).where(
    _IS_UPLOAD, files.c.bytes.is_not(None)
)
_IS_UNUSED = (
    ~exists().where(run_files.c.file_id == files.c.id),
    ~exists().where(recipes.c.owner == files.c.owner, recipes.c.recipe.contains(files.c.id)),
    ~exists().where(schedules.c.owner == files.c.owner, schedules.c.request.contains(files.c.id)),
)


class Files:
    """Its methods block. Where one takes an `owner`, another's file is as if it were not there."""

    def __init__(self, database: Database, cache: Path | None) -> None:
        self._db, self._copies = database, LocalCopies(cache)

    def add(self, owner: str | None, name: str, content: IO[bytes], is_transient: bool) -> Upload:
        id_ = f"file_{time.time_ns() // 1000:014x}{token_hex(5)}"
        row = {"id": id_, "owner": owner or "", "name": name, "is_transient": is_transient}
        return Upload(id=id_, name=name, bytes=self._store(row, content))

    def keep(self, owner: str | None, run_id: str, name: str, content: IO[bytes]) -> str:
        content.seek(0)
        checksum = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
        row = {"owner": owner or "", "name": name, "made_by": run_id, "is_transient": False}
        id_ = f"artifact_{digest(run_id, name, checksum)}"
        self._store({"id": id_, **row}, content)
        return id_

    def page(
        self, owner: str | None, limit: int, before: str | None, among: Collection[str] | None
    ) -> list[Upload]:
        """The newest uploads first."""
        query = _UPLOADS.where(_of(owner)).order_by(files.c.id.desc()).limit(limit)
        query = query.where(files.c.id < before) if before else query
        return self._uploads(query if among is None else query.where(files.c.id.in_(among)))

    def named(self, owner: str | None, ids: Collection[str]) -> dict[str, Upload]:
        return {upload.id: upload for upload in self.page(owner, len(ids), None, ids)}

    def of_thread(self, owner: str | None, thread_id: str) -> list[Upload]:
        """Those that its last run had."""
        own = select(turns.c.run_id).filter_by(owner=owner or "", thread_id=thread_id)
        last = own.order_by(turns.c.number.desc()).limit(1).scalar_subquery()
        query = _UPLOADS.join(run_files).where(run_files.c.run_id == last)
        return self._uploads(query.order_by(files.c.id))

    def parts(self, id_: str, size: int) -> Iterator[bytes]:
        for number in range(-(-size // _PART_BYTES)):
            query = select(file_parts.c.data).filter_by(file_id=id_, number=number)
            if not (found := self._read(query)):
                raise StoreError(f"The file {id_} was deleted while it was being read.")
            yield found[0].data

    def copies(self, ids: Sequence[str]) -> list[LocalCopy]:
        found = {upload.id: upload for upload in self._uploads(_UPLOADS.where(files.c.id.in_(ids)))}
        for gone in (id_ for id_ in ids if id_ not in found):
            raise ToolError(
                f"The upload {gone} has been deleted, so the run's files are not whole."
            )
        return [self._copies.of(found[id_], self.parts(id_, found[id_].bytes)) for id_ in ids]

    def cache_of(self, ids: Sequence[str]) -> Path:
        return self._copies.shared_by(ids)

    def has_made(self, run_id: str, name: str) -> bool:
        return bool(self._read(select(files.c.id).filter_by(made_by=run_id, name=name).limit(1)))

    def artifact(self, owner: str | None, id_: str) -> Iterator[bytes]:
        query = select(files.c.bytes).where(_of(owner), files.c.id == id_, ~_IS_UPLOAD)
        if not (id_.isprintable() and (found := self._read(query))):
            raise ToolError("There is no such artifact. Give the whole result of export or chart.")
        return self.parts(id_, found[0].bytes)

    def artifacts_of(self, run_id: str) -> dict[str, dict[str, Any]]:
        """By name: the event that last told of each, with its `id`."""
        query = select(entries.c.event, entries.c.data).order_by(entries.c.seq)
        rows = self._read(query.filter_by(run_id=run_id, type="artifact.made"))
        made = (json.loads(row.event) | json.loads(row.data) for row in rows)
        return {one["name"]: one for one in made}

    def transient_in(self, run_ids: Collection[str]) -> list[str]:
        query = select(files.c.id).join(run_files).distinct()
        return self._ids(query.where(files.c.is_transient, run_files.c.run_id.in_(run_ids)))

    def unused(self, ids: Collection[str]) -> list[str]:
        """Those that no stored run, recipe or schedule names."""
        return self._ids(select(files.c.id).where(files.c.id.in_(ids), *_IS_UNUSED))

    def expired(self, seconds: float | None) -> list[str]:
        age = self._db.now - files.c.created_at
        is_old = (files.c.is_transient | files.c.bytes.is_(None)) & (age > _GRACE_SECONDS)
        is_old = (
            is_old if seconds is None else is_old | (files.c.bytes.is_not(None) & (age > seconds))
        )
        return self._ids(select(files.c.id).where(_IS_UPLOAD, is_old, *_IS_UNUSED))

    def delete(self, id_: str) -> None:
        this, its = files.c.id == id_, file_parts.c.file_id == id_
        # From here on it counts as unfinished, and expires if this is cut short.
        self._write(update(files).where(this).values(bytes=None))
        self._write(delete(run_files).where(run_files.c.file_id == id_))
        for below in count(_PARTS_DELETED_AT_ONCE, _PARTS_DELETED_AT_ONCE):
            some = delete(file_parts).where(its, file_parts.c.number < below)
            if self._write(some) < _PARTS_DELETED_AT_ONCE:
                break
        self._write(delete(files).where(this))
        self._copies.drop({id_})

    def drop_stale_copies(self) -> None:
        """Those of uploads that another process has deleted."""
        if held := self._copies.ids():
            self._copies.drop(held - set(self._ids(_UPLOADS.with_only_columns(files.c.id))))

    def close(self) -> None:
        self._copies.close()

    def _store(self, row: dict[str, Any], content: IO[bytes]) -> int:
        self._write(self._db.upsert(files, {**row, "created_at": self._db.now}, "name"))
        content.seek(0)
        for number, data in enumerate(iter(partial(content.read, _PART_BYTES), b"")):
            part = {"file_id": row["id"], "number": number, "data": data}
            self._write(self._db.upsert(file_parts, part, "data"))
        self._write(update(files).filter_by(id=row["id"]).values(bytes=content.tell()))
        return content.tell()

    def _uploads(self, query: Select[*tuple[Any, ...]]) -> list[Upload]:
        return [Upload(**row._asdict()) for row in self._read(query)]

    def _ids(self, query: Select[Any]) -> list[str]:
        return [row.id for row in self._read(query)]

    def _read(self, query: Executable) -> Sequence[Row[Any]]:
        return self._db.read_soon(lambda connection: connection.execute(query).all()).result()

    def _write(self, statement: Executable) -> int:
        return self._db.write_soon(lambda c: c.execute(statement).rowcount).result()


def _of(owner: str | None) -> ColumnElement[bool]:
    return files.c.owner == (owner or "")
