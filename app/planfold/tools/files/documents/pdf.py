"""The text of a PDF, where only a word's place says which column of a table it is in."""

import io
import logging
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

import pdfplumber
from pdfminer.pdfdocument import PDFPasswordIncorrect
from pdfplumber.utils.exceptions import PdfminerException

from planfold.tools.files.documents.markup import SWAPPED_MARKS, Cell, finished, marked, table_text
from planfold.tools.files.folder import File
from planfold_graphs.errors import ToolError

Word = dict[str, Any]
Line = list[Word]
Box = tuple[float, float, float, float]  # left, top, right and bottom

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdcf\ufe70-\ufefc]")
_LEFT_TO_RIGHT = re.compile(r"[A-Za-z\d]+(?:[ .,:/-][A-Za-z\d]+)*")
_BULLET = re.compile("[•▪◦·\ue000-\uf8ff]")
_WIDEST = 400
# A page with more is a drawing, and looking for its tables would take minutes.
_MOST_EDGES = 3000

# It warns of every flaw in a font or a colour, none of which changes the text.
logging.getLogger("pdfminer").setLevel(logging.ERROR)


class _Run(NamedTuple):
    """Words that stand together."""

    left: float
    right: float
    text: str


def read_pdf(file: File, notes: list[str]) -> str:
    pages = list(pdf_pages(file.path.read_bytes()))
    if not any(pages):
        raise ToolError(f"{file.name} holds no text; it may be a scan. Run OCR on it first.")
    if not all(pages):
        notes.append(f"{pages.count('')} of its {len(pages)} pages hold no text, and may be scans.")
    return "\n\n".join(
        text or f"[Page {number} of the PDF holds no text; it may be a scan.]"
        for number, text in enumerate(pages, 1)
    )


def pdf_pages(data: bytes) -> Iterator[str]:
    try:
        with pdfplumber.open(io.BytesIO(data)) as pdf:
            for page in pdf.pages:
                yield _page_text(page)
                page.close()
    except PdfminerException as error:
        if isinstance(error.args[0], PDFPasswordIncorrect):
            raise ToolError("it has a password. Save a copy without one.") from None
        raise


def _page_text(page: Any) -> str:
    words = page.extract_words(extra_attrs=["size"], return_chars=True, x_tolerance_ratio=0.15)
    upright = [word for word in words if word["upright"]]
    turned = "".join(char["text"] for char in page.chars if not char["upright"]).strip()
    if not upright:
        return turned
    lines = _lines(sorted(upright, key=lambda word: word["bottom"]))
    # Columns of prose are written one after the other, and are not to be read across.
    order = {id(char): at for at, char in enumerate(page.chars)}
    written = _lines(sorted(upright, key=lambda word: order[id(word["chars"][0])]))
    lengths = [sum(len(word["chars"]) for word in line) for line in written]
    if len(written) > 1.3 * len(lines) and median(lengths) > 20:
        lines = written
    strokes = [edge for edge in (*page.lines, *page.rects) if edge["height"] < 2]
    # Narrower than most letters, so that a long cell does not push the next out of its column.
    letter = max(median(word["size"] for word in upright) * 0.42, 1)
    tables = page.find_tables() if len(page.edges) < _MOST_EDGES else []
    texts = []
    for table, group in groupby(lines, lambda line: _table_around(line, tables)):
        if table:
            texts.append(table_text(_ruled(table.cells, list(group), strokes)).rstrip("\n"))
            continue
        rows = (_runs(line, strokes) for line in group)
        texts += [_set_out(block, letter) for block in _blocks(list(rows))]
    return "\n".join([*texts, turned]).rstrip()


def _table_around(line: Line, tables: list[Any]) -> Any:
    """The ruled table that the line is in, if it has several columns."""
    for table in tables:
        left, top, right, bottom = table.bbox
        if all(left < w["x1"] and w["x0"] < right and top < w["bottom"] < bottom + 2 for w in line):
            return table if len({cell[0] for cell in table.cells}) > 1 else None
    return None


def _ruled(boxes: list[Box], lines: list[Line], strokes: list[Word]) -> list[list[Cell]]:
    """Line by line, since rows may have no rules between them. With merged cells, box by box."""
    lefts, tops = sorted({box[0] for box in boxes}), sorted({box[1] for box in boxes})
    by_line = [_between(lefts[1:], line, strokes) for line in lines]
    if len(boxes) == len(lefts) * len(tops):
        return by_line
    inside = {box: [part for line in lines if (part := _within(box, line))] for box in boxes}
    is_whole = sum(len(part) for parts in inside.values() for part in parts) == sum(map(len, lines))
    # Several amounts in one box are rows of their own.
    has_rows = any(
        sum(not any(map(str.isalpha, "".join(w["text"] for w in part))) for part in parts) > 1
        for parts in inside.values()
    )
    if has_rows or not is_whole:
        return by_line
    rows: dict[float, list[Cell]] = {top: [] for top in tops}
    for box in sorted(boxes):
        left, top, right, bottom = box
        text = " ".join(run.text for part in inside[box] for run in _runs(part, strokes))
        spans = sum(left <= x < right for x in lefts), sum(top <= y < bottom for y in tops)
        rows[top].append(Cell(text, *spans))
    return list(rows.values())


