"""A query's result, as JSON rows within the limits."""

import re
import threading
from datetime import date, time
from typing import Any

import duckdb

from planfold.tools.files.tables.table import unique
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.conversion import converted

MAX_ROWS = 10_000
MAX_BYTES = 5_000_000
MAX_SECONDS = 30.0

_INTERVAL_TYPE = re.compile(r'("(?:[^"]|"")*")|\bINTERVAL\b')
_INTERVAL = re.compile(
    r"(?:(\S+) years? ?)?(?:(\S+) months? ?)?(?:(\S+) days? ?)?(?:(-?)(\d+):(\d+):([\d.]+))?"
)


def fetch(db: duckdb.DuckDBPyConnection, query: str, values: list[Any]) -> list[dict[str, Any]]:
    timer = threading.Timer(MAX_SECONDS, db.interrupt)
    timer.daemon = True
    timer.start()
    try:
        result = db.execute(query, values)
        names = unique([column[0] for column in result.description])
        types = [column[1] for column in result.description]
        if (as_text := _intervals_as_text(types)) is not None:
            result = db.execute(f"SELECT {as_text} FROM (\n{_without_end(query)}\n)", values)
        rows: list[dict[str, Any]] = []
        size = 0
        while batch := result.fetchmany(100):
            if as_text:
                batch = [tuple(map(_with_durations, row, types)) for row in batch]
            rows += [dict(zip(names, _plain(row), strict=True)) for row in batch]
            size += len(repr(rows[-len(batch) :]))
            if len(rows) > MAX_ROWS or size > MAX_BYTES:
                limit = f"{MAX_ROWS} rows" if len(rows) > MAX_ROWS else f"{MAX_BYTES // 10**6} MB"
                raise ToolError(f"The result is over {limit}. Aggregate, filter or add LIMIT.")
    finally:
        timer.cancel()
    return rows


def _plain(value: Any) -> Any:
    if isinstance(value, date | time):
        return str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return converted(value)[0]


def _intervals_as_text(types: list[Any]) -> str | None:
    """Python's `timedelta` has no months, and would make 360 days of a year."""
    texts = [_INTERVAL_TYPE.sub(lambda found: found[1] or "VARCHAR", str(kind)) for kind in types]
    if texts == list(map(str, types)):
        return None
    pairs = enumerate(zip(texts, map(str, types), strict=True), 1)
    return ", ".join(
        f"#{at}" if new == old else f"CAST(#{at} AS {new})" for at, (new, old) in pairs
    )


def _without_end(query: str) -> str:
    data = query.encode()
    ends = (start for start, _ in duckdb.tokenize(query) if data[start : start + 1] == b";")
    return data[: next(ends, None)].decode()


def _with_durations(value: Any, kind: Any) -> Any:
    if value is None or "INTERVAL" not in str(kind):
        return value
    if isinstance(value, str):
        return _iso_duration(value)
    inner = dict(kind.children)
    if isinstance(value, dict):
        return {k: _with_durations(v, inner.get(k) or inner["value"]) for k, v in value.items()}
    return [_with_durations(item, inner["child"]) for item in value]


def _iso_duration(text: str) -> str:
    """`1 year 2 days 03:00:00` as `P1Y2DT3H`."""
    if not (found := _INTERVAL.fullmatch(text)):
        return text
    years, months, days, sign, *clock = found.groups("")
    numbers = [years, months, days, *(sign + part for part in clock)]
    parts = [
        f"{float(n):.15g}{unit}" if n and float(n) else ""
        for n, unit in zip(numbers, "YMDHMS", strict=True)
    ]
    is_negative = any(parts) and all(part.startswith("-") for part in parts if part)
    day, hours = "".join(parts[:3]), "".join(parts[3:])
    duration = f"P{day}T{hours}" if hours else f"P{day}" if day else "PT0S"
    return f"-{duration.replace('-', '')}" if is_negative else duration
