"""Finding a table's header among its first rows, and naming its columns."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field

from planfold.tools.files.tables.cells import (
    UNIT,
    YEAR,
    Cells,
    Covered,
    Row,
    code_shape,
    excerpt,
    filled,
    has_values,
    is_label,
    is_value,
    kind,
)


@dataclass
class Header:
    cells: Cells  # as they stand in the file
    names: list[str]  # empty for a column that has none
    above: list[Row]
    below: list[Row]
    notes: list[str] = field(default_factory=list)


def find_header(head: list[Row]) -> Header:
    at = _lowest_level(head, _past_preamble(head, _position(head)))
    header = Header(head[at][1], list(map(_name, head[at][1])), head[:at], head[at + 1 :])
    signs = _signs_of_data(head, at)
    numbers = [cell.strip() for cell in header.cells if is_value(cell)]
    is_counting = len(numbers) > 5 and numbers == [str(n + 1) for n in range(len(numbers))]
    if (_is_data(head, at) and not is_counting) or (
        signs > 1 and signs * 2 >= filled(header.cells)
    ):
        header.cells = header.names = [""] * max(len(cells) for _, cells in head)
        header.below = head[at:]
        header.notes.append("There is no header row, so the columns are numbered.")
    else:
        _add_upper_levels(header, head[at][0])
        if signs or (has_values(header.cells) and not heads_values(head, at)):
            first = excerpt([head[at]])
            header.notes.append(f"The row {first} was read as the column names, but may be data.")
        elif _starts_with_units(header.below):
            units = zip(header.names, header.below.pop(0)[1], strict=False)
            listed = ", ".join(f"{name} in {unit}" for name, unit in units if unit.strip())
            header.notes.append(f"Left out, as a row of units: {listed[:200]}")
    if header.above:
        header.notes.insert(0, f"Left out, above the header: {excerpt(header.above)}")
    return header


def heads_values(rows: list[Row], at: int) -> bool:
    """Whether this row is all words or periods, with numbers or dates under some of them."""
    if at + 1 >= len(rows):
        return False
    pairs = list(zip(rows[at][1], rows[at + 1][1], strict=False))
    if has_values(rows[at][1]):
        return _are_periods([(name, value) for name, value in pairs if is_value(name)])
    return any(kind(name) == "text" and is_value(value) for name, value in pairs)


def _are_periods(pairs: list[tuple[str, str]]) -> bool:
    """Whether these names are years that follow each other, or dates, over other numbers."""
    amounts = any(kind(v) == "number" and not YEAR.fullmatch(v.strip()) for _, v in pairs)
    names = {name.strip() for name, _ in pairs}
    if not amounts or len(names) < 2:
        return False
    if all(map(YEAR.fullmatch, names)):
        return int(max(names)) - int(min(names)) == len(names) - 1
    return all(kind(name) == "date" and kind(value) != "date" for name, value in pairs)


def _position(head: list[Row]) -> int:
    """Titles, export details and group names have fewer cells than the table below them."""
    counts = [sum(1 for c in cells if c.strip() or _is_under(c)) for _, cells in head]
    later = Counter(counts[len(counts) // 2 :])
    usual = max(later, key=lambda count: (count > 1, later[count], count))
    full = next(
        at
        for at, (_, cells) in enumerate(head)
        if counts[at] >= usual and (at == len(head) - 1 or not is_label(cells))
    )
    if _is_data(head, full):
        return max(range(full), key=lambda at: (counts[at], at), default=0)
    # A header may lack a name or two. A row like that stands right above the full one.
    while (
        full > 0
        and head[full - 1][0] == head[full][0] - 1
        and counts[full - 1] > usual / 2
        and not is_label(head[full - 1][1])
        and not heads_values(head, full)
    ):
        full -= 1
    # With sparse rows, export details can be as full as they are; the header is fuller still.
    for at in range(full + 1, min(len(head), 15)):
        after_gap = head[at][0] > head[at - 1][0] + 1
        if (after_gap or at == full + 1) and counts[at] > max(counts[:at]):
            return at if heads_values(head, at) else full
    return full


def _past_preamble(head: list[Row], found: int) -> int:
    """A title or details can be as wide as the table. Then a gap or a # sets them apart."""
    if heads_values(head, found) and head[found + 1][0] == head[found][0] + 1:
        return found
    for at in range(found + 1, min(len(head) - 1, 15)):
        above, (line, cells) = head[at - 1], head[at]
        apart = line > above[0] + 1 or all(row[0].startswith("# ") for _, row in head[:at])
        is_full = filled(cells) >= max(filled(row) for _, row in head[at:])
        if apart and is_full and cells != head[found][1] and heads_values(head, at):
            return at if head[at + 1][0] == line + 1 else found
    return found


