"""MCP over streamable HTTP. Its SDK is an extra, and is imported at the first request."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from planfold.api.problems import Refusal
from planfold.api.routing import BODY_BYTES
from planfold.runs.service import Runs
from planfold.service import Service
from planfold_graphs.admission import parse_request
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.contract.events import Event, parse_event
from planfold_graphs.contract.reports import AgentInfo
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.recipes.model import RecipeSummary

NEEDS_THE_EXTRA = "The MCP server needs the mcp extra. In a clone: pip install '.[mcp]'"


def _error_body(error: PlanfoldError) -> dict[str, Any]:
    said = {"code": -32600, "message": str(error), "data": {"code": error.code}}
    return {"jsonrpc": "2.0", "id": None, "error": said}


ERROR_FORMS = {"/mcp": _error_body}


class McpRoute:
    """Each owner has a server of their own, so no session can be another's."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._servers: dict[str | None, asyncio.Future[ASGIApp]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        owner = scope["app"].state.keys.owner_of(Headers(scope=scope).get("authorization", ""))
        if self._service.runs.worker.is_draining:
            raise Refusal(503, "stopping", "This process is stopping.")
        if owner not in self._servers:
            if not find_spec("mcp"):
                raise Refusal(501, "configuration", NEEDS_THE_EXTRA)
            self._servers[owner] = asyncio.Future()
            self._service.add_chore(self._serve(owner))
        await (await asyncio.shield(self._servers[owner]))(scope, receive, send)

    async def _serve(self, owner: str | None) -> None:
        try:
            module = await in_thread(lambda: import_module("planfold.api.mcp_server"))
            manager = module.http_sessions(_Owned(self._service.runs, owner), BODY_BYTES)
        except Exception as error:
            self._servers.pop(owner).set_exception(error)
            return
        async with manager.run():
            self._servers[owner].set_result(manager.handle_request)
            await asyncio.Future()


class _Owned:
    """One owner's runs, behind the client's methods."""

    def __init__(self, runs: Runs, owner: str | None) -> None:
        self._runs, self._owner = runs, owner

    async def agents(self) -> list[AgentInfo]:
        return [agent.info(name) for name, agent in self._runs.engine.agents.items()]

    async def recipes(self) -> list[RecipeSummary]:
        return (await self._runs.recipes.list(self._owner)).recipes

    async def start(self, goal: str | None = None, **request: Any) -> Run:
        asked = await in_thread(lambda: parse_request({"goal": goal, **request}))
        return await self._runs.submit(asked, self._owner)

    async def events(
        self, run_id: str, after: int = 0, *, while_waiting: bool
    ) -> AsyncGenerator[Event]:
        async with aclosing(self._runs.until_settled(run_id, after)) as frames:
            async for frame in frames:
                yield parse_event(json.loads(frame.json))

    async def get(self, run_id: str) -> Run:
        return await self._runs.get(run_id)

    async def cancel(self, run_id: str) -> None:
        # A process that stops ends its calls too, and their runs go on elsewhere.
        if not self._runs.worker.is_draining:
            await self._runs.worker.cancel(run_id)
