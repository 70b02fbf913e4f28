"""A lasting connection to one MCP server. It reconnects, and sends a write at most once."""

import asyncio
from typing import Any

from mcp import Client, types
from mcp.shared.exceptions import MCPError

from planfold.tools.mcp.config import Declared, ServerConfig
from planfold.tools.mcp.results import error_text
from planfold.tools.mcp.session import Session, Unreachable
from planfold_graphs.errors import ToolError

LIST_SECONDS = 30.0
_MAX_PAGES = 1000


class ServerError(Exception):
    """The server answered a call with an error. The message holds no secret."""


class Connection:
    def __init__(self, name: str, config: ServerConfig) -> None:
        self.name, self.config = name, config
        self._sessions: list[Session] = []
        self._closed = False

    async def list_tools(self) -> list[types.Tool]:
        """Raises `Unreachable`."""
        session = self._session()
        async with session as client:
            try:
                async with asyncio.timeout(LIST_SECONDS):
                    return await _all_pages(client)
            except Exception as error:
                if isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND:
                    return []  # it serves only prompts or resources
                session.retire()
                raise Unreachable(f"its tools cannot be listed: {session.explain(error)}") from None

    async def call(self, tool: str, args: dict[str, Any], effect: Declared) -> types.CallToolResult:
        """A result that is no error. For a tool that writes, `ToolError` means nothing was sent."""
        try:
            if effect == "write":
                # A connection that died while idle must be found out before a write is sent.
                return await self._send(await self._answering_session(), tool, args)
            return await self._send_repeatable(tool, args)
        except Unreachable as error:
            kind = ToolError if effect == "write" else ConnectionError
            raise kind(f"The MCP server {self.name} cannot be reached: {error}") from None
        except ServerError as error:
            # No error says whether the tool acted. Even -32602 may be about its output.
            if effect == "read":
                raise ToolError(str(error)) from None
            raise

    async def close(self) -> None:
        self._closed = True
        for session in self._sessions:
            session.stop()
        await asyncio.gather(*(session.task for session in self._sessions))

    def _session(self) -> Session:
        if self._closed:
            raise Unreachable("the connection was closed")
        if not self._sessions or not self._sessions[-1].usable:
            self._sessions = [session for session in self._sessions if not session.task.done()]
            self._sessions.append(Session(self.name, self.config))
        return self._sessions[-1]

    async def _answering_session(self) -> Session:
        """The present session if it still answers, else a new one."""
        session = self._session()
        async with session as client:
            try:
                # Not every protocol version has a ping. A server that is busy with a long call
                # is slow to answer, so the only time limit here is the caller's.
                await client.list_tools()
                return session
            except Exception:
                session.retire()
        return self._session()

    async def _send_repeatable(self, tool: str, args: dict[str, Any]) -> types.CallToolResult:
        session = self._session()
        try:
            return await self._send(session, tool, args)
        except ConnectionError:
            if (fresh := await self._answering_session()) is session:
                raise
            return await self._send(fresh, tool, args)

    async def _send(
        self, session: Session, tool: str, args: dict[str, Any]
    ) -> types.CallToolResult:
        async with session as client:
            try:
                result = await client.call_tool(tool, args)
            except Exception as error:
                message = f"{tool} failed on the MCP server {self.name}: {session.explain(error)}"
                refusals = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
                if isinstance(error, MCPError) and error.code in refusals:
                    raise ServerError(message) from None
                raise ConnectionError(message) from None
        if result.is_error:
            raise ServerError(self.config.redact(error_text(result))[:2000])
        return result


async def _all_pages(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not page.next_cursor or page.next_cursor == cursor:
            return list(tools.values())
        cursor = page.next_cursor
    raise ValueError("the list has no last page")