def _lowest_level(head: list[Row], at: int) -> int:
    """Group names may be merged across their columns, or written out over each."""
    for lower in range(at + 1, min(at + 3, len(head))):
        line, upper = head[lower - 1]
        is_grouped = _repeats(upper) or any(isinstance(cell, Covered) for cell in upper)
        if head[lower][0] != line + 1 or _is_data(head, lower - 1):
            break
        if heads_values(head, lower) and (is_grouped or has_values(head[lower][1])):
            return lower
        if not is_grouped or has_values(head[lower][1]):
            break
    return at


def _add_upper_levels(header: Header, line: int) -> None:
    """Names that repeat or are missing are told apart by the names above them."""
    while header.above and header.above[-1][0] == line - 1 and not is_label(header.above[-1][1]):
        upper = (header.above[-1][1] + [""] * len(header.names))[: len(header.names)]
        groups = zip(_spread(upper), header.names, strict=True)
        joined = [
            name if group == name else f"{group} {name}".strip() if name or own.strip() else ""
            for own, (group, name) in zip(upper, groups, strict=True)
        ]
        if _repeats(joined) < _repeats(header.names):
            header.names = joined
            line = header.above.pop()[0]
            continue
        header.names = [
            name or (_name(cell.text) if isinstance(cell, Covered) and cell.is_below else "")
            for name, cell in zip(header.names, header.cells, strict=True)
        ]
        return


def _spread(cells: Cells) -> list[str]:
    """Each name over its columns. A CSV file has no merged cells, and leaves them empty."""
    if any(isinstance(cell, Covered) for cell in cells):
        return [_name(getattr(cell, "text", cell)) for cell in cells]
    names: list[str] = []
    for cell in cells:
        names.append(_name(cell) or (names[-1] if names else ""))
    return names


def _repeats(names: list[str]) -> int:
    given = [name.strip().lower() for name in names if name.strip()]
    return len(given) - len(set(given))


def _is_under(cell: str) -> bool:
    return isinstance(cell, Covered) and cell.is_below


def _is_data(head: list[Row], at: int) -> bool:
    cells = head[at][1]
    # Years are the numbers that commonly name columns.
    if not has_values([cell for cell in cells if not YEAR.fullmatch(cell.strip())]):
        return False
    below = head[at + 1][1] if at + 1 < len(head) else cells
    pairs = zip(map(kind, cells), map(kind, below), strict=False)
    return all(one == other or "missing" in (one, other) for one, other in pairs)


def _signs_of_data(head: list[Row], at: int) -> int:
    """In a table of text: how many cells of this row come again below, or are codes like those."""
    cells = head[at][1]
    below = [row for _, row in head[at + 1 :] if row != cells and len(row) == len(cells)]
    if heads_values(head, at) or not below:
        return 0
    return sum(
        cell in column or {code_shape(cell) or None} == set(map(code_shape, column))
        for cell, *column in zip(cells, *below, strict=True)
        if kind(cell) == "text"
    )


def _starts_with_units(rows: list[Row]) -> bool:
    """Whether the first row has words over the numbers, and nothing over the text."""
    if len(rows) < 3 or has_values(first := rows[0][1]) or len(first) < 2:
        return False
    words = [at for at, cell in enumerate(first) if kind(cell) == "text"]
    below = {kind(cells[at]) for at in words for _, cells in rows[1:-1] if at < len(cells)}
    return bool(below - {"missing"}) and "text" not in below


def _name(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell.partition(UNIT)[0]).split())
