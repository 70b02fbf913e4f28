"""The `fetch` tool: the readable text at a URL."""

import asyncio
import re
import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from planfold.text import declared_encoding, decode_text
from planfold.tools.addresses import AddressGuard, Resolver, system_resolver
from planfold.tools.pacing import Pace
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.errors import ConfigError, ToolError
from planfold_graphs.tools.tool import Tool, tool

if TYPE_CHECKING:
    from httpx2 import AsyncBaseTransport

    from planfold.tools.download import Download

MAX_CHARS = 200_000
MAX_PARSE_SECONDS = 30.0
# Parsed HTML takes many times its size in memory, and a thread cannot be stopped.
MAX_HTML_CHARS = 3_000_000
MAX_HTML_TAGS = 100_000

_HTML_START = re.compile(r"\s*<(!doctype html|html)", re.I)


class Page(TypedDict):
    source: str
    title: str
    text: str
    truncated: bool


def fetch_tool(
    *,
    allow: Sequence[str] = (),
    resolver: Resolver = system_resolver,
    transport: "AsyncBaseTransport | None" = None,
) -> Tool:
    """`allow` lists the host names, addresses and CIDR ranges admitted though not public."""
    guard = AddressGuard(allow, resolver)

    async def fetch(url: str) -> Page:
        """Read the text of a web page, PDF or text file."""
        from planfold.tools.download import download

        found = await Pace().keep(partial(download, url.strip(), guard, transport))
        try:
            return await asyncio.wait_for(in_thread(partial(_page, found)), MAX_PARSE_SECONDS)
        except TimeoutError:
            raise ToolError(f"{found.url} took over {MAX_PARSE_SECONDS:g} s to parse.") from None

    return tool(fetch, untrusted=True)


def _page(download: "Download") -> Page:
    title, truncated = "", download.truncated
    if download.body.startswith(b"%PDF-"):
        text = _pdf_text(download)
    else:
        text = _decode(download)
        if "html" in download.media_type or (not download.media_type and _HTML_START.match(text)):
            kept = "<".join(text[:MAX_HTML_CHARS].split("<", MAX_HTML_TAGS)[:MAX_HTML_TAGS])
            truncated |= len(kept) < len(text)
            title, text = _html_text(kept, download.url)
    if not text.strip():
        raise ToolError(f"{download.url} has no readable text. It may need JavaScript, or OCR.")
    return {
        "source": download.url,
        "title": title,
        "text": text[:MAX_CHARS],
        "truncated": truncated or len(text) > MAX_CHARS,
    }


def _decode(download: "Download") -> str:
    try:
        # A stray byte, or a character that the size cap cut in two, need not cost the page.
        encoding = declared_encoding(download.charset)
        return decode_text(download.body, download.url, encoding, errors="replace")
    except ConfigError:
        kind = download.media_type or "an unknown type"
        raise ToolError(f"{download.url} ({kind}) is not text that fetch can read.") from None


def _html_text(html: str, url: str) -> tuple[str, str]:
    """The title and the main content."""
    # Importing trafilatura prints a warning about SOCKS proxies, which fetch does not use.
    warnings.filterwarnings("ignore", module="urllib3.contrib.socks")
    import trafilatura

    tree = trafilatura.load_html(html)
    if tree is None:  # a fragment
        tree = trafilatura.load_html(f"<html><body>{html}</body></html>")
    if tree is None:
        return "", ""
    title = " ".join((tree.findtext(".//title") or "").split())
    text = trafilatura.extract(
        tree, url=url, output_format="markdown", include_links=True, favor_recall=True
    )
    return title[:300], text or trafilatura.html2txt(tree)


def _pdf_text(download: "Download") -> str:
    from planfold.tools.files.documents.pdf import pdf_pages

    if download.truncated:
        raise ToolError(f"{download.url} is a PDF of more than {len(download.body) >> 20} MB.")
    text = ""
    try:
        for page in pdf_pages(download.body):
            text += f"{page}\n\n"
            if len(text) > MAX_CHARS + 2:
                break
    except Exception as error:  # the parser raises errors of every kind on a damaged file
        raise ToolError(f"{download.url} is a damaged or locked PDF: {error}") from None
    return text.strip()
