"""Tools from MCP servers."""

from planfold.tools.mcp.servers import McpServers

__all__ = ["McpServers"]
