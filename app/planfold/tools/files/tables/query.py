"""Running one read-only query, in a database of its own that can open only its tables."""

import json
import re
import threading
from collections.abc import Iterator
from datetime import date, time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from planfold.tools.files.folder import fold
from planfold.tools.files.tables.binding import bind
from planfold.tools.files.tables.catalog import Catalog, NamedTable, list_names
from planfold.tools.files.tables.ranking import refuse_doubtful_ranking
from planfold.tools.files.tables.table import Table, connect, literal, quote, unique
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.conversion import converted

MAX_ROWS = 10_000
MAX_BYTES = 5_000_000
MAX_SECONDS = 30.0

# The others read files, run SQL from a string, or change settings.
_TABLE_FUNCTIONS = {"generate_series", "json_each", "json_tree", "range", "unnest"}
_ONE_SELECT = "sql is read-only and runs one SELECT at a time."
_turns = threading.BoundedSemaphore(4)


def run_query(code: Code, catalog: Catalog) -> list[dict[str, Any]]:
    entries = catalog.entries()
    if re.fullmatch(r"\s*show\s+tables[\s;]*", code.source, re.I):  # no file need be read for it
        return [{"name": entry.name} for entry in entries]
    with _turns, TemporaryDirectory(prefix="planfold-") as scratch, connect(Path(scratch)) as db:
        tables: dict[str, Table] = {}
        try:
            query, values = bind(code, db)
            nodes = _parse(query, db)
            paths = []
            for name, entry in _needed(nodes, entries).items():
                table, path = catalog.load(entry)
                if table.problem and _mentions(nodes, name):
                    raise ToolError(table.problem)
                if not table.problem:
                    source = f"read_parquet({literal(path)}, hive_partitioning = false)"
                    db.execute(f"CREATE VIEW {quote(name)} AS FROM {source}")
                    tables[name] = table
                    paths.append(literal(path))
            refuse_doubtful_ranking(nodes, list(tables.values()))
            db.execute(
                f"SET allowed_paths = [{', '.join(paths)}]; "
                "SET enable_external_access = false; SET lock_configuration = true"
            )
            return _fetch(db, query, values)
        except duckdb.IOException:
            raise  # a file changed under the query, or the disk is full: worth a retry
        except duckdb.Error as error:
            raise ToolError(_explain(error, tables, entries, bool(code.values))) from None


def _parse(query: str, db: duckdb.DuckDBPyConnection) -> list[dict[str, Any]]:
    """The nodes of the query's syntax tree. Raises unless it only reads tables."""
    statements = db.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        pivots = re.search(r"\bpivot\b", query, re.I)
        raise ToolError(_ONE_SELECT + (" List a PIVOT's values with IN (...)." if pivots else ""))
    tree = json.loads(db.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])
    nodes = list(_walk(tree))
    kinds = {str(node.get("type")) for node in nodes}
    if tree["error"] or any(re.match("(INSERT|UPDATE|DELETE|MERGE|COPY).*NODE", k) for k in kinds):
        raise ToolError(_ONE_SELECT)
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION":
            name = node["function"].get("function_name", "")
            if name.lower() not in _TABLE_FUNCTIONS:
                raise ToolError(f"{name}() is not available. Name a table: SHOW TABLES lists them.")
    return nodes


def _walk(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from _walk(child)


def _needed(nodes: list[dict[str, Any]], entries: list[NamedTable]) -> dict[str, NamedTable]:
    """The tables to open, by the name that the query uses; a file's path will do as a name."""
    known = {fold(entry.file.name): entry for entry in entries}
    for entry in entries:
        if entry.position:  # the path of a file of several tables names none of them
            known.pop(fold(entry.file.name), None)
    known |= {fold(entry.name): entry for entry in entries}
    named = {fold(name): name for node in nodes if (name := node.get("table_name"))}
    needed = {name: known[key] for key, name in named.items() if key in known}
    if any(
        (node.get("type") == "SHOW_REF" and not node.get("query"))
        or fold(node.get("schema_name", "")) == "information_schema"
        or node.get("table_name") in ("sqlite_master", "sqlite_schema")
        for node in nodes
    ):
        needed |= {entry.name: entry for entry in entries if fold(entry.name) not in named}
    return needed


def _mentions(nodes: list[dict[str, Any]], name: str) -> bool:
    return any(node.get("table_name") == name for node in nodes)


def _fetch(db: duckdb.DuckDBPyConnection, query: str, values: list[Any]) -> list[dict[str, Any]]:
    timer = threading.Timer(MAX_SECONDS, db.interrupt)
    timer.daemon = True
    timer.start()
    try:
        result = db.execute(query, values)
        names = unique([column[0] for column in result.description])
        rows: list[dict[str, Any]] = []
        size = 0
        while batch := result.fetchmany(100):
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


def _explain(
    error: duckdb.Error, tables: dict[str, Table], entries: list[NamedTable], has_references: bool
) -> str:
    if isinstance(error, duckdb.InterruptException) or "INTERRUPT" in str(error)[:200]:
        return f"The query was stopped after {MAX_SECONDS:g} s. Check its joins, or filter first."
    if isinstance(error, duckdb.OutOfMemoryException):
        return "The query needs too much memory. Check its joins, or filter first."
    missing = re.search(r"Table with name \"?(.+?)\"? does not exist", str(error))
    if missing or isinstance(error, duckdb.PermissionException):
        close = suggest(missing[1], [entry.name for entry in entries]) if missing else ""
        cause = f"There is no table {missing[1]}." if missing else "Files cannot be named by path."
        return f"{cause}{close} The tables are: {list_names(entries, 600) or 'none'}."
    message = re.split(r"\n\s*(?:Candidate functions|LINE \d+:)", str(error))[0].strip()[:500]
    if isinstance(error, duckdb.ParserException):
        hint = " A reference is a value, never a name or a piece of SQL." if has_references else ""
        return message + hint
    if re.search("No function matches.*(DATE|TIMESTAMP)", message):
        message += " For a date, use year(), strftime(date, format) or CAST(date AS VARCHAR)."
    notes = [f"{name}: {note}" for name, table in tables.items() for note in table.notes]
    notes.sort(key=lambda note: " is text" not in note)
    return "\n".join([message, *notes[:8]])
