"""What a chart is to show, checked so that it cannot mislead."""

import re
from collections import Counter
from dataclasses import dataclass
from math import nan
from typing import Any, Self

from planfold.tools.artifacts.columns import as_times, columns_of
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import preview, to_text
from planfold_graphs.errors import ToolError

_MOST_ROWS = {"bar": 200, "pie": 20, "line": 100_000, "scatter": 100_000}
_MOST_SERIES = 10
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?")


@dataclass(frozen=True)
class Points:
    kind: str
    x_name: str
    # Numbers or times where the axis has a scale, and otherwise labels.
    x: list[Any]
    series: dict[str, list[float]]

    @property
    def has_labels(self) -> bool:
        return isinstance(self.x[0], str)

    @classmethod
    def of(
        cls, rows: list[dict[str, Any]], kind: str, x: str, ys: list[str], notes: list[str]
    ) -> Self:
        if not rows:
            raise ToolError("There are no rows to draw.")
        if len(rows) > (most := _MOST_ROWS[kind]):
            raise ToolError(f"A {kind} chart shows {most:,} rows, not {len(rows):,}. Aggregate.")
        if not 1 <= len(ys) <= (most := 1 if kind == "pie" else _MOST_SERIES):
            raise ToolError(f"y must name at least one column, and for a {kind} at most {most}.")
        known = columns_of(rows)
        x, *ys = (_column(name, known) for name in (x, *ys))
        places = _places([row.get(x) for row in rows], kind)
        if kind == "line" and not isinstance(places[0], str):
            order = sorted(range(len(rows)), key=places.__getitem__)
            rows, places = [rows[at] for at in order], [places[at] for at in order]
        [(place, times)] = Counter(places).most_common(1)
        if kind == "line" and times > 1:
            fix = "Give one row for each, with a column for each line."
            raise ToolError(f"{times} rows have the {x} {preview(str(place), 60)}. {fix}")
        series = {y: _numbers(y, [row.get(y) for row in rows], notes) for y in ys}
        if kind == "pie" and not (all(n >= 0 for n in series[ys[0]]) and any(series[ys[0]])):
            raise ToolError("A pie cannot show negative or missing values, or only 0. Use a bar.")
        return cls(kind, x, places, series)


def _column(name: str, known: list[str]) -> str:
    alike = [one for one in known if one.lower() == name.lower()]
    if name not in known and len(alike) != 1:
        hint = suggest(name, known) or f" They have: {', '.join(known[:30])}."
        raise ToolError(f"The rows have no column {name}.{hint}")
    return name if name in known else alike[0]


def _places(values: list[Any], kind: str) -> list[Any]:
    if kind in ("line", "scatter") and None not in values:
        if all(type(value) in (int, float) for value in values):
            return values
        times = as_times(values)
        if times and len({t and t.tzinfo is None for t in times}) == 1:
            return times
    return ["(none)" if value is None else to_text(value) for value in values]


def _numbers(name: str, values: list[Any], notes: list[str]) -> list[float]:
    for value in values:
        is_written = isinstance(value, str) and _NUMBER.fullmatch(value)
        if not (value is None or type(value) in (int, float) or is_written):
            raise ToolError(f"y must hold numbers, but {name} has {preview(value, 60)}.")
    if (missing := values.count(None)) == len(values):
        raise ToolError(f"{name} has no values to draw.")
    if missing:
        notes.append(f"{missing} row(s) have no {name}, which leaves a gap.")
    return [nan if value is None else float(value) for value in values]
