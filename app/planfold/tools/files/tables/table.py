"""What is known of a table once its file has been read, and the DuckDB that works on it."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY_LIMIT = "400MB"
FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "sqlite"),
    **dict.fromkeys((".xlsb", ".numbers"), "other"),
    ".parquet": "parquet",
}


@dataclass(frozen=True, kw_only=True)
class Table:
    part: str = ""  # the sheet or table, in a file of several
    number: int = 0  # from 1, in a sheet or a CSV file that holds several
    parquet: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    samples: list[str] = field(default_factory=list)
    # What was guessed or left out: of the table, and of each column.
    notes: list[str] = field(default_factory=list)
    column_notes: dict[str, str] = field(default_factory=dict)
    # Columns that look like numbers or dates but had to stay text.
    doubtful: list[str] = field(default_factory=list)
    # Columns whose numbers may stand for dates, and how to convert each.
    date_numbers: dict[str, str] = field(default_factory=dict)
    # Columns that SQLite compares without regard to case.
    caseless: list[str] = field(default_factory=list)
    # The totals that were left out, and their labels.
    totals_parquet: str = ""
    total_labels: list[str] = field(default_factory=list)
    problem: str | None = None

    @property
    def all_notes(self) -> list[str]:
        return [*self.column_notes.values(), *self.notes]


def connect(scratch: Path, database: str = ":memory:") -> "DuckDBPyConnection":
    """A database that loads no extension, and spills to `scratch` rather than grow."""
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_persistent_secrets": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,
        "memory_limit": MEMORY_LIMIT,
        "threads": 2,  # each needs buffers of its own within the memory limit
        "temp_directory": str(scratch / "spill"),
        "max_temp_directory_size": "10GB",
    }
    db = duckdb.connect(database, config=config)
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_if_needed(name: str) -> str:
    plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _reserved_words()
    return name if plain else quote(name)


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def unique(names: list[str]) -> list[str]:
    """`names` with a number after each repeat."""
    given = {name.lower() for name in names}
    seen: dict[str, str] = {}
    for name in names:
        free, count = name, 1
        while free.lower() in seen or (count > 1 and free.lower() in given):
            count += 1
            free = f"{name}_{count}"
        seen[free.lower()] = free
    return list(seen.values())


@cache
def _reserved_words() -> set[str]:
    import duckdb

    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    with duckdb.connect() as db:
        return {word for (word,) in db.execute(query).fetchall()}
