"""What the planner is told of the tables."""

from planfold.tools.files.tables.catalog import SMALL_FILE, Catalog, list_names
from planfold.tools.files.tables.table import Table, quote_if_needed

BRIEFING_CHARS = 8000
_TABLE_CHARS = 1500
_SAMPLE_CHARS = 300
# Bytes and not seconds bound the reading, so that a busy machine gives the same briefing.
_BRIEFING_BYTES = 100_000_000


def briefing(catalog: Catalog) -> str:
    entries = catalog.entries()
    shown, unshown = [], []
    room, allowance, is_full = BRIEFING_CHARS * 4 // 5, _BRIEFING_BYTES, False
    for entry in entries:
        is_slow = entry.file.size > SMALL_FILE and not entry.place.exists()
        if is_full or (is_slow and allowance <= 0):
            unshown.append(entry)
            continue
        allowance -= entry.file.size if is_slow else 0
        table = entry.load()
        if is_full := len(line := _describe(entry.name, table)) >= room:
            unshown.append(entry)
        else:
            shown.append((line, table))
            room -= len(line) + 1
    if any(table.number for _, table in shown) and len(catalog.entries()) > len(entries):
        return briefing(catalog)  # a file has turned out to hold several tables
    # Values get only the room that the columns leave.
    share = min(_SAMPLE_CHARS, room // max(len(shown), 1))
    lines = ["Tables:", *(line + _values(table, share) for line, table in shown)]
    if unshown:
        names = list_names(unshown, BRIEFING_CHARS // 5 - 100)
        lines.append(f"Also, with columns that DESCRIBE name shows: {names}")
    return "\n".join(lines) if entries else "There are no tables."


def _values(table: Table, chars: int) -> str:
    line = ""
    for sample in table.samples:
        longer = f"{line}; {sample}" if line else f"\n  Values (data): {sample}"
        line = longer if len(longer) <= chars else line
    return line


def _describe(name: str, table: Table) -> str:
    shown = quote_if_needed(name)
    if table.problem:
        return f"{shown} cannot be queried. {table.problem}"[:_TABLE_CHARS]
    columns = ", ".join(f"{quote_if_needed(name)} {kind}" for name, kind in table.columns.items())
    if len(columns) > _TABLE_CHARS:
        columns = f"{columns[:_TABLE_CHARS].rpartition(', ')[0]}, and more: DESCRIBE {shown}"
    notes = "".join(f"\n  {note}" for note in table.all_notes)[:_TABLE_CHARS]
    return f"{shown}({columns}) {table.rows} rows{notes}"