def _within(box: Box, line: Line) -> Line:
    left, top, right, bottom = box
    return [
        word
        for word in line
        if left <= (word["x0"] + word["x1"]) / 2 < right
        and top <= (word["top"] + word["bottom"]) / 2 < bottom
    ]


def _between(rules: list[float], line: Line, strokes: list[Word]) -> list[Cell]:
    cells = [Cell("")] * (len(rules) + 1)
    for at, words in groupby(line, lambda word: bisect(rules, (word["x0"] + word["x1"]) / 2)):
        cells[at] = Cell(" ".join(run.text for run in _runs(list(words), strokes)))
    return cells


def _blocks(rows: list[list[_Run]]) -> Iterator[list[list[_Run]]]:
    """Each table, and each line of prose. A table may have a few lines of one cell in it."""
    wide = [at for at, row in enumerate(rows) if len(row) > 1]
    joined = {at for a, b in pairwise(wide) if b - a <= 3 for at in range(a + 1, b + 1)}
    for start, end in pairwise([at for at in range(len(rows) + 1) if at not in joined]):
        yield rows[start:end]


def _set_out(rows: list[list[_Run]], letter: float) -> str:
    """With bars if each cell stands under one heading, and else spaced as on the page."""
    headings = max(rows, key=len)
    lines = []
    for row in rows:
        cells = [Cell("")] * len(headings)
        for run in row:
            under = [
                at for at, h in enumerate(headings) if h.left < run.right and run.left < h.right
            ]
            if len(under) != 1 or cells[under[0]].text:
                return "\n".join(_spaced(row, letter) for row in rows)
            cells[under[0]] = Cell(run.text)
        lines.append(cells)
    return table_text(lines).rstrip("\n")


def _spaced(row: list[_Run], letter: float) -> str:
    line = ""
    for run in row:
        line = (line and f"{line}  ").ljust(min(round(run.left / letter), _WIDEST)) + run.text
    return line


def _lines(words: list[Word]) -> list[Line]:
    lines = [[words[0]]]
    tallest = words[0]
    for word in words[1:]:
        if abs(word["bottom"] - tallest["bottom"]) > 0.55 * max(word["height"], tallest["height"]):
            lines.append([])
            tallest = word
        lines[-1].append(word)
        tallest = max(tallest, word, key=lambda one: one["height"])
    return [sorted(line, key=lambda word: word["x0"]) for line in lines]


def _runs(line: Line, strokes: list[Word]) -> list[_Run]:
    runs: list[_Run] = []
    for before, word in pairwise([line[0], *line]):
        gap, size = word["x0"] - before["x1"], word["height"]
        is_raised = size < 0.9 * before["height"] and word["bottom"] < before["bottom"] - size / 4
        # Fonts differ in how far their boxes reach below the baseline.
        baseline = word["bottom"] + word["chars"][0]["y0"] - word["chars"][0]["matrix"][5]
        is_struck = any(
            0.12 * size < baseline - stroke["top"] < 0.6 * size
            and stroke["x0"] < word["x0"] + word["width"] / 3
            and stroke["x1"] > word["x1"] - word["width"] / 3
            for stroke in strokes
        )
        text = marked(word["text"], is_struck=is_struck, is_raised=is_raised and gap < size)
        is_bulleted = len(runs) == 1 and _BULLET.fullmatch(runs[0].text)
        if not runs or (gap > 1.2 * size and not is_bulleted):
            runs.append(_Run(word["x0"], word["x1"], text))
        else:
            joined = runs[-1].text + " " * (gap > 0.15 * size) + text
            runs[-1] = _Run(runs[-1].left, word["x1"], joined)
    return [run._replace(text=_as_read(run.text)) for run in runs]


def _as_read(text: str) -> str:
    """Arabic and Hebrew letters come in the order in which they stand, last first."""
    if not _RIGHT_TO_LEFT.search(text):
        return finished(text)
    text = _LEFT_TO_RIGHT.sub(lambda run: run[0][::-1], text)[::-1]
    return finished(unicodedata.normalize("NFKC", text.translate(SWAPPED_MARKS)))
