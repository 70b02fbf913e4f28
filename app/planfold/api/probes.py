"""The routes for an orchestrator and a monitor. They need no key."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from planfold.api.problems import documented
from planfold.api.routing import Served
from planfold.store.deliveries import Backlog
from planfold.telemetry.metrics import CONTENT_TYPE
from planfold_graphs.errors import StoreError

T = TypeVar("T")

router = APIRouter(tags=["probes"])
_STORE_SECONDS = 4


@router.get("/healthz")
@router.head("/healthz", include_in_schema=False)
async def is_alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(503))
@router.head("/readyz", include_in_schema=False)
async def is_ready(service: Served) -> dict[str, str]:
    """The store can be written, and the process is not stopping."""
    if service.runs.worker.is_draining:
        raise StoreError("This process is stopping.", code="stopping")
    await _in_time(service.store.try_writing())
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Served) -> PlainTextResponse:
    """This process's metrics, for Prometheus."""
    # The rest is wanted all the more when the store fails.
    deliveries = service.store.deliveries
    counts, backlogs, failing, _ = await asyncio.gather(
        _in_time(service.store.runs.counts()),
        _in_time(deliveries.backlogs()),
        _in_time(service.store.schedules.failing()),
        _in_time(service.store.try_writing()),
        return_exceptions=True,
    )
    keys = [webhook.key for webhook in deliveries.webhooks]
    page = service.metrics.exposition(
        counts if isinstance(counts, dict) else {},
        [backlogs.get(key, Backlog())._asdict() for key in keys]
        if isinstance(backlogs, dict)
        else [],
        len(failing) if isinstance(failing, list) else None,
    )
    return PlainTextResponse(page, media_type=CONTENT_TYPE)


async def _in_time(query: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(query, _STORE_SECONDS)
    except TimeoutError:
        raise StoreError(f"The database took no write within {_STORE_SECONDS} s.") from None
