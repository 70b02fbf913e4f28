"""Rate limits. The clock stands still, and each wait is noted and skipped."""

import asyncio
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from planfold.tools import pacing, search
from planfold.tools.fetch import fetch_tool
from planfold.tools.search import web_search_tool
from planfold_graphs.errors import ToolError
from tests.support.site import Site

FOUND = b'{"query": {}, "web": {"results": [{"url": "https://a.test"}]}}'


@pytest.fixture
def site(monkeypatch):
    async def sleep(seconds):
        site.waits.append(seconds)

    with Site() as site:
        site.waits = []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(search, "BRAVE_URL", f"{site.url}/brave")
        monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: 0))
        monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep))
        yield site


def brave(status, limit="1, 15000", remaining="0, 900", reset="1, 1419704"):
    values = {"Limit": limit, "Remaining": remaining, "Reset": reset}
    return status, {f"X-RateLimit-{name}": value for name, value in values.items()}, FOUND


def in_turn(*replies):
    return iter(replies).__next__


@pytest.mark.parametrize("month", [{}, {"limit": "1, 0", "remaining": "0, 0"}], ids=["", "no cap"])
async def test_searches_that_brave_refuses_come_back_in_turn(site, month):
    site.serve_by("/brave", in_turn(brave(200), *[brave(429, **month)] * 3, *[brave(200)] * 3))
    web_search = web_search_tool(brave_api_key="key")
    results = await asyncio.gather(*(web_search(f"q{n}") for n in range(4)))
    assert [len(hits) for hits in results] == [1] * 4
    assert site.waits == pytest.approx([0, 0, 0, 0, 1, 2.1, 3.2])


async def test_once_the_rate_is_known_no_search_is_sent_too_soon(site):
    site.serve_by("/brave", lambda: brave(200, limit="20, 15000"))
    web_search = web_search_tool(brave_api_key="key")
    await web_search("first")
    await asyncio.gather(*(web_search(f"q{n}") for n in range(3)))
    assert site.waits == pytest.approx([0, 0, 0.055, 0.11])


async def test_a_months_quota_that_is_used_up_fails_at_once(site):
    site.serve_by("/brave", lambda: brave(429, remaining="1, 0"))
    with pytest.raises(ToolError, match="no more requests for 16 days"):
        await web_search_tool(brave_api_key="key")("q")
    assert site.waits == [0]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("name", ["fetch", "searxng"])
async def test_retry_after_is_honoured(site, name, status):
    searxng = web_search_tool(searxng_url=site.url)
    tool = fetch_tool(allow=["127.0.0.1"]) if name == "fetch" else searxng
    url = f"{site.url}/search"
    site.serve_by("/search", in_turn((status, {"Retry-After": "7"}, b""), (200, {}, FOUND)))
    assert "a.test" in str(await tool(url))
    assert site.waits == [0, 7]

    site.serve("/search", status=status, retry_after=formatdate(2**32, usegmt=True))
    with pytest.raises(ToolError, match=f"HTTP {status}.* days"):
        await tool(url)
    site.serve("/search", status=status, retry_after="0")
    with pytest.raises(ConnectionError, match=f"HTTP {status}"):
        await tool(url)
