"""Reading a data file of any supported kind into Parquet files."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb

from planfold.tools.files.failures import reading
from planfold.tools.files.folder import File
from planfold.tools.files.tables.cells import CODE_NAME
from planfold.tools.files.tables.formats import sqlite_files
from planfold.tools.files.tables.formats.delimited import csv_rows, separator
from planfold.tools.files.tables.formats.json_files import stage_json
from planfold.tools.files.tables.sheets.grids import read_grid
from planfold.tools.files.tables.staging import Staging
from planfold.tools.files.tables.table import FORMATS, Table, connect
from planfold_graphs.errors import ToolError

MAX_UNPACKED = 5_000_000_000


def convert(file: File, target: Path, scratch: Path) -> list[Table]:
    """Write the tables of `file` into `target`. One that cannot be read has a `problem`.

    Raises `ToolError` for a failure that may pass, such as a full disk or a locked file.
    """
    target.mkdir()
    kind = FORMATS[file.suffix]
    if file.is_gzipped and kind not in ("csv", "json"):
        return [Table(problem=f"{file.name} is compressed. Unpack it into the folder.")]
    with connect(scratch, str(scratch / "staging.duckdb")) as db:
        return _attempt(file, "", partial(_READERS[kind], file, Staging(db, scratch, target)))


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


def _csv(file: File, staging: Staging) -> list[Table]:
    path, notes = _as_utf8(file, staging.scratch)
    with path.open(encoding="utf-8") as text:
        mark = separator(text)
        return read_grid(staging, csv_rows(text, mark), notes, separator=mark)


def _workbook(file: File, staging: Staging) -> list[Table]:
    from planfold.tools.files.tables.formats.workbooks import sheets_of

    def read(name: str) -> list[Table]:
        if (sheet := sheets[name]()) is None:
            return []
        return read_grid(staging, sheet.rows, sheet.notes, marks=sheet.marks)

    with sheets_of(file) as sheets:
        tables = [table for name in sheets for table in _attempt(file, name, partial(read, name))]
    if not tables:
        raise ToolError("it is empty.")
    return tables


def _json(file: File, staging: Staging) -> list[Table]:
    path, notes = _as_utf8(file, staging.scratch)
    mixed, said = stage_json(staging, path, file.suffix)
    texts = [name for name, kind in staging.types().items() if kind == "VARCHAR"]
    # What the file quotes and is named like a code is one.
    codes = [name for name in texts if CODE_NAME.search(name) and name not in mixed]
    typed = staging.typed([name for name in texts if name not in codes], numbers=True)
    return [staging.save(staging.as_they_are() | typed, notes + said)]


def _parquet(file: File, staging: Staging) -> list[Table]:
    # Queries are confined to the cache, so that none is ever given a path of the user's.
    copy = shutil.copyfile(file.path, staging.target / "0.parquet")
    try:
        return [staging.described(copy)]
    except duckdb.Error:
        raise ToolError("it is cut short, or not a Parquet file. Export it again.") from None


def _sqlite(file: File, staging: Staging) -> list[Table]:
    with sqlite_files.opened(file, staging.scratch) as source:
        read = partial(sqlite_files.read_table, staging, source)
        names = sqlite_files.table_names(source)
        return [table for name in names for table in _attempt(file, name, partial(read, name))]


def _other(file: File, staging: Staging) -> list[Table]:
    raise ToolError("this kind of workbook cannot be read. Save it as XLSX or CSV.")


def _as_utf8(file: File, scratch: Path) -> tuple[Path, list[str]]:
    path, notes = scratch / "text", list[str]()
    with path.open("w", encoding="utf-8") as text:
        text.writelines(file.text(notes, MAX_UNPACKED))
    return path, notes


_READERS = {
    "csv": _csv,
    "workbook": _workbook,
    "json": _json,
    "parquet": _parquet,
    "sqlite": _sqlite,
    "other": _other,
}
