"""The routes for an orchestrator and a monitor. They need no key."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from planfold.api.problems import documented
from planfold.api.routing import Served
from planfold.service import Service
from planfold.telemetry.metrics import CONTENT_TYPE
from planfold_graphs.errors import StoreError

router = APIRouter(tags=["probes"])
_STORE_SECONDS = 3


@router.get("/healthz")
@router.head("/healthz", include_in_schema=False)
async def is_alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(503))
@router.head("/readyz", include_in_schema=False)
async def is_ready(service: Served) -> dict[str, str]:
    """The store answers, and the process is not stopping."""
    if service.runs.worker.is_draining:
        raise StoreError("This process is stopping.", code="stopping")
    await _counts(service)
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Served) -> PlainTextResponse:
    """This process's metrics, for Prometheus."""
    counts = {}
    with suppress(StoreError):  # the rest is wanted all the more
        counts = await _counts(service)
    return PlainTextResponse(service.metrics.exposition(counts), media_type=CONTENT_TYPE)


async def _counts(service: Service) -> dict[str, int]:
    try:
        return await asyncio.wait_for(service.store.runs.counts(), _STORE_SECONDS)
    except TimeoutError:
        raise StoreError(f"The database gave no answer within {_STORE_SECONDS} s.") from None
