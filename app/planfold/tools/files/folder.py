"""Which files the tools may see: those inside the folder that are not hidden."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from typing_extensions import TypedDict

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import ToolError

MAX_LISTED = 10_000
# Settings may hold keys, and "~$" marks the lock file of a document that Office has open.
_HIDDEN_NAMES = {"planfold.toml", "mcp.json", "__macosx", "__pycache__", "node_modules"}
_HIDDEN_PREFIXES = (".", "~$")


class Listing(TypedDict):
    path: str
    bytes: int


class File(NamedTuple):
    name: str  # relative to the folder, with forward slashes
    location: str
    size: int
    stamp: str  # changes whenever the content does

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def suffix(self) -> str:
        _, dot, extension = self.name.rpartition("/")[2].rpartition(".")
        return dot + extension.lower() if dot else ""


class Folder:
    def __init__(self, root: Path, cache: Path) -> None:
        self.root = root.resolve()
        self._cache = str(cache.resolve())

    def files(self) -> list[File]:
        return sorted(self._walk(str(self.root), ""), key=attrgetter("name"))

    def listing(self, pattern: str) -> list[Listing]:
        wanted = fold(pattern).removeprefix("./").replace("**/", "*").strip("/")
        globs = ["*"] if wanted in ("", ".") else [wanted, f"{wanted}/*", f"*/{wanted}"]
        found = [f for f in self.files() if any(fnmatchcase(fold(f.name), g) for g in globs)]
        if len(found) > MAX_LISTED:
            raise ToolError(f"{len(found)} files match. Narrow the pattern, or use search_files.")
        return [{"path": file.name, "bytes": file.size} for file in found]

    def find(self, name: str) -> File:
        """The file that `name` means. Only a file that `files` lists can be found."""
        relative = confine(self.root, name).relative_to(self.root).as_posix()
        files = {file.name: file for file in self.files()}
        if file := files.get(name) or files.get(relative):
            return file
        alike = [file for known, file in files.items() if fold(known) == fold(relative)]
        if len(alike) == 1:
            return alike[0]
        if os.path.isdir(self.root / relative):  # noqa: PTH112 (Path raises on a long name)
            raise ToolError(f"{name!r} is a folder. list_files shows what it holds.")
        hint = suggest(relative, files) or " list_files shows the files."
        raise ToolError(f"There is no file {name!r}.{hint}")

    def _walk(self, directory: str, prefix: str) -> Iterator[File]:
        # A folder that cannot be opened, or a file that has just gone, does not stop the others.
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):
            entries = list(os.scandir(directory))
        for entry in entries:
            if _is_hidden(entry.name) or entry.path == self._cache:
                continue
            name = prefix + _printable(entry.name)
            try:
                if entry.is_symlink() or (os.name == "nt" and entry.is_dir()):  # or a junction
                    confine(self.root, entry.path)
                if entry.is_dir(follow_symlinks=False):
                    yield from self._walk(entry.path, f"{name}/")
                elif entry.is_file():
                    status = entry.stat()
                    yield File(name, entry.path, status.st_size, stamp(status))
            except (OSError, ToolError):
                continue


def confine(root: Path, name: str) -> Path:
    """Where `name` leads, links followed. Raises `ToolError` if that is outside or hidden."""
    try:
        path = (root / name.replace("\\", "/")).resolve()
    except (OSError, RuntimeError, ValueError):
        raise ToolError(f"{name!r} is not a usable path.") from None
    if not path.is_relative_to(root):
        raise ToolError(f"{name!r} is outside the folder. Give a path relative to it.")
    if any(_is_hidden(part) for part in path.relative_to(root).parts):
        raise ToolError(f"{name!r} is hidden, and hidden files are not offered.")
    return path


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def fold(name: str) -> str:
    """A name without the differences that people cannot see or do not mean."""
    return unicodedata.normalize("NFC", name).lower()


def _is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN_PREFIXES) or name.lower() in _HIDDEN_NAMES


def _printable(name: str) -> str:
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
