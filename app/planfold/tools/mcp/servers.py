"""The servers of one MCP file, as tools."""

import asyncio
import atexit
import os
import re
import threading
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planfold.tools.mcp.config import Declared, ServerConfig, read_servers
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import ConfigError, ToolError
from planfold_graphs.tools.invocation import TIMED_OUT
from planfold_graphs.tools.tool import Args, Tool, ToolContext

if TYPE_CHECKING:
    from mcp import types

    from planfold.tools.mcp.connection import Connection


class McpServers:
    """Connections live on a thread of their own, so they outlast any run and any event loop."""

    def __init__(self, path: Path, *, environ: Mapping[str, str] = os.environ) -> None:
        """`environ` gives the values of `${NAME}` in the file."""
        self._configs = read_servers(path, environ)
        if find_spec("mcp") is None:
            raise ConfigError("MCP servers need the mcp extra. In a clone: pip install '.[mcp]'")
        # Server name to why its tools are not offered.
        self.problems: dict[str, str] = {}
        self._connections: list[Connection] = []
        self._loop: asyncio.AbstractEventLoop | None = None

    def connect(self, taken: Collection[str] = ()) -> list[Tool]:
        """The tools of every server that answers, under names that are not `taken`. Blocks."""
        from planfold.tools.mcp.connection import Connection

        if self._loop is None:
            self._connections = [Connection(*item) for item in self._configs.items()]
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(self._loop,), name="mcp", daemon=True).start()
            atexit.register(self.close)
        self.problems.clear()
        listings = [
            (connection.name, asyncio.run_coroutine_threadsafe(self._tools(connection), self._loop))
            for connection in self._connections
        ]
        offered = [(server, tool) for server, listing in listings for tool in listing.result()]
        return _with_distinct_names(offered, taken)

    def close(self) -> None:
        """End every session and the processes that were started. Blocks."""
        loop, self._loop = self._loop, None
        if loop is None:
            return
        atexit.unregister(self.close)
        asyncio.run_coroutine_threadsafe(self._close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)

    async def _close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))
        # Calls in flight fail with their session; their callers must hear of it.
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(calls, timeout=5)

    async def _tools(self, connection: "Connection") -> list[Tool]:
        from planfold.tools.mcp.session import Unreachable

        try:
            listed = await connection.list_tools()
            _check_patterns(connection.config, [tool.name for tool in listed])
        except (Unreachable, ConfigError) as error:
            self.problems[connection.name] = str(error)
            return []
        hidden = connection.config.disabled_tools
        return [
            self._tool(connection, tool)
            for tool in listed
            if not any(fnmatchcase(tool.name, pattern) for pattern in hidden)
        ]

    def _tool(self, connection: "Connection", remote: "types.Tool") -> Tool:
        from planfold.tools.mcp import results
        from planfold.tools.mcp.connection import Call

        config, loop = connection.config, asyncio.get_running_loop()
        effect = _effect(config, remote)

        async def run(args: Args, context: ToolContext) -> Any:
            if self._loop is not loop:
                raise ToolError(f"The connection to the MCP server {connection.name} is closed.")
            call = Call(remote.name, args, effect, context.owner, context.idempotency_key)
            sent = asyncio.run_coroutine_threadsafe(connection.call(call), loop)
            try:
                return results.value(remote, await asyncio.wrap_future(sent))
            except asyncio.CancelledError as cancelled:
                with suppress(RuntimeError):  # the loop has been closed meanwhile
                    loop.call_soon_threadsafe(call.abandon, TIMED_OUT in cancelled.args)
                raise

        return Tool(
            name=config.prefix + remote.name,
            description=(remote.description or remote.title or "").strip(),
            parameters=results.parameters(remote),
            returns=results.returns(remote),
            as_list=results.list_reader(remote),
            guide=connection.instructions,
            run=run,
            effect="read" if effect == "read" else "write",
            idempotent=effect == "idempotent",
        )


def _run(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()


def _effect(config: ServerConfig, tool: "types.Tool") -> Declared:
    """The operator's word for this name, else for the first pattern, else the server's hints."""
    if tool.name in config.effects:
        return config.effects[tool.name]
    for pattern, effect in config.effects.items():
        if fnmatchcase(tool.name, pattern):
            return effect
    hints = tool.annotations
    if hints and hints.read_only_hint:
        return "read"
    return "idempotent" if hints and hints.idempotent_hint else "write"


def _check_patterns(config: ServerConfig, names: list[str]) -> None:
    """A misspelt name would leave open a tool that the operator meant to guard or hide."""
    for key, patterns in (("effects", config.effects), ("disabledTools", config.disabled_tools)):
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                hint = suggest(pattern, names)
                raise ConfigError(f'"{key}" names {pattern!r}, which is none of its tools.{hint}')


def _with_distinct_names(offered: list[tuple[str, Tool]], taken: Collection[str]) -> list[Tool]:
    """Every tool whose name clashes gets its server's name in front; none keeps the bare name."""
    counts = Counter([*taken, *(tool.name for _, tool in offered)])
    used = set(counts)
    tools = []
    for server, tool in offered:
        name = tool.name
        if counts[name] > 1:
            while name in used:
                name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', server)}_{name}"
            used.add(name)
        tools.append(replace(tool, name=name))
    return tools
