"""An MCP server whose tools are the agents and the recipes. Its caller decides nothing."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from importlib.metadata import version
from typing import Any, Protocol

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError

from planfold.runs import guests
from planfold_graphs.basics.schemas import mismatches, suggest
from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.events import Event
from planfold_graphs.contract.reports import AgentInfo
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.recipes.model import RecipeSummary

_GOAL = {
    "type": "object",
    "properties": {
        "goal": {"type": "string", "description": "What to find out or do, with all its details."},
        "thread_id": {
            "type": "string",
            "description": "Calls with the same one are a conversation.",
        },
    },
    "required": ["goal"],
    "additionalProperties": False,
}
_RESULT = {
    "type": "object",
    "properties": {
        "run_id": {"type": "string"},
        "status": {"type": "string", "description": "Only `completed` means that all was done."},
        "stop_reason": {"description": "Why it ended."},
        "answer": {"description": "Text, or a recipe's result."},
        "writes": {"type": "array", "items": {"type": "object"}},
        "error": {"description": "What went wrong, if anything."},
    },
    "required": ["run_id", "status", "answer", "writes"],
}
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}
_GOES_ON = "The service is restarting, and the run {} goes on afterwards. Do not call again."
_WAITS = "The run {} waits for a person, who decides outside this conversation. Do not call again."


class Backend(Protocol):
    """The part of the client's methods that this takes."""

    async def agents(self) -> list[AgentInfo]: ...
    async def recipes(self) -> list[RecipeSummary]: ...
    async def start(self, goal: str | None = None, **request: Any) -> Run: ...
    async def get(self, run_id: str) -> Run: ...
    async def cancel(self, run_id: str) -> Any: ...
    def events(
        self, run_id: str, after: int = 0, *, while_waiting: bool
    ) -> AsyncGenerator[Event]: ...


def server_for(backend: Backend) -> Server[Any]:
    async def list_tools(_: Any, __: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool for tool, _ in (await _tools(backend)).values()])

    async def call_tool(
        context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if call.name not in (tools := await _tools(backend)):
            message = f"There is no tool {shrink(call.name, 200)}.{suggest(call.name, tools)}"
            raise MCPError(types.INVALID_PARAMS, message)
        request, given = tools[call.name][1], call.arguments or {}
        if "recipe" in request:
            given = {"params": given}
        elif problems := mismatches(given, _GOAL):
            return _said("; ".join(problems), is_error=True)
        try:
            return _result(await _run(backend, context, {**given, **request, "cite": False}))
        except PlanfoldError as error:
            return _said(str(error), is_error=True)

    return Server(
        "planfold", version=version("planfold"), on_list_tools=list_tools, on_call_tool=call_tool
    )


def http_sessions(backend: Backend, body_bytes: int) -> StreamableHTTPSessionManager:
    return StreamableHTTPSessionManager(server_for(backend), max_request_body_size=body_bytes)


async def serve_stdio(backend: Backend) -> None:
    server = server_for(backend)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _tools(backend: Backend) -> dict[str, tuple[types.Tool, dict[str, Any]]]:
    """By name: the tool, and the fields of the request that it makes."""
    found: dict[str, tuple[types.Tool, dict[str, Any]]] = {}

    def add(name: str, about: str, takes: dict[str, Any], **request: Any) -> None:
        tool = types.Tool(name=name, description=about, input_schema=takes, output_schema=_RESULT)
        found[name] = tool, request

    add("planfold", "Reach a goal with this service's own tools and data, and report.", _GOAL)
    for agent in await backend.agents():
        add(
            agent.name, agent.description or f"Ask the agent {agent.name}.", _GOAL, agent=agent.name
        )
    for recipe in await backend.recipes():
        name = f"recipe.{recipe.name}" if recipe.name in found else recipe.name
        add(
            name, recipe.description or "Run a saved plan.", _parameters(recipe), recipe=recipe.name
        )
    return found


def _parameters(recipe: RecipeSummary) -> dict[str, Any]:
    fields: dict[str, Any] = {name: {} for name in recipe.required}
    for name, default in recipe.params.items():
        kind = _JSON_TYPES.get(type(default))
        fields[name] = {"default": default} | ({"type": kind} if kind else {})
    return {"type": "object", "properties": fields, "required": recipe.required}


async def _run(
    backend: Backend, context: ServerRequestContext[Any], request: dict[str, Any]
) -> Run:
    # A run that is stored must be known here, or it could not be cancelled.
    with anyio.CancelScope(shield=True):
        run = await backend.start(**request)
    try:
        async with aclosing(backend.events(run.id, while_waiting=False)) as events:
            async for event in events:
                if event.type.startswith(("step.", "plan.")):
                    step = getattr(event, "step_id", "")
                    await context.session.report_progress(
                        event.seq, None, f"{event.type} {step}".strip()
                    )
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True), suppress(PlanfoldError):
            await backend.cancel(run.id)
        raise
    return await backend.get(run.id)


def _result(run: Run) -> types.CallToolResult:
    data = {"run_id": run.id} | run.model_dump(mode="json", include=set(_RESULT["properties"]))
    if run.has_ended:
        text = guests.ending(run)
    else:
        text = (_WAITS if run.status == "waiting" else _GOES_ON).format(run.id)
    return _said(text, is_error=run.status in ("failed", "cancelled"), structured_content=data)


def _said(text: str, **fields: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], **fields)
