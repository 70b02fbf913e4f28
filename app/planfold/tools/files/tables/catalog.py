"""The names of the tables in any number of folders."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from planfold.tools.files.folder import File, fold
from planfold.tools.files.tables.copies import Copies
from planfold.tools.files.tables.table import FORMATS, Table, quote_if_needed
from planfold_graphs.basics.values import digest

SMALL_FILE = 1_000_000
_GAP = re.compile(rb"\n[ \t\r\0,;|\"]*\n\s*\S|\A(?s:.){0,300}?[,;\t|]{2}")


@dataclass(frozen=True)
class NamedTable:
    """A table that can be named in a query, and may not have been read yet."""

    # What it could be called, the best first. Each that no other table has will do.
    claims: list[str]
    copies: Copies
    file: File
    position: int = 0
    name: str = ""

    @property
    def place(self) -> Path:
        return self.copies.place(self.file)

    def load(self) -> Table:
        return self.copies.tables(self.file)[self.position]


@dataclass(frozen=True)
class Catalog:
    folders: Sequence[Copies]

    def entries(self, wanted: Collection[str] = ()) -> list[NamedTable]:
        """Every table. A name that two could have goes to neither, lest a query read the wrong one.

        Only reading shows that a CSV file holds several tables. One is read for that if it is
        small and has an empty row or column, or if a `wanted` name may be one of its tables.
        """
        stems = {stem for name in map(fold, wanted) for stem in (name, name.rpartition("_")[0])}
        held: dict[str, Copies] = {}  # of two folders' files with one name, the first one's
        found = [
            NamedTable(claims, copies, file, position)
            for copies in self.folders
            for file in copies.files()
            if held.setdefault(fold(file.name), copies) is copies
            for position, claims in enumerate(_claims(file, _tables(copies, file, stems)))
        ]
        rivals = Counter(name for entry in found for name in set(map(fold, entry.claims)))
        entries = []
        for entry in found:
            free = [name for name in entry.claims if rivals[fold(name)] == 1]
            spare = f"{entry.claims[0]}_{digest(entry.file.location, entry.position)[:6]}"
            entries.append(replace(entry, name=free[0] if free else spare))
        return entries


def fitting(entries: list[NamedTable], name: str) -> list[NamedTable]:
    name = fold(name)
    return [entry for entry in entries if name in map(fold, (entry.name, *entry.claims))]


def list_names(entries: list[NamedTable], chars: int) -> str:
    names: list[str] = []
    for entry in entries:
        name = quote_if_needed(entry.name)
        if (chars := chars - len(name) - 2) < 0:
            return f"{', '.join(names)} and {len(entries) - len(names)} more (SHOW TABLES)"
        names.append(name)
    return ", ".join(names)


def _tables(copies: Copies, file: File, stems: set[str]) -> list[Table]:
    """As far as their names need them."""
    kind = FORMATS[file.suffix]
    if kind in ("workbook", "sqlite"):
        return copies.tables(file)
    if kind != "csv":
        return [Table()]
    is_wanted = any(fold(name) in stems or fold(_word(name)) in stems for name in _stems(file))
    return copies.tables(file) if is_wanted or _has_gap(file) else copies.known(file) or [Table()]


@lru_cache(maxsize=10_000)
def _has_gap(file: File) -> bool:
    try:
        start = file.path.read_bytes() if file.size <= SMALL_FILE else b""
    except OSError:  # whoever reads it is told why
        return False
    return bool(_GAP.search(start))


def _claims(file: File, tables: list[Table]) -> list[list[str]]:
    stems, is_database = _stems(file), FORMATS[file.suffix] == "sqlite"
    main = {table.part for table in tables} if is_database else _main_parts(tables)
    every = []
    for table in tables:
        names = [_word(f"{stem}_{table.part}") for stem in stems] if table.part else stems
        if table.part and is_database:
            names = [table.part, *names]
        elif table.part and main == {table.part}:
            names = [*stems, *names]
        numbered = [_word(f"{name}_{table.number}") for name in names] if table.number else []
        every.append([*numbered, *names])
    return every


def _main_parts(tables: list[Table]) -> set[str]:
    """The sheets that hold a table, as against a page of remarks."""

    def is_table(table: Table, widest_remarks: int) -> bool:
        is_text = set(table.columns.values()) == {"VARCHAR"} and not table.doubtful
        return not (is_text and (len(table.columns) <= widest_remarks or not table.rows))

    found = ({table.part for table in tables if is_table(table, width)} for width in (2, 1))
    return next(filter(None, found), {table.part for table in tables})


def _stems(file: File) -> list[str]:
    path = PurePosixPath(file.unpacked_name)
    return [path.stem, _word(str(path.with_suffix(""))), _word(file.name), file.name]


def _word(name: str) -> str:
    return re.sub(r"\W+", "_", name)
