"""A run's uploads, read as a folder is, and together with one."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

from planfold.tools.files.folder import File, Folder, fold
from planfold.tools.files.search import Hit, Index
from planfold.tools.files.sources import Sources
from planfold.tools.files.tables.catalog import Catalog
from planfold.tools.files.tables.copies import Copies
from planfold_graphs.tools.file_store import FileStore, LocalCopy


class _Listed(Folder):
    """Files that lie anywhere, and whose names are no paths, before those of `rest`."""

    def __init__(self, own: list[File], encoding: str | None, rest: Folder | None = None) -> None:
        self._own, self._rest, self.encoding = {fold(f.name): f for f in own}, rest, encoding

    def files(self) -> list[File]:
        others = self._rest.files() if self._rest else []
        return [*self._own.values(), *(f for f in others if fold(f.name) not in self._own)]

    def find(self, name: str) -> File:
        if found := self._own.get(fold(name)) or self._own.get(fold(name).removeprefix("./")):
            return found
        if self._rest:
            return self._rest.find(name)
        raise self.no_such_file(name)


def with_uploads(
    base: Sources | None, store: FileStore, ids: Sequence[str], encoding: str | None
) -> Sources:
    """An upload takes the place of the folder's file of its name."""
    own = [_as_file(copy, encoding) for copy in store.copies(ids)]
    names = {fold(file.name) for file in own}

    def search(query: str, limit: int, notes: list[str]) -> list[Hit]:
        hits = Index(_Listed(own, encoding), store.cache_of(ids)).search(query, limit, notes)
        others = base.search(query, limit, notes) if base else []
        # The scores of two indexes cannot be compared, so they take turns.
        pairs = zip_longest(hits, (hit for hit in others if fold(hit["source"]) not in names))
        return [*filter(None, chain.from_iterable(pairs))][:limit]

    tables = [Copies(_Listed([file], encoding), Path(file.location).parent) for file in own]
    catalog = Catalog([*tables, *(base.catalog.folders if base else ())])
    return Sources(_Listed(own, encoding, base.folder if base else None), search, catalog)


def _as_file(copy: LocalCopy, encoding: str | None) -> File:
    return File(copy.name, str(copy.path), copy.bytes, copy.id, encoding)
