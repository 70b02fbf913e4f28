"""All of a page's visible text. An article extractor would drop parts without saying so."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree

from planfold.tools.files.documents.markup import Cell, finished, marked, table_text
from planfold_graphs.errors import ToolError

_UNSEEN = ("script", "style", "template")
_BLOCK = re.compile(
    "address|article|aside|blockquote|br|caption|d[dt]|div|figcaption|footer|h[1-6r]|header"
    "|li|main|nav|option|p|pre|section|summary|table|title|tr"
)
_STRUCK = re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.I)
_RAISED = re.compile(r"vertical-align\s*:\s*super", re.I)
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
# Stands for white space that shows as one space, and as none at the ends of a line.
_SPACE = "\ufdd4"


class _Style(NamedTuple):
    struck_names: frozenset[str]  # as selectors: `.class` and `#id`
    is_struck: bool = False
    is_raised: bool = False
    keeps_spaces: bool = False


def html_text(page: str) -> str:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    root = etree.fromstring(page.encode(errors="replace"), parser)
    if root is None:
        return ""
    try:
        text = "".join(_text(top, _Style(_struck(root))) for top in (root, *root.itersiblings()))
    except RecursionError:
        raise ToolError("its tags are nested too deeply. Save it as PDF.") from None
    lines = (re.sub(f"{_SPACE}+", " ", line.strip(_SPACE)).rstrip() for line in text.split("\n"))
    return finished("\n".join(line for line in lines if line))


def _struck(root: Any) -> frozenset[str]:
    """The classes and ids that the page's own style sheets strike through."""
    rules = "".join(sheet.text or "" for sheet in root.iter("style")).split("}")
    selectors = (rule.rpartition("{")[0] for rule in rules if _STRUCK.search(rule))
    return frozenset(re.findall(r"([.#][\w-]+)\s*(?:,|$)", ",".join(selectors)))


def _within(element: Any, outer: _Style) -> _Style:
    css = element.get("style", "")
    names = [f"#{element.get('id')}", *(f".{name}" for name in element.get("class", "").split())]
    is_struck = element.tag in ("s", "strike", "del") or bool(_STRUCK.search(css))
    return _Style(
        outer.struck_names,
        outer.is_struck or is_struck or not outer.struck_names.isdisjoint(names),
        outer.is_raised or element.tag == "sup" or bool(_RAISED.search(css)),
        outer.keeps_spaces or element.tag == "pre",
    )


def _text(element: Any, outer: _Style) -> str:
    if not isinstance(element.tag, str) or element.tag in _UNSEEN:
        return ""
    style = _within(element, outer)
    parts, rows = [_run(element.text, style)], []
    for child in element:
        if child.tag == "tr":
            rows.append(list(_cells(child, _within(child, style))))
        else:
            parts.append(_text(child, style))
        parts.append(_run(child.tail, style))
    text = "".join(parts) + (f"\n{table_text(rows)}" if rows else "")
    # A tab or a folded section is hidden only until it is opened, so it is kept, and marked.
    is_hidden = element.get("hidden") is not None or _HIDDEN.search(element.get("style", ""))
    if is_hidden and (words := text.strip(f"{_SPACE} \n")):
        text = f"{_SPACE}[hidden: {words}]{_SPACE}"
    return f"\n{text}\n" if _BLOCK.fullmatch(element.tag) else text


def _cells(row: Any, style: _Style) -> Iterator[Cell]:
    for cell in row:
        if cell.tag not in _UNSEEN:
            spans = (re.match(r"\d{1,5}", cell.get(n, "").strip()) for n in ("colspan", "rowspan"))
            columns, rows = (int(span[0]) if span else 1 for span in spans)
            # A rowspan of 0 reaches to the end of its group of rows.
            yield Cell(_text(cell, style).replace(_SPACE, " "), columns, rows or 99_999)


def _run(text: str | None, style: _Style) -> str:
    if not text or style.keeps_spaces:
        return marked(text or "", is_struck=style.is_struck, is_raised=style.is_raised)
    words = marked(" ".join(text.split()), is_struck=style.is_struck, is_raised=style.is_raised)
    return _SPACE * text[0].isspace() + words + _SPACE * text[-1].isspace()
