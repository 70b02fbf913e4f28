"""The routes of memories."""

from typing import Annotated

from fastapi import Depends, Query
from pydantic import BaseModel, ConfigDict

from planfold.api.problems import documented
from planfold.api.routing import ONLY_ITS_PARAMETERS, Owner, Served, versioned_router
from planfold_graphs.contract.reports import Memory, MemoryPage
from planfold_graphs.runtime.memory import Memories

router = versioned_router("memories")


class MemoryText(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str


async def _own(service: Served, owner: Owner) -> Memories:
    return Memories(service.store.items, owner)


_Own = Annotated[Memories, Depends(_own)]


@router.get("/memories", dependencies=[ONLY_ITS_PARAMETERS])
async def list_memories(
    memories: _Own,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(description="The last page's `next`.")] = None,
) -> MemoryPage:
    """The names of your memories."""
    return await memories.page(limit, cursor)


@router.get("/memories/{name}", responses=documented(404))
async def get_memory(name: str, memories: _Own) -> Memory:
    """A memory's blocks and lessons, as a run that starts now would see them."""
    return await memories.get(name)


@router.delete("/memories/{name}", status_code=204, responses=documented(404))
async def delete_memory(name: str, memories: _Own) -> None:
    """Remove a memory. A run that has read it keeps its copy until that run is deleted."""
    await memories.delete(name)


@router.put("/memories/{name}/blocks/{label}", responses=documented(413))
async def set_block(name: str, label: str, block: MemoryText, memories: _Own) -> Memory:
    """Write a block, such as who the user is or how to behave."""
    return await memories.set_block(name, label, block.text)


@router.delete("/memories/{name}/blocks/{label}", status_code=204, responses=documented(404))
async def delete_block(name: str, label: str, memories: _Own) -> None:
    """Remove one block."""
    await memories.delete(name, block=label)


@router.post("/memories/{name}/lessons", responses=documented(413))
async def add_lesson(name: str, lesson: MemoryText, memories: _Own) -> Memory:
    """Add a lesson, as the tool `remember` does. The oldest make room."""
    return await memories.add_lesson(name, lesson.text)


@router.delete("/memories/{name}/lessons/{lesson_id}", status_code=204, responses=documented(404))
async def delete_lesson(name: str, lesson_id: str, memories: _Own) -> None:
    """Remove one lesson."""
    await memories.delete(name, lesson=lesson_id)
