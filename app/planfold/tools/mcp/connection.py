"""Calls to one MCP server. A dead or hung session is replaced, and a write is sent at most once."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from mcp import Client, types
from mcp.shared.exceptions import MCPError

from planfold.tools.mcp.config import Declared, ServerConfig
from planfold.tools.mcp.pool import Pool, Seat
from planfold.tools.mcp.results import error_text
from planfold.tools.mcp.session import Session, Unreachable
from planfold.tools.mcp.sign_in import SignInWanted
from planfold_graphs.basics.redaction import redact
from planfold_graphs.basics.values import sentences
from planfold_graphs.errors import SignInError, ToolError

LIST_SECONDS = 30.0
_MAX_PAGES = 1000
_MAX_PAUSED_CALLS = 1000
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


class ServerError(Exception):
    """The server answered a call with an error. The message holds no secret."""


@dataclass
class Call:
    tool: str
    args: dict[str, Any]
    effect: Declared
    owner: str | None
    # The same on every attempt.
    key: str
    # The session that it waits for, and since when.
    session: Session | None = None
    since: float = 0
    is_sent: bool = False

    def wait_for(self, session: Session, *, is_sent: bool) -> None:
        self.session, self.since, self.is_sent = session, time.monotonic(), is_sent

    def abandon(self, has_timed_out: bool) -> None:
        if self.session and self.session.usable:
            watchdog = self.session.watchdog
            watchdog.gave_up(time.monotonic() - self.since if has_timed_out else None)
            if has_timed_out and self.is_sent:
                watchdog.unanswered(self.key, self.since)


class Connection:
    def __init__(self, name: str, config: ServerConfig) -> None:
        self.name, self.config = name, config
        self.instructions = ""
        self._pool = Pool(name, config)
        # By owner and key: how a call goes on once a person has signed in.
        self._paused: dict[tuple[str | None, str], dict[str, Any]] = {}

    async def list_tools(self) -> list[types.Tool]:
        """Raises `Unreachable`."""
        session = self._pool.for_listing()
        async with session as client:
            self.instructions = self.config.redact(client.instructions or "").strip()
            try:
                async with asyncio.timeout(LIST_SECONDS):
                    return await _all_pages(client)
            except Exception as error:
                if isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND:
                    return []  # it serves only prompts or resources
                session.retire()
                raise Unreachable(f"its tools cannot be listed: {session.explain(error)}") from None

    async def call(self, call: Call) -> types.CallToolResult:
        """A result that is no error. For a tool that writes, `ToolError` means nothing was sent."""
        try:
            async with self._pool.seat(call.owner) as seat:
                if call.effect == "write":
                    # A session that died or hung while idle must be found out before a write.
                    return await self._send(await _ready(seat, call, check=True), call)
                return await self._send_repeatable(seat, call)
        except Unreachable as error:
            kind = ToolError if call.effect == "write" else ConnectionError
            raise kind(f"The MCP server {self.name} cannot be reached: {error}") from None
        except ServerError as error:
            # No error says whether the tool acted. Even -32602 may be about its output.
            if call.effect == "read":
                raise ToolError(str(error)) from None
            raise

    async def close(self) -> None:
        await self._pool.close()

    async def _send_repeatable(self, seat: Seat, call: Call) -> types.CallToolResult:
        session = await _ready(seat, call)
        try:
            return await self._send(session, call)
        except ConnectionError:
            if (fresh := await _ready(seat, call, check=True)) is session:
                raise
            return await self._send(fresh, call)

    async def _send(self, session: Session, call: Call) -> types.CallToolResult:
        async with session as client:
            resumption = self._paused.pop((call.owner, call.key), {})
            call.wait_for(session, is_sent=True)
            try:
                result = await client.call_tool(call.tool, call.args, **resumption)
            except SignInWanted as wanted:
                raise self._pause(call, wanted) from None
            except Exception as error:
                reason = session.explain(error)
                message = f"{call.tool} failed on the MCP server {self.name}: {reason}"
                if isinstance(error, MCPError) and error.code in _REFUSALS:
                    raise ServerError(message) from None
                raise ConnectionError(message) from None
            session.watchdog.answered()
        if result.is_error:
            raise ServerError(self.config.redact(error_text(result))[:2000])
        return result

    def _pause(self, call: Call, wanted: SignInWanted) -> SignInError:
        if wanted.resumption:
            self._paused[call.owner, call.key] = wanted.resumption
            if len(self._paused) > _MAX_PAUSED_CALLS:
                del self._paused[next(iter(self._paused))]
        # A link loses only known secrets: it must still work, and may hold a client id of `env`.
        asks = [
            sentences(self.config.redact(str(page.get("message") or ""))[:500])
            + f" Open {redact(page['url'])[:8000]} in your browser."
            for page in wanted.pages[:10]
        ]
        lead = f"The MCP server {self.name} needs something of you before {call.tool} can go on."
        return SignInError(" ".join(" ".join([lead, *asks]).split()))


async def _ready(seat: Seat, call: Call, *, check: bool = False) -> Session:
    """The seat's session, or a new one if that was in doubt, or is checked now, and is silent."""
    session = seat.live_session()
    await session.opened()
    call.wait_for(session, is_sent=False)
    if check:
        session.watchdog.check()
    if session.usable:
        await session.watchdog.verdict()
    return seat.live_session()


async def _all_pages(client: Client) -> list[types.Tool]:
    """A cursor is opaque: it may be empty, and it may be the same for every page."""
    tools: dict[str, types.Tool] = {}
    cursor: str | None = None
    followed = set()
    for _ in range(_MAX_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:
                return list(tools.values())  # the server meant "no more" by it
            raise
        has_news = any(tool.name not in tools for tool in page.tools)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
        if cursor is None or (cursor in followed and not has_news):
            return list(tools.values())
        followed.add(cursor)
    raise ValueError("the list has no last page")
