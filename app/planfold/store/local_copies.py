"""This machine's copies of uploads, for readers that need a path."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from planfold_graphs.basics.values import digest
from planfold_graphs.contract.reports import Upload
from planfold_graphs.tools.file_store import LocalCopy

# In each folder: the ids of the uploads whose content it holds.
_SOURCES = "sources"
_EXTENSION = re.compile(r"\.[a-z0-9]{1,10}(\.gz)?\Z")


class LocalCopies:
    def __init__(self, folder: Path | None) -> None:
        """Without a `folder`, they last until this is closed."""
        self._folder = folder

    def of(self, upload: Upload, parts: Iterable[bytes]) -> LocalCopy:
        from filelock import FileLock

        # Some readers go by the extension. Nothing else of the name reaches the disk.
        extension = _EXTENSION.search(upload.name.lower())
        path = self._place(upload.id) / f"upload{extension[0] if extension else ''}"
        if not path.exists():
            self._make(path.parent, [upload.id])
            with FileLock(path.with_name("lock")):
                if not path.exists():
                    with (draft := path.with_name("draft")).open("wb") as stream:
                        stream.writelines(parts)
                    draft.replace(path)
        return LocalCopy(upload.id, upload.name, upload.bytes, path)

    def shared_by(self, ids: Sequence[str]) -> Path:
        if not (place := self._place(digest(sorted(ids)))).exists():
            self._make(place, ids)
        return place

    def ids(self) -> set[str]:
        return {id_ for _, sources in self._places() for id_ in sources}

    def drop(self, ids: set[str]) -> None:
        for place, sources in self._places():
            if not ids.isdisjoint(sources):
                shutil.rmtree(place, ignore_errors=True)

    def close(self) -> None:
        if "_scratch" in vars(self):
            self._scratch.cleanup()

    @cached_property
    def _scratch(self) -> "TemporaryDirectory[str]":
        return TemporaryDirectory(prefix="planfold-", ignore_cleanup_errors=True)

    def _place(self, name: str) -> Path:
        return (self._folder or Path(self._scratch.name)) / name

    def _make(self, place: Path, sources: Sequence[str]) -> None:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        (place / _SOURCES).write_text(" ".join(sources))

    def _places(self) -> Iterator[tuple[Path, list[str]]]:
        for listing in list(self._place("").glob(f"*/{_SOURCES}")):
            try:
                yield listing.parent, listing.read_text().split()
            except FileNotFoundError:  # another process has just dropped it
                continue
