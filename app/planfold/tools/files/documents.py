"""The text of a document, whole or a page at a time."""

import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from html.parser import HTMLParser
from xml.etree import ElementTree

from typing_extensions import TypedDict

from planfold.text import decode_text
from planfold.tools.files.folder import File
from planfold_graphs.errors import PlanfoldError, ToolError

PAGE_CHARS = 8000
MAX_BYTES = 50_000_000

_HTML = {".htm", ".html", ".xhtml"}
_DOCUMENTS = {".docx", ".markdown", ".md", ".pdf", ".rst", ".text", ".txt", *_HTML}
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".pages", ".rtf"), "DOCX"),
    **dict.fromkeys((".odp", ".ppt", ".pptx"), "PDF"),
}
_ONLY_TABLES = {".db", ".parquet", ".sqlite", ".sqlite3", ".xlsm", ".xlsx"}
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


class Page(TypedDict):
    source: str
    text: str
    page: int
    pages: int


def is_document(file: File) -> bool:
    return file.suffix in _DOCUMENTS or file.suffix in _SAVE_AS


def read_page(file: File, page: int) -> Page:
    pages = _pages(file)
    if not 1 <= page <= len(pages):
        raise ToolError(f"{file.name} has pages 1 to {len(pages)}, and no page {page}.")
    return {"source": file.name, "text": pages[page - 1], "page": page, "pages": len(pages)}


def document_text(file: File) -> str:
    if file.suffix in _SAVE_AS:
        raise ToolError(f"{file.name} cannot be read as it is. Save it as {_SAVE_AS[file.suffix]}.")
    if file.suffix in _ONLY_TABLES:
        raise ToolError(f"{file.name} holds tables. Query them with sql.")
    if file.size > MAX_BYTES:
        limit = f"{MAX_BYTES // 1_000_000} MB"
        raise ToolError(f"{file.name} is over {limit}. Split it or, if it is a table, use sql.")
    with reading(file):
        if file.suffix == ".pdf":
            text = _pdf_text(file)
        elif file.suffix == ".docx":
            text = _docx_text(file)
        elif file.suffix in _HTML:
            text = _html_text(file)
        else:
            text = decode_text(file.path.read_bytes(), file.name)
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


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


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Turns whatever a parser raises on a damaged file into a `ToolError` that names the file."""
    try:
        yield
    except PlanfoldError as error:
        message = str(error)
        raise ToolError(message if file.name in message else f"{file.name}: {message}") from None
    except zipfile.BadZipFile:
        raise ToolError(
            f"{file.name} is damaged, has a password, or is not really a {file.suffix} file. "
            "Open it and save it again."
        ) from None
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise ToolError(f"{file.name} cannot be read: {reason or type(error).__name__}") from error


@lru_cache(maxsize=4)
def _pages(file: File) -> list[str]:
    return list(split(document_text(file), PAGE_CHARS))


def _pdf_text(file: File) -> str:
    from pypdf import PdfReader

    with PdfReader(file.path) as reader:
        if reader.is_encrypted and not reader.decrypt(""):
            raise ToolError(f"{file.name} has a password. Save a copy without one.")
        pages = [page.extract_text().translate(_LIGATURES).strip() for page in reader.pages]
    if not any(pages):
        raise ToolError(f"{file.name} holds no text; it may be a scan. Run OCR on it first.")
    return "\n\n".join(
        text or f"[Page {number} of the PDF holds no text; it may be a scan.]"
        for number, text in enumerate(pages, 1)
    )


def _docx_text(file: File) -> str:
    # python-docx leaves out tracked insertions, content controls, text boxes and footnotes.
    with zipfile.ZipFile(file.path) as archive:
        parts = [
            part
            for kind in ("header", "document", "footnotes", "endnotes", "footer")
            for part in archive.infolist()
            if re.fullmatch(rf"word/{kind}\d*\.xml", part.filename)
        ]
        if not parts:
            raise zipfile.BadZipFile
        if sum(part.file_size for part in parts) > MAX_BYTES:
            raise ToolError(f"{file.name} holds too much text. Split it.")
        texts = [_word_text(ElementTree.fromstring(archive.read(part))) for part in parts]
    return "\n\n".join(text.strip() for text in texts if text.strip())


def _word_text(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag in ("del", "moveFrom", "Fallback", "pPr"):
        return ""
    if tag == "t":
        return element.text or ""
    inner = "".join(map(_word_text, element))
    if tag == "tc":
        return " ".join(inner.split()) + " | "
    if tag == "tr":
        return inner.removesuffix(" | ") + "\n"
    return inner + {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}.get(
        tag, ""
    )


def _html_text(file: File) -> str:
    data = file.path.read_bytes()
    declared = re.search(rb"""<meta[^>]+charset=["']?(?!utf|iso-8859-1\b)([\w-]+)""", data, re.I)
    try:
        data.decode()
    except UnicodeError:
        with suppress(LookupError, UnicodeError):
            data = data.decode(declared[1].decode()).encode() if declared else data
    page = _VisibleText()
    page.feed(decode_text(data, file.name))
    page.close()
    lines = (line.rstrip().removesuffix(" |") for line in "".join(page.parts).split("\n"))
    return "\n".join(line for line in lines if line)


class _VisibleText(HTMLParser):
    """Keeps all of a page's text: an article extractor would drop parts without saying so."""

    _UNSEEN = ("script", "style", "template")
    _BLOCK = re.compile(
        "address|article|aside|blockquote|br|caption|d[dt]|div|figcaption|footer|h[1-6r]|header"
        "|li|main|nav|option|p|pre|section|summary|table|title|tr"
    )

    def __init__(self) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._inside: set[str] = set()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("td", "th") and self.parts[-1] != "\n":
            self.parts.append(" | ")
        elif tag in ("td", "th"):
            self.parts.append("")  # an empty first cell still takes its place
        elif self._BLOCK.fullmatch(tag) and (tag == "tr" or "tr" not in self._inside):
            self.parts.append("\n")
        elif self._BLOCK.fullmatch(tag):
            self.handle_data(" ")
        self._inside.add(tag)

    def handle_endtag(self, tag: str) -> None:
        self._inside -= {tag, "tr"} if tag == "table" else {tag}
        if self._BLOCK.fullmatch(tag) and "tr" not in self._inside:
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if "pre" not in self._inside:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.parts[-1][-1:] in ("", " ", "\n") else data
        if data and self._inside.isdisjoint(self._UNSEEN):
            self.parts.append(data)
