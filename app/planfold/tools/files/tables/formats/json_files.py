"""The rows of a JSON file."""

import json
import re
from pathlib import Path

import duckdb

from planfold.tools.files.tables.staging import Staging
from planfold.tools.files.tables.table import literal, quote
from planfold_graphs.errors import ToolError


def stage_json(staging: Staging, path: Path, suffix: str) -> tuple[list[str], list[str]]:
    """Fills `raw`. Gives the columns that mix types, which it makes text of, and notes."""
    db, notes = staging.db, []
    # These formats turn off DuckDB's own guess at dates.
    source = (
        f"read_json({literal(path)}, sample_size = -1, hive_partitioning = false, "
        "dateformat = 'never %Y', timestampformat = 'never %Y', map_inference_threshold = -1, "
        f"field_appearance_threshold = 0, maximum_object_size = {_largest_object(path)})"
    )
    try:
        db.execute(f"CREATE OR REPLACE TABLE raw AS FROM {source}")
    except duckdb.InvalidInputException as error:
        raise ToolError(_json_problem(path, suffix, error)) from None
    lists = [name for name, kind in staging.types().items() if re.fullmatch(r"STRUCT.*\[\]", kind)]
    if staging.count() == 0:
        raise ToolError("it is empty.")
    if len(lists) == 1 and staging.count() == 1 and suffix == ".json" and _is_one_object(path):
        records = f"SELECT unnest({quote(lists[0])}) AS record FROM raw"
        db.execute(f"CREATE OR REPLACE TABLE raw AS SELECT record.* FROM ({records})")
        notes.append(f"The rows are its {lists[0]!r} list, and its other fields are left out.")
    mixed = [name for name, kind in staging.types().items() if kind == "JSON"]
    for name in map(quote, mixed):
        db.execute(f"ALTER TABLE raw ALTER {name} TYPE VARCHAR USING {name} ->> '$'")
    return mixed, notes


def _is_one_object(path: Path) -> bool:
    with path.open(encoding="utf-8") as text:
        return text.read(1000).lstrip().startswith("{")


def _json_problem(path: Path, suffix: str, error: duckdb.Error) -> str:
    """DuckDB does not say on which line the fault is, and Python's parser does."""
    if "maximum_object_size" in str(error):
        return "one of its JSON values is over 32 MB. Save the records as an array or JSON Lines."
    with path.open(encoding="utf-8") as text:
        whole = [text.read()] if suffix == ".json" and path.stat().st_size < 32 << 20 else []
        for skipped, part in enumerate(whole if suffix == ".json" else text):
            try:
                if part.strip():
                    json.loads(part)
            except json.JSONDecodeError as fault:
                line, near = skipped + fault.lineno, part[max(0, fault.pos - 15) : fault.pos + 15]
                return f"line {line} is not valid JSON near {near!r}: {fault.msg}."
    return re.sub(r' in file ".*?"', "", str(error).partition("\n")[0])[:200]


def _largest_object(path: Path) -> int:
    """DuckDB reserves memory for this size, and one object may be the whole file."""
    return min(max(path.stat().st_size + 1, 1 << 20), 32 << 20)
