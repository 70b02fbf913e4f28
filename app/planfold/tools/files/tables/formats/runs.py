"""Cells of which only a part is struck out or raised. calamine gives `40 25` and `2501`."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

_FORMATTED = re.compile(rb"[<:](strike|vertAlign)\b")


class Run(NamedTuple):
    text: str
    is_struck: bool
    is_raised: bool


def as_read(runs: Iterable[Run]) -> str | None:
    """Without what is struck out, or None if no part is struck out or raised."""
    parts = list(runs)
    if not any(run.is_struck or run.is_raised for run in parts):
        return None
    return "".join("^" * run.is_raised + run.text for run in parts if not run.is_struck).strip()


def is_on(setting: Any) -> bool:
    return setting is not None and setting.get("val") not in ("0", "false")


def xlsx_shared(archive: zipfile.ZipFile, part: str) -> dict[str, str]:
    """Such texts among those that the sheets share, by their number."""
    if part not in archive.namelist() or not _has_runs(archive, part):
        return {}
    texts = enumerate(as_read(_xlsx_runs(one)) for one in _elements(archive, part, "si"))
    return {str(number): text for number, text in texts if text is not None}


def xlsx_texts(
    archive: zipfile.ZipFile, part: str, shared: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """The address and the text of each such cell in a sheet."""
    if not shared and not _has_runs(archive, part):
        return
    for row in _elements(archive, part, "row"):
        for cell in row.iterfind("{*}c[@r]"):
            is_shared = cell.get("t") == "s"
            text = shared.get(cell.findtext("{*}v")) if is_shared else as_read(_xlsx_runs(cell))
            if text is not None:
                yield cell.get("r"), text


def xls_runs(text: str, starts: list[tuple[int, int]], fonts: list[Any]) -> Iterator[Run]:
    """`starts` has the place at which each font takes over."""
    for (start, font), (end, _) in zip(starts, [*starts[1:], (len(text), 0)], strict=True):
        yield Run(text[start:end], bool(fonts[font].struck_out), fonts[font].escapement == 1)


def ods_runs(cell: Any, struck: set[str], raised: set[str]) -> Iterator[Run]:
    for paragraph in cell.iterfind("{*}p"):
        yield Run(paragraph.text or "", False, False)
        for span in paragraph:
            style = next((name for key, name in span.items() if key.endswith("}style-name")), "")
            yield Run("".join(span.itertext()) or " ", style in struck, style in raised)
            yield Run(span.tail or "", False, False)
        yield Run("\n", False, False)


def _xlsx_runs(element: Any) -> Iterator[Run]:
    for run in element.iterfind(".//{*}r"):
        is_raised = run.find("{*}rPr/{*}vertAlign[@val='superscript']") is not None
        yield Run(run.findtext("{*}t", ""), is_on(run.find("{*}rPr/{*}strike")), is_raised)


def _has_runs(archive: zipfile.ZipFile, part: str) -> bool:
    end = b""
    with archive.open(part) as stream:
        while chunk := stream.read(1 << 20):
            if _FORMATTED.search(end + chunk):
                return True
            end = chunk[-16:]
    return False


def _elements(archive: zipfile.ZipFile, part: str, tag: str) -> Iterator[Any]:
    with archive.open(part) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.endswith(f"}}{tag}"):
                yield element
                element.clear()
