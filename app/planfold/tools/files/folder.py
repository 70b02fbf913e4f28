"""Which files the tools may see: those inside the folder that are not hidden."""

import gzip
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from typing_extensions import TypedDict

from planfold.text import DecodedText
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import ToolError

MAX_LISTED = 10_000
# Settings may hold keys, and "~$" marks the lock file of a document that Office has open.
_HIDDEN_NAMES = {"planfold.toml", "mcp.json", "__macosx", "__pycache__", "node_modules"}
_HIDDEN_PREFIXES = (".", "~$")
_SECRET_NAME = re.compile(
    r"(.*[._-])?(secrets?|credentials?)([._-].*)?\.(ya?ml|json|toml|ini|cfg|conf|properties|xml)"
    r"|secrets?(\.txt)?|credentials(\.txt)?|tokens?\.json|kubeconfig|.*accesskeys\.csv"
    r"|id_(rsa|dsa|ecdsa|ed25519)|.*\.(env|pem|key|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)"
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^-]{0,200}?[\w+/]{40}")
_LARGEST_KEY_FILE = 20_000


class Listing(TypedDict):
    path: str
    bytes: int


class File(NamedTuple):
    name: str  # relative to the folder, with forward slashes
    location: str
    size: int
    stamp: str  # changes whenever the content does
    encoding: str | None = None  # of its text, if that is not Unicode

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def is_gzipped(self) -> bool:
        return self.name.lower().endswith(".gz")

    @property
    def unpacked_name(self) -> str:
        return self.name[:-3] if self.is_gzipped else self.name

    @property
    def suffix(self) -> str:
        _, dot, extension = self.unpacked_name.rpartition("/")[2].rpartition(".")
        return dot + extension.lower() if dot else ""

    def text(self, notes: list[str], most_unpacked: int) -> Iterator[str]:
        """Its text in pieces. A guess at the encoding is added to `notes`."""
        with gzip.open(self.path) if self.is_gzipped else self.path.open("rb") as stream:
            if self.is_gzipped and stream.seek(most_unpacked + 1) > most_unpacked:
                raise ToolError(f"it unpacks to over {most_unpacked // 1_000_000:,} MB. Split it.")
            stream.seek(0)
            yield from (source := DecodedText(stream, self.name, self.encoding))
        notes += source.notes


class Folder:
    def __init__(self, root: Path, cache: Path, encoding: str | None = None) -> None:
        self.root = root.resolve()
        self._cache, self.encoding = str(cache.resolve()), encoding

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
        raise self.no_such_file(name)

    def no_such_file(self, name: str) -> ToolError:
        hint = suggest(name, [file.name for file in self.files()]) or " list_files shows the files."
        return ToolError(f"There is no file {name!r}.{hint}")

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
                    file = File(name, entry.path, status.st_size, stamp(status), self.encoding)
                    if not _holds_private_key(file):
                        yield file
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


@lru_cache(maxsize=100_000)
def _is_hidden(name: str) -> bool:
    name = name.lower()
    is_secret = bool(_SECRET_NAME.fullmatch(name))
    return is_secret or name.startswith(_HIDDEN_PREFIXES) or name in _HIDDEN_NAMES


@lru_cache(maxsize=100_000)
def _holds_private_key(file: File) -> bool:
    try:
        return file.size <= _LARGEST_KEY_FILE and bool(_PRIVATE_KEY.search(file.path.read_bytes()))
    except OSError:  # whoever reads it is told why
        return False


def _printable(name: str) -> str:
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
