"""The routes of threads. A run with a `thread_id` makes one."""

from typing import Annotated

from fastapi import Query

from planfold.api.problems import documented
from planfold.api.routing import ONLY_ITS_PARAMETERS, Owner, Served, versioned_router
from planfold_graphs.contract.reports import Thread, ThreadPage

router = versioned_router("threads")


@router.get("/threads", dependencies=[ONLY_ITS_PARAMETERS])
async def list_threads(
    service: Served,
    owner: Owner,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: Annotated[str | None, Query(description="The last page's `next`.")] = None,
) -> ThreadPage:
    """Your threads, each with its last run."""
    return await service.runs.threads.page(owner, limit, cursor)


@router.get("/threads/{thread_id:path}", responses=documented(404))
async def get_thread(thread_id: str, service: Served, owner: Owner) -> Thread:
    """A thread's runs, oldest first."""
    return await service.runs.threads.get(owner, thread_id)


@router.delete("/threads/{thread_id:path}", status_code=204, responses=documented(404))
async def delete_thread(thread_id: str, service: Served, owner: Owner) -> None:
    """Cancel the thread's open run, if it has one, and delete all its runs."""
    await service.runs.threads.delete(owner, thread_id)
