"""Taking the totals out of a table that is being read, and saying so."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from planfold.tools.files.tables.cells import MISSING, Marks
from planfold.tools.files.tables.columns import number_in
from planfold.tools.files.tables.sheets.sums import Lines
from planfold.tools.files.tables.sheets.totals import LABELLED, find_totals
from planfold.tools.files.tables.table import literal, quote

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# In a longer table only these are looked at singly: the rows at its ends, and marked ones.
_ALL_ROWS = 2000
_END_ROWS = 8
_MOST_SUSPECTS = 20_000
_MOST_NAMED = 8
_MOST_REMARKS = 5
_MISSING = ", ".join(map(literal, MISSING))
_QUANTITY = re.compile(r"-?\d[\d.,]*( ?%| [^\W\d]{1,3})")
# The columns that number the rows of `raw`, and give their lines in the file. No header has such
# a name, as names are trimmed.
LINE, SOURCE = quote(" line"), quote(" source")


def set_totals_aside(
    db: "DuckDBPyConnection", names: list[str], marks: Marks, *, point_is_usual: bool
) -> tuple[list[str], list[str]]:
    """Moves the totals from `raw` to the table `totals`. Gives their labels, and notes."""
    columns = list(map(quote, names))
    head = db.execute(f"SELECT {', '.join(columns)} FROM raw LIMIT {_ALL_ROWS}").fetchall()
    samples = {
        column: [value for value in values if value and value.lower() not in MISSING]
        for column, values in zip(columns, zip(*head, strict=True), strict=False)
    }
    read = {c: number_in(c, values, point_is_usual=point_is_usual) for c, values in samples.items()}
    numbers = {column: sql for column, sql in read.items() if sql}
    if not numbers or len(head) < 2:
        return [], []
    reader = _Reader(db, columns, numbers, marks)
    usual = [column for column, values in samples.items() if len(values) * 2 > len(head)]
    rows = reader.rows(usual)
    formulas = [row for row in rows if row.line in reader.formulas]
    others = [row for row in rows if row.line not in reader.formulas]
    found = find_totals(others, has_number_key=columns[0] in numbers)
    notes = []
    if found.doubtful:
        shown = _shown(db, "raw", columns, found.doubtful[-_MOST_NAMED:])
        notes.append(
            f"{len(found.doubtful)} row(s) may be a total of others, and were kept: {shown}. "
            "A sum over them may count twice."
        )
    if not (totals := sorted([*formulas, *found.left_out], key=lambda row: row.line or 0)):
        return [], notes
    chosen = _among(LINE, [row.line or 0 for row in totals])
    db.execute(f"CREATE OR REPLACE TABLE totals AS FROM raw WHERE {chosen}")
    db.execute(f"DELETE FROM raw WHERE {chosen}")
    listed = _shown(db, "totals", columns, totals[-_MOST_NAMED:])
    off = " The last is not the sum of the rows above it." if found.is_off else ""
    notes.insert(0, f"Left out, as totals of the other rows: {len(totals)} row(s), {listed}.{off}")
    below = rows[rows.index(totals[-1]) + 1 :]
    if 0 < len(below) <= _MOST_REMARKS and all(_is_remark(row, numbers, columns) for row in below):
        notes.append(f"Left out, below the total: {_shown(db, 'raw', columns, below)}.")
        db.execute(f"DELETE FROM raw WHERE {LINE} > {totals[-1].line}")
    gone = set(totals)
    kept = {text for row in rows if row not in gone for text in row.texts.values()}
    labels = (text for row in totals for text in row.texts.values() if text not in kept)
    return list(dict.fromkeys(labels))[-200:], notes


class _Reader:
    """Reads `raw` as the rows that may be totals, and the stretches between them."""

    def __init__(
        self, db: "DuckDBPyConnection", columns: list[str], numbers: dict[str, str], marks: Marks
    ) -> None:
        self._db, self._columns, self._numbers, self._marks = db, columns, numbers, marks
        self._values = ", ".join(
            f"coalesce({sql}, 0) AS n{at}" for at, sql in enumerate(numbers.values())
        )
        self.formulas = self._lines(_among(SOURCE, list(marks.sums)))

    def rows(self, usual: list[str]) -> list[Lines]:
        head = self._singles(f"{LINE} <= {_ALL_ROWS + 1}")
        if len(head) <= _ALL_ROWS:
            return head
        [(count,)] = self._db.execute("SELECT count(*) FROM raw").fetchall()
        suspect = f"{LINE} <= {_END_ROWS} OR {LINE} > {count - _END_ROWS}"
        suspect += f" OR {_among(SOURCE, list(self._marks.sums))}"
        marked = self._marked(head, usual)
        [(many,)] = self._db.execute(f"SELECT count(*) FROM raw WHERE {marked}").fetchall()
        suspect += f" OR coalesce({marked}, false)" if many <= _MOST_SUSPECTS else ""
        rows = {row.line or 0: row for row in self._singles(suspect)}
        return [row for _, row in sorted((rows | self._stretches(suspect, usual)).items())]

    def _marked(self, head: list[Lines], usual: list[str]) -> str:
        """SQL for the rows that lack a field, or have the label of the subtotals in `head`."""
        first = self._columns[0]
        fields = [column for column in usual if column not in self._numbers or column == first]
        tests = [f"{column} IS NULL" for column in fields]
        if len(fields) < 2:
            tests.append(f"regexp_full_match(lower({(fields or [first])[0]}), '{LABELLED}')")
        found = find_totals(head[: _ALL_ROWS // 2], has_number_key=first in self._numbers).left_out
        words = Counter((at, w) for r in found for at, t in r.texts.items() for w in set(t.split()))
        tests += [
            f"contains({self._columns[at]}, {literal(word)})"
            for (at, word), count in words.items()
            if count == len(found) > 1
        ]
        return " OR ".join(tests) or "false"

    def _singles(self, condition: str) -> list[Lines]:
        given = [f"if(lower({c}) IN ({_MISSING}), NULL, {c})" for c in self._columns]
        are_numbers = [
            f"{self._numbers[c]} IS NOT NULL" if c in self._numbers else "false"
            for c in self._columns
        ]
        query = (
            f"SELECT {LINE}, {SOURCE}, [{', '.join(given)}], [{', '.join(are_numbers)}], "
            f"{self._values} FROM raw WHERE {condition} ORDER BY 1"
        )
        rows, previous = [], (-1, 0)
        for line, source, cells, numbers, *sums in self._db.execute(query).fetchall():
            filled = frozenset(at for at, cell in enumerate(cells) if cell)
            # A total may also add up a column that is text, such as one of `25%` or `5 kg`.
            texts = {
                at: cells[at]
                for at in filled
                if not (numbers[at] or _QUANTITY.fullmatch(cells[at]))
            }
            is_after_gap = line == previous[0] + 1 and source > previous[1] + 1
            rows.append(
                Lines(sums, 1, line, texts, filled, is_after_gap or source in self._marks.bold)
            )
            previous = line, source
        return rows

    def _stretches(self, suspect: str, usual: list[str]) -> dict[int, Lines]:
        """By their first line. Of their labels, only the leading ones can name a group."""
        labels = {at: c for at, c in enumerate(self._columns[:3]) if c not in self._numbers}
        added = [f"fsum(n{at})" for at in range(len(self._numbers))]
        shared = (f"if(min(t{at}) = max(t{at}), min(t{at}), NULL)" for at in labels)
        query = f"""
            SELECT min({LINE}), count(*), [{", ".join(added)}], [{", ".join(shared)}] FROM (
                SELECT {LINE}, {self._values}, {suspect} AS suspect,
                    {"".join(f"{column} AS t{at}, " for at, column in labels.items())}
                    count(nullif({suspect}, false)) OVER (ROWS UNBOUNDED PRECEDING) AS stretch
                FROM raw
            ) WHERE NOT suspect GROUP BY stretch
        """
        filled = frozenset(map(self._columns.index, usual))
        return {
            line: Lines(
                sums, count, None, {a: t for a, t in zip(labels, texts, strict=True) if t}, filled
            )
            for line, count, sums, texts in self._db.execute(query).fetchall()
        }

    def _lines(self, condition: str) -> set[int]:
        query = f"SELECT {LINE} FROM raw WHERE {condition}"
        return {line for (line,) in self._db.execute(query).fetchall()}


def _among(column: str, values: list[int]) -> str:
    return f"{column} IN (SELECT unnest({values}))" if values else "false"


def _is_remark(row: Lines, numbers: dict[str, str], columns: list[str]) -> bool:
    has_number = any(columns[at] in numbers for at in row.filled - row.texts.keys())
    return row.line is not None and not has_number


def _shown(db: "DuckDBPyConnection", table: str, columns: list[str], rows: list[Lines]) -> str:
    text = f"left(concat_ws(' ', {', '.join(columns)}), 80)"
    query = f"SELECT {text} FROM {table} WHERE {LINE} IN {[r.line for r in rows]} ORDER BY {LINE}"
    return ", ".join(repr(shown) for (shown,) in db.execute(query).fetchall())
