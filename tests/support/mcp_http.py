"""A counting MCP server over streamable HTTP on loopback, built with the SDK."""

import itertools
import socket
import threading

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from starlette.datastructures import Headers
from starlette.responses import Response

TOKEN = "token-4471"


class HttpServer:
    """With `sessions` it speaks only the protocol versions that have a handshake and a session."""

    def __init__(self, *, sessions, more_tools=()):
        self._sessions = sessions
        self._more_tools = more_tools
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        self.down = False
        self.saw_session = False

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_):
        self._stop()
        self._socket.close()

    def restart(self):
        self._stop()
        self._start()

    def _start(self):
        config = uvicorn.Config(
            self._app(), log_config=None, access_log=False, timeout_graceful_shutdown=0
        )
        self._server = uvicorn.Server(config)
        # A copy of the socket, so that the port stays ours between two lives.
        self._thread = threading.Thread(target=self._server.run, args=([self._socket.dup()],))
        self._thread.start()

    def _stop(self):
        self._server.should_exit = True
        self._thread.join()

    def _app(self):
        server, counter = MCPServer("counter", log_level="WARNING"), itertools.count(1)

        @server.tool()
        def bump() -> int:
            return next(counter)

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def split(text: str) -> list[str]:
            return text.split()

        for more in self._more_tools:
            server.add_tool(more, annotations=ToolAnnotations(read_only_hint=True))

        inner = server.streamable_http_app()

        async def app(scope, receive, send):
            status = scope["type"] == "http" and self._refusal(Headers(scope=scope))
            await (Response(status_code=status) if status else inner)(scope, receive, send)

        return app

    def _refusal(self, headers):
        self.saw_session |= "mcp-session-id" in headers
        if self.down:
            return 503
        if headers.get("authorization") != f"Bearer {TOKEN}":
            return 401
        return 400 if self._sessions and headers.get("mcp-method") == "server/discover" else None
