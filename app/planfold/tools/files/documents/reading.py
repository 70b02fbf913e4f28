"""The text of a document, whole or a page at a time."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

from typing_extensions import TypedDict

from planfold.tools.files.failures import reading
from planfold.tools.files.folder import File
from planfold.tools.files.tables.table import FORMATS
from planfold_graphs.errors import ToolError

PAGE_CHARS = 8000
MAX_BYTES = 50_000_000

# The module and the function that read a kind. Each is imported when it is first needed.
_READERS = {
    ".pdf": ("pdf", "read_pdf"),
    ".docx": ("office", "read_word"),
    ".pptx": ("office", "read_slides"),
    ".eml": ("mail", "read_mail"),
}
_HTML = {".htm", ".html", ".xhtml"}
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".pages", ".rtf"), "DOCX"),
    **dict.fromkeys((".odp", ".ppt"), "PPTX"),
    **dict.fromkeys((".epub", ".mobi"), "PDF"),
    ".msg": "EML",
}
_DOCUMENTS = {".markdown", ".md", ".rst", ".text", ".txt", *_HTML, *_READERS, *_SAVE_AS}
_ARCHIVES = {".7z", ".bz2", ".rar", ".tar", ".tgz", ".xz", ".zip", ".zst"}


class Page(TypedDict):
    source: str
    text: str
    page: int
    pages: int


class Document(NamedTuple):
    text: str
    notes: list[str]


def is_document(file: File) -> bool:
    return file.suffix in _DOCUMENTS


def is_archive(file: File) -> bool:
    return file.suffix in _ARCHIVES or (file.is_gzipped and file.suffix in _READERS)


def read_page(file: File, page: int, notes: list[str]) -> Page:
    pages, said = _pages(file)
    if not 1 <= page <= len(pages):
        raise ToolError(f"{file.name} has pages 1 to {len(pages)}, and no page {page}.")
    notes += said
    return {"source": file.name, "text": pages[page - 1], "page": page, "pages": len(pages)}


def read_document(file: File) -> Document:
    if other := _SAVE_AS.get(file.suffix):
        kind = file.suffix[1:].upper()
        raise ToolError(f"{file.name}: {kind} cannot be read. Save it as {other}.")
    if is_archive(file):
        raise ToolError(f"{file.name} is compressed. Unpack it into the folder.")
    if FORMATS.get(file.suffix) not in (None, "csv", "json"):
        raise ToolError(f"{file.name} holds tables. Query them with sql.")
    if file.size > MAX_BYTES:
        limit = f"{MAX_BYTES // 1_000_000} MB"
        raise ToolError(f"{file.name} is over {limit}. Split it or, if it is a table, use sql.")
    notes: list[str] = []
    with reading(file):
        if file.suffix in _READERS:
            module, function = _READERS[file.suffix]
            text = getattr(import_module(f"{__package__}.{module}"), function)(file, notes)
        else:
            text = "".join(file.text(notes, MAX_BYTES))
        if file.suffix in _HTML:
            from planfold.tools.files.documents.html import html_text

            text = html_text(text)
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    return Document(text, [f"{file.name}: {note}" for note in notes])


def split(text: str, size: int) -> Iterator[str]:
    """Pieces of at most `size` characters, cut at the largest break that is near their end."""
    start = 0
    while len(text) - start > size:
        ends = (
            text.rfind(mark, start + size // 2, start + size) + len(mark)
            for mark in ("\n\n", "\n", ". ", "。", " ")
        )
        end = next((end for end in ends if end > start + size // 2), start + size)
        yield text[start:end]
        start = end
    yield text[start:]


@lru_cache(maxsize=4)
def _pages(file: File) -> tuple[list[str], list[str]]:
    text, notes = read_document(file)
    return list(split(text, PAGE_CHARS)), notes
