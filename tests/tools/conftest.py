import pytest


@pytest.fixture
def mcp(tmp_path, monkeypatch):
    from tests.support.mcp_file import McpFile  # which needs the SDK

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    file = McpFile(tmp_path / "mcp.json")
    yield file
    if file.servers:
        file.servers.close()
