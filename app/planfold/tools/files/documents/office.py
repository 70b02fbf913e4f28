"""The text of Word documents and PowerPoint slides, whose XML has the same outline.

Word is read from its XML. python-docx leaves out tracked insertions, content controls, text boxes
and footnotes, and mammoth leaves out headers and footers.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from planfold.tools.files.documents.markup import Cell, finished, marked, table_text
from planfold.tools.files.documents.reading import MAX_BYTES
from planfold.tools.files.failures import require_unpacked_size
from planfold.tools.files.folder import File

_LEFT_OUT = ("del", "moveFrom", "Fallback", "pPr", "rPr")
_ENDINGS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_OFF = ("0", "false", "off", "noStrike")

# A run's formatting, by the name of each property.
Format = dict[str, str]


def read_word(file: File, notes: list[str]) -> str:
    with zipfile.ZipFile(file.path) as archive:
        require_unpacked_size(archive, MAX_BYTES)

        def parts(*kinds: str) -> Iterator[ElementTree.Element]:
            for kind in kinds:
                names = (n for n in archive.namelist() if re.fullmatch(rf"word/{kind}\d*\.xml", n))
                yield from (ElementTree.fromstring(archive.read(name)) for name in names)

        styles = {
            _attribute(style, "styleId"): _format(style)
            for part in parts("styles")
            for style in part.iterfind("{*}style")
        }
        found = parts("header", "document", "footnotes", "endnotes", "footer")
        if not (texts := [_text(part, styles, {}).strip("\n") for part in found]):
            raise zipfile.BadZipFile
    return finished("\n\n".join(filter(str.strip, texts)))


def read_slides(file: File, notes: list[str]) -> str:
    from pptx import Presentation

    with zipfile.ZipFile(file.path) as archive:
        require_unpacked_size(archive, MAX_BYTES)
    texts = []
    for number, slide in enumerate(Presentation(file.location).slides, 1):
        hidden = ", hidden" if slide.element.get("show") in _OFF else ""
        text = f"[Slide {number}{hidden}]\n{_text(slide.element, {}, {})}"
        text += "".join(_attached(relation) for relation in slide.part.rels.values())
        said = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        texts.append(text + (f"Speaker's notes: {said.text}" if said and said.text else ""))
    return finished("\n\n".join(text.strip() for text in texts))


def _attached(relation: Any) -> str:
    """The figures of a slide's chart, or the words of its diagram."""
    if relation.reltype.endswith("/diagramData"):
        return _text(ElementTree.fromstring(relation.target_part.blob), {}, {})
    if not relation.reltype.endswith("/chart"):
        return ""
    rows = []
    for plot in relation.target_part.chart.plots:
        rows.append(["Chart", *plot.categories])
        rows += [[series.name, *series.values] for series in plot.series]
    return table_text([Cell("" if one is None else str(one)) for one in row] for row in rows)


def _text(element: Any, styles: dict[str, Format], inherited: Format) -> str:
    tag = _name(element.tag)
    if tag in _LEFT_OUT:
        return ""
    if tag == "t":
        return element.text or ""
    if tag == "tbl":
        return table_text(_rows(element, styles))
    if tag == "p":
        inherited = styles.get(_attribute(element.find("{*}pPr/{*}pStyle"), "val"), {})
    inner = "".join(_text(child, styles, inherited) for child in element)
    if tag != "r":
        return inner + _ENDINGS.get(tag, "")
    own = _format(element)
    run = inherited | styles.get(own.get("rStyle", ""), {}) | own
    is_struck = any(run.get(name, "0") not in _OFF for name in ("strike", "dstrike"))
    # Word also shifts text to align it, by a point or two: `position` is in half points.
    is_shifted = re.fullmatch(r"[5-9]|[1-9]\d", run.get("position", "")) and len(inner) < 5
    is_lifted = bool(is_shifted) or run.get("baseline", "0")[0] not in "0-"
    is_raised = is_lifted or run.get("vertAlign") == "superscript"
    is_hidden = run.get("vanish", "0") not in _OFF
    return "" if is_hidden else marked(inner, is_struck=is_struck, is_raised=is_raised)


def _rows(table: Any, styles: dict[str, Format]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    # By column: the row and the place in it of the cell that a merge would continue.
    tops: dict[int, tuple[list[Cell], int]] = {}
    for row in _children(table, "tr"):
        if row.find("{*}trPr/{*}del") is not None:
            continue
        at = int(_attribute(row.find("{*}trPr/{*}gridBefore"), "val") or 0)
        rows.append(cells := [Cell("", at)] if at else [])
        for cell in _children(row, "tc"):
            width = int(_attribute(cell.find("{*}tcPr/{*}gridSpan"), "val") or 1)
            merge = cell.find("{*}tcPr/{*}vMerge")
            continues = merge is not None and _attribute(merge, "val") != "restart"
            if (continues or cell.get("vMerge", "0") not in _OFF) and at in tops:
                above, place = tops[at]
                above[place] = above[place]._replace(rows=above[place].rows + 1)
            else:
                tops[at] = cells, len(cells)
                cells.append(Cell(_text(cell, styles, {}), width))
            at += width
    return rows


def _children(element: Any, tag: str) -> Iterator[Any]:
    """Also those inside content controls and the like."""
    for child in element:
        yield from [child] if _name(child.tag) == tag else _children(child, tag)


def _format(element: Any) -> Format:
    """Word has an element for each property, and PowerPoint an attribute."""
    if (properties := element.find("{*}rPr")) is None:
        return {}
    return dict(properties.attrib) | {_name(p.tag): _attribute(p, "val") for p in properties}


def _attribute(element: Any, name: str) -> str:
    pairs = () if element is None else element.attrib.items()
    return next((value for key, value in pairs if _name(key) == name), "")


def _name(tag: object) -> str:
    return str(tag).rpartition("}")[2]
