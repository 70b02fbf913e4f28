"""Refusing comparisons that DuckDB would make without a word, and that would be wrong.

A column of numbers or dates that had to stay text cannot be added up, but sorts 9 after 10.
"""

import re
from collections.abc import Iterator
from typing import Any

from planfold.tools.files.folder import fold
from planfold.tools.files.tables.table import Table
from planfold_graphs.errors import ToolError

Syntax = dict[str, Any]  # of DuckDB's syntax tree

_SIDES = ("left", "right", "input", "lower", "upper")
_RANKS_FIRST = re.compile("min|max|median|quantile.*|greatest|least")
_RANKS_SECOND = re.compile("arg_?(min|max).*|(min|max)_by")


def refuse_doubtful_ranking(nodes: list[Syntax], tables: list[Table]) -> None:
    doubts = {fold(name): table.column_notes[name] for table in tables for name in table.doubtful}
    sound = {fold(name) for table in tables for name in table.columns if name not in table.doubtful}
    for node in nodes:
        alias = fold(node.get("alias", ""))
        if not alias or "class" not in node:
            continue
        if _column(node) in doubts:
            doubts[alias] = doubts[_column(node)]
        elif not any(_ranked(node)):
            sound.add(alias)  # the query has converted it
    for node in nodes:
        for name in map(_column, _ranked(node)):
            if name in doubts and name not in sound:
                raise ToolError(f"{doubts[name]} To rank it as text, CAST it to VARCHAR.")


def refuse_years_against_numbers(nodes: list[Syntax], tables: list[Table]) -> None:
    """Every count of days is greater than 2024, and so is every year that is written 20230101."""
    notes = {fold(name): note for table in tables for name, note in table.date_numbers.items()}
    named = {
        fold(n)
        for t in tables
        for n, note in t.date_numbers.items()
        if note in t.column_notes.get(n, "")
    }
    for node in nodes:
        sides = [side for side in map(node.get, _SIDES) if isinstance(side, dict)]
        years = [constant(side) for side in sides if _is_year(side)]
        if str(node.get("type")).startswith("COMPARE_") and years:
            # A round number may as well be an amount, unless the column is named like a date.
            is_round = all(year.endswith(("00", "50")) for year in years)
            for name in (named if is_round else notes.keys()) & set(map(_column, sides)):
                raise ToolError(f"{notes[name]} It cannot be compared with a year as it is.")


def _is_year(node: Syntax) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d(-\d\d-\d\d)?", constant(node)))


def constant(node: Syntax) -> str:
    return str(node.get("literal", {}).get("text", ""))


def _ranked(node: Syntax) -> Iterator[Syntax]:
    """The expressions that this node puts in order."""
    yield from (order["expression"] for order in node.get("orders", []))
    if re.match("COMPARE_(LESS|GREATER|BETWEEN|NOT_BETWEEN)", str(node.get("type"))):
        yield from (node[side] for side in ("left", "right", "input") if side in node)
    arguments = [argument["expression"] for argument in node.get("arguments", [])]
    if _RANKS_FIRST.fullmatch(node.get("function_name", "")):
        yield from arguments[:1]
    elif _RANKS_SECOND.fullmatch(node.get("function_name", "")):
        yield from arguments[1:2]
    selected = node.get("select_list", [])
    for modifier in node.get("modifiers", []):
        for key in _ranked(modifier):
            if key["class"] == "STAR":  # ORDER BY ALL
                yield from selected
            elif key.get("literal", {}).get("kind") == "INTEGER":  # ORDER BY 2
                position = int(key["literal"]["text"])
                yield from selected[position - 1 : position]


def _column(node: Syntax) -> str:
    return fold(node.get("column_names", [""])[-1])
