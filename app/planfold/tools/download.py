"""One HTTP GET, bounded in size and time, to addresses that a guard admits."""

import asyncio
import re
import ssl
import zlib
from dataclasses import dataclass
from functools import cache

import httpx2

from planfold.retry_after import retry_after
from planfold.tools.addresses import Address, AddressGuard
from planfold.tools.pacing import TooSoon
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.errors import ToolError

MAX_BYTES = 10 * 2**20
MAX_SECONDS = 30.0
MAX_REDIRECTS = 10

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d)", re.I)  # before digits, it is a host and port
_TIMEOUT = httpx2.Timeout(None, connect=8).as_dict()
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; planfold)",
    "Accept": "text/html,text/*;q=0.9,*/*;q=0.8",
    "Accept-Encoding": "gzip",
}


@dataclass(frozen=True)
class Download:
    url: str
    media_type: str
    charset: str | None
    body: bytes
    truncated: bool


@cache
def tls_context() -> ssl.SSLContext:
    """Made once, since loading the certificates is slow. It honours `SSL_CERT_FILE`."""
    return httpx2.create_ssl_context()


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


async def download(
    url: str, guard: AddressGuard, transport: httpx2.AsyncBaseTransport | None
) -> Download:
    """Raises `ToolError`, or `TooSoon` or `ConnectionError` where another attempt may succeed."""
    try:
        async with asyncio.timeout(MAX_SECONDS):
            target = httpx2.URL(url if _SCHEME.match(url) else f"https://{url}")
            for _ in range(MAX_REDIRECTS + 1):
                outcome = await _get(target, guard, transport)
                if isinstance(outcome, Download):
                    return outcome
                target = outcome
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"{url[:200]} does not lead to a valid URL: {error}") from None
    except TimeoutError:
        raise ConnectionError(f"{url[:200]} took more than {MAX_SECONDS:g} s.") from None
    except httpx2.TransportError as error:
        reason = str(error) or type(error).__name__
        raise ConnectionError(f"{url[:200]} could not be read: {reason}") from None
    raise ToolError(f"{url[:200]} redirects more than {MAX_REDIRECTS} times.")


async def _get(
    url: httpx2.URL, guard: AddressGuard, transport: httpx2.AsyncBaseTransport | None
) -> Download | httpx2.URL:
    """The body at `url`, or where it redirects to."""
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ToolError(f"{str(url)[:200]} is not an http or https URL.")
    if url.userinfo:
        raise ToolError("fetch does not take a URL that holds a user name or a password.")
    addresses = await guard.admitted(url.raw_host.decode())
    # A bare transport follows no redirect and uses no proxy, so nothing gets past the guard.
    # One per hop: a pool keyed by address would reuse one host's TLS session for another.
    async with transport or httpx2.AsyncHTTPTransport(await in_thread(tls_context)) as connector:
        response = await _send(connector, url, addresses)
        try:
            if response.has_redirect_location:
                return url.join(response.headers["location"])
            if not response.is_success:
                status = f"{url} answered HTTP {response.status_code}."
                if not is_transient(response.status_code):
                    raise ToolError(status)
                wait = retry_after(response.headers)
                raise ConnectionError(status) if wait is None else TooSoon(status, wait)
            body = await _read(response)
        finally:
            await response.aclose()
    return Download(
        url=str(url),
        media_type=response.headers.get("content-type", "").partition(";")[0].strip().lower(),
        charset=response.charset_encoding,
        body=body[:MAX_BYTES],
        truncated=len(body) > MAX_BYTES,
    )


async def _send(
    connector: httpx2.AsyncBaseTransport, url: httpx2.URL, addresses: list[Address]
) -> httpx2.Response:
    """Connects to the checked addresses themselves: a second look-up could give another."""
    request = httpx2.Request(
        "GET",
        url.copy_with(host=str(addresses[0])),
        headers={"Host": url.netloc.decode(), **_HEADERS},
        extensions={"sni_hostname": url.raw_host.decode(), "timeout": _TIMEOUT},
    )
    try:
        return await connector.handle_async_request(request)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if len(addresses) == 1:
            raise
        return await _send(connector, url, addresses[1:])


async def _read(response: httpx2.Response) -> bytes:
    """The body, up to just past the cap. httpx2 would inflate a chunk whatever its size."""
    encoding = response.headers.get("content-encoding", "").strip().lower()
    if encoding in ("br", "zstd"):
        raise ToolError(f"The server sent {encoding} compression, which was not asked for.")
    packed = encoding in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body = bytearray()
    async for chunk in response.aiter_raw():
        try:
            body += inflater.decompress(chunk, MAX_BYTES + 1 - len(body)) if packed else chunk
        except zlib.error:
            raise ToolError("The server sent damaged compressed data.") from None
        if len(body) > MAX_BYTES or inflater.unused_data:
            break
    return bytes(body)
