"""The FastAPI application."""

from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from pydantic.json_schema import models_json_schema

from planfold.api import (
    ag_ui,
    catalog,
    files,
    mcp_route,
    memories,
    openai_chat,
    plans,
    probes,
    recipes,
    runs,
    schedules,
    threads,
)
from planfold.api.access import Keys, OwnSiteOnly
from planfold.api.problems import Problem, answer_with_problems
from planfold.service import Service
from planfold.web import add_console
from planfold_graphs.contract.events import EVENT_TYPES

_SCHEMAS = "#/components/schemas/{model}"


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="planfold",
        version=version("planfold"),
        summary="POST a goal, watch the steps stream, get the answer.",
        description="Ignore fields, event types and enum values that you do not know.",
        # FastAPI's own pages load scripts from another site, on the origin that holds the key.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    settings = service.settings
    app.state.service, app.state.keys = service, Keys(settings.api_keys)
    for routes in (runs, files, threads, plans, recipes, schedules, memories, catalog, probes):
        app.include_router(routes.router)
    for protocol in (openai_chat, ag_ui):
        app.include_router(protocol.router)
    app.add_route("/mcp", mcp_route.McpRoute(service), include_in_schema=False)  # type: ignore[arg-type]
    app.state.error_forms = openai_chat.ERROR_FORMS | mcp_route.ERROR_FORMS
    add_console(app)
    answer_with_problems(app)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            # The SDKs of other protocols send many of their own.
            allow_headers=["*"],
            expose_headers=["Location", "Retry-After", "Mcp-Session-Id"],
        )
    if not settings.api_keys:
        app.add_middleware(OwnSiteOnly, settings=settings)
    described = app.openapi
    app.openapi = cache(lambda: _with_events_and_problems(described()))  # type: ignore[method-assign]
    return app


def _with_events_and_problems(document: dict[str, Any]) -> dict[str, Any]:
    """Add the schemas that FastAPI cannot find in the routes' signatures."""
    models = [(model, "serialization") for model in EVENT_TYPES.values()]
    _, found = models_json_schema([*models, (Problem, "serialization")], ref_template=_SCHEMAS)  # type: ignore[list-item]
    kinds = {name: _SCHEMAS.format(model=model.__name__) for name, model in EVENT_TYPES.items()}
    event = {
        "oneOf": [{"$ref": place} for place in kinds.values()],
        "discriminator": {"propertyName": "type", "mapping": kinds},
    }
    components = document["components"]
    components["schemas"] = {**found["$defs"], "Event": event, **components["schemas"]}
    return document
