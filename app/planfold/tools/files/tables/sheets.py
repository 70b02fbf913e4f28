"""The rows of CSV files and workbooks, as text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import Any, TextIO

from planfold.tools.files.tables.layout import Row
from planfold_graphs.errors import ToolError

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def separator(text: TextIO) -> str:
    """The separator that cuts the most of the first lines into the same number of cells."""
    lines = [line for line in islice(text, 200) if line.strip()]
    text.seek(0)
    if lines and re.match(r"\s*<(!doctype|html|\?xml)", lines[0], re.I):
        raise ToolError("it holds a web page or XML, not a table. Export it again as CSV.")
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\n?', lines[0], re.I)):
        return declared[1]

    def even_rows(mark: str) -> int:
        widths = [len(cells) for cells in _reader(iter(lines), mark, strict=False)]
        count = max(Counter(width for width in widths if width > 1).values(), default=0)
        return count if count * 3 > len(widths) or (count and widths[0] > 1) else 0

    # On a tie the comma loses: it is the one that also turns up inside numbers.
    best = max("\t;|,", key=even_rows)
    return best if even_rows(best) else ","


def csv_rows(text: TextIO, mark: str) -> Iterator[Row]:
    # Many programs that write tabs never quote, and a quote in their files is just a character.
    quoted = mark != "\t" or _quotes_pair_up(text, mark)
    reader = _reader(text, mark, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
    line = 0
    try:
        for cells in reader:
            if line or not re.match("sep=", "".join(cells), re.I):
                yield line + 1, cells
            line = reader.line_num
    except csv.Error:
        raise ToolError(
            f"line {line + 1} has a quote that is not closed where its value ends. "
            'Write a quote inside a value as "".'
        ) from None


def sheet_rows(sheet: Any) -> Iterator[Row]:
    """The rows of an openpyxl sheet that was opened read-only, all of one width."""
    from openpyxl.utils import range_boundaries

    merged, uncalculated = _scan(sheet)
    if uncalculated:
        raise ToolError(
            f"the formula in {uncalculated} has no saved result. "
            "Open the file in a spreadsheet program and save it."
        )
    # A cell merged down a column gives its value to each of its rows.
    copied = {
        (line, left - 1)
        for left, top, right, bottom in map(range_boundaries, merged)
        if left and top and bottom and left == right
        for line in range(top + 1, bottom + 1)
    }
    rows = [[_text(cell) for cell in cells] for cells in sheet.iter_rows()]
    width = max(map(len, rows), default=0)
    for line, cells in enumerate(rows, 1):
        cells += [""] * (width - len(cells))
        for at in range(width if copied else 0):
            if (line, at) in copied:
                cells[at] = rows[line - 2][at]
        yield line, cells


def _reader(lines: Iterator[str], mark: str, strict: bool = True, **options: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    return csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=strict, **options)


def _quotes_pair_up(text: TextIO, mark: str) -> bool:
    try:
        return all(cells is not None for cells in _reader(text, mark))
    except csv.Error:
        return False
    finally:
        text.seek(0)


def _scan(sheet: Any) -> tuple[set[str], str | None]:
    """Merged ranges and a formula without a result, which openpyxl's streaming does not show."""
    merged: set[str] = set()
    window = b""
    with sheet._get_source() as source:
        while chunk := source.read(1 << 20):
            window = window[-10_000:] + chunk
            merged.update(found.decode() for found in _MERGED.findall(window))
            if formula := _UNCALCULATED.search(window):
                return merged, formula[1].decode()
    return merged, None


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if isinstance(value, float):
        # A fourth decimal keeps 1.234 from looking like a thousand.
        return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(value))
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)
