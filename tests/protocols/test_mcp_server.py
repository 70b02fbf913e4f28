"""The MCP server, through the protocol's own SDK."""

import asyncio
import os
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.protocols import desk
from tests.support.service import PLANFOLD, model_variables, until

ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])
WHERE = {"plan": [{"id": "o", "tool": "get_order", "args": {"order_id": "${params.order}"}}]}


@asynccontextmanager
async def connected(http, key="shop-key", mode="auto"):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60
        ) as web,
        Client(streamable_http_client(f"{http.url}/mcp", http_client=web), mode=mode) as client,
    ):
        yield client


@ERAS
async def test_a_goal_gives_progress_and_a_structured_result(http, mode):
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    async with connected(http, mode=mode) as client:
        result = await client.call_tool(
            "desk", {"goal": "Where is order 7?"}, progress_callback=hear
        )
    assert (result.is_error, result.content[0].text) == (False, "It is in Lyon.")
    assert result.structured_content["status"] == "completed"
    assert heard == ["plan.created", "step.started o", "step.completed o"]
    assert http.get(f"/v1/runs/{result.structured_content['run_id']}").json()["agent"] == "desk"


async def test_the_owners_recipes_are_tools_with_their_parameters(http):
    for name in ("where", "desk"):
        http.put(f"/v1/recipes/{name}", json=WHERE).raise_for_status()
    async with connected(http) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        found = await client.call_tool("where", {"order": "7"})
        lacking = await client.call_tool("where", {})
    assert list(tools) == ["planfold", "desk", "batch", "trusted", "recipe.desk", "where"]
    assert tools["where"].input_schema["required"] == ["order"]
    assert found.structured_content["answer"] == {"city": "Lyon"}
    assert lacking.is_error and "order is missing" in lacking.content[0].text
    async with connected(http, "other-key") as client:
        assert "where" not in [tool.name for tool in (await client.list_tools()).tools]
        with pytest.raises(MCPError, match="no tool where"):
            await client.call_tool("where", {"order": "7"})


async def test_the_caller_decides_nothing_and_widens_nothing(http, paid):
    async with connected(http) as client:
        waiting = await client.call_tool("planfold", {"goal": "Refund A1=5", "thread_id": "m"})
        yes = await client.call_tool("planfold", {"goal": "yes", "thread_id": "m"})
        wider = await client.call_tool("planfold", {"goal": "Refund A1=5", "approve": "none"})
    assert waiting.structured_content["status"] == "waiting"
    assert "waits for a person" in waiting.content[0].text
    assert yes.is_error and wider.is_error and paid == []


@ERAS
async def test_a_cancelled_call_cancels_its_run(http, mode):
    has_begun = asyncio.Event()

    async def hear(*_):
        has_begun.set()

    def status():
        return http.get("/v1/runs").json()["runs"][0]["status"]

    async with connected(http, mode=mode) as client:
        goal = {"goal": "Where is order slow?"}
        call = asyncio.create_task(client.call_tool("planfold", goal, progress_callback=hear))
        await has_begun.wait()
        call.cancel()
        await asyncio.to_thread(until, lambda: status() == "cancelled", 30)


def test_a_stranger_gets_the_protocols_error_and_no_session_of_anothers(http):
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    accept = {"Accept": "application/json, text/event-stream"}
    refused = http.post("/mcp", json=message, headers=accept | {"Authorization": "Bearer wrong"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (401, -32600)
    session = http.post("/mcp", json=message, headers=accept).headers["Mcp-Session-Id"]
    others = accept | {"Authorization": "Bearer other-key", "Mcp-Session-Id": session}
    listing = {"jsonrpc": "2.0", "id": 2, "method": "tools/list"}
    assert http.post("/mcp", json=listing, headers=others).status_code == 404
    assert http.post("/mcp", content=b" " * 3_000_000, headers=accept).status_code == 413


@pytest.mark.parametrize("is_remote", [False, True])
async def test_over_stdio_it_works_here_or_on_a_service(http, model, is_remote):
    options = ["--url", http.url] if is_remote else ["--tools", desk.__file__]
    variables = {"PLANFOLD_API_KEY": "shop-key"} if is_remote else model_variables(model)
    server = StdioServerParameters(
        command=PLANFOLD, args=["mcp", *options], env=os.environ | variables
    )
    async with Client(server) as client:
        result = await client.call_tool("planfold", {"goal": "Where is order 7?"})
    assert result.content[0].text == "It is in Lyon."
