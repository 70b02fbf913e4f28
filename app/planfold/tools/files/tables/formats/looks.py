"""What a sheet shows beyond its values: number formats, merged and struck-out cells, and sums.

calamine reads the values of every kind of workbook, and gives none of this for all of them.
"""

import io
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from planfold.tools.files.tables.cells import HOURS
from planfold.tools.files.tables.formats import runs

# Top, left, bottom and right, from 0 and inclusive.
Span = tuple[int, int, int, int]

_BUILT_IN = {"9": "0%", "10": "0%", **dict.fromkeys("5678", "$0")}
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*]|\[[^]]*]|[_*].')
_SUM = re.compile(
    r"(?:of:)?=?\+?(?:SUM\(|SUBTOTAL\((?:10)?9[,;] ?)\[?[.$]*([A-Z]+)\$?(\d+):[.$]*\1\$?(\d+)]?\)"
)


class Look(NamedTuple):
    unit: str = ""  # a currency, a percent sign or the like
    digits: int = 0  # to which a whole number is padded with zeros


class Style(NamedTuple):
    look: Look = Look()
    is_struck: bool = False
    is_bold: bool = False


@dataclass
class Looks:
    merged: list[Span] = field(default_factory=list)
    # Of the cells that hold something.
    height: int = 0
    width: int = 0
    struck: list[tuple[int, int]] = field(default_factory=list)
    bold: set[int] = field(default_factory=set)
    # By row, the column of a formula that adds up the cells right above or below it.
    sums: dict[int, int] = field(default_factory=dict)
    # Of the cells that are partly struck out or raised.
    texts: dict[tuple[int, int], str] = field(default_factory=dict)
    uncalculated: tuple[int, int] | None = None
    # By column, a byte for each row: the place of its look in `kinds`.
    columns: dict[int, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    kinds: list[Look] = field(default_factory=lambda: [Look()])

    def add_formula(self, row: int, column: int, formula: str) -> None:
        if (found := _SUM.fullmatch(formula)) and _column(found[1]) == column:
            top, bottom = int(found[2]) - 1, int(found[3]) - 1
            if 0 < row - bottom <= 2 or 0 < top - row <= 2:
                self.sums[row] = column

    def add(self, row: int, column: int, look: Look, is_struck: bool, is_bold: bool) -> None:
        if is_bold:
            self.bold.add(row)
        if is_struck:
            self.struck.append((row, column))
        if look != self.kinds[0] and (look in self.kinds or len(self.kinds) < 256):
            if look not in self.kinds:
                self.kinds.append(look)
            marks = self.columns[column]
            marks.extend(bytes(max(row + 1 - len(marks), 0)))
            marks[row] = self.kinds.index(look)


@lru_cache(maxsize=1000)
def look_of(number_format: str) -> Look:
    bare = _LITERAL.sub("", positive := number_format.split(";")[0])
    if re.fullmatch("00+", positive):
        return Look(digits=len(positive))
    if "%" in bare:
        return Look("%")
    said = "".join(map("".join, _LITERAL.findall(positive)))
    symbols = "".join(c for c in said + bare if unicodedata.category(c) == "Sc")
    # A comma after the digits shows thousands, and its "K" is no unit of the value.
    if re.search(r"[0#],+(?![0#,])", bare) or not any(map(str.isalpha, said)):
        return Look(unicodedata.normalize("NFKC", symbols))
    return Look(said.strip(" \xa0.-()")[:20])


def xlsx_looks(archive: zipfile.ZipFile) -> Callable[[str], Looks]:
    def related(part: str) -> Iterator[tuple[str, str, str]]:
        folder, slash, name = part.rpartition("/")
        for one in ElementTree.fromstring(archive.read(f"{folder}{slash}_rels/{name}.rels")):
            target = one.get("Target", "")
            path = target[1:] if target.startswith("/") else folder + slash + target
            yield one.get("Id", ""), one.get("Type", "").rpartition("/")[2], path

    book = next(path for _, kind, path in related("") if kind == "officeDocument")
    paths = {key: path for name, kind, path in related(book) for key in (name, kind)}
    sheets = ElementTree.fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet")
    parts = {sheet.get("name"): paths.get(_attribute(sheet.attrib, "id"), "") for sheet in sheets}
    styles = {}
    if paths.get("styles") in archive.namelist():
        root = ElementTree.fromstring(archive.read(paths["styles"]))
        own = root.iterfind("{*}numFmts/{*}numFmt")
        formats = _BUILT_IN | {one.get("numFmtId", ""): one.get("formatCode", "") for one in own}
        fonts = {
            str(at): (runs.is_on(font.find("{*}strike")), runs.is_on(font.find("{*}b")))
            for at, font in enumerate(root.iterfind("{*}fonts/{*}font"))
        }
        for at, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
            look = look_of(formats.get(style.get("numFmtId", ""), ""))
            if (found := Style(look, *fonts.get(style.get("fontId", "0"), ()))) != Style():
                styles[str(at)] = found
    shared = runs.xlsx_shared(archive, paths.get("sharedStrings", ""))

    def looks(name: str) -> Looks:
        found = _scan_sheet(archive, parts[name], styles)
        for place, text in runs.xlsx_texts(archive, parts[name], shared):
            letters = place.rstrip("0123456789")
            found.texts[int(place.removeprefix(letters)) - 1, _column(letters)] = text
        return found

    return looks


def _scan_sheet(archive: zipfile.ZipFile, part: str, styles: dict[str, Style]) -> Looks:
    looks, parser = Looks(), expat.ParserCreate()
    row = column = -1
    cell: dict[str, str] = {}
    formula: list[str] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, cell
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "c":
            cell, place = attributes, attributes.get("r")
            column = _column(place.rstrip("0123456789")) if place else column + 1
        elif tag == "v" or tag == "is":
            looks.height = row + 1
            if column >= looks.width:
                looks.width = column + 1
            if style := styles.get(cell.get("s", "0")):
                looks.add(row, column, *style)
            if looks.uncalculated == (row, column):
                parser.CharacterDataHandler = has_result
            elif formula:
                parser.CharacterDataHandler = None
            if formula:
                looks.add_formula(row, column, "".join(formula).strip())
                formula.clear()
        elif tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
        elif tag == "f" and cell.get("t") != "str":
            looks.uncalculated = looks.uncalculated or (row, column)
            formula[:], parser.CharacterDataHandler = [""], formula.append
        elif tag == "mergeCell":
            corners = re.findall(r"([A-Z]+)\$?(\d+)", attributes["ref"])
            (left, top), (right, bottom) = corners[0], corners[-1]
            looks.merged.append((int(top) - 1, _column(left), int(bottom) - 1, _column(right)))
        elif tag == "extLst":
            cell = {"t": "str"}  # the formulas in it are no cell's

    def has_result(text: str) -> None:
        parser.CharacterDataHandler = None
        if text.strip() and looks.uncalculated == (row, column):
            looks.uncalculated = None

    parser.StartElementHandler = start
    with archive.open(part) as stream:
        parser.ParseFile(stream)
    return looks


def xls_looks(path: Path) -> Callable[[str], Looks]:
    import xlrd

    options = {"formatting_info": True, "on_demand": True, "ragged_rows": True}
    book = xlrd.open_workbook(file_contents=path.read_bytes(), logfile=io.StringIO(), **options)

    def looks(name: str) -> Looks:
        sheet = book.sheet_by_name(name)
        found = Looks([(top, left, b - 1, r - 1) for top, b, left, r in sheet.merged_cells])
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                if cell.value != "":
                    style = book.xf_list[cell.xf_index]
                    look = look_of(book.format_map[style.format_key].format_str or "")
                    font = book.font_list[style.font_index]
                    text = None
                    if starts := sheet.rich_text_runlist_map.get((row, column)):
                        starts = [(0, style.font_index)] * bool(starts[0][0]) + starts
                        text = runs.as_read(runs.xls_runs(cell.value, starts, book.font_list))
                    if text is not None:
                        found.texts[row, column] = text
                    found.add(row, column, look, font.struck_out, font.weight > 500)
        book.unload_sheet(name)
        return found

    return looks


class _OdsStyles(NamedTuple):
    struck: set[str]
    raised: set[str]
    bold: set[str]

    def add(self, style: Any) -> None:
        said = {key.rpartition("}")[2]: value for part in style for key, value in part.items()}
        name = _attribute(style.attrib, "name")
        if any(
            said.get(f"text-line-through-{part}", "none") != "none" for part in ("style", "type")
        ):
            self.struck.add(name)
        if re.match("super|[1-9]", said.get("text-position", "")):
            self.raised.add(name)
        if said.get("font-weight") == "bold":
            self.bold.add(name)


def ods_looks(archive: zipfile.ZipFile, most_cells: int) -> dict[str, Looks]:
    """Of a sheet that is larger than `most_cells`, only the size is right."""
    from lxml import etree

    sheets: dict[str, Looks] = {}
    styles = _OdsStyles(set(), set(), set())
    looks, row = Looks(), 0
    tags = ("{*}style", "{*}table", "{*}table-row")
    with archive.open("content.xml") as stream:
        for _, element in etree.iterparse(stream, tag=tags, resolve_entities=False):
            if element.tag.endswith("}table"):
                sheets[_attribute(element.attrib, "name")], looks, row = looks, Looks(), 0
            elif element.tag.endswith("}style"):
                styles.add(element)
            else:
                row = _scan_ods_row(element, row, looks, styles, most_cells)
                element.clear()
    return sheets


def _scan_ods_row(element: Any, top: int, looks: Looks, styles: _OdsStyles, most_cells: int) -> int:
    """Gives the number of the next row."""
    bottom, right = top + int(_attribute(element.attrib, "number-rows-repeated") or 1), 0
    for cell in element:
        said = {key.rpartition("}")[2]: value for key, value in cell.items()}
        left, right = right, right + int(said.get("number-columns-repeated", 1))
        if "value-type" not in said:
            looks.uncalculated = looks.uncalculated or ((top, left) if "formula" in said else None)
            continue
        looks.height, looks.width = bottom, max(looks.width, right)
        rows, columns = (int(said.get(f"number-{n}-spanned", 1)) for n in ("rows", "columns"))
        if rows * columns > 1:
            looks.merged.append((top, left, top + rows - 1, left + columns - 1))
        looks.add_formula(top, left, said.get("formula", ""))
        if cell.find("{*}p/{*}span") is not None:
            text = runs.as_read(runs.ods_runs(cell, styles.struck, styles.raised))
            looks.texts |= {} if text is None else {(top, left): text}
        name = said.get("style-name")
        style = Style(_ods_look(said, cell), name in styles.struck, name in styles.bold)
        if style != Style() and looks.height * looks.width <= most_cells:
            for row in range(top, bottom):
                for column in range(left, right):
                    looks.add(row, column, *style)
    return bottom


def _ods_look(said: dict[str, str], cell: Any) -> Look:
    """ODS keeps each cell's text as it is shown."""
    if (kind := said["value-type"]) == "percentage":
        return Look("%")
    if kind not in ("float", "currency", "time"):
        return Look()
    shown = "".join(cell[-1].itertext()) if len(cell) else ""
    if kind == "time":
        return Look(HOURS if re.match(r"-|PT(2[4-9]|[3-9]\d|\d{3})", said["time-value"]) else "")
    if re.fullmatch(r"0\d+", shown):
        return Look(digits=len(shown))
    unit = re.sub(r"[-\d\s.,'()\u2212]", "", shown) if kind == "currency" else ""
    return Look(unit or said.get("currency", ""))


def _attribute(attributes: Any, name: str) -> str:
    return next((value for key, value in attributes.items() if key.endswith(f"}}{name}")), "")


@cache
def _column(letters: str) -> int:
    return sum((ord(c) - 64) * 26**at for at, c in enumerate(reversed(letters.upper()))) - 1
