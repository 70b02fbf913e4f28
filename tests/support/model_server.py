"""A scripted Chat Completions server on loopback, as strict about requests as OpenAI's.

    with ModelServer(plan={"steps": []}, answer=[HttpError(503), "Hello"]) as server:
        ...  # server.url, server.requests

A keyword is the name of the schema that a request asks for, `agent` for a request that offers
tools, or `answer` for plain text. Its value is one reply, a list used in order (the last one
repeats), or a function of the request's body. A reply is text, a dict that is sent as JSON, or
one of `Reply`, `Call`, `HttpError`, `Silence` and `Raw`.
"""

import json
import re
import selectors
import socket
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support.strict import name_problems, strict_problems


@dataclass
class Call:
    """A tool call. `args` may be text, which is sent as it is; `extra` holds further fields."""

    name: str
    args: dict | str = field(default_factory=dict)
    extra: dict = field(default_factory=dict)


@dataclass
class Reply:
    content: str | dict | None = None
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    # Further fields of the message, such as `refusal` or `reasoning_content`.
    extra: dict = field(default_factory=dict)
    # Whether to count tokens, or the `usage` to send.
    usage: bool | dict = True
    fingerprint: str | None = None
    # Seconds before the first byte, and between the pieces of a stream.
    delay: float = 0
    piece_delay: float = 0
    piece_size: int = 16
    # Halfway through: "drop" the connection, "end" the body as if whole, or "stall" in silence.
    cut: str | None = None


@dataclass
class HttpError:
    status: int
    message: str = "scripted failure"
    code: str | None = None
    param: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A body that is sent as it is, whether or not a stream was asked for."""

    body: str
    content_type: str = "application/json"
    status: int = 200


class Silence:
    """No reply until the server stops."""


def asked_for(body):
    """The keyword whose replies answer this request."""
    if schema := (body.get("response_format") or {}).get("json_schema"):
        return schema["name"]
    if forced := _forced_tool(body):
        return forced
    if body.get("tools"):
        return "agent"
    prompted = re.search(r'JSON Schema "([\w-]+)"', prompt_of(body))
    return prompted[1] if prompted else "answer"


def prompt_of(body):
    """The text of all the request's messages."""
    return "\n".join(str(message.get("content") or "") for message in body["messages"])


