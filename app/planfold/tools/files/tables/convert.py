"""Reading a data file of any supported kind into Parquet files."""

import csv
import json
import re
import shutil
import sqlite3
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from planfold.tools.files.failures import reading
from planfold.tools.files.folder import File
from planfold.tools.files.tables.columns import Column, Typist, cleaned
from planfold.tools.files.tables.layout import Layout, Row
from planfold.tools.files.tables.samples import samples
from planfold.tools.files.tables.sheets import csv_rows, separator, sheet_rows
from planfold.tools.files.tables.table import FORMATS, Table, connect, literal, quote
from planfold.tools.files.tables.totals import set_totals_aside
from planfold_graphs.errors import ToolError


def convert(file: File, target: Path, scratch: Path) -> list[Table]:
    """Write the tables of `file` into `target`. One that cannot be read has a `problem`.

    Raises `ToolError` for a failure that may pass, such as a full disk or a locked file.
    """
    target.mkdir()
    with connect(scratch, str(scratch / "staging.duckdb")) as db:
        reader = _Reader(file, target, scratch, db)
        return _attempt(file, "", getattr(reader, FORMATS[file.suffix]))


def _attempt(file: File, part: str, read: Callable[[], list[Table]]) -> list[Table]:
    try:
        with reading(file):
            return [replace(table, part=table.part or part) for table in read()]
    except ToolError as error:
        cause = error.__cause__
        busy = getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        if busy or isinstance(cause, OSError | MemoryError | duckdb.OperationalError):
            raise
        return [Table(part=part, problem=str(error))]


