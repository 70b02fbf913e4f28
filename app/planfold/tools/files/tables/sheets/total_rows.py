"""Taking the totals out of a table that is being read, and saying so."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from planfold.tools.files.tables.cells import MISSING, code_shape
from planfold.tools.files.tables.columns import number_in
from planfold.tools.files.tables.sheets.totals import LABELLED, Lines, find_totals
from planfold.tools.files.tables.table import literal, quote

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# In a longer table only these are looked at singly: the rows at its ends, and marked ones.
_ALL_ROWS = 2000
_END_ROWS = 8
_MOST_SUSPECTS = 50_000
_MOST_NAMED = 8
_QUANTITY = re.compile(r"-?\d[\d.,]*( ?%| [^\W\d]{1,3})")
# The column that numbers the rows of `raw`. No header has such a name, as names are trimmed.
LINE = quote(" line")


def set_totals_aside(
    db: "DuckDBPyConnection", names: list[str], *, point_is_usual: bool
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
    usual = [column for column, values in samples.items() if len(values) * 2 > len(head)]
    labels = Counter(value for c in columns if c not in numbers for value in samples[c])
    shapes = Counter(code_shape(label) for label in labels)
    rows = _lines(db, columns, numbers, usual)
    for row in rows:
        row.is_like_data = any(
            labels[text] > 1 or ((shape := code_shape(text)) != "" and shapes[shape] > 1)
            for text in row.texts
        )
    found = find_totals(rows)
    if found.doubtful:
        shown = _shown(db, "raw", columns, [found.doubtful])
        return [], [f"The row {shown} may be a total, and was kept. If it is one, leave it out."]
    if not found.left_out:
        return [], []
    chosen = f"{LINE} IN (SELECT unnest({[row.line for row in found.left_out]}))"
    db.execute(f"CREATE OR REPLACE TABLE totals AS FROM raw WHERE {chosen}")
    db.execute(f"DELETE FROM raw WHERE {chosen}")
    listed = _shown(db, "totals", columns, found.left_out[-_MOST_NAMED:])
    note = f"Left out, as totals of the other rows: {len(found.left_out)} row(s), {listed}."
    off = " The last is not the sum of the rows above it." if found.is_off else ""
    own = [row.texts[0] for row in found.left_out if len(row.texts) == 1 and not row.is_like_data]
    return own[-200:], [note + off]


def _lines(
    db: "DuckDBPyConnection", columns: list[str], numbers: dict[str, str], usual: list[str]
) -> list[Lines]:
    [(count,)] = db.execute("SELECT count(*) FROM raw").fetchall()
    missing = ", ".join(map(literal, MISSING))
    texts = ", ".join(
        f"if({numbers[c]} IS NULL, {c}, NULL)" if c in numbers else c for c in columns
    )
    texts = f"list_filter([{texts}], lambda cell: lower(cell) NOT IN ({missing}))"
    # Where an amount is missing the row is only incomplete, but a key is one of the fields.
    fields = [c for c in usual if c not in numbers or c == columns[0]]
    absent = (f"coalesce(lower({c}) IN ({missing}), true)" for c in fields if c not in numbers)
    keys = (f"{numbers[c]} IS NULL" for c in fields if c in numbers)
    lacks = " OR ".join([*absent, *keys]) or "false"
    suspect = "true"
    if count > _ALL_ROWS:
        suspect = f"({LINE} <= {_END_ROWS} OR {LINE} > {count - _END_ROWS})"
        marked = " OR ".join(f"{c} IS NULL" for c in fields) or "false"
        if len(fields) < 2:
            marked += f" OR regexp_full_match(lower({(fields or columns)[0]}), '{LABELLED}')"
        [(many,)] = db.execute(f"SELECT count(*) FROM raw WHERE {marked}").fetchall()
        suspect += f" OR coalesce({marked}, false)" if many <= _MOST_SUSPECTS else ""
    values = ", ".join(f"coalesce({sql}, 0) AS n{at}" for at, sql in enumerate(numbers.values()))
    single = f"SELECT {LINE}, {texts}, {lacks}, {values} FROM raw WHERE {suspect} ORDER BY 1"
    rows = {
        line: Lines(sums, int(any(sums)), line, _fields(said), is_lacking)
        for line, said, is_lacking, *sums in db.execute(single).fetchall()
    }
    if count > len(rows):
        added = ", ".join(f"fsum(n{at})" for at in range(len(numbers)))
        stretches = f"""
            SELECT min({LINE}), count(*), {added} FROM (
                SELECT {LINE}, {values}, {suspect} AS suspect,
                    count(nullif({suspect}, false)) OVER (ROWS UNBOUNDED PRECEDING) AS stretch
                FROM raw
            ) WHERE NOT suspect GROUP BY stretch
        """
        rows |= {line: Lines(sums, n) for line, n, *sums in db.execute(stretches).fetchall()}
    return [rows[line] for line in sorted(rows)]


def _fields(cells: list[str]) -> list[str]:
    """A total may also add up a column that is text, such as one of `25%` or `5 kg`."""
    return list(dict.fromkeys(cell for cell in cells if not _QUANTITY.fullmatch(cell)))


def _shown(db: "DuckDBPyConnection", table: str, columns: list[str], rows: list[Lines]) -> str:
    text = f"left(concat_ws(' ', {', '.join(columns)}), 80)"
    query = f"SELECT {text} FROM {table} WHERE {LINE} IN {[r.line for r in rows]} ORDER BY {LINE}"
    return ", ".join(repr(shown) for (shown,) in db.execute(query).fetchall())
