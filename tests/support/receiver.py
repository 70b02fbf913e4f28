"""A receiver of webhooks on loopback, which checks each with the standard's own verifier."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_dGhlIHNlY3JldCBvZiB0aGUgdGVzdHMnIHdlYmhvb2tz"


class Receiver(ThreadingHTTPServer):
    """It answers with `status` and `answer_headers`, and while `status` is None not at all."""

    request_queue_size = 64

    def __init__(self, status=204, secret=SECRET):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.answer_headers, self.secret = status, {}, secret
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.tried, self.taken, self.closing = [], [], threading.Event()

    def setting(self, **more):
        return {"url": self.url, "secret": self.secret, **more}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, status = self.server, self.server.status
        body = self.rfile.read(int(self.headers["content-length"]))
        event = Webhook(receiver.secret).verify(body, dict(self.headers))
        receiver.tried.append(self.headers["webhook-id"])
        if status is None:
            receiver.closing.wait()
            return
        if status < 300:
            receiver.taken.append(event)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in receiver.answer_headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass
