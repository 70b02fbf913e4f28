"""Rows as a CSV, XLSX or JSON file, in which text stays text."""

import codecs
import csv
import json
import re
from datetime import UTC, datetime, time
from typing import IO, Any

from planfold.tools.artifacts.columns import as_times, columns_of
from planfold_graphs.basics.values import to_text
from planfold_graphs.errors import ToolError

Rows = list[dict[str, Any]]

_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r]")
_HARMLESS = re.compile(r"[-+]\d*(\.\d+)?")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARS = 1_048_575, 16_384, 32_767
# Excel keeps 15 digits, and counts days wrongly before this.
_EXACT_BELOW = 10**15
_FIRST_DAY = datetime(1900, 3, 1)
_WIDEST = 60


def _csv(rows: Rows, file: IO[bytes], notes: list[str]) -> None:
    columns, marked = columns_of(rows), 0

    def cell(value: Any) -> str:
        nonlocal marked
        if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
            marked += 1
            return f"'{value}"
        return "" if value is None else to_text(value)

    lines = [list(map(cell, columns)), *([cell(row.get(c)) for c in columns] for row in rows)]
    # Without the mark Excel garbles all but ASCII. With it, some programs misread the first name.
    is_ascii = all(text.isascii() for line in lines for text in line)
    encoded = codecs.getwriter("ascii" if is_ascii else "utf-8-sig")(file)
    csv.writer(encoded).writerows(lines if columns else [])
    if marked:
        notes.append(f"{marked} cell(s) got a ' in front, lest a spreadsheet run them as formulas.")


def _json(rows: Rows, file: IO[bytes], notes: list[str]) -> None:
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    file.write(f"[\n{lines}\n]\n".encode())


def _xlsx(rows: Rows, file: IO[bytes], notes: list[str]) -> None:
    from xlsxwriter import Workbook

    columns = columns_of(rows)
    if len(rows) > _SHEET_ROWS or len(columns) > _SHEET_COLUMNS:
        most = f"{_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns"
        raise ToolError(f"A sheet holds {most}. Export as .csv.")
    book = Workbook(file, {"in_memory": True})
    # With no time of its own, the same rows give the same file.
    book.set_properties({"created": datetime(1980, 1, 1)})
    sheet, bold = book.add_worksheet(), book.add_format({"bold": True, "bottom": 1})
    for at, name in enumerate(columns):
        values, shown_as = _typed(name, [row.get(name) for row in rows], notes)
        style = book.add_format({"num_format": shown_as}) if shown_as else None
        _put(sheet, 0, at, name, bold)
        for number, value in enumerate(values, 1):
            _put(sheet, number, at, value, style)
        longest = max(len(name) + 2, *(len(str(value)) for value in values if value is not None), 0)
        sheet.set_column(at, at, min(longest + 2, _WIDEST))
    if columns:
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(columns) - 1)
    book.close()


def _typed(name: str, values: list[Any], notes: list[str]) -> tuple[list[Any], str | None]:
    """A column's cells, and their number format."""
    if times := as_times(values):
        plain = [t.astimezone(UTC).replace(tzinfo=None) if t and t.tzinfo else t for t in times]
        if min(filter(None, plain)) >= _FIRST_DAY:
            if any(t and t.utcoffset() for t in times):
                notes.append(f"The times in {name} are in UTC, since a sheet has no time zones.")
            has_clock = any(t and t.time() != time() for t in plain)
            return plain, "yyyy-mm-dd hh:mm:ss" if has_clock else "yyyy-mm-dd"
    whole = [abs(value) for value in values if type(value) is int]
    if max(whole, default=0) >= _EXACT_BELOW:
        notes.append(f"{name} is text, since a sheet would round numbers of over 15 digits.")
        return [str(value) if type(value) is int else value for value in values], None
    # A long number would show with an exponent.
    is_long = max(whole, default=0) >= 10**11 and float not in map(type, values)
    return values, "0" if is_long else None


def _put(sheet: Any, row: int, column: int, value: Any, style: Any) -> None:
    """Never `sheet.write`, which makes formulas and links of text."""
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float):
        sheet.write_number(row, column, value, style)
    elif isinstance(value, datetime):
        sheet.write_datetime(row, column, value, style)
    elif value is not None:
        if len(text := to_text(value)) > _CELL_CHARS:
            raise ToolError(f"Row {row} has a cell of over {_CELL_CHARS:,} characters. Use .csv.")
        if text.startswith("<r>") and text.endswith("</r>"):  # which would be taken for XML
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text, style)


WRITERS = {".xlsx": _xlsx, ".csv": _csv, ".json": _json}
