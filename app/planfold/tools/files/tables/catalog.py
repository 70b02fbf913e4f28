"""The folder's tables: their names, their cached copies, and what the planner is told of them."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from planfold.tools.files.cache import locked
from planfold.tools.files.folder import File, Folder, fold, stamp
from planfold.tools.files.tables.table import FORMATS, Table, quote_if_needed
from planfold_graphs.basics.values import digest
from planfold_graphs.errors import ToolError

BRIEFING_CHARS = 8000
_TABLE_CHARS = 1500
_SAMPLE_CHARS = 300
# Bytes and not seconds bound the reading, so that a busy machine gives the same briefing.
_BRIEFING_BYTES = 100_000_000
_SMALL_FILE = 1_000_000
# Raise this when a file would be read differently, so that cached copies are not used.
_READER_VERSION = 4
_MANIFEST = TypeAdapter(list[Table])


@dataclass(frozen=True)
class NamedTable:
    """A table that can be named in a query, and may not have been read yet."""

    name: str
    file: File
    position: int = 0


class Catalog:
    def __init__(self, folder: Folder, cache: Path) -> None:
        self._folder = folder
        self.cache = cache / "tables"

    def entries(self) -> list[NamedTable]:
        """Every table. A file of one table has the first claim to a name."""
        files = self._files()
        single = [file for file in files if FORMATS[file.suffix] not in ("xlsx", "sqlite")]
        entries = list(_named([(file, 0, _names(file)) for file in single], set()))
        parts = [
            (file, position, _names(file, table.part))
            for file in files
            if FORMATS[file.suffix] in ("xlsx", "sqlite")
            for position, table in enumerate(self._tables(file))
        ]
        return entries + list(_named(parts, {fold(entry.name) for entry in entries}))

    def load(self, entry: NamedTable) -> tuple[Table, Path]:
        """The table, and the Parquet file that holds its rows."""
        table = self._tables(entry.file)[entry.position]
        return table, self._copy(entry.file) / table.parquet

    def briefing(self) -> str:
        entries = self.entries()
        shown, unshown = [], []
        room, allowance, is_full = BRIEFING_CHARS * 4 // 5, _BRIEFING_BYTES, False
        for entry in entries:
            is_slow = entry.file.size > _SMALL_FILE and not self._copy(entry.file).exists()
            if is_full or (is_slow and allowance <= 0):
                unshown.append(entry)
                continue
            allowance -= entry.file.size if is_slow else 0
            table = self.load(entry)[0]
            if is_full := len(line := _describe(entry.name, table)) >= room:
                unshown.append(entry)
            else:
                shown.append((line, table))
                room -= len(line) + 1
        # Values get only the room that the columns leave.
        share = min(_SAMPLE_CHARS, room // max(len(shown), 1))
        lines = ["Tables:", *(line + _values(table, share) for line, table in shown)]
        if unshown:
            names = list_names(unshown, BRIEFING_CHARS // 5 - 100)
            lines.append(f"Also, with columns that DESCRIBE name shows: {names}")
        return "\n".join(lines) if entries else "There are no tables."

    def _files(self) -> list[File]:
        return [file for file in self._folder.files() if file.suffix in FORMATS]

    def _copy(self, file: File) -> Path:
        # SQLite keeps its latest changes beside the database.
        log = Path(f"{file.location}-wal")
        try:
            pending = stamp(log.stat())
        except OSError:
            pending = ""
        return self.cache / digest(_READER_VERSION, file.name, file.stamp, pending)

    def _tables(self, file: File) -> list[Table]:
        copy = self._copy(file)
        if (tables := _cached(copy)) is not None:
            return tables
        from planfold.tools.files.tables.convert import convert

        # One file at a time, which also bounds the memory that reading takes.
        with locked(self.cache):
            if (tables := _cached(copy)) is not None:
                return tables
            self.cache.mkdir(exist_ok=True)
            self._prune()
            with TemporaryDirectory(dir=self.cache) as scratch:
                draft = Path(scratch, "copy")
                try:
                    tables = convert(file, draft, Path(scratch))
                except ToolError as error:  # not the content's fault, so it is not remembered
                    return [Table(problem=str(error))]
                (draft / "tables.json").write_bytes(_MANIFEST.dump_json(tables))
                shutil.rmtree(copy, ignore_errors=True)
                draft.rename(copy)
        return tables

    def _prune(self) -> None:
        """Drop the copies of files that have changed or gone, unless they were made just now."""
        current = {self._copy(file) for file in self._files()}
        for copy in set(self.cache.iterdir()) - current:
            if time.time() - copy.stat().st_mtime > 60:
                shutil.rmtree(copy, ignore_errors=True)


def list_names(entries: list[NamedTable], chars: int) -> str:
    names: list[str] = []
    for entry in entries:
        name = quote_if_needed(entry.name)
        if (chars := chars - len(name) - 2) < 0:
            return f"{', '.join(names)} and {len(entries) - len(names)} more (SHOW TABLES)"
        names.append(name)
    return ", ".join(names)


def _cached(copy: Path) -> list[Table] | None:
    try:
        tables = _MANIFEST.validate_json((copy / "tables.json").read_bytes())
    except (OSError, ValueError):
        return None
    return tables if all((copy / table.parquet).exists() for table in tables) else None


def _names(file: File, part: str = "") -> list[str]:
    """What a table could be called, shortest first."""
    path = PurePosixPath(file.name)
    names = [path.stem, re.sub(r"\W+", "_", str(path.with_suffix("")))]
    names += [re.sub(r"\W+", "_", file.name), file.name]
    if not part:
        return names
    names = [re.sub(r"\W+", "_", f"{name}_{part}") for name in names]
    return [part, *names] if FORMATS[file.suffix] == "sqlite" else names


def _named(tables: list[tuple[File, int, list[str]]], taken: set[str]) -> Iterator[NamedTable]:
    """A name that two tables could have goes to neither, lest a query read the wrong one."""
    claims = Counter(name for *_, names in tables for name in set(map(fold, names)))
    for file, position, names in tables:
        free = (name for name in names if claims[fold(name)] == 1 and fold(name) not in taken)
        yield NamedTable(
            next(free, f"{names[0]}_{digest(file.name, position)[:6]}"), file, position
        )


def _values(table: Table, chars: int) -> str:
    line = ""
    for sample in table.samples:
        longer = f"{line}; {sample}" if line else f"\n  Values (data): {sample}"
        line = longer if len(longer) <= chars else line
    return line


def _describe(name: str, table: Table) -> str:
    shown = quote_if_needed(name)
    if table.problem:
        return f"{shown} cannot be queried. {table.problem}"[:_TABLE_CHARS]
    columns = ", ".join(f"{quote_if_needed(name)} {kind}" for name, kind in table.columns.items())
    if len(columns) > _TABLE_CHARS:
        columns = f"{columns[:_TABLE_CHARS].rpartition(', ')[0]}, and more: DESCRIBE {shown}"
    notes = "".join(f"\n  {note}" for note in table.notes)[:_TABLE_CHARS]
    return f"{shown}({columns}) {table.rows} rows{notes}"
