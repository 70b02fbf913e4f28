"""Names and addresses here are only data: every connection goes to the test's own site."""

import gzip
import io
import itertools
import socket
import ssl
import tracemalloc

import httpx2
import pytest
import trustme
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from planfold.tools import download
from planfold.tools import fetch as fetch_module
from planfold.tools.addresses import AddressGuard
from planfold.tools.fetch import fetch_tool
from planfold_graphs.errors import ConfigError, ToolError
from planfold_graphs.tools.tool import ToolContext
from tests.support.site import Site

PUBLIC, OTHER_PUBLIC, PRIVATE = "11.22.33.44", "11.22.33.45", "10.1.2.3"


class Web(httpx2.AsyncBaseTransport):
    """A made-up DNS, and a connector that notes each address and dials the site instead."""

    def __init__(self, site):
        self.site, self.serve = site, site.serve
        self.names = {"shop.test": [PUBLIC], "wiki.test": [PRIVATE]}
        self.dialled, self.down = [], set()

    async def resolve(self, host):
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return self.names[host]

    async def handle_async_request(self, request):
        self.dialled.append(request.url.host)
        if request.url.host in self.down:
            raise httpx2.ConnectError("refused")
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self.site.port)
        return await httpx2.AsyncHTTPTransport(verify=False).handle_async_request(request)

    async def fetch(self, url="http://shop.test/", allow=()):
        tool = fetch_tool(allow=allow, resolver=self.resolve, transport=self)
        return await tool.run({"url": url}, ToolContext())


@pytest.fixture
def web():
    with Site() as site:
        yield Web(site)


def pdf(text):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, content, saved = PdfWriter(), StreamObject(), io.BytesIO()
    page = writer.add_blank_page(300, 300)
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = named(Font=named(F1=font))
    content.set_data(f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    writer.write(saved)
    return saved.getvalue()


async def test_a_page_is_read_as_its_main_text(web):
    policy = "Refunds are paid within fourteen days of the parcel reaching our warehouse. " * 5
    page = f"""<html><head><title> Refund
        policy </title><style>p {{ color: red }}</style><script>track()</script></head><body>
        <nav><a href="/">Home</a> <a href="/cart">Basket</a></nav>
        <article><h1>Refunds</h1><p>{policy} See the <a href="/terms">terms</a>.</p>
        <table><tr><th>Region</th><th>Days</th></tr><tr><td>EU</td><td>14</td></tr></table>
        </article></body></html>"""
    web.serve("/", page, "text/html")
    result = await web.fetch()
    text = result.pop("text")
    assert result == {"source": "http://shop.test/", "title": "Refund policy", "truncated": False}
    assert policy.strip() in text
    assert "[terms](http://shop.test/terms)" in text
    assert "| EU | 14 |" in text
    assert not any(noise in text for noise in ("track()", "color", "Basket"))


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ('{"a": "<b>"}', "application/json", '{"a": "<b>"}'),
        ("<p>In stock</p>", "text/html", "In stock"),
        ("<!DOCTYPE html><html><body><p>In stock</p></body></html>", "", "In stock"),
        (pdf("Refunds take a week"), "application/octet-stream", "Refunds take a week"),
        ("Un café, 5 €".encode("cp1252"), "text/plain; charset=utf-8", "Un café, 5 €"),
        ('<meta charset="iso-8859-1"><p>café</p>', "text/html", "café"),
        ("café €5", "text/plain; charset=iso-8859-1", "café €5"),
        ("café €5".encode("utf-16"), "text/plain; charset=koi8-r", "café €5"),
        ("café €5", "text/plain; charset=nonsense", "café €5"),
        ("Привет".encode("cp1251"), "text/plain; charset=windows-1251", "Привет"),
        ('<meta charset="shift_jis"><p>返金</p>'.encode("shift_jis"), "text/html", "返金"),
        ('<meta charset="utf-16"><p>café</p>', "text/html", "café"),
        (b"a" * 2000 + b"\x81", "text/plain", "a" * 2000 + "\ufffd"),
    ],
    ids=lambda value: ascii(value)[:24],
)
async def test_kinds_and_encodings(web, body, kind, text):
    web.serve("/", body, kind)
    assert (await web.fetch())["text"] == text


