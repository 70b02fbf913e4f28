"""The tables of an SQLite database."""

import json
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from planfold.tools.files.folder import File
from planfold.tools.files.tables.staging import Staging
from planfold.tools.files.tables.table import Table, literal, quote
from planfold_graphs.errors import ToolError


@contextmanager
def opened(file: File, scratch: Path) -> Iterator[sqlite3.Connection]:
    with file.path.open("rb") as stream:
        header = stream.read(20)
    if not header.startswith(b"SQLite format 3"):
        raise ToolError("it is not an SQLite database, or it is encrypted.")
    path = file.path.resolve()
    if header[18] == 2:  # SQLite would make files beside a database in WAL mode
        log, path = Path(f"{path}-wal"), Path(shutil.copyfile(path, scratch / "db"))
        if log.is_file() and not log.is_symlink():
            shutil.copyfile(log, f"{path}-wal")
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as source:
        source.text_factory = lambda data: data.decode(errors="replace")
        source.execute("BEGIN")  # all tables as of one moment
        yield source


def table_names(source: sqlite3.Connection) -> list[str]:
    query = "SELECT name FROM pragma_table_list WHERE type != 'shadow' AND name NOT GLOB 'sqlite_*'"
    return sorted(name for (name,) in source.execute(query))


def read_table(staging: Staging, source: sqlite3.Connection, name: str) -> list[Table]:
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
    staged = staging.scratch / "rows.jsonl"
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
    staging.db.execute(
        f"CREATE OR REPLACE TABLE raw AS SELECT {columns} FROM read_json({literal(staged)}, "
        f"format = 'newline_delimited', columns = {{{fields}}}, hive_partitioning = false)"
    )
    texts = {c: h for c, h, kind in zip(declared, held, types, strict=True) if kind == "VARCHAR"}
    mixed = [column for column, kinds in texts.items() if len(kinds) > 1]
    typed = staging.typed(mixed, numbers=True)
    typed |= staging.typed([column for column in texts if column not in mixed], numbers=False)
    notes = [
        f"{column} has bytes that are not UTF-8, each shown as \ufffd."
        for column in texts
        if staging.count(f"raw WHERE contains({quote(column)}, chr(65533))")
    ]
    table = staging.save(staging.as_they_are() | typed, notes)
    plain = (column for column in texts if table.columns[column] == "VARCHAR")
    return [replace(table, caseless=[c for c in plain if _ignores_case(source, name, c)])]


def _ignores_case(source: sqlite3.Connection, table: str, column: str) -> bool:
    """No pragma gives a column's collation, but a union takes it over."""
    union = f"SELECT {quote(column)} FROM {quote(table)} WHERE 0 UNION SELECT 'a' UNION SELECT 'A'"
    try:
        return len(source.execute(union).fetchall()) == 1
    except sqlite3.OperationalError:  # the collation is an application's own
        return False


def _sqlite_type(held: set[str], declared: str) -> str:
    if "blob" in held:
        return "BLOB"
    if "text" in held or not (held or re.search("INT|REAL|FLOA|DOUB|NUM|DEC", declared)):
        return "VARCHAR"
    return "DOUBLE" if "real" in held or not (held or "INT" in declared) else "BIGINT"
