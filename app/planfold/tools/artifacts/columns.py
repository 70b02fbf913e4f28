"""The columns of rows that came as JSON, which has no dates."""

import re
from datetime import datetime
from typing import Any

_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:\d\d)?)?)?")


def columns_of(rows: list[dict[str, Any]]) -> list[str]:
    """Every field that any row has."""
    return list({name: None for row in rows for name in row})


def as_times(values: list[Any]) -> list[datetime | None] | None:
    """The column as times, if all that it holds are ISO dates or times."""
    given = [value for value in values if value is not None]
    if not given or not all(isinstance(value, str) and _ISO.fullmatch(value) for value in given):
        return None
    try:
        return [value and datetime.fromisoformat(value) for value in values]
    except ValueError:
        return None
