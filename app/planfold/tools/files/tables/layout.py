"""Finding the table in a sheet or CSV file: its header, its rows, and what is neither."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from planfold.tools.files.tables.columns import MISSING
from planfold.tools.files.tables.table import unique
from planfold_graphs.errors import ToolError

Cells = list[str]
Row = tuple[int, Cells]  # with its line number

_HEAD_ROWS = 60
_FOOTER_ROWS = 5
_NUMBER = re.compile(r"[-+($€£ ]*\d[\d.,' \xa0]*([eE][-+]?\d+)?[-)%$€£ ]*")
_DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}([ T]\d.*)?")
_YEAR = re.compile(r"(19|20)\d\d")


class Layout:
    """`names` is known at once. `notes` is complete when `body` has been read to its end."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self.notes: list[str] = []
        self._rows = (row for row in rows if "".join(row[1]).strip())
        head = list(islice(self._rows, _HEAD_ROWS))
        if not head:
            raise ToolError("it is empty.")
        at = _past_preamble(head, _header_position(head))
        above, self._header, self._head = head[:at], head[at][1], head[at + 1 :]
        if above:
            self.notes.append(f"Left out, above the header: {_excerpt(above)}")
        if _is_data(head, at):
            self._header, self._head = [""] * max(len(cells) for _, cells in head), head[at:]
            self.notes.append("There is no header row, so the columns are numbered.")
        elif _has_values(self._header):
            self.notes.append("The first row holds numbers, but was read as the column names.")
        elif _starts_with_units(self._head):
            units = zip(self._header, self._head.pop(0)[1], strict=False)
            listed = ", ".join(f"{name} in {unit}" for name, unit in units if unit.strip())
            self.notes.append(f"Left out, as a row of units: {listed[:200]}")
        self.unnamed = [not cell.strip() for cell in self._header]
        self.names = unique([_name(cell, number) for number, cell in enumerate(self._header, 1)])

    def body(self) -> Iterator[Cells]:
        """The data rows, each as wide as the header."""
        header, width = self._header, len(self._header)
        full = self.unnamed.count(False)
        held: list[Row] = []  # lone cells, which are a footer if no row follows them
        short: list[int] = []
        previous: Row = (self._head[0][0] if self._head else 0, [])
        spaced = all(one[0] + 1 < other[0] for one, other in pairwise(self._head[:3]))
        spaced &= len(self._head) > 2  # then an empty line sets nothing apart
        words = max((len(row[0].split()) for _, row in self._head if _filled(row) > 1), default=0)
        for line, cells in chain(self._head, self._rows):
            after_gap = line > previous[0] + 1 and not spaced
            if after_gap and cells != header and _starts_table(cells, previous[1]):
                raise ToolError(
                    f"line {line} starts a second table. Give each table a file or a sheet."
                )
            previous = line, cells
            set_apart = held or after_gap or (len(cells) == 1 and _is_prose(cells[0], words))
            if set_apart and full > 1 and len(held) < _FOOTER_ROWS and _is_remark(cells):
                held.append((line, cells))
                continue
            if held:
                yield from (self._fit(*row, short) for row in held)
                held.clear()
            if len(cells) != width:
                yield self._fit(line, cells, short)
            elif cells != header or width == 1:  # files that were joined repeat their header
                yield cells
        if held:
            self.notes.append(f"Left out, below the table: {_excerpt(held)}")
        if short:
            self.notes.append(f"Rows with too few cells end in NULL; the first is line {short[0]}.")

    def _fit(self, line: int, cells: Cells, short: list[int]) -> Cells:
        width = len(self._header)
        if extra := "".join(cells[width:]).strip():
            raise ToolError(
                f"line {line} has {len(cells)} cells but the header has {width}, leaving "
                f"{extra[:40]!r} over. Put quotes around a value that holds the separator, "
                "or name the column."
            )
        if not short and not all(self.unnamed[len(cells) :]):
            short.append(line)
        return (cells + [""] * width)[:width]


