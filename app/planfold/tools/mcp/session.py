"""One life of a connection to an MCP server: from its start to its end."""

import asyncio
import logging
import os
import threading
from collections import deque
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import TextIO
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from planfold.tools.mcp.config import ServerConfig
from planfold.tools.mcp.sign_in import catch_sign_ins
from planfold.tools.mcp.watchdog import Watchdog

# `npx` and `uvx` may download the server first.
START_SECONDS = 60.0
_MAX_EVENT_BYTES = 32 * 2**20
# These log the URL, which may hold a key.
_URL_LOGGERS = ("httpx2", "mcp.client.streamable_http")
_KEY_AT_FAULT = {401: "headers", 403: "headers", 404: "url", 405: "url"}

logger = logging.getLogger(__name__)
# Without a handler the SDK prints a traceback for each stray line that a server writes.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Unreachable(Exception):
    """No session could be opened. The message holds no secret."""


class Session:
    """The SDK's contexts must be entered and left by one task, so a task is kept for that."""

    def __init__(self, name: str, config: ServerConfig, after: "Session | None" = None) -> None:
        """It takes the place of `after`, and answers for that one's end too."""
        self._name, self._config, self._after = name, config, after
        self._stderr: deque[str] = deque(maxlen=5)
        self._stderr_ended: Future[None] | None = None
        self._status = 200
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self._client: Client | None = None
        self._failure = f"it did not answer within {START_SECONDS:g} s"
        self._settled = asyncio.Event()
        self._calls = 0
        self._retired = False
        self.watchdog = Watchdog(self._probe, self.retire)
        self.task = asyncio.create_task(self._live())

    @property
    def usable(self) -> bool:
        has_ended = self._settled.is_set() and self._client is None
        return not self._retired and not has_ended

    async def opened(self) -> Client:
        """The client, once it is connected. Raises `Unreachable`."""
        await self._settled.wait()
        if self._client is None:
            raise Unreachable(self._failure)
        return self._client

    async def __aenter__(self) -> Client:
        client = await self.opened()
        self._calls += 1
        self.watchdog.set_busy(True)
        return client

    async def __aexit__(self, *_: object) -> None:
        self._calls -= 1
        self.watchdog.set_busy(bool(self._calls))
        if self._retired:
            self.retire()

    def retire(self) -> None:
        """End the session when its calls have ended: cutting a write would lose its outcome."""
        self._retired = True
        if not self._calls:
            self._end()

    def stop(self) -> None:
        if self._after:
            self._after.stop()
        self._end()

    def _end(self) -> None:
        if self._client or not self._settled.is_set():
            self._failure = "the connection was closed"
        self._retired = True
        self._scope.cancel()

    async def _probe(self) -> None:
        # Not every protocol version has a ping.
        await (await self.opened()).list_tools()

    def explain(self, error: BaseException) -> str:
        """Why a request failed, without secrets."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error.__cause__, httpx2.RequestError):
            host = urlsplit(self._config.url).netloc.rpartition("@")[2]
            reason = f"no answer from {host} ({type(error.__cause__).__name__})"
        elif self._status >= 400:
            reason = f"HTTP {self._status} ({error})"
            if key := _KEY_AT_FAULT.get(self._status):
                reason += f"; check its {key}"
        elif isinstance(error, OSError) and self._config.command:
            missing = error.filename or self._config.command
            reason = f"{missing}: {error.strerror}; check its command, args and cwd"
        else:
            reason = str(error) or type(error).__name__
        return self._config.redact(reason)[:1000]

    async def _live(self) -> None:
        try:
            with self._scope:
                # The old process may hold a lock on a file, or a port.
                if self._after and not self._after._calls:
                    await asyncio.wait([self._after.task])
                    self._after = None
                async with AsyncExitStack() as stack:
                    self._client = await self._open(stack)
                    self._scope.deadline = float("inf")
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = self.explain(error)
        finally:
            self._client = None
            if self._stderr_ended:  # this also runs at exit, when no thread can be started
                await asyncio.wait([asyncio.wrap_future(self._stderr_ended)], timeout=1)
            if self._stderr:
                self._failure += f". Its last output: {' | '.join(self._stderr)}"
            self._settled.set()
            if self._after:
                await asyncio.wait([self._after.task])
                self._after = None

    async def _open(self, stack: AsyncExitStack) -> Client:
        config = self._config
        if config.url:
            for url_logger in map(logging.getLogger, _URL_LOGGERS):
                url_logger.addFilter(self._redact_record)
                stack.callback(url_logger.removeFilter, self._redact_record)
            http = httpx2.AsyncClient(
                headers=config.headers,
                timeout=httpx2.Timeout(None, connect=10),  # a step has its own time limit
                event_hooks={"response": [self._note_status]},
            )
            transport = streamable_http_client(
                config.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=_MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            )
        else:
            command = os.path.expanduser(config.command)  # noqa: ASYNC240, PTH111 (keeps "./")
            process = StdioServerParameters(
                command=command, args=config.args, env=config.env, cwd=config.cwd
            )
            transport = stdio_client(process, stack.enter_context(self._stderr_pipe()))
        # A result that misses its schema is still the outcome of a call that was made.
        client = Client(
            transport, cache=None, validate_tool_results=False, middleware=[catch_sign_ins]
        )
        return await stack.enter_async_context(client)

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._config.redact(record.getMessage()), ()
        return True

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the HTTP status."""
        if response.request.method == "POST":
            self._status = response.status_code

    def _stderr_pipe(self) -> TextIO:
        """A server's stderr would garble the terminal, but its end explains a failed start."""
        reading, writing = os.pipe()
        ended = self._stderr_ended = Future()

        def drain() -> None:
            with os.fdopen(reading, errors="replace") as lines:
                for line in filter(None, map(str.strip, lines)):
                    safe = self._config.redact(line)[:300]
                    self._stderr.append(safe)
                    logger.debug("%s: %s", self._name, safe)
            ended.set_result(None)

        threading.Thread(target=drain, daemon=True).start()
        return os.fdopen(writing, "w")
