"""The table `raw`, which a reader fills, and which is then typed and saved as Parquet."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from planfold.tools.files.tables.columns import Column, Typist, cleaned
from planfold.tools.files.tables.samples import NUMBER, samples
from planfold.tools.files.tables.table import Table, literal, quote, quote_if_needed

_DATE_NAME = re.compile(
    r"(?i:date|datum|fecha|tarih|дата|日付|日期|날짜|(\b|_)(data|day|when|time|at|on)(\b|_))"
    r"|[a-z](At|On|Day|Time)$"
)
# What the numbers in a column of dates may be, by their range.
_DATE_NUMBERS = {
    (20_000, 60_000): "may count days as spreadsheets do: DATE '1899-12-30' + @::INT",
    (2_400_000, 2_500_000): "may hold Julian days: DATE '1970-01-01' + (@ - 2440587.5)::INT",
    (19_000_101, 21_001_231): "may hold dates as digits: strptime(@::VARCHAR, '%Y%m%d')",
    (3e8, 4e9): "may count seconds from 1970: to_timestamp(@)",
    (3e11, 4e12): "may count milliseconds from 1970: epoch_ms(@)",
}


@dataclass(frozen=True)
class Staging:
    db: duckdb.DuckDBPyConnection
    scratch: Path
    target: Path

    def as_they_are(self) -> dict[str, Column]:
        return {name: Column(quote(name)) for name in self.types()}

    def typed(self, texts: list[str], *, numbers: bool) -> dict[str, Column]:
        """For a format with types of its own. Text that stays text is left exactly as it is."""
        tidy = ", ".join(f"{cleaned(name)} AS {name}" for name in map(quote, texts))
        typist = Typist(self.db, f"(SELECT {tidy} FROM raw)")
        columns = typist.columns(texts, numbers=numbers, point_is_usual=True)
        for name, column in zip(map(quote, columns), columns.values(), strict=True):
            if column.sql != name:
                self.db.execute(f"UPDATE raw SET {name} = {cleaned(name)}")
        return columns

    def save(self, columns: dict[str, Column], notes: list[str]) -> Table:
        table = self.described(self.copy("raw", columns))
        noted = {name: column.note for name, column in columns.items() if column.note}
        for name, note in table.column_notes.items():
            noted[name] = f"{noted.get(name, '')} {note}".strip()
        doubtful = [name for name, column in columns.items() if column.doubtful]
        return replace(table, notes=notes, column_notes=noted, doubtful=doubtful)

    def copy(self, source: str, columns: dict[str, Column]) -> Path:
        path = self.target / f"{len(list(self.target.iterdir()))}.parquet"
        selected = ", ".join(f"{column.sql} AS {quote(name)}" for name, column in columns.items())
        self.db.execute(f"COPY (SELECT {selected} FROM {source}) TO {literal(path)}")
        return path

    def described(self, path: Path) -> Table:
        source = f"read_parquet({literal(path)}, hive_partitioning = false)"
        columns = self.types(source)
        numbers = [name for name, kind in columns.items() if NUMBER.fullmatch(kind)]
        notes = {name: note for name in numbers if (note := self._date_note(source, name))}
        return Table(
            parquet=path.name,
            columns=columns,
            rows=self.count(source),
            samples=samples(self.db, source, columns),
            column_notes={name: note for name, note in notes.items() if _DATE_NAME.search(name)},
            date_numbers=notes,
        )

    def types(self, source: str = "raw") -> dict[str, str]:
        return {row[0]: row[1] for row in self.db.execute(f"DESCRIBE FROM {source}").fetchall()}

    def count(self, source: str = "raw") -> int:
        return int(self.db.execute(f"SELECT count(*) FROM {source}").fetchall()[0][0])

    def _date_note(self, source: str, name: str) -> str:
        query = (
            f"SELECT min({quote(name)}), max({quote(name)}) FROM {source} WHERE {quote(name)} != 0"
        )
        [(least, most)] = self.db.execute(query).fetchall()
        for (low, high), meaning in _DATE_NUMBERS.items():
            if least is not None and low <= least and most <= high:
                shown = quote_if_needed(name)
                return f"{shown} {meaning.replace('@', shown)} gives the date."
        return ""
