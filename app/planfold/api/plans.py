"""The routes of plans that are not run."""

from typing import Annotated, Any

from fastapi import Body
from pydantic import Field

from planfold.api import examples
from planfold.api.problems import documented
from planfold.api.routing import Owner, Served, versioned_router
from planfold_graphs.contract.reports import PlanReport
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.plan.model import Names

router = versioned_router("plans")


class PlanEdit(RunRequest):
    """A request with a `plan`, and the changes to make to it, in this order."""

    remove: Names = Field([], description="The ids of steps to remove.")
    add: list[dict[str, Any]] = Field([], fail_fast=True, description="Steps to add.")
    optimise: bool = Field(False, description="Merge identical read-only steps.")


@router.post("/plans", responses=documented(413, 502))
async def create_plan(
    request: Annotated[RunRequest, Body(openapi_examples=examples.GOALS)],
    service: Served,
    owner: Owner,
) -> PlanReport:
    """Plan for a goal without executing. Start a run with the `plan` to execute it."""
    return await service.runs.plan(request, owner)


@router.post("/plans/validate", responses=documented(404, 413))
async def validate_plan(
    request: Annotated[RunRequest, Body(openapi_examples=examples.PLANS)],
    service: Served,
    owner: Owner,
) -> PlanReport:
    """Every issue of a plan or recipe or, if it has none, its complexity and its Mermaid chart."""
    return await service.runs.check(request, owner)


@router.post("/plans/edit", responses=documented(413))
async def edit_plan(
    edit: Annotated[PlanEdit, Body(openapi_examples=examples.EDITS)], service: Served, owner: Owner
) -> PlanReport:
    """Remove steps, add steps or optimise, and validate the result."""
    changes = edit.model_dump(include={"add", "remove", "optimise"})
    request = await service.runs.threads.continued(edit, owner)
    return await service.runs.edit(request, owner, **changes)