class ModelServer:
    """`unsupported` names what gets a 400: request fields, `json_schema` or `json_object`."""

    def __init__(self, *, unsupported=(), **script):
        self.script = script
        self.unsupported = set(unsupported)
        # By path, the JSON that a GET gives.
        self.pages = {}
        self.requests = []
        self.headers = []
        self.paths = []
        # Why requests were refused for breaking OpenAI's rules.
        self.violations = []
        self.stopped = threading.Event()
        self._turns = Counter()
        self._lock = threading.Lock()

    def __enter__(self):
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self._wake, self._woken = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self._wake.close()
        self._thread.join()
        self._woken.close()
        self._http.server_close()

    def asked(self, keyword):
        """The requests that `keyword` was to answer."""
        return [body for body in self.requests if asked_for(body) == keyword]

    def _serve(self):
        # serve_forever polls, which would make every test wait for its shutdown.
        with selectors.DefaultSelector() as selector:
            selector.register(self._http, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while selector.select() and not self.stopped.is_set():
                self._http.handle_request()

    def note(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.paths.append(path)

    def reply_to(self, path, headers, body):
        self.note(path, headers, body)
        if not path.split("?")[0].endswith("/chat/completions"):
            return HttpError(404, f"Invalid URL (POST {path})")
        if problems := list(_violations(body)):
            self.violations += problems
            return HttpError(400, "Invalid request: " + "; ".join(problems))
        if refusal := self._refusal(body):
            return refusal
        keyword = asked_for(body)
        if keyword not in self.script:
            return HttpError(418, f"the test scripted no reply for {keyword!r}")
        reply = self.script[keyword]
        if isinstance(reply, list):
            with self._lock:
                reply = reply[min(self._turns[keyword], len(reply) - 1)]
                self._turns[keyword] += 1
        return reply(body) if callable(reply) else reply

    def _refusal(self, body):
        if (kind := (body.get("response_format") or {}).get("type")) in self.unsupported:
            message = f"'response_format' of type '{kind}' is not supported with this model."
            return HttpError(400, f"Invalid parameter: {message}", param="response_format")
        for name in sorted(self.unsupported & body.keys()):
            message = f"Unsupported parameter: '{name}' is not supported with this model."
            return HttpError(400, message, code="unsupported_parameter", param=name)
        return None


def _forced_tool(body):
    choice = body.get("tool_choice")
    return choice["function"]["name"] if isinstance(choice, dict) else None


def _violations(body):
    form = body.get("response_format") or {}
    if form.get("type") == "json_object" and "json" not in prompt_of(body).lower():
        yield "'messages' must contain the word 'json' to use 'json_object'"
    functions = [tool["function"] for tool in body.get("tools", ())]
    for holder in [*functions, *([form["json_schema"]] if "json_schema" in form else [])]:
        yield from name_problems(holder.get("name"))
        if holder.get("strict"):
            schema = holder.get("schema") or holder.get("parameters") or {}
            yield from (f"Invalid schema: {problem}" for problem in strict_problems(schema))
    if len({function["name"] for function in functions}) < len(functions):
        yield "function names must be unique"
    for function in functions:
        if function.get("parameters", {"type": "object"}).get("type") != "object":
            yield f"Invalid schema for function {function['name']!r}: it must be an object"
    unanswered = set()
    for message in [*body["messages"], {"role": "end"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                yield "a message with role 'tool' must answer a preceding call"
            unanswered.discard(message.get("tool_call_id"))
            continue
        if unanswered:
            yield f"the calls {sorted(unanswered)} have no message with role 'tool'"
        unanswered = {call["id"] for call in message.get("tool_calls") or ()}
        for call in message.get("tool_calls") or ():
            yield from name_problems(call["function"]["name"])


def _text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


class _Http(ThreadingHTTPServer):
    request_queue_size = 256
    call_numbers = count(1)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        page = self.server.owner.pages.get(self.path)
        self._send(200 if page else 404, json.dumps(page))

    def do_POST(self):
        if len(sent := self.rfile.read(size := int(self.headers["content-length"]))) < size:
            raise ConnectionError("The client was killed in mid-request.")
        body = json.loads(sent)
        match reply := self.server.owner.reply_to(self.path, self.headers, body):
            case Silence():
                self._cut("stall")
            case Raw():
                self._send(reply.status, reply.body, {"content-type": reply.content_type})
            case HttpError():
                error = {"message": reply.message, "code": reply.code, "param": reply.param}
                error["type"] = "server_error" if reply.status >= 500 else "invalid_request_error"
                self._send(reply.status, json.dumps({"error": error}), reply.headers)
            case Reply():
                self._complete(body, reply)
            case Call():
                self._complete(body, Reply(calls=[reply]))
            case _:
                self._complete(body, Reply(reply))

    def _complete(self, body, reply):
        content, calls = _text(reply.content), reply.calls
        if content is not None and (forced := _forced_tool(body)):
            content, calls = None, [Call(forced, content)]
        message = {"role": "assistant", "content": content, "refusal": None, **reply.extra}
        if calls:
            message["tool_calls"] = [
                {
                    "id": f"call_{next(self.server.call_numbers)}",
                    "type": "function",
                    "function": {"name": call.name, "arguments": _text(call.args)},
                    **call.extra,
                }
                for call in calls
            ]
        finish = reply.finish or ("tool_calls" if calls else "stop")
        read = len(json.dumps([body.get(k) for k in ("messages", "tools", "response_format")])) // 4
        written = len((content or "") + "".join(_text(call.args) for call in calls)) // 4 + 1
        counts = {"prompt_tokens": read, "completion_tokens": written}
        usage = {"usage": {**counts, "total_tokens": read + written}} if reply.usage else {}
        if isinstance(reply.usage, dict):
            usage = {"usage": reply.usage}
        head = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
        if reply.fingerprint:
            head["system_fingerprint"] = reply.fingerprint
        self.server.owner.stopped.wait(reply.delay)
        if body.get("stream"):
            wanted = (body.get("stream_options") or {}).get("include_usage")
            self._stream(head, message, finish, usage if wanted else {}, reply)
        else:
            choice = {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}
            whole = {**head, "object": "chat.completion", "choices": [choice], **usage}
            self._send(200, json.dumps(whole), cut=reply.cut)

    def _stream(self, head, message, finish, usage, reply):
        def send(delta=None, finish=None, **more):
            choices = (
                [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
            )
            chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **more}
            self._chunk(f"data: {json.dumps(chunk)}\n\n")

        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        send()  # Azure opens its streams with a chunk that has no choices.
        send({"role": "assistant"})
        deltas = list(_deltas(message, reply.piece_size))
        for delta in deltas[: (len(deltas) + 1) // 2] if reply.cut else deltas:
            send(delta)
            if reply.piece_delay:
                self.server.owner.stopped.wait(reply.piece_delay)
        if reply.cut in ("drop", "stall"):
            self._cut(reply.cut)
            return
        if not reply.cut:
            send({}, finish)
            if usage:
                send(**usage)
            self._chunk("data: [DONE]\n\n")
        self._chunk("")

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, status, text, headers=None, cut=None):
        data = text.encode()
        sent = data[: len(data) // 2] if cut else data
        length = len(sent if cut == "end" else data)
        self._start(status, {**(headers or {}), "content-length": length})
        self.wfile.write(sent)
        if cut:
            self._cut(cut)

    def _chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _cut(self, how):
        if how == "stall":
            self.server.owner.stopped.wait()
        self.close_connection = True


def _deltas(message, size):
    def pieces(text):
        return [text[start : start + size] for start in range(0, len(text), size)]

    for key, value in message.items():
        if key == "tool_calls":
            for index, call in enumerate(value):
                function = call["function"]
                yield {key: [{**call, "index": index, "function": {**function, "arguments": ""}}]}
                for piece in pieces(function["arguments"]):
                    yield {key: [{"index": index, "function": {"arguments": piece}}]}
        elif key != "role" and value is not None:
            yield from ({key: part} for part in (pieces(value) if type(value) is str else [value]))
