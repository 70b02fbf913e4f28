"""The routes of schedules."""

from typing import Annotated

from fastapi import Body

from planfold.api import examples
from planfold.api.problems import documented
from planfold.api.routing import Owner, Served, versioned_router
from planfold_graphs.contract.schedules import Schedule, ScheduleList, ScheduleSource

router = versioned_router("schedules")


@router.get("/schedules")
async def list_schedules(service: Served, owner: Owner) -> ScheduleList:
    """Your schedules, by name."""
    return await service.schedules.all(owner)


@router.get("/schedules/{name}", responses=documented(404))
async def get_schedule(name: str, service: Served, owner: Owner) -> Schedule:
    """One schedule, with its next time and its last run."""
    return await service.schedules.get(owner, name)


@router.put("/schedules/{name}", responses=documented(404, 413))
async def save_schedule(
    name: str,
    source: Annotated[ScheduleSource, Body(openapi_examples=examples.SCHEDULES)],
    service: Served,
    owner: Owner,
) -> Schedule:
    """Run a request at each time that is due, in the place of any schedule of this name."""
    return await service.schedules.save(owner, name, source)


@router.delete("/schedules/{name}", status_code=204, responses=documented(404))
async def delete_schedule(name: str, service: Served, owner: Owner) -> None:
    """Remove a schedule. Runs that it started go on."""
    await service.schedules.delete(owner, name)
