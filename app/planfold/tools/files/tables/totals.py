"""Setting aside the rows of a sheet that add up its other rows, which a sum would count twice."""

from typing import TYPE_CHECKING

from planfold.tools.files.tables.columns import Typist
from planfold.tools.files.tables.table import quote

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_WORD = "((grand|sub|zwischen|sous)[- ]?)?(totals?|totale|totaal|sum|summe|gesamt|合计|合計)"
_TOTAL = f"(?i)(.{{1,40}} )?{_WORD}:?"
# Above the last row, "Total assets" is a line that someone will ask for, and "Total Recall" a film.
_LAST_TOTAL = rf"(?i){_WORD}\b.{{0,20}}"
_STATISTIC = "(?i)(average|avg|mean|median|min|max|minimum|maximum|count):?"


def set_totals_aside(
    db: "DuckDBPyConnection", names: list[str], locale: dict[str, bool]
) -> list[str]:
    """Deletes from `raw` the rows that look like totals and are. Gives notes on what it found."""
    if "rowid" in map(str.lower, names):
        return []
    label = f"coalesce({', '.join(map(quote, names))}, '')"
    last = f"rowid = {db.execute('SELECT count(*) - 1 FROM raw').fetchall()[0][0]}"
    labelled = f"regexp_full_match({label}, '{_TOTAL}')"
    labelled += f" OR ({last} AND regexp_full_match({label}, '{_LAST_TOTAL}'))"
    suspect = f"({labelled} OR ({last} AND {quote(names[0])} IS NULL))"
    if not db.execute(f"FROM raw WHERE {suspect} LIMIT 1").fetchall():
        return []
    columns = Typist(db, f"(FROM raw WHERE NOT {suspect})").columns(names, **locale)
    numbers = [column.sql for column in columns.values() if column.numeric]
    # A total holds its label and numbers. A row that says more is data, as is "Colgate Total".
    texts = [quote(name) for name, column in columns.items() if not column.numeric]
    said = f"list_count([{', '.join(texts)}]::VARCHAR[])"
    suspect = f"({suspect} AND ({said} = 0 OR (({labelled}) AND ({said} = 1 OR {last}))))"
    statistic = f"regexp_full_match({label}, '{_STATISTIC}')"
    notes = []
    if totals := _proven(db, numbers, suspect, statistic):
        below = f"{statistic} AND rowid > {max(totals)}"
        [(count,)] = db.execute(f"DELETE FROM raw WHERE rowid IN ? OR {below}", [totals]).fetchall()
        notes.append(f"Left out, as totals of the other rows: {count} row(s).")
    for (kept,) in db.execute(f"SELECT {label} FROM raw WHERE {labelled} LIMIT 1").fetchall():
        notes.append(f"A row is labelled {kept!r}. Leave out totals when you add up rows.")
    return notes


def _proven(
    db: "DuckDBPyConnection", numbers: list[str], suspect: str, statistic: str
) -> list[int]:
    """The suspects, if each has at least half its numbers add up the rows above, or all rows."""
    if not numbers or not db.execute(f"FROM raw WHERE {suspect} LIMIT 1").fetchall():
        return []
    values = ", ".join(f"({at}, CAST({sql} AS DOUBLE))" for at, sql in enumerate(numbers))
    query = f"""
        WITH marked AS (
            SELECT rowid AS line, {suspect} AS suspect, {statistic} AS statistic,
                unnest([{values}]) AS cell
            FROM raw
        ), cells AS (
            SELECT line, suspect, statistic, cell[1] AS field, cell[2] AS value,
                count(*) FILTER (suspect) OVER (
                    PARTITION BY cell[1] ORDER BY line ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW
                ) AS section
            FROM marked
        ), sums AS (
            SELECT field, section, sum(value) AS total, count(value) AS terms FROM cells
            WHERE NOT suspect AND NOT statistic GROUP BY GROUPING SETS ((field, section), (field))
        ), checked AS (
            SELECT line, greatest(
                if(abs(above.total - value) <= 0.011, above.terms, 0),
                if(abs(whole.total - value) <= 0.011, whole.terms, 0)
            ) AS terms
            FROM cells
            LEFT JOIN sums above ON above.field = cells.field AND above.section = cells.section
            LEFT JOIN sums whole ON whole.field = cells.field AND whole.section IS NULL
            WHERE suspect AND value != 0
        )
        SELECT line, if(avg(sign(terms)) >= 0.5, max(terms), 0) FROM checked GROUP BY line
    """
    terms = dict(db.execute(query).fetchall())
    # Among many suspects a few add up by chance, and a repeat of one row proves little.
    return list(terms) if terms and all(terms.values()) and max(terms.values()) > 1 else []
