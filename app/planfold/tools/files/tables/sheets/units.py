"""The units that a sheet's formats show: currencies, percentages and durations."""

from typing import TYPE_CHECKING

from planfold.tools.files.tables.cells import HOURS, PERCENTAGE, UNIT
from planfold.tools.files.tables.columns import Column
from planfold.tools.files.tables.table import literal, quote, quote_if_needed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MARK = f"chr({ord(UNIT)})"
_MEANINGS = {"%": PERCENTAGE, HOURS: "is a duration, in hours"}


def take_units(
    db: "DuckDBPyConnection", names: list[str]
) -> tuple[dict[str, str], dict[str, Column]]:
    """Takes the units off the numbers in `raw`.

    Gives a note on each column that had one, and the columns that mix them, and so stay text.
    """
    lists = (f"list(DISTINCT split_part({quote(name)}, {_MARK}, 2))" for name in names)
    [found] = db.execute(f"SELECT {', '.join(lists)} FROM raw").fetchall()
    notes, mixed = {}, {}
    for name, listed in zip(names, found, strict=True):
        column, units = quote(name), sorted(filter(None, listed or ()))
        if not units:
            continue
        bare = f"split_part({column}, {_MARK}, 1)"
        # A list of key figures has percentages among its amounts, and nobody adds those up.
        if len(amounts := [unit for unit in units if unit != "%"]) > 1:
            note = f"{quote_if_needed(name)} is text: it mixes {' and '.join(amounts[:4])}."
            mixed[name] = Column(column, note=note, doubtful=True)
            bare = f"replace({column}, {_MARK}, ' ')"
        elif len(units) > 1:
            notes[name] = f"has numbers in {amounts[0]}, and percentages: 0.075 is 7.5%"
        else:
            notes[name] = _MEANINGS.get(units[0], f"is in {units[0]}")
        if units == [HOURS]:  # of which ODS gives those under a day as times
            is_time = f"regexp_full_match({column}, {literal(r'[0-9]+:[0-9:.]+')})"
            hours = f"printf('%.10f', epoch(TRY_CAST({column} AS TIME)) / 3600)"
            bare = f"if({is_time}, {hours}, {bare})"
        db.execute(f"UPDATE raw SET {column} = {bare}")
    return notes, mixed
