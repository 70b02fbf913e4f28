"""Binding the references in a query as parameters, so that no result is ever read as SQL."""

import re
from typing import Any, NamedTuple

import duckdb

from planfold_graphs.basics.values import to_text
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code

_TYPED_LITERALS = ("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")
_COMPARISONS = ("=", "==", "!=", "<>", "<", "<=", ">", ">=", "LIKE", "ILIKE")
_CLAUSES = ("SELECT", "FROM", "WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT")
_TAKE_A_VALUE_AFTER_FROM = ("EXTRACT", "SUBSTRING", "TRIM", "OVERLAY")
_TIME_UNIT = re.compile("(YEAR|QUARTER|MONTH|WEEK|DAY|HOUR|MINUTE|SECOND)S?")


class Bound(NamedTuple):
    query: str  # with `$1`, `$2` and so on for its references
    values: list[Any]
    # The references that stand for tables, by the name that the query gives each.
    rows: dict[str, Any]


def bind(code: Code, db: duckdb.DuckDBPyConnection) -> Bound:
    if not code.values:
        return Bound(code.source, [], {})
    tokens = _tokens(code.source)
    tokens, rows = _with_tables_named(tokens, code)
    words = ["", "", *(token.upper() for token in tokens), ""]
    parts: list[str] = []
    values: list[Any] = []
    openers: list[str] = []  # the word before each bracket that is still open

    def parameter(value: Any) -> str:
        values.append(value)
        return f"${len(values)}"

    for at, token in enumerate(tokens):
        earlier, before, after = words[at], words[at + 1], words[at + 3]
        if token in ("(", "["):
            openers.append(before)
        elif token in (")", "]"):
            del openers[-1:]
        if not any(name in token for name in code.values):
            parts.append(token)
            continue
        listed = before == "IN" or (openers[-1:] == ["IN"] and before in ("(", ","))
        text = _text(token, db, compared=listed or before in _COMPARISONS)
        value = code.values.get(text)
        if listed and isinstance(value, list | dict):
            members = ", ".join(parameter(member) for member in _members(value))
            if not members and before != "IN" and (before, after) != ("(", ")"):
                raise ToolError("An empty list must stand alone in IN (...).")
            sql = members or "SELECT NULL WHERE false"
        elif token not in code.values:
            sql = parameter(to_text(_single(value)) if text in code.values else code.fill(text))
        else:
            # A function such as unnest() may well want the list itself.
            is_argument = before == "(" and earlier.isidentifier() and isinstance(value, list)
            sql = parameter(value if is_argument else _single(value))
        if before == "INTERVAL" and _TIME_UNIT.fullmatch(after):
            sql = f"(CAST({sql} AS DOUBLE))"
        elif before in _TYPED_LITERALS:
            sql = f"CAST({sql} AS {parts.pop()})"
        parts.append(f"({sql})" if before == "IN" else sql)
    return Bound(" ".join(parts), values, rows)


def _with_tables_named(tokens: list[str], code: Code) -> tuple[list[str], dict[str, Any]]:
    """Gives a name to each reference that stands where a table does, or before `.column`."""
    words = ["", "", *(token.upper() for token in tokens), "", ""]
    named, rows = tokens.copy(), dict[str, Any]()
    clauses = [""]  # the latest, inside each bracket that is still open
    for at, token in enumerate(tokens):
        earlier, before, word, after = words[at : at + 4]
        if word in ("(", "[", "{"):
            clauses.append("VALUE" if before in _TAKE_A_VALUE_AFTER_FROM else "")
        elif word in (")", "]", "}"):
            clauses = clauses[:-1] or [""]
        elif word in _CLAUSES and clauses[-1] != "VALUE":
            is_comparison = word == "FROM" and before == "DISTINCT"
            clauses[-1] = clauses[-1] if is_comparison else word
        elif (reference := token.strip("'\"")) in code.values:
            is_bracketed = (before, after) == ("(", ")") and earlier in ("FROM", "JOIN")
            is_listed = before in ("FROM", "JOIN", ",") and words[at : at + 2] != [
                "DISTINCT",
                "FROM",
            ]
            is_source = (
                clauses[-2:-1] == ["FROM"] if is_bracketed else clauses[-1] == "FROM" and is_listed
            )
            if is_source or after == "." or before in ("DESCRIBE", "SUMMARIZE"):
                value = code.values[reference]
                same = (name for name, other in rows.items() if other is value or other == value)
                rows[name := next(same, f"result{len(rows) + 1}__")] = value
                named[at] = name
                if is_bracketed:
                    named[at - 1] = named[at + 1] = ""
    return list(filter(None, named)), rows


def _tokens(source: str) -> list[str]:
    """The tokens as DuckDB itself cuts them, without comments."""
    data = source.encode()
    found = duckdb.tokenize(source)
    ends = [start for start, _ in found[1:]] + [len(data)]
    return [
        data[start:end].decode().strip()
        for (start, kind), end in zip(found, ends, strict=False)
        if kind != duckdb.token_type.comment
    ]


def _text(token: str, db: duckdb.DuckDBPyConnection, *, compared: bool) -> str:
    """What stands between a token's quotes; a bare placeholder is its own text."""
    if re.fullmatch(r"__ref\d+__", token):
        return token
    if re.fullmatch(r"'([^']|'')*'", token):
        return token[1:-1].replace("''", "'")
    if re.fullmatch(r"(?is)E'([^'\\]|\\.|'')*'|(\$\w*\$)((?!\2).)*\2", token):
        return str(db.execute(f"SELECT {token}").fetchall()[0][0])
    if compared and re.fullmatch(r'"([^"]|"")*"', token):
        return token[1:-1].replace('""', '"')
    raise ToolError(
        "A reference in SQL is a value, and cannot be the name of a table or column. "
        "Write the name out, or put the reference in single quotes."
    )


def _single(value: Any) -> Any:
    """The value in a result of one row and one column; anything else is left as it is."""
    row = value[0] if isinstance(value, list) and len(value) == 1 else value
    return next(iter(row.values())) if isinstance(row, dict) and len(row) == 1 else value


def _members(value: list[Any] | dict[str, Any]) -> list[Any]:
    members = [_single(item) for item in (value if isinstance(value, list) else [value])]
    if wide := next((member for member in members if isinstance(member, dict)), None):
        raise ToolError(
            f"IN needs single values, but these rows have the columns {', '.join(wide)}. "
            "Select one column in the earlier step."
        )
    return members
