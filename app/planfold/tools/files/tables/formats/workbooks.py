"""The rows of a workbook's sheets, as text."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import partial
from typing import Any

from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from planfold.tools.files.failures import require_unpacked_size
from planfold.tools.files.folder import File
from planfold.tools.files.tables.cells import HOURS, UNIT, Cells, Covered, Marks, Row, kind
from planfold.tools.files.tables.formats.looks import Look, Looks, ods_looks, xls_looks, xlsx_looks
from planfold_graphs.errors import ToolError

# calamine holds a sheet as one rectangle, and ends the process if that does not fit in memory.
MAX_CELLS = 30_000_000
MAX_UNPACKED = 2_000_000_000
_OLE, _ZIP = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"
_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class Sheet:
    rows: Iterator[Row]
    marks: Marks
    notes: list[str]


@contextmanager
def sheets_of(file: File) -> Iterator[dict[str, Callable[[], Sheet | None]]]:
    """By its name, what reads each sheet. That gives None for an empty one."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.path.open("rb"))
        if (start := stream.read(4)) not in (_OLE, _ZIP):
            raise ToolError(
                f"it is not really a {file.suffix} file. Some programs give that name to a CSV "
                "file or a web page: open it, and save it as XLSX."
            )
        looks: Callable[[str], Looks] | None = None
        if start == _ZIP:
            archive = stack.enter_context(zipfile.ZipFile(file.path))
            require_unpacked_size(archive, MAX_UNPACKED)
            if "content.xml" not in archive.namelist():
                looks = xlsx_looks(archive)
            elif b"encryption-data" in archive.read("META-INF/manifest.xml"):
                raise ToolError("it has a password. Save a copy without one.")
            else:  # all of whose sheets are read as it is opened
                every = ods_looks(archive, MAX_CELLS)
                _require_size(*every.values())
                looks = every.__getitem__
        stream.seek(0)
        try:
            book = stack.enter_context(CalamineWorkbook.from_filelike(stream))
        except PasswordError:
            raise ToolError("it has a password. Save a copy without one.") from None
        looks = looks or xls_looks(file.path)
        yield {
            about.name: partial(_sheet, book, about, looks)
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet
        }


def _sheet(book: CalamineWorkbook, about: Any, looks_of: Callable[[str], Looks]) -> Sheet | None:
    looks = looks_of(about.name)
    _require_size(looks)
    if looks.uncalculated:
        raise ToolError(
            f"the formula in {_address(*looks.uncalculated)} has no saved result. "
            "Open the file in a spreadsheet program and save it."
        )
    values = book.get_sheet_by_name(about.name)
    if values.start is None:
        return None
    notes = [] if about.visible == SheetVisibleEnum.Visible else ["Its sheet is hidden."]
    if struck := [place for place in looks.struck if place not in looks.texts]:
        notes.append(
            f"Struck out: {_addresses(struck)}. Such a number or date is NULL, and such text is "
            "marked as [struck out: ...]."
        )
    if looks.texts:
        places = _addresses(list(looks.texts))
        notes.append(f"In {places}, struck-out words are left out and ^ marks raised ones.")
    left = values.start[1]
    marks = Marks(
        bold={row + 1 for row in looks.bold},
        sums={row + 1: column - left for row, column in looks.sums.items()},
        has_merges=bool(looks.merged),
    )
    rows = _as_marked(_rows(values.iter_rows(), left, looks), left, struck, looks.texts)
    return Sheet(_with_merges(rows, left, looks), marks, notes)


def _require_size(*sheets: Looks) -> None:
    if sum(looks.height * looks.width for looks in sheets) > MAX_CELLS:
        widest = max(sheets, key=lambda looks: looks.height * looks.width)
        raise ToolError(
            f"its cells reach {_address(widest.height - 1, widest.width - 1)}, which makes over "
            f"{MAX_CELLS:,}. Delete stray cells, or save it as CSV."
        )


def _rows(values: Iterator[list[Any]], left: int, looks: Looks) -> Iterator[Row]:
    """calamine gives each row from the top, but leaves out empty columns on the left."""
    columns = [(at - left, marks) for at, marks in looks.columns.items() if at >= left]
    for row, found in enumerate(values):
        cells = [
            value if type(value) is str and value.isprintable() else _text(value) for value in found
        ]
        for at, marks in columns:
            if row < len(marks) and marks[row] and at < len(cells):
                cells[at] = _as_shown(found[at], cells[at], looks.kinds[marks[row]])
        yield row + 1, cells


def _as_marked(
    rows: Iterator[Row], left: int, struck: list[tuple[int, int]], texts: dict[tuple[int, int], str]
) -> Iterator[Row]:
    changed: dict[int, list[int]] = defaultdict(list)
    for row, column in (*struck, *texts):
        changed[row + 1].append(column)
    for line, cells in rows:
        for column in changed.get(line, ()):
            if 0 <= (at := column - left) < len(cells) and cells[at]:
                marked = f"[struck out: {cells[at]}]" if kind(cells[at]) == "text" else ""
                cells[at] = texts.get((line - 1, column), marked)
        yield line, cells


def _with_merges(rows: Iterator[Row], margin: int, looks: Looks) -> Iterator[Row]:
    starting = defaultdict(list)
    for top, left, bottom, right in looks.merged:
        if left >= margin:
            starting[top + 1].append((left - margin, right - margin, bottom + 1))
    hanging: list[tuple[int, int, int, str]] = []
    for line, cells in rows:
        if hanging or line in starting:
            hanging = [span for span in hanging if span[2] >= line]
            for left, right, _, text in hanging:
                _cover(cells, left + 1, right, text)
                cells[left] = Covered.by(text, is_below=True)
            for left, right, last in starting.pop(line, ()):
                if left < len(cells):
                    _cover(cells, left + 1, right, cells[left])
                    hanging.append((left, right, last, cells[left]))
        yield line, cells


def _cover(cells: Cells, left: int, right: int, text: str) -> None:
    for at in range(left, min(right + 1, len(cells))):
        cells[at] = Covered.by(text, is_below=False)


def _text(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        # A fourth decimal keeps 1.234 from looking like a thousand.
        return f"{text}0" if _LIKE_THOUSANDS.fullmatch(text := repr(value)) else text
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, timedelta):
        return _text(value / timedelta(hours=1)) + UNIT + HOURS
    return re.sub("\r\n?", "\n", str(value)).replace(UNIT, "")


def _as_shown(value: Any, text: str, look: Look) -> str:
    if look.unit == HOURS and (found := _DURATION.fullmatch(text)):
        hours = float(found[2]) + float(found[3]) / 60 + float(found[4]) / 3600
        return _text(timedelta(hours=-hours if found[1] else hours))
    if type(value) not in (int, float):
        return text
    return text + UNIT + look.unit if look.unit else text.zfill(look.digits * text.isdigit())


def _addresses(places: list[tuple[int, int]]) -> str:
    more = f" and {len(places) - 5} more cells" if len(places) > 5 else ""
    return ", ".join(_address(*place) for place in places[:5]) + more


def _address(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        column, letter = divmod(column, 26)
        column, letters = column - 1, chr(65 + letter) + letters
    return f"{letters}{row + 1}"
