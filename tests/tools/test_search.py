import base64
import logging

import pytest

from planfold.tools import search
from planfold.tools.search import web_search_tool
from planfold_graphs.errors import ConfigError, ToolError
from tests.support.site import Site

KEY = "brave-key-123"


@pytest.fixture
def site(monkeypatch):
    with Site() as site:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(search, "BRAVE_URL", f"{site.url}/search")
        yield site


@pytest.mark.parametrize("given", ["/searx", "/searx/", "/searx/search?q=x "])
async def test_searxng(site, given):
    rows = [
        {"url": f"https://a.test/{n // 2}", "title": f"T{n}", "content": "c"} for n in range(30)
    ]
    site.serve("/searx/search", {"query": "q", "results": [{"title": "no url"}, *rows]})
    query = "R&D costs? #1 &format=html é"
    hits = await web_search_tool(searxng_url=site.url + given, brave_api_key=KEY)(query)
    assert [hit["source"] for hit in hits] == [f"https://a.test/{n}" for n in range(8)]
    assert hits[1] == {"source": "https://a.test/1", "title": "T2", "snippet": "c"}
    assert site.requests[0].query == {"q": query, "format": "json"}
    assert KEY not in str(site.requests[0].headers)


async def test_brave(site):
    row = {"url": "https://a.test", "title": "Q&amp;A", "description": "<strong>14</strong>\ndays"}
    site.serve("/search", {"query": {}, "web": {"results": [row]}})
    hits = await web_search_tool(brave_api_key=f"{KEY}\r\n")("refunds")
    assert hits == [{"source": "https://a.test", "title": "Q&A", "snippet": "14 days"}]
    assert site.requests[0].headers["X-Subscription-Token"] == KEY
    assert site.requests[0].query == {"q": "refunds", "count": "8"}


@pytest.mark.parametrize("reply", [{"query": {}, "type": "search"}, {"query": "q", "results": []}])
async def test_finding_nothing_is_not_an_error(site, reply):
    site.serve("/search", reply)
    assert await web_search_tool(searxng_url=site.url)("q") == []


@pytest.mark.parametrize(
    ("page", "error", "message"),
    [
        ({"status": 403}, ToolError, "HTTP 403.*search.formats"),
        ({"status": 429}, ConnectionError, "HTTP 429"),
        ({"body": "<html>"}, ToolError, "not answer in JSON"),
        ({"body": "[1]"}, ToolError, "no search results"),
        ({"body": {"status": "ok"}}, ToolError, "no search results"),
        (
            {"body": {"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}},
            ConnectionError,
            "engines failed.*CAPTCHA",
        ),
    ],
)
async def test_a_failure_never_reads_as_no_results(site, page, error, message):
    site.serve("/search", **page)
    with pytest.raises(error, match=message):
        await web_search_tool(searxng_url=site.url)("q")


async def test_a_slow_service_hits_the_time_cap(site, monkeypatch):
    monkeypatch.setattr(search, "MAX_SECONDS", 0.2)
    site.serve("/search", site.trickle())
    with pytest.raises(ConnectionError, match="SearXNG did not answer"):
        await web_search_tool(searxng_url=site.url)("q")


@pytest.mark.parametrize("status", [401, 302])
async def test_the_key_reaches_no_message_log_or_other_url(site, status, caplog):
    caplog.set_level(logging.DEBUG)
    site.serve("/search", {"error": f"bad key {KEY}"}, status=status, location="/elsewhere")
    with pytest.raises(ToolError, match="Check the API key") as failure:
        await web_search_tool(brave_api_key=KEY)("q")
    assert KEY not in str(failure.value) + caplog.text
    assert len(site.requests) == 1


async def test_a_password_in_the_url_is_sent_and_not_logged(site, caplog):
    caplog.set_level(logging.DEBUG)
    site.serve("/search", {"results": []})
    await web_search_tool(searxng_url=site.url.replace("//", "//me:open%40sesame@"))("q")
    sent = site.requests[0].headers["Authorization"].removeprefix("Basic ")
    assert base64.b64decode(sent) == b"me:open@sesame"
    assert "/search" in caplog.text
    assert "sesame" not in caplog.text


@pytest.mark.parametrize(("query", "message"), [(" ", "empty"), ("q" * 10**5, "too long")], ids=len)
async def test_a_bad_query_is_not_sent(site, query, message):
    with pytest.raises(ToolError, match=message):
        await web_search_tool(searxng_url=site.url)(query)
    assert site.requests == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs the URL"),
        ({"searxng_url": "searx.test:8080"}, "must look like"),
        ({"searxng_url": "http://searx.test:port"}, "must look like"),
        ({"brave_api_key": "two words"}, "stray character"),
    ],
)
def test_bad_settings_are_refused_at_the_start(settings, message):
    with pytest.raises(ConfigError, match=message):
        web_search_tool(**settings)
