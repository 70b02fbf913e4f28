"""Finding the tables in a sheet or CSV file: their rows, and what is no row of theirs."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from planfold.tools.files.tables.cells import (
    CODE_NAME,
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
from planfold.tools.files.tables.sheets.header import find_header, heads_values
from planfold.tools.files.tables.table import quote_if_needed
from planfold_graphs.errors import ToolError

_HEAD_ROWS = 60
_FOOTER_ROWS = 5
_MOST_TABLES = 50
# A line that is drawn under a header or over a total.
_RULE = re.compile(r" *[-=_]{3,} *")


def layouts(rows: Iterator[Row], *, has_merges: bool = False) -> Iterator["Layout"]:
    """Each table, from the top. Its `body` must be read before the next is asked for."""
    rows, ahead = (row for row in rows if any(map(str.strip, row[1]))), list[Row]()
    for _ in range(_MOST_TABLES):
        yield (layout := Layout(ahead, rows, has_merges))
        if not (ahead := layout.rest):
            return
    raise ToolError(f"it holds over {_MOST_TABLES} tables, one below the other. Make them one.")


class Layout:
    """`names` is known at once. `notes` and `rest` are complete when `body` has been read."""

    def __init__(self, ahead: list[Row], rows: Iterator[Row], has_merges: bool) -> None:
        head = [*ahead, *islice(rows, max(_HEAD_ROWS - len(ahead), 0))]
        if not head:
            raise ToolError("it is empty.")
        # A wider table below must not make this one look like its title.
        end = _end_of_first_table(head)
        self._header = header = find_header(head[:end])
        self._head, self._rows, self._has_merges = [*header.below, *head[end:]], rows, has_merges
        self._first_column = [cells[0] for _, cells in header.below if filled(cells) > 1]
        self._short_line = 0
        self._merged_amounts: dict[str, int] = {}
        self._merged_keys: dict[str, int] = {}
        self.notes = header.notes
        self.unnamed = [not name for name in header.names]
        self.names = [name or f"column{at}" for at, name in enumerate(header.names, 1)]
        # The rows of the next table that have been read.
        self.rest: list[Row] = []

    def body(self) -> Iterator[tuple[object, ...]]:
        """The data rows, each after its line number and as wide as the header."""
        header, width = self._header.cells, len(self.names)
        is_narrow = self.unnamed.count(False) < 2
        head = self._head[:3]
        # Where every row has an empty line after it, one sets nothing apart.
        spaced = len(head) > 2 and all(one[0] + 1 < other[0] for one, other in pairwise(head))
        waiting = iter(self._head)
        held: list[Row] = []  # remarks, which are a footer if no row follows them
        previous, last = head[0][0] if head else 0, Cells()
        for row, following in pairwise(chain(waiting, self._rows, [(0, Cells())])):
            line, cells = row
            is_apart, previous = bool(held) or (line > previous + 1 and not spaced), line
            if is_apart and last and self._starts_table(row, following, held, last):
                self.rest, held = [*held, row, following, *waiting], []
                self.rest = [one for one in self.rest if one[0]]
                break
            if cells == header and width > 1:  # files that were joined repeat their header
                self._leave_out(held, "above a repeated header")
            elif _RULE.match(cells[0]) and all(_RULE.fullmatch(c) for c in cells if c):
                continue
            elif (
                (is_apart or len(cells) < width or not cells[-1])
                and not is_narrow
                and len(held) < _FOOTER_ROWS
                and self._is_remark(cells, last, is_apart=is_apart)
            ):
                held.append(row)
            else:
                if held:
                    yield from ((one[0], *self._fit(*one)) for one in held)
                    held.clear()
                last = cells
                is_ready = len(cells) == width and not self._has_merges
                yield line, *(cells if is_ready else self._fit(line, cells))
        self._leave_out(held, "below the table")
        self._note_doubts()

    def _starts_table(self, row: Row, following: Row, held: list[Row], last: Cells) -> bool:
        cells = row[1]
        if cells == self._header.cells:  # a page repeats its title too, and another table does not
            titles = [above for _, above in self._header.above]
            return bool(titles and held) and held[-1][1] not in titles
        if filled(cells) < 2 or is_label(cells) or filled(following[1]) < 2:
            return False
        return heads_values([row, following], 0) or _has_words_under_values(cells, last)

    def _is_remark(self, cells: Cells, last: Cells, *, is_apart: bool) -> bool:
        is_short = is_apart and filled(cells) < filled(last)
        if (is_apart and is_label(cells)) or (is_short and _has_words_under_values(cells, last)):
            return True
        if not cells[0] or "".join(cells[1:]).strip() or kind(cells[0]) != "text":
            return False
        if is_apart:
            return True
        # Right below the table, it may as well be a row that was cut short.
        others, words = self._first_column, len(cells[0].split())
        is_long = words > max([2, *(len(other.split()) for other in others)]) * 2
        is_unlike = bool(others) and all(map(code_shape, others)) and not code_shape(cells[0])
        return is_long or is_unlike or bool(re.search(r"^[#*(\[©=`-]|:", cells[0].strip()))

    def _leave_out(self, held: list[Row], where: str) -> None:
        said = f"Left out, {where}: "
        if held and not any(note.startswith(said) for note in self.notes):
            self.notes.append(said + excerpt(held))
        held.clear()

    def _fit(self, line: int, cells: Cells) -> Cells:
        width = len(self.names)
        if extra := "".join(cells[width:]).strip():
            raise ToolError(
                f"line {line} has {len(cells)} cells but the header has {width}, leaving "
                f"{extra[:40]!r} over. Put quotes around a value that holds the separator, "
                "or name the column."
            )
        if not self._short_line and not all(self.unnamed[len(cells) :]):
            self._short_line = line
        cells = (cells + [""] * width)[:width]
        for at, cell in enumerate(cells if self._has_merges else ()):
            if isinstance(cell, Covered) and cell.is_below:
                if self._is_amount(cell.text, at, cells):
                    self._merged_amounts.setdefault(self.names[at], line)
                else:
                    cells[at] = cell.text
                    if kind(cell.text) == "number":
                        self._merged_keys.setdefault(self.names[at], line)
        return cells

    def _is_amount(self, text: str, at: int, cells: Cells) -> bool:
        """A merged label holds for each of its rows, and a merged amount counts once."""
        if kind(text) != "number" or re.match(r"0\d", text) or CODE_NAME.search(self.names[at]):
            return False
        column = [cell for _, row in self._header.below for cell in row[at : at + 1] if cell]
        column = [cell for cell in column if kind(cell) == "number"]
        if not all(map(str.isdigit, [text, *column])) or all(c.endswith("00") for c in column):
            return True
        others = (getattr(cell, "text", cell) for cell in cells[at + 1 :])
        is_key = all(self.unnamed[:at]) and any(kind(cell) == "number" for cell in others)
        is_series = len(set(map(len, column))) == 1 or column == sorted(column, key=int)
        return not ((is_key and is_series) or all(map(YEAR.fullmatch, column)))

    def _has_unsaid_labels(self) -> bool:
        """A pivot table, or a sheet that was saved as CSV, names each group in its first row."""
        rows = [cells for _, cells in self._header.below if filled(cells) > 1]
        given = [bool(getattr(cells[0], "text", cells[0]).strip()) for cells in rows]
        return bool(given) and given[0] and given[:-1].count(False) * 4 >= len(given)

    def _note_doubts(self) -> None:
        if self._short_line:
            first = self._short_line
            self.notes.append(f"Rows with too few cells end in NULL; the first is line {first}.")
        if self._has_unsaid_labels():
            self.notes.append(
                f"{quote_if_needed(self.names[0])} is NULL in some rows, which may belong to the "
                "label above them. A sum by that column leaves them under NULL."
            )
        for name, line in self._merged_keys.items():
            self.notes.append(
                f"A number in {quote_if_needed(name)} that is merged over rows was taken for their "
                f"label, and is repeated, as in line {line}. A sum of that column counts it twice."
            )
        for name, line in self._merged_amounts.items():
            self.notes.append(
                f"A number in {quote_if_needed(name)} that is merged over rows stands in the first "
                f"of them, and the others, such as line {line}, have NULL."
            )


def _has_words_under_values(cells: Cells, above: Cells) -> bool:
    under = [cell for cell, value in zip(cells, above, strict=False) if is_value(value)]
    is_named = bool(under) and all(kind(cell) == "text" for cell in under)
    return is_named and filled(cells) > 1 and not has_values(cells)


def _end_of_first_table(head: list[Row]) -> int:
    """Where a gap first follows a header with rows of values under it."""
    start = 0
    for at in range(1, len(head)):
        if head[at][0] > head[at - 1][0] + 1:
            block, start = head[start:at], at
            for top, (_, cells) in enumerate(block[:-1]):
                rows = [row for _, row in block[top + 1 :]]
                is_even = filled(cells) > 1 and all(map(has_values, rows))
                if is_even and heads_values(block, top) and not _are_details(rows):
                    return at
    return len(head)


def _are_details(rows: list[Cells]) -> bool:
    """An export's details are pairs of a name and a value, whose values are of several kinds."""
    values = [[cell.strip() for cell in row if cell.strip()][1:] for row in rows]
    kinds = {"year" if re.fullmatch(r"20[1-3]\d", c) else kind(c) for row in values for c in row}
    return len(rows) < 2 or is_label(rows[0]) or (max(map(len, values)) < 2 and len(kinds) > 1)
