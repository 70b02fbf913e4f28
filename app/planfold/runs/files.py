"""Taking uploads, giving them to runs, and handing out artifacts."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple
from unicodedata import category, normalize

from planfold.store import Store
from planfold.text import opened_to_upload
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.limits import FILES_A_RUN, MB
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.reports import Upload, UploadPage
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import NotFoundError, RequestError, TooLargeError

_ID = re.compile(r"file_[0-9a-f]{24}")
_LONGEST_NAME = 255
_MOST_UNPACKED_RATIO = 4
# They would show the rest of a name backwards.
_OVERRIDES = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


class Download(NamedTuple):
    name: str
    media_type: str
    size: int
    # Reading them blocks.
    parts: Iterator[bytes]


class Files:
    def __init__(self, store: Store, most_bytes: int) -> None:
        self._store, self._files, self.most_bytes = store, store.files, most_bytes

    async def add(
        self, owner: str | None, name: str, content: IO[bytes], *, is_transient: bool = False
    ) -> Upload:
        """Raises `RequestError`."""
        name = _checked_name(name)

        def work() -> Upload:
            if content.seek(0, os.SEEK_END) > self.most_bytes:
                raise TooLargeError.of_upload(name, self.most_bytes)
            if _unpacked_size(content, most := self.most_bytes * _MOST_UNPACKED_RATIO) > most:
                raise TooLargeError(f"{name} unpacks to over {most / MB:,g} MB. Split it.")
            return self._files.add(owner, name, content, is_transient)

        return await in_thread(work)

    async def add_path(self, path: Path, *, is_transient: bool = False) -> Upload:
        with opened_to_upload(path) as content:
            return await self.add(None, path.name, content, is_transient=is_transient)

    @asynccontextmanager
    async def uploading(self, fields: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
        """A request's fields with an id for each path. Only a run keeps such an upload."""
        given, added = fields.get("files"), dict[Any, str]()
        given = [given] if isinstance(given, os.PathLike) else given
        if not isinstance(given, list | tuple):
            yield fields
            return
        try:
            for path in dict.fromkeys(one for one in given if isinstance(one, os.PathLike)):
                added[path] = (await self.add_path(Path(path), is_transient=True)).id
            ids = [added[one] if isinstance(one, os.PathLike) else one for one in given]
            yield {**fields, "files": ids}
        finally:
            if added:
                unused = await in_thread(lambda: self._files.unused([*added.values()]))
                await self._store.erase_files(unused)

    async def page(
        self, owner: str | None, limit: int, cursor: str | None, among: Collection[str] | None
    ) -> UploadPage:
        if cursor and not _ID.fullmatch(cursor):
            raise RequestError("`cursor` must be the `next` of an earlier page.")
        ids = None if among is None else [*filter(_ID.fullmatch, among)]
        found = await in_thread(lambda: self._files.page(owner, limit + 1, cursor, ids))
        return UploadPage(files=found[:limit], next=found[limit - 1].id if found[limit:] else None)

    async def find(self, owner: str | None, ids: Sequence[str]) -> list[Upload]:
        """Raises `NotFoundError`."""
        for other in (id_ for id_ in ids if not _ID.fullmatch(id_)):
            fix = "Upload the file and give its id or, in Python, give a Path."
            raise NotFoundError(f"{shrink(other, 100)!r} is not the id of an upload. {fix}")
        found = await in_thread(lambda: self._files.named(owner, ids))
        for gone in (id_ for id_ in ids if id_ not in found):
            raise NotFoundError(f"There is no file {gone}. It may have been deleted or expired.")
        return [found[id_] for id_ in dict.fromkeys(ids)]

    async def upload(self, owner: str | None, id_: str) -> Download:
        [found] = await self.find(owner, [id_])
        parts = self._files.parts(id_, found.bytes)
        return Download(found.name, "application/octet-stream", found.bytes, parts)

    async def delete(self, owner: str | None, id_: str) -> None:
        await self.find(owner, [id_])
        await self._store.erase_files([id_])

    async def attached(self, request: RunRequest, owner: str | None) -> RunRequest:
        """The request with its thread's files too. A new file replaces one of its name."""
        own: dict[str, Upload] = {}
        for upload in await self.find(owner, request.files) if request.files else ():
            if own.setdefault(upload.name.lower(), upload) is not upload:
                raise RequestError(f"Two of the `files` are named {upload.name}. Rename one.")
        if thread_id := request.thread_id:
            earlier = await in_thread(lambda: self._files.of_thread(owner, thread_id))
            own = {upload.name.lower(): upload for upload in earlier} | own
        if len(own) > FILES_A_RUN:
            raise RequestError(f"A thread can have {FILES_A_RUN} files. Delete some of its own.")
        ids = [upload.id for upload in own.values()]
        return request.model_copy(update={"files": ids}) if ids else request

    async def artifact(self, run_id: str, name: str) -> Download:
        """Takes it that the caller may see the run."""
        made = await in_thread(lambda: self._files.artifacts_of(run_id))
        if (found := made.get(name)) is None:
            hint = suggest(name, made) or " Its `artifacts` lists them."
            raise NotFoundError(f"The run has no artifact {shrink(name, 100)}.{hint}")
        parts = self._files.parts(found["id"], found["bytes"])
        return Download(name, found["media_type"], found["bytes"], parts)

    async def artifact_bytes(self, run_id: str, name: str) -> bytes:
        found = await self.artifact(run_id, name)
        return await in_thread(lambda: b"".join(found.parts))


def _checked_name(name: str) -> str:
    """As one line of text. It is never used as a path, so it may hold anything else."""
    breaks = ("Cc", "Cs", "Zl", "Zp")
    line = "".join(" " if category(c) in breaks or c in _OVERRIDES else c for c in name)
    if not 0 < len(line := normalize("NFC", line).strip()) <= _LONGEST_NAME:
        raise RequestError(f"A file needs a name of 1 to {_LONGEST_NAME} characters.")
    return line


def _unpacked_size(content: IO[bytes], most: int) -> int:
    """0 for what is not packed, or is damaged, which whoever reads it is told."""
    content.seek(0)
    is_gzipped = content.read(2) == b"\x1f\x8b"
    content.seek(0)
    with suppress(OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.error):
        if is_gzipped:
            with gzip.GzipFile(fileobj=content, mode="rb") as stream:
                size = 0
                while size <= most and (piece := stream.read(MB)):
                    size += len(piece)
                return size
        with zipfile.ZipFile(content) as archive:
            return sum(part.file_size for part in archive.infolist())
    return 0