@dataclass
class _Reader:
    """Has a method for each of `FORMATS`. Each fills the table `raw`, types it and saves it."""

    file: File
    target: Path
    scratch: Path
    db: duckdb.DuckDBPyConnection

    def csv(self) -> list[Table]:
        with self._as_utf8().open(encoding="utf-8") as text:
            mark = separator(text)
            return self._grid(csv_rows(text, mark), one_locale=True, point_is_usual=mark == ",")

    def xlsx(self) -> list[Table]:
        from openpyxl import load_workbook

        warnings.filterwarnings("ignore", module="openpyxl")  # about what saving would lose
        with self.file.path.open("rb") as stream:
            book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            tables = [
                table
                for sheet in book.worksheets
                if any(value is not None for row in _values(sheet) for value in row)
                for table in _attempt(
                    self.file, sheet.title, partial(self._grid, sheet_rows(sheet))
                )
            ]
        if not tables:
            raise ToolError("it is empty.")
        return [replace(tables[0], part="")] if len(tables) == 1 else tables

    def json(self) -> list[Table]:
        path, notes = self._as_utf8(), []
        # These formats turn off DuckDB's own guess at dates.
        source = (
            f"read_json({literal(path)}, sample_size = -1, hive_partitioning = false, "
            "dateformat = 'never %Y', timestampformat = 'never %Y', map_inference_threshold = -1, "
            f"field_appearance_threshold = 0, maximum_object_size = {_largest_object(path)})"
        )
        try:
            self.db.execute(f"CREATE TABLE raw AS FROM {source}")
        except duckdb.InvalidInputException as error:
            raise ToolError(_json_problem(path, self.file.suffix, error)) from None
        types = self._types("raw")
        lists = [name for name, kind in types.items() if re.fullmatch(r"STRUCT.*\[\]", kind)]
        if self._count("raw") == 0:
            raise ToolError("it is empty.")
        if len(lists) == 1 and self._count("raw") == 1 and self._is_one_object(path):
            records = f"SELECT unnest({quote(lists[0])}) AS record FROM raw"
            self.db.execute(f"CREATE OR REPLACE TABLE raw AS SELECT record.* FROM ({records})")
            notes.append(f"The rows are the file's {lists[0]!r} list; read_file shows the rest.")
            types = self._types("raw")
        mixed = [name for name, kind in types.items() if kind == "JSON"]
        for name in map(quote, mixed):
            self.db.execute(f"ALTER TABLE raw ALTER {name} TYPE VARCHAR USING {name} ->> '$'")
        texts = [name for name, kind in types.items() if kind == "VARCHAR"]
        return self._save(self._partly_typed(mixed, texts), notes)

    def parquet(self) -> list[Table]:
        # Queries are confined to the cache, so that none is ever given a path of the user's.
        copy = self.target / "0.parquet"
        shutil.copyfile(self.file.path, copy)
        try:
            return [self._described(copy)]
        except duckdb.Error:
            raise ToolError("it is cut short, or not a Parquet file. Export it again.") from None

    def sqlite(self) -> list[Table]:
        with self.file.path.open("rb") as stream:
            header = stream.read(20)
        if not header.startswith(b"SQLite format 3"):
            raise ToolError("it is not an SQLite database, or it is encrypted.")
        path = self.file.path.resolve()
        if header[18] == 2:  # SQLite would make files beside a database in WAL mode
            log, path = Path(f"{path}-wal"), Path(shutil.copyfile(path, self.scratch / "db"))
            if log.is_file() and not log.is_symlink():
                shutil.copyfile(log, f"{path}-wal")
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as source:
            source.execute("BEGIN")  # all tables as of one moment
            names = source.execute(
                "SELECT name FROM pragma_table_list WHERE type != 'shadow' "
                "AND name NOT GLOB 'sqlite_*' ORDER BY name"
            ).fetchall()
            return [
                table
                for (name,) in names
                for table in _attempt(self.file, name, partial(self._sqlite_table, source, name))
            ]

    def other(self) -> list[Table]:
        raise ToolError("this kind of workbook cannot be read. Save it as XLSX or CSV.")

    def _sqlite_table(self, source: sqlite3.Connection, name: str) -> list[Table]:
        query = "SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden != 1"
        declared = dict(source.execute(query, [name]))
        # SQLite lets any column hold any type, so the values decide.
        census = ", ".join(f"group_concat(DISTINCT typeof({quote(c)}))" for c in declared)
        found = source.execute(f"SELECT {census} FROM {quote(name)}").fetchone()
        held = [set((kinds or "null").split(",")) - {"null"} for kinds in found]
        types = list(map(_sqlite_type, held, declared.values()))
        selected = ", ".join(
            f"iif({c} IS NULL, NULL, hex({c}))" if kind == "BLOB" else c
            for c, kind in zip(map(quote, declared), types, strict=True)
        )
        staged = self.scratch / "rows.jsonl"
        with staged.open("w", encoding="utf-8") as lines:
            for row in source.execute(f"SELECT {selected} FROM {quote(name)}"):
                lines.write(json.dumps(dict(enumerate(row))) + "\n")
        fields = ", ".join(
            f"'{at}': '{'VARCHAR' if kind == 'BLOB' else kind}'" for at, kind in enumerate(types)
        )
        columns = ", ".join(
            f'{"unhex" if kind == "BLOB" else ""}("{at}") AS {quote(column)}'
            for at, (column, kind) in enumerate(zip(declared, types, strict=True))
        )
        self.db.execute(
            f"CREATE OR REPLACE TABLE raw AS SELECT {columns} FROM read_json({literal(staged)}, "
            f"format = 'newline_delimited', columns = {{{fields}}}, hive_partitioning = false)"
        )
        texts = {
            c: h for c, h, kind in zip(declared, held, types, strict=True) if kind == "VARCHAR"
        }
        mixed = [column for column, kinds in texts.items() if len(kinds) > 1]
        return self._save(self._partly_typed(mixed, [c for c in texts if c not in mixed]), [])

    def _grid(self, rows: Iterator[Row], **locale: bool) -> list[Table]:
        layout, staged = Layout(rows), self.scratch / "rows.csv"
        with staged.open("w", encoding="utf-8", newline="") as text:
            csv.writer(text).writerows(layout.body())
        fields = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(layout.names)))
        cells = ", ".join(f"{cleaned(f'c{at}')} {quote(n)}" for at, n in enumerate(layout.names))
        self.db.execute(
            f"CREATE OR REPLACE TABLE raw AS SELECT {cells} FROM read_csv({literal(staged)}, "
            f"columns = {{{fields}}}, auto_detect = false, header = false, delim = ',', "
            "quote = '\"', escape = '\"', new_line = '\\r\\n', hive_partitioning = false)"
        )
        names = [
            name
            for name, unnamed in zip(layout.names, layout.unnamed, strict=True)
            if not unnamed or self._count(f"raw WHERE {quote(name)} IS NOT NULL")
        ]
        notes = layout.notes + set_totals_aside(self.db, names, locale)
        columns = Typist(self.db, "raw").columns(names, **locale)
        for name, column in columns.items():
            if column.sql == quote(name):
                columns[name] = replace(column, sql=f"replace({column.sql}, '\xa0', ' ')")
        return self._save(columns, notes)

    def _partly_typed(self, mixed: list[str], texts: list[str]) -> dict[str, Column]:
        """Where a format has types, its text is not taken for numbers; it may still be dates."""
        for name in map(quote, mixed):
            self.db.execute(f"UPDATE raw SET {name} = {cleaned(name)}")
        columns = {name: Column(quote(name)) for name in self._types("raw")}
        typist = Typist(self.db, "raw")
        columns |= typist.columns(mixed, point_is_usual=True)
        return columns | typist.columns(texts, numbers=False)

    def _save(self, columns: dict[str, Column], notes: list[str]) -> list[Table]:
        path = self.target / f"{len(list(self.target.iterdir()))}.parquet"
        selected = ", ".join(f"{column.sql} AS {quote(name)}" for name, column in columns.items())
        self.db.execute(f"COPY (SELECT {selected} FROM raw) TO {literal(path)} (FORMAT parquet)")
        notes = [column.note for column in columns.values() if column.note] + notes
        doubts = {name: column.note for name, column in columns.items() if column.doubtful}
        return [replace(self._described(path), notes=notes, doubts=doubts)]

    def _described(self, path: Path) -> Table:
        source = f"read_parquet({literal(path)}, hive_partitioning = false)"
        columns, rows = self._types(source), self._count(source)
        return Table(
            parquet=path.name, columns=columns, rows=rows, samples=samples(self.db, source, columns)
        )

    def _as_utf8(self) -> Path:
        path = self.scratch / "text"
        with path.open("w", encoding="utf-8") as text:
            text.writelines(self.file.text([], 5_000_000_000))
        return path

    def _is_one_object(self, path: Path) -> bool:
        with path.open(encoding="utf-8") as text:
            return self.file.suffix == ".json" and text.read(1000).lstrip().startswith("{")

    def _types(self, source: str) -> dict[str, str]:
        return {row[0]: row[1] for row in self.db.execute(f"DESCRIBE FROM {source}").fetchall()}

    def _count(self, source: str) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM {source}").fetchall()[0][0])


