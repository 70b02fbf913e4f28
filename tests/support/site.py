"""A web site on loopback whose pages a test sets."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Site:
    def __init__(self, tls=None):
        self.requests = []
        self.closing = threading.Event()
        self._pages = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def serve(self, path, body=b"", kind="text/plain", status=200, **headers):
        """`body` is bytes, text, a JSON object, or an iterator of chunks."""
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self._pages[path] = status, {"content-type": kind, **headers}, body

    def serve_by(self, path, answer):
        """`answer` gives the status, the headers and the bytes, for each request."""
        self._pages[path] = answer

    def trickle(self):
        while not self.closing.wait(0.02):
            yield b" "


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server.site, urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        site.requests.append(self)
        page = site._pages.get(url.path, (404, {}, b""))
        status, headers, body = page() if callable(page) else page
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass
