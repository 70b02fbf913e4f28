"""An MCP file for a test, and calls of its tools."""

import asyncio
import json
import os
import signal
import sys
import time
from pathlib import Path

from planfold.tools.mcp import McpServers
from planfold_graphs.tools.tool import ToolContext
from tests.support.mcp_http import TOKEN

READ = {"name": "look", "annotations": {"readOnlyHint": True}}
WRITE = {"name": "bump"}


def stdio(*tools, **entry):
    script = Path(__file__).with_name("mcp_stdio.py")
    return {"command": sys.executable, "args": ["-IS", str(script), json.dumps(tools)], **entry}


def http(server, token=TOKEN):
    return {"url": server.url, "headers": {"Authorization": f"Bearer {token}"}}


def call(tool, owner=None, **args):
    """Each call has an event loop of its own, as each run of an `Agent` has."""
    return asyncio.run(asyncio.wait_for(tool.run(tool.checked(args), ToolContext(owner=owner)), 60))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))


class McpFile:
    def __init__(self, path):
        self.path, self.servers = path, None

    def save(self, **entries):
        self.path.write_text(json.dumps({"mcpServers": entries}))
        return self.path

    def connect(self, taken=(), **entries):
        self.servers = McpServers(self.save(**entries))
        return {tool.name: tool for tool in self.servers.connect(taken)}
