"""From the rows of a CSV file or a sheet to its typed tables."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from planfold.tools.files.tables.cells import Marks, Row
from planfold.tools.files.tables.columns import Typist, cleaned
from planfold.tools.files.tables.sheets.layout import Layout, layouts
from planfold.tools.files.tables.sheets.total_rows import LINE, SOURCE, set_totals_aside
from planfold.tools.files.tables.sheets.units import take_units
from planfold.tools.files.tables.staging import Staging
from planfold.tools.files.tables.table import Table, literal, quote, quote_if_needed, unique


def read_grid(
    staging: Staging,
    rows: Iterator[Row],
    notes: list[str],
    *,
    separator: str | None = None,
    marks: Marks | None = None,
) -> list[Table]:
    """`separator` is None for a sheet."""
    marks = marks or Marks()
    tables = [
        _typed(staging, names, notes + layout.notes, separator, _within(marks, columns))
        for layout in layouts(rows, has_merges=marks.has_merges)
        for columns, names in _staged(staging, layout)
    ]
    if len(tables) == 1:
        return tables
    return [replace(table, number=number) for number, table in enumerate(tables, 1)]


def _within(marks: Marks, columns: list[int]) -> Marks:
    return replace(marks, sums={line: at for line, at in marks.sums.items() if at in columns})


def _staged(staging: Staging, layout: Layout) -> Iterator[tuple[list[int], list[str]]]:
    """Fills `raw` with the table, or with each of those that stand side by side.

    Gives the places of its columns, and their names.
    """
    db, path = staging.db, staging.scratch / "rows.csv"
    with path.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(layout.body())
    names = unique(layout.names)
    fields = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(names)))
    cells = ", ".join(f"{cleaned(f'c{at}')} {quote(name)}" for at, name in enumerate(names))
    db.execute(
        f"CREATE OR REPLACE TABLE raw AS SELECT row_number() OVER () {LINE}, {SOURCE}, {cells} "
        f"FROM read_csv({literal(path)}, columns = {{{SOURCE}: 'INTEGER', {fields}}}, "
        "auto_detect = false, header = false, delim = ',', quote = '\"', escape = '\"', "
        "new_line = '\\r\\n', hive_partitioning = false)"
    )
    path.unlink()

    def is_used(at: int) -> bool:
        filled = f"raw WHERE {quote(names[at])} IS NOT NULL"
        return not layout.unnamed[at] or staging.count(filled) > 0

    sides = [list(side) for used, side in groupby(range(len(names)), is_used) if used]
    if not (lengths := _lengths_apart(staging, [[names[at] for at in side] for side in sides])):
        used = [at for side in sides for at in side]
        yield used, [names[at] for at in used]
        return
    db.execute("CREATE OR REPLACE TABLE sides AS FROM raw")
    for side, length in zip(sides, lengths, strict=True):
        own = unique([layout.names[at] for at in side])
        pairs = zip(side, own, strict=True)
        selected = ", ".join(f"{quote(names[at])} AS {quote(name)}" for at, name in pairs)
        rows = f"SELECT {LINE}, {SOURCE}, {selected} FROM sides WHERE {LINE} <= {length}"
        db.execute(f"CREATE OR REPLACE TABLE raw AS {rows}")
        yield side, own


def _lengths_apart(staging: Staging, sides: list[list[str]]) -> list[int]:
    """An empty column may only be there for the eye. Tables that it parts differ in length."""
    if len(sides) < 2 or min(map(len, sides)) < 2:
        return []
    lengths = []
    for side in sides:
        filled = f"raw WHERE coalesce({', '.join(map(quote, side))}) IS NOT NULL"
        lengths.append(length := staging.count(filled))
        if length < 2 or staging.count(f"{filled} AND {LINE} > {length}"):
            return []
    return lengths if len(set(lengths)) > 1 else []


def _typed(
    staging: Staging, names: list[str], notes: list[str], separator: str | None, marks: Marks
) -> Table:
    db, is_sheet = staging.db, separator is None
    units, mixed = take_units(db, names) if is_sheet else ({}, {})
    labels, said = set_totals_aside(db, names, marks, point_is_usual=separator in (",", None))
    columns = Typist(db, "raw").columns(
        names, one_locale=not is_sheet, point_is_usual=separator == ","
    )
    for name, column in (columns := columns | mixed).items():
        if column.sql == quote(name):
            columns[name] = replace(column, sql=f"replace({column.sql}, '\xa0', ' ')")
        elif name in units:
            note = f"{quote_if_needed(name)} {units[name]}. {column.note}".strip()
            columns[name] = replace(column, note=note)
    table = staging.save(columns, notes + said)
    if not labels:
        return table
    return replace(table, totals_parquet=staging.copy("totals", columns).name, total_labels=labels)
