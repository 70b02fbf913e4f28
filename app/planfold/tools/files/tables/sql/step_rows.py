"""An earlier step's rows as a table. They reach DuckDB as a file of data, never as SQL."""

import json
from collections.abc import Collection
from typing import Any

from planfold.tools.files.tables.cells import CODE_NAME
from planfold.tools.files.tables.formats.json_files import stage_json
from planfold.tools.files.tables.staging import Staging
from planfold.tools.files.tables.table import Table, quote, quote_if_needed
from planfold_graphs.basics.values import preview
from planfold_graphs.errors import ToolError
from planfold_graphs.plan.paths import parsed_if_json

_ISO_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?"
_ISO = {
    "DATE": r"\d{4}-\d\d-\d\d",
    "TIMESTAMP": _ISO_TIME,
    "TIMESTAMPTZ": rf"{_ISO_TIME}(Z|[-+]\d\d:\d\d)",
}


def create_table(staging: Staging, name: str, value: Any, if_empty: Collection[str]) -> Table:
    """An empty list has no columns to show, so it gets those in `if_empty`."""
    db, (rows, notes) = staging.db, _rows(value)
    if not any(rows):
        nothing = ", ".join(f"NULL AS {quote(column)}" for column in if_empty) or "NULL AS value"
        db.execute(f"CREATE VIEW {name} AS SELECT {nothing} FROM range({len(rows)})")
        return Table()
    path = staging.scratch / "rows.jsonl"
    with path.open("w", encoding="utf-8") as lines:
        lines.writelines(f"{json.dumps(row)}\n" for row in rows)
    stage_json(staging, path, path.suffix)
    texts = [column for column, kind in staging.types().items() if kind == "VARCHAR"]
    selected, doubts = {column: quote(column) for column in staging.types()}, {}
    for column in texts:
        selected[column] = _typed(staging, quote(column))
        if selected[column] == quote(column) and _holds_numbers(staging, column):
            doubts[column] = f"{quote_if_needed(column)} is text. CAST it to compare or add it."
    listed = ", ".join(f"{sql} AS {quote(column)}" for column, sql in selected.items())
    db.execute(f"ALTER TABLE raw RENAME TO {name}_rows")
    db.execute(f"CREATE VIEW {name} AS SELECT {listed} FROM {name}_rows")
    columns = staging.types(name)
    return Table(columns=columns, notes=notes, column_notes=doubts, doubtful=list(doubts))


def _rows(value: Any) -> tuple[list[dict[str, Any]], list[str]]:
    value = parsed_if_json(value)
    if isinstance(value, dict):
        lists = [key for key, item in value.items() if _are_records(item)]
        if len(lists) != 1:
            return [value], []
        return value[lists[0]], [f"The rows are the result's {lists[0]!r} list."]
    if not isinstance(value, list):
        raise ToolError(
            "A reference after FROM or JOIN is a value that holds rows, such as a list of objects, "
            f"and never a table's name. This one is {preview(value, 80)}."
        )
    if _are_records(value):
        return [row or {} for row in value], []
    return [{"value": item} for item in value], []


def _are_records(value: Any) -> bool:
    is_list = isinstance(value, list) and (not value or any(isinstance(v, dict) for v in value))
    return is_list and all(isinstance(item, dict | None) for item in value)


def _typed(staging: Staging, column: str) -> str:
    """JSON has no dates. Other text stays text, since it may be passed on to a tool."""
    if not staging.count(f"raw WHERE {column} IS NOT NULL"):
        return "NULL"
    for kind, pattern in _ISO.items():
        fits = f"regexp_full_match({column}, '{pattern}') AND TRY_CAST({column} AS {kind}) NOTNULL"
        if not staging.count(f"raw WHERE NOT ({fits}) AND {column} IS NOT NULL"):
            return f"CAST({column} AS {kind})"
    return column


def _holds_numbers(staging: Staging, name: str) -> bool:
    """Whether it would sort wrongly as text. Codes of one length do not."""
    column = quote(name)
    is_number = rf"bool_and(regexp_full_match({column}, '-?(0|[1-9]\d*)(\.\d+)?'))"
    query = f"SELECT {is_number} AND min(length({column})) < max(length({column})) FROM raw"
    return bool(staging.db.execute(query).fetchall()[0][0]) and not CODE_NAME.search(name)
