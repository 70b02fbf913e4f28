"""The routes for an orchestrator and a monitor. They need no key."""

from fastapi import APIRouter

from planfold.api.problems import documented
from planfold.api.routing import Served
from planfold_graphs.errors import StoreError

router = APIRouter(tags=["probes"])


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(503))
async def is_ready(service: Served) -> dict[str, str]:
    """The store answers, and the process is not stopping."""
    if service.runs.worker.is_draining:
        raise StoreError("This process is stopping.", code="stopping")
    await service.store.runs.counts()
    return {"status": "ok"}