def _values(sheet: Any) -> Iterator[tuple[object, ...]]:
    sheet.reset_dimensions()  # some programs record a size that is too small
    yield from sheet.values


def _json_problem(path: Path, suffix: str, error: duckdb.Error) -> str:
    """DuckDB does not say on which line the fault is, and Python's parser does."""
    if "maximum_object_size" in str(error):
        return "one of its JSON values is over 32 MB. Save the records as an array or JSON Lines."
    with path.open(encoding="utf-8") as text:
        whole = [text.read()] if suffix == ".json" and path.stat().st_size < 32 << 20 else []
        for skipped, part in enumerate(whole if suffix == ".json" else text):
            try:
                if part.strip():
                    json.loads(part)
            except json.JSONDecodeError as fault:
                line, near = skipped + fault.lineno, part[max(0, fault.pos - 15) : fault.pos + 15]
                return f"line {line} is not valid JSON near {near!r}: {fault.msg}."
    return re.sub(r' in file ".*?"', "", str(error).partition("\n")[0])[:200]


def _largest_object(path: Path) -> int:
    """DuckDB reserves memory for this size, and one object may be the whole file."""
    return min(max(path.stat().st_size + 1, 1 << 20), 32 << 20)


def _sqlite_type(held: set[str], declared: str) -> str:
    if "blob" in held:
        return "BLOB"
    if "text" in held or not (held or re.search("INT|REAL|FLOA|DOUB|NUM|DEC", declared)):
        return "VARCHAR"
    return "DOUBLE" if "real" in held or not (held or "INT" in declared) else "BIGINT"
