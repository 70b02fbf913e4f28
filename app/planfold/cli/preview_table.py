"""A preview as text: a table for each tool. No value is cut, since the rest could matter."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from planfold.cli.plan_text import counted
from planfold.cli.terminal import one_line, printable
from planfold_graphs.basics.values import to_json
from planfold_graphs.contract.events import Change, HeldWrite, InputRequest

# A longer value gets a line of its own, under its row.
_WIDEST_CELL = 40
_ID = re.compile(r"(?i:(^|_)id)$|[a-z]I[dD]$")
_UNTRUSTED = "!"


def preview_lines(asked: InputRequest, edits: Mapping[str, Any] = {}) -> list[str]:
    """`edits` are those that a person has made and not yet sent."""
    lines = ["Since the last preview:"] if asked.changed else []
    lines += [f"  {change.step_id}: {_difference(change)}" for change in asked.changed or ()]
    by_tool: dict[str, dict[int, HeldWrite]] = defaultdict(dict)
    notes: dict[str, int] = {}
    for number, write in enumerate(asked.writes or (), 1):
        by_tool[write.tool][number] = write
        if write.warning:
            notes.setdefault(write.warning, len(notes) + 1)
    for tool, writes in by_tool.items():
        lines += _table(tool, writes, edits, notes)
    if any(write.untrusted for write in asked.writes or ()):
        lines.append(f"{_UNTRUSTED} marks a value that outsiders may have chosen.")
    lines += [f"[{number}] {' '.join(note.split())}" for note, number in notes.items()]
    return [*map(printable, lines)]


def _table(
    tool: str, writes: Mapping[int, HeldWrite], edits: Mapping[str, Any], notes: Mapping[str, int]
) -> Iterator[str]:
    kept = [a for w in writes.values() if (a := edits.get(w.step_id, w.args)) is not None]
    given = (name for args in (*(w.args for w in writes.values()), *kept) for name in args)
    names = list(dict.fromkeys(given))
    rows, below = [["#", "step", *map(one_line, names), ""]], defaultdict(list)
    for number, write in writes.items():
        args, cells = edits.get(write.step_id) or write.args, []
        for name in names:
            is_given = name in args and args[name] == write.args.get(name)
            mark = _UNTRUSTED * (is_given and name in (write.untrusted or ()))
            cell = printable(mark + to_json(args[name])) if name in args else ""
            if len(cell) > _WIDEST_CELL:
                below[len(rows)].append(f"{one_line(name)} = {cell}")
            cells.append(cell if len(cell) <= _WIDEST_CELL else f"{mark}(below)")
        rows.append([str(number), write.step_id, *cells, _remarks(write, edits, notes)])
    totals = [_total(name, kept) for name in names]
    if len(writes) > 1 and any(totals):
        rows.append(["", "total", *totals, ""])
    struck = len(writes) - len(kept)
    yield f"{tool}: {counted(len(kept), 'write')}{f', and {struck:,} struck' if struck else ''}"
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.rjust, str.ljust, *(str.rjust if t else str.ljust for t in totals), str.ljust]
    for place, row in enumerate(rows):
        cells = [side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True)]
        yield f"  {'  '.join(cells)}".rstrip()
        yield from (f"{' ' * (widths[0] + 4)}{line}" for line in below[place])


def _remarks(write: HeldWrite, edits: Mapping[str, Any], notes: Mapping[str, int]) -> str:
    args = edits.get(write.step_id, write.args)
    if args is None:
        return "STRUCK"
    proposed = write.args if write.proposed_args is None else write.proposed_args
    remarks = [f"[{notes[write.warning]}]"] if write.warning else []
    if args != proposed:
        remarks.append(f"(edited: {_changed_values(proposed, args)})")
    # The tool's sentence is about the arguments that it was given.
    if write.summary and args == write.args:
        remarks.append(one_line(write.summary, 2000))
    return " ".join(remarks)


def _total(name: str, calls: Sequence[Mapping[str, Any]]) -> str:
    values = [args[name] for args in calls if args.get(name) is not None]
    if not values or _ID.search(name) or any(type(value) not in (int, float) for value in values):
        return ""
    return f"{sum(Decimal(str(value)) for value in values):f}"


def _difference(change: Change) -> str:
    if change.condition is not None:
        test = one_line(change.condition)
        return f"{test} tested {to_json(change.before)}, and now tests {to_json(change.after)}"
    if change.before is None:
        return f"new, {change.tool} {to_json(change.after)}"
    if change.after is None:
        return f"gone, {change.tool} {to_json(change.before)}"
    return _changed_values(change.before, change.after)


def _changed_values(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    def told(args: Mapping[str, Any], name: str) -> str:
        return to_json(args[name]) if name in args else "not given"

    sides = ((name, told(before, name), told(after, name)) for name in {**before, **after})
    return ", ".join(f"{one_line(name)} {old} → {new}" for name, old, new in sides if old != new)