def _header_position(head: list[Row]) -> int:
    """Titles, export details and group names have fewer cells than the table below them."""
    counts = [_filled(cells) for _, cells in head]
    later = Counter(counts[len(counts) // 2 :])
    usual = max(later, key=lambda count: (count > 1, later[count], count))
    full = next(
        at
        for at, (_, cells) in enumerate(head)
        if counts[at] >= usual and (at == len(head) - 1 or not _is_label(cells))
    )
    if _is_data(head, full):
        return max(range(full), key=lambda at: (counts[at], at), default=0)
    # A header may lack a name or two. A row like that stands right above the full one.
    while (
        full > 0
        and head[full - 1][0] == head[full][0] - 1
        and counts[full - 1] > usual / 2
        and not _is_label(head[full - 1][1])
        and not _heads_values(head, full)
    ):
        full -= 1
    # With sparse rows, export details can be as full as they are; the header is fuller still.
    for at in range(full + 1, min(len(head), 15)):
        after_gap = head[at][0] > head[at - 1][0] + 1
        if (after_gap or at == full + 1) and counts[at] > max(counts[:at]):
            return at if _heads_values(head, at) else full
    return full


def _past_preamble(head: list[Row], found: int) -> int:
    """A title or details can be as wide as the table. Then a gap or a # sets them apart."""
    if _heads_values(head, found) and head[found + 1][0] == head[found][0] + 1:
        return found
    for at in range(found + 1, min(len(head) - 1, 15)):
        above, (line, cells) = head[at - 1], head[at]
        apart = line > above[0] + 1 or all(row[0].startswith("# ") for _, row in head[:at])
        is_full = _filled(cells) >= max(_filled(row) for _, row in head[at:])
        if apart and is_full and cells != head[found][1] and _heads_values(head, at):
            return at if head[at + 1][0] == line + 1 else found
    return found


def _starts_table(cells: Cells, above: Cells) -> bool:
    """Whether this row has a name under each of the numbers and dates of the row above."""
    under = [name for name, value in zip(cells, above, strict=False) if _has_values([value])]
    named = bool(under) and all(_kind(name) == "text" for name in under)
    return named and _filled(cells) > 1 and not _has_values(cells) and not _is_label(cells)


def _heads_values(head: list[Row], at: int) -> bool:
    """Whether this row is all words, with numbers or dates under some of them."""
    cells = head[at][1]
    if at + 1 == len(head) or _has_values(cells):
        return False
    pairs = zip(cells, head[at + 1][1], strict=False)
    return any(_kind(name) == "text" and _has_values([value]) for name, value in pairs)


def _is_data(head: list[Row], at: int) -> bool:
    cells = head[at][1]
    # Years are the numbers that commonly name columns.
    if not _has_values([cell for cell in cells if not _YEAR.fullmatch(cell.strip())]):
        return False
    below = head[at + 1][1] if at + 1 < len(head) else cells
    pairs = zip(map(_kind, cells), map(_kind, below), strict=False)
    return all(one == other or "missing" in (one, other) for one, other in pairs)


def _starts_with_units(rows: list[Row]) -> bool:
    """Whether the first row has words over the numbers, and nothing over the text."""
    if len(rows) < 3 or _has_values(first := rows[0][1]) or len(first) < 2:
        return False
    words = [at for at, cell in enumerate(first) if _kind(cell) == "text"]
    below = {_kind(cells[at]) for at in words for _, cells in rows[1:-1] if at < len(cells)}
    return bool(below - {"missing"}) and "text" not in below


def _kind(cell: str) -> str:
    cell = cell.strip()
    if not cell or cell.lower() in MISSING:
        return "missing"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def _has_values(cells: Cells) -> bool:
    return any(_kind(cell) in ("number", "date") for cell in cells)


def _is_label(cells: Cells) -> bool:
    return _filled(cells) == 2 and cells[0].strip().endswith(":") and not cells[1].endswith(":")


def _is_remark(cells: Cells) -> bool:
    return _filled(cells) == 1 and _kind(cells[0]) == "text"


def _is_prose(cell: str, usual_words: int) -> bool:
    """Whether a lone cell reads as a remark, rather than as a row that was cut short."""
    return len(cell.split()) > usual_words or bool(re.search(r"^\W|:", cell.strip()))


def _filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def _name(cell: str, number: int) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split()) or f"column{number}"


def _excerpt(rows: list[Row]) -> str:
    return repr(" / ".join(" ".join(" ".join(cells).split()) for _, cells in rows)[:120])