@pytest.mark.parametrize(
    ("page", "error", "message"),
    [
        ({"status": 404}, ToolError, "HTTP 404"),
        ({"status": 429}, ConnectionError, "HTTP 429"),
        ({"status": 503}, ConnectionError, "HTTP 503"),
        ({"body": b"\x89PNG\r\n\x1a\n\0\0\0\r", "kind": "image/png"}, ToolError, "image/png"),
        ({"body": b"%PDF-1.7 and no more"}, ToolError, "damaged or locked"),
        ({"body": pdf("")}, ToolError, "OCR"),
        ({"body": "<html><script>a()</script></html>", "kind": "text/html"}, ToolError, "Script"),
        ({"body": "plain", "content_encoding": "gzip"}, ToolError, "damaged compressed"),
        ({"body": "half", "content_length": "8"}, ConnectionError, "could not be read"),
        ({"status": 302, "location": "/"}, ToolError, "redirects more than 10"),
        ({"status": 302, "location": "ftp://shop.test/"}, ToolError, "not an http"),
    ],
)
async def test_failures_name_their_cause_and_only_passing_ones_are_retried(
    web, page, error, message
):
    web.serve("/", **page)
    with pytest.raises(error, match=message):
        await web.fetch()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "not an http"),
        ("file:///notes.txt", "not an http"),
        ("mailto:help@shop.test", "not an http"),
        ("http://shop.test:99999/", "not an http"),
        ("http://shop.test/a\r\nX: y", "valid URL"),
        ("http://me:secret@shop.test/", "user name"),
        ("http://shpo.test/", "no host named shpo.test"),
    ],
)
async def test_a_bad_url_is_refused(web, url, message):
    with pytest.raises(ToolError, match=message):
        await web.fetch(url)
    assert web.dialled == []


@pytest.mark.parametrize("url", ["shop.test/", "shop.test:8443/", "shop.test/?next=http://a"])
async def test_a_url_without_a_scheme_is_https(web, url):
    web.serve("/", "hello")
    assert (await web.fetch(f" {url}\n"))["source"] == f"https://{url}"


