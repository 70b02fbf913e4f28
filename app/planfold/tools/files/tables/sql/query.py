"""Running one read-only query, in a database of its own that can open only its tables."""

import json
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from planfold.tools.files.folder import fold
from planfold.tools.files.tables.catalog import Catalog, NamedTable, fitting, list_names
from planfold.tools.files.tables.sql import results
from planfold.tools.files.tables.sql.binding import bind
from planfold.tools.files.tables.sql.ranking import (
    Syntax,
    constant,
    refuse_doubtful_ranking,
    refuse_years_against_numbers,
)
from planfold.tools.files.tables.sql.step_rows import create_table
from planfold.tools.files.tables.staging import Staging
from planfold.tools.files.tables.table import Table, connect, literal, quote, quote_if_needed
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code

# The others read files, run SQL from a string, or change settings.
_TABLE_FUNCTIONS = {"generate_series", "json_each", "json_tree", "range", "unnest"}
_PICKING = ("COMPARE_EQUAL", "COMPARE_IN")
_ONE_SELECT = "sql is read-only and runs one SELECT at a time."
_turns = threading.BoundedSemaphore(4)


def run_query(code: Code, catalog: Catalog, notes: list[str]) -> list[dict[str, Any]]:
    """What was guessed or left out of the columns that it reads is added to `notes`."""
    if re.fullmatch(r"\s*show\s+tables[\s;]*", code.source, re.I):  # few files need be read for it
        return [{"name": entry.name} for entry in catalog.entries()]
    with _turns, TemporaryDirectory(prefix="planfold-") as scratch, connect(Path(scratch)) as db:
        tables: dict[str, Table] = {}
        entries: list[NamedTable] = []
        try:
            query, values, rows = bind(code, db)
            nodes = _parse(query, db)
            named = [name for node in nodes if (name := node.get("table_name"))]
            entries = catalog.entries(named)
            needed = _needed(nodes, named, entries)
            for name, entry in needed.items():
                if not (table := entry.load()).problem:
                    tables[name] = table
                elif name in named:
                    raise ToolError(table.problem)
            # Before the files' views, one of which may have the name that staging uses.
            staging = Staging(db, Path(scratch), Path(scratch))
            for name in sorted(rows, key=lambda name: not rows[name]):
                if_empty = _unknown_columns(nodes, name, tables)
                tables[name] = create_table(staging, name, rows[name], if_empty)
            paths = []
            for name in needed.keys() & tables.keys():
                labels = _totals_asked_for(nodes, values, name, tables[name])
                paths += _create_view(db, name, tables[name], needed[name].place, labels)
            refuse_doubtful_ranking(nodes, list(tables.values()))
            refuse_years_against_numbers(nodes, list(tables.values()))
            db.execute(
                f"SET allowed_paths = [{', '.join(paths)}]; "
                "SET enable_external_access = false; SET lock_configuration = true"
            )
            result = results.fetch(db, query, values)
        except duckdb.IOException:
            raise  # a file changed under the query, or the disk is full: worth a retry
        except duckdb.Error as error:
            raise ToolError(_explain(error, tables, entries, bool(code.values))) from None
    notes += _notes(nodes, {name: table for name, table in tables.items() if name in named})
    return result


def _create_view(
    db: duckdb.DuckDBPyConnection, name: str, table: Table, place: Path, totals: set[str]
) -> list[str]:
    """Gives the paths that it reads. `totals` are the labels of those that it is to hold."""
    paths = [literal(place / table.parquet)]
    source = f"FROM read_parquet({paths[0]}, hive_partitioning = false)"
    if caseless := [
        f"{column} COLLATE NOCASE AS {column}" for column in map(quote, table.caseless)
    ]:
        source = f"SELECT * REPLACE ({', '.join(caseless)}) {source}"
    if labels := [literal(label) for label in totals]:
        paths.append(literal(place / table.totals_parquet))
        cells = ", ".join(f"{quote(column)}::VARCHAR" for column in table.columns)
        source += (
            f" UNION ALL FROM read_parquet({paths[1]}, hive_partitioning = false) "
            f"WHERE list_has_any([{cells}], [{', '.join(labels)}])"
        )
    db.execute(f"CREATE VIEW {quote(name)} AS {source}")
    return paths


