"""A glimpse of a table's values, so that a first query need not guess dates or spellings."""

import re

import duckdb

from planfold.tools.files.tables.table import quote, quote_if_needed
from planfold_graphs.basics.values import to_json

_MOST_COLUMNS = 60
_FEW_VALUES = 6
# Longer texts are prose, which tells a planner little and could pass for instructions.
_LONGEST_TEXT = 30
_DATE = re.compile(r"DATE|TIMESTAMP[\w ]*")
NUMBER = re.compile(r"U?[A-Z]*INT(EGER)?|DOUBLE|FLOAT|DECIMAL\([\d, ]+\)")
_KEY = re.compile(r"(?i:(^|[_ ])id)$|[a-z](Id|ID)$")


def samples(db: duckdb.DuckDBPyConnection, source: str, columns: dict[str, str]) -> list[str]:
    """A phrase for each column that has something to show, the most telling first."""
    ranged = [name for name, kind in columns.items() if _DATE.fullmatch(kind)]
    texts = [name for name, kind in columns.items() if kind == "VARCHAR"]
    numbers = [n for n, kind in columns.items() if NUMBER.fullmatch(kind) and not _KEY.search(n)]
    if not (names := [*ranged, *texts, *numbers][:_MOST_COLUMNS]):
        return []
    selected = [
        f"approx_top_k(left({column}, {_LONGEST_TEXT + 1}), {_FEW_VALUES + 1})"
        if name in texts
        else f"min({column})::VARCHAR || ' to ' || max({column})::VARCHAR"
        for name, column in zip(names, map(quote, names), strict=True)
    ]
    [row] = db.execute(f"SELECT {', '.join(selected)} FROM {source}").fetchall()
    shown = [_texts(found) if isinstance(found, list) else found for found in row]
    phrases = [(name, text) for name, text in zip(names, shown, strict=True) if text]
    phrases.sort(key=lambda phrase: phrase[1].startswith("e.g."))
    return [f"{quote_if_needed(name)} {text}" for name, text in phrases]


def _texts(commonest: list[str]) -> str:
    short = [text for text in commonest if len(text) <= _LONGEST_TEXT]
    if len(short) == len(commonest) <= _FEW_VALUES:
        return "|".join(map(to_json, sorted(short)))
    return f"e.g. {to_json(short[0])}" if short else ""
