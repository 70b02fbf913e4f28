"""The `web_search` tool, on SearXNG or the Brave Search API."""

import asyncio
import base64
import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from typing_extensions import TypedDict

from planfold.retry_after import retry_after
from planfold.tools.pacing import Pace, TooSoon
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.errors import ConfigError, ToolError
from planfold_graphs.tools.tool import Tool, tool

MAX_RESULTS = 8
MAX_SECONDS = 20.0
BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"

_EMPHASIS = re.compile(r"</?(strong|b|em)>")


class Hit(TypedDict):
    source: str
    title: str
    snippet: str


@dataclass(frozen=True)
class _Service:
    name: str
    url: str
    params: dict[str, str]
    headers: dict[str, str] = field(repr=False)
    # What the operator should check when the service refuses a request.
    advice: str
    pace: Pace = field(default_factory=Pace)


def web_search_tool(*, searxng_url: str | None = None, brave_api_key: str | None = None) -> Tool:
    """SearXNG is used when both are given."""
    if searxng_url:
        service = _searxng(searxng_url.strip())
    elif brave_api_key:
        service = _brave(brave_api_key.strip())
    else:
        raise ConfigError("web_search needs the URL of a SearXNG server or a Brave Search API key.")

    async def web_search(query: str) -> list[Hit]:
        """Search the web."""
        if not query.strip():
            raise ToolError("The query is empty.")
        reply = await service.pace.keep(partial(_ask, service, query))
        try:
            return _hits(reply)
        except (AttributeError, TypeError):
            raise ToolError(f"{service.name} sent no search results. {service.advice}") from None

    return tool(web_search, untrusted=True)


def _searxng(url: str) -> _Service:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError("The SearXNG URL must look like http://localhost:8080.")
    path = parts.path.rstrip("/").removesuffix("/search") + "/search"
    # httpx2 logs each URL, so a password travels in a header.
    login, _, host = parts.netloc.rpartition("@")
    basic = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    return _Service(
        name="SearXNG",
        url=parts._replace(netloc=host, path=path, query="", fragment="").geturl(),
        params={"format": "json"},
        headers={"Authorization": basic} if login else {},
        advice="Check its URL, and that search.formats in its settings.yml lists json.",
    )


def _brave(key: str) -> _Service:
    if not re.fullmatch(r"[!-~]+", key):
        raise ConfigError("The Brave Search API key holds a space or a stray character.")
    return _Service(
        name="Brave Search",
        url=BRAVE_URL,
        params={"count": str(MAX_RESULTS)},
        headers={"X-Subscription-Token": key, "Accept": "application/json"},
        advice="Check the API key and its quota, and keep the query under 50 words.",
    )


async def _ask(service: _Service, query: str) -> Any:
    """Errors quote neither the request nor the reply, as either may hold a key."""
    import httpx2

    from planfold.tools.download import is_transient, tls_context

    tls = await in_thread(tls_context)
    try:
        async with (
            asyncio.timeout(MAX_SECONDS),
            httpx2.AsyncClient(verify=tls, timeout=None) as web,
        ):
            params = {"q": query, **service.params}
            response = await web.get(service.url, params=params, headers=service.headers)
    except httpx2.InvalidURL:
        raise ToolError("The query is too long.") from None
    except (httpx2.RequestError, TimeoutError) as error:
        raise ConnectionError(f"{service.name} did not answer ({type(error).__name__}).") from None
    status = f"{service.name} answered HTTP {response.status_code}."
    # Other servers use the names of Brave's headers with other units.
    quota = response.headers if service.url == BRAVE_URL else httpx2.Headers()
    if (rates := _numbers(quota, "limit")) and rates[0]:
        service.pace.gap = 1.1 / rates[0]  # with room for a network's jitter
    if is_transient(response.status_code):
        resets = _resets(quota) if response.status_code == 429 else []
        if waits := [wait for wait in (retry_after(response.headers), *resets) if wait is not None]:
            raise TooSoon(status, max(waits))
        raise ConnectionError(status)
    if not response.is_success:
        raise ToolError(f"{status} {service.advice}")
    try:
        return response.json()
    except ValueError:
        raise ToolError(f"{service.name} did not answer in JSON. {service.advice}") from None


def _numbers(headers: Mapping[str, str], name: str) -> list[float]:
    """Brave gives one for each of a plan's windows: the second, and then the month."""
    found = re.findall(r"\d{1,12}(?:\.\d+)?", headers.get(f"x-ratelimit-{name}", ""))
    return [float(number) for number in found]


def _resets(headers: Mapping[str, str]) -> list[float]:
    """Seconds until each window that is used up starts again. A limit of 0 is no limit."""
    limits, left = (dict(enumerate(_numbers(headers, name))) for name in ("limit", "remaining"))
    return [
        reset
        for window, reset in enumerate(_numbers(headers, "reset"))
        if window == 0 or (left.get(window) == 0 and limits.get(window) != 0)
    ]


def _hits(reply: Any) -> list[Hit]:
    """Brave nests its list under `web`, and says `description` where SearXNG says `content`."""
    hits: dict[str, Hit] = {}
    # Brave leaves the list out when it finds nothing.
    rows = (reply.get("web") or reply).get("results", [] if "query" in reply else None)
    for row in rows:
        if url := row.get("url"):
            snippet = _plain(row.get("content") or row.get("description"))
            hits.setdefault(
                url, {"source": url, "title": _plain(row.get("title")), "snippet": snippet}
            )
    # SearXNG answers 200 when its engines are down, which must not read as "nothing exists".
    if not hits and (down := reply.get("unresponsive_engines")):
        raise ConnectionError(f"SearXNG found nothing, and some engines failed: {str(down)[:200]}")
    return list(hits.values())[:MAX_RESULTS]


def _plain(text: str | None) -> str:
    return " ".join(html.unescape(_EMPHASIS.sub("", text or "")).split())[:600]