def _totals_asked_for(nodes: list[Syntax], values: list[Any], name: str, table: Table) -> set[str]:
    """The totals that were left out, if each reading of the table picks one by its label."""
    found: set[str] = set()
    filters = {id(node.get("from_table")): node.get("where_clause") for node in nodes}
    for source in (node for node in nodes if fold(node.get("table_name", "")) == fold(name)):
        tests = (n for n in _walk(filters.get(id(source))) if n.get("type") in _PICKING)
        asked = {_value(part, values).lower() for test in tests for part in _walk(test)}
        if not (labels := {label for label in table.total_labels if label.lower() in asked}):
            return set()
        found |= labels
    return found


def _value(node: Syntax, values: list[Any]) -> str:
    bound = {str(number): value for number, value in enumerate(values, 1)}
    return str(bound.get(node["identifier"])) if "identifier" in node else constant(node)


def _unknown_columns(nodes: list[Syntax], name: str, tables: dict[str, Table]) -> list[str]:
    """The columns that the query may mean to be those of the table `name`."""
    own = {
        name,
        *(
            fold(node["alias"])
            for node in nodes
            if node.get("table_name") == name and "alias" in node
        ),
    }
    known = {fold(column) for table in tables.values() for column in table.columns}
    for node in nodes:  # the query's own columns, unless as in `sum(n) AS n`
        made = fold(node.get("alias") or node.get("function", {}).get("function_name", ""))
        if made and not any(
            fold(part.get("column_names", [""])[-1]) == made for part in _walk(node)
        ):
            known.add(made)
    found = [column for node in nodes for column in node.get("using_columns", [])]
    for *table, column in (node["column_names"] for node in nodes if node.get("column_names")):
        if fold(table[-1]) in own if table else fold(column) not in known:
            found.append(column)
    return list({fold(column): column for column in found}.values())


def _notes(nodes: list[Syntax], tables: dict[str, Table]) -> Iterator[str]:
    used = {fold(name) for node in nodes for name in node.get("column_names", [])}
    used.update(fold(name) for node in nodes for name in node.get("using_columns", []))
    uses_all = any(node.get("class") == "STAR" for node in nodes)
    for name, table in tables.items():
        said = (note for c, note in table.column_notes.items() if uses_all or fold(c) in used)
        yield from (f"{_called(name, table)}{note}" for note in (*table.notes, *said))


def _called(name: str, table: Table) -> str:
    return f"{name}: " if table.parquet else ""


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


def _needed(
    nodes: list[Syntax], named: list[str], entries: list[NamedTable]
) -> dict[str, NamedTable]:
    """The tables to open, by the name that the query uses; a file's path will do as a name."""
    spellings = {fold(name): name for name in named}
    found = {name: fitting(entries, name) for name in spellings.values()}
    needed = {name: fits[0] for name, fits in found.items() if len(fits) == 1}
    if any(
        (node.get("type") == "SHOW_REF" and not node.get("query"))
        or fold(node.get("schema_name", "")) == "information_schema"
        or node.get("table_name") in ("sqlite_master", "sqlite_schema")
        for node in nodes
    ):
        needed |= {entry.name: entry for entry in entries if fold(entry.name) not in spellings}
    return needed


def _explain(
    error: duckdb.Error, tables: dict[str, Table], entries: list[NamedTable], has_references: bool
) -> str:
    if isinstance(error, duckdb.InterruptException) or "INTERRUPT" in str(error)[:200]:
        limit = f"{results.MAX_SECONDS:g} s."
        return f"The query was stopped after {limit} Check its joins, or filter first."
    if isinstance(error, duckdb.OutOfMemoryException):
        return "The query needs too much memory. Check its joins, or filter first."
    missing = re.search(r"Table with name \"?(.+?)\"? does not exist", str(error))
    if missing and len(fits := fitting(entries, missing[1])) > 1:
        names = ", ".join(f"{quote_if_needed(one.name)} (in {one.file.name})" for one in fits[:20])
        return f"The name {missing[1]} fits {len(fits)} tables. Name the one you mean: {names}."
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
    notes = [_called(n, table) + note for n, table in tables.items() for note in table.all_notes]
    notes.sort(key=lambda note: " is text" not in note)
    return "\n".join([message, *notes[:8]])