async def test_an_endless_body_is_cut(web):
    web.serve("/", itertools.repeat("返金".encode() * 10_000))
    page = await web.fetch()
    assert page["truncated"]
    assert page["text"] == "返金" * (fetch_module.MAX_CHARS // 2)


@pytest.mark.parametrize(("cap", "value"), [("MAX_HTML_TAGS", 3), ("MAX_HTML_CHARS", 12)])
async def test_html_is_cut_before_it_is_parsed(web, monkeypatch, cap, value):
    monkeypatch.setattr(fetch_module, cap, value)
    web.serve("/", "<p>first</p><p>second</p>", "text/html")
    page = await web.fetch()
    assert (page["text"], page["truncated"]) == ("first", True)


async def test_compressed_data_is_inflated_only_up_to_the_cap(web, monkeypatch):
    monkeypatch.setattr(download, "MAX_BYTES", 1000)
    web.serve("/", gzip.compress(b"a" * 20_000_000), content_encoding="gzip")
    await web.fetch()  # imports are not part of the measure
    tracemalloc.start()
    try:
        page = await web.fetch()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (page["text"], page["truncated"]) == ("a" * 1000, True)
    assert peak < 10_000_000


async def test_a_trickle_hits_the_time_cap(web, monkeypatch):
    monkeypatch.setattr(download, "MAX_SECONDS", 0.2)
    web.serve("/", web.site.trickle())
    with pytest.raises(ConnectionError, match=r"more than 0\.2 s"):
        await web.fetch()


async def test_parsing_has_a_time_cap(web, monkeypatch):
    monkeypatch.setattr(fetch_module, "MAX_PARSE_SECONDS", 0)
    web.serve("/", "hello")
    with pytest.raises(ToolError, match="to parse"):
        await web.fetch()


@pytest.mark.parametrize(
    "address",
    """
    127.0.0.9 0.0.0.0 10.1.2.3 172.20.0.1 192.168.7.7 169.254.7.7 100.64.0.7 192.0.0.77 224.0.0.7
    255.255.255.255 :: ::1 fe80::7 fd00::7 fec0::7 ff0e::7 ::ffff:10.1.2.3 ::10.1.2.3
    64:ff9b::10.1.2.3 64:ff9b:1::7 2002:a01:203:: 2001::7
    """.split(),  # noqa: SIM905
)
async def test_the_guard_refuses_what_is_not_public(web, address):
    web.names["shop.test"] = [address]
    for host in (address, "shop.test"):
        with pytest.raises(ToolError, match="not a public address"):
            await AddressGuard([], web.resolve).admitted(host)


@pytest.mark.parametrize("address", [PUBLIC, "2a00:1::7", f"64:ff9b::{PUBLIC}"])
async def test_the_guard_admits_public_addresses(web, address):
    assert len(await AddressGuard([], web.resolve).admitted(address)) == 1


@pytest.mark.parametrize("target", ["http://wiki.test/", f"//{PRIVATE}/", "http://[fd00::7]/"])
async def test_a_redirect_is_checked_too(web, target):
    web.serve("/", status=302, location=target)
    with pytest.raises(ToolError) as refusal:
        await web.fetch()
    assert refusal.value.code == "address_refused"
    assert web.dialled == [PUBLIC]


async def test_the_source_is_where_the_redirects_end(web):
    web.serve("/", status=301, location="new")
    web.serve("/new", "moved")
    assert (await web.fetch())["source"] == "http://shop.test/new"


async def test_the_checked_address_is_dialled_whatever_dns_says_next(web):
    answers = iter([[PUBLIC], [PRIVATE]])

    async def resolve(host):
        return next(answers)

    web.resolve = resolve
    web.serve("/", status=302, location="/again")
    with pytest.raises(ToolError, match="not a public address"):
        await web.fetch()
    assert web.dialled == [PUBLIC]
    assert web.site.requests[0].headers["host"] == "shop.test"


async def test_each_public_address_is_tried_and_no_private_one(web):
    web.names["shop.test"] = [PRIVATE, PUBLIC, OTHER_PUBLIC]
    web.down.add(PUBLIC)
    web.serve("/", "hello")
    assert (await web.fetch())["text"] == "hello"
    assert web.dialled == [PUBLIC, OTHER_PUBLIC]


@pytest.mark.parametrize("entry", ["wiki.test", " WIKI.test. ", PRIVATE, "10.1.0.0/16"])
async def test_the_operator_admits_what_is_listed_and_no_more(web, entry):
    web.serve("/", "hello")
    web.names["sub.wiki.test"] = ["10.2.0.1"]
    assert (await web.fetch("http://wiki.test/", [entry]))["text"] == "hello"
    with pytest.raises(ToolError, match="not a public address"):
        await web.fetch("http://sub.wiki.test/", [entry])


@pytest.mark.parametrize("entry", ["http://wiki.test", "wiki.test:80", "*.test", "10.1.0.0/40"])
def test_a_list_entry_that_would_never_match_is_refused(entry):
    with pytest.raises(ConfigError, match="host name, an address or a CIDR range"):
        fetch_tool(allow=[entry])


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433"])
async def test_as_shipped_loopback_is_read_only_when_listed(web, host):
    web.serve("/", "hello")
    args = {"url": f"http://{host}:{web.site.port}/"}
    with pytest.raises(ToolError, match="not a public address"):
        await fetch_tool().run(args, ToolContext())
    assert web.site.requests == []
    assert (await fetch_tool(allow=["127.0.0.1"]).run(args, ToolContext()))["text"] == "hello"


async def test_a_certificate_is_checked_against_the_name_in_the_url(monkeypatch):
    authority = trustme.CA()
    ours, theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(ours)
    authority.issue_cert("shop.test").configure_cert(theirs)
    monkeypatch.setattr(download, "tls_context", lambda: ours)

    async def resolve(host):
        return ["127.0.0.1"]

    fetch = fetch_tool(allow=["127.0.0.1"], resolver=resolve)
    with Site(theirs) as site:
        site.serve("/", "hello")
        assert (await fetch(f"https://shop.test:{site.port}/"))["text"] == "hello"
        with pytest.raises(ConnectionError, match="certificate"):
            await fetch(f"https://wiki.test:{site.port}/")
