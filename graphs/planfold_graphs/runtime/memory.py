"""What is kept across runs: blocks that people write, and lessons that runs leave.

LangGraph's store has no transactions. So each block and each lesson is an item of its own, and no
writer ever puts back what it has read.
"""

import asyncio
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from planfold_graphs.basics.values import digest, preview
from planfold_graphs.contract.reports import Lesson, Memory, MemoryPage
from planfold_graphs.contract.request import checked_name
from planfold_graphs.errors import NotFoundError, RequestError, ToolError
from planfold_graphs.tools.tool import Args, Tool, ToolContext

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore, Item

REMEMBER = "remember"
MOST_BLOCKS = 10
LONGEST_BLOCK = 2_000
MOST_LESSONS = 50
LONGEST_LESSON = 800
LESSON_BYTES = 12_000
# Far more than a memory holds, even while many runs are adding to it.
_EVERY_ITEM = 100_000


class Memories:
    """One owner's. A memory exists for as long as there is something in it."""

    def __init__(self, store: "BaseStore | None", owner: str | None) -> None:
        if store is None:
            raise RequestError("`memory` needs a store, and there is none here.")
        self._store = store
        self._root = ("planfold", "memories", f"@{_label(owner or '')}")

    async def page(self, limit: int, cursor: str | None = None) -> MemoryPage:
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
            raise RequestError("`cursor` must be the `next` of an earlier page.")
        start = int(cursor or 0)
        found = await self._store.alist_namespaces(prefix=self._root, limit=limit + 1, offset=start)
        names = [unquote(namespace[-1]) for namespace in found[:limit]]
        return MemoryPage(memories=names, next=str(start + limit) if found[limit:] else None)

    async def read(self, name: str) -> Memory:
        """Empty if there is no such memory."""
        blocks, lessons = await self._items(name)
        return Memory(
            name=name,
            blocks={item.value["label"]: item.value["text"] for item in blocks},
            lessons=[Lesson(time=item.updated_at, **item.value) for item in _newest(lessons)],
        )

    async def get(self, name: str) -> Memory:
        memory = await self.read(name)
        if not (memory.blocks or memory.lessons):
            raise NotFoundError(f"There is no memory {name}, or it is empty.")
        return memory

    async def set_block(self, name: str, label: str, text: str) -> Memory:
        place, key = self._place(name), f"block/{checked_name(label, 'block')}"
        block = {"label": label, "text": _checked(text.strip(), "block", LONGEST_BLOCK)}
        is_new = await self._store.aget(place, key) is None
        await self._store.aput(place, key, block, index=False)
        # Counted afterwards, since two writers could both pass a count made before.
        if is_new and len((await self._items(name))[0]) > MOST_BLOCKS:
            await self._store.adelete(place, key)
            raise RequestError(f"A memory holds {MOST_BLOCKS} blocks. Delete one, or join two.")
        return await self.read(name)

    async def add_lesson(self, name: str, text: str, run_id: str | None = None) -> Memory:
        """The oldest make room. The same words again only renew a lesson, so a repeat is safe."""
        text = _checked(" ".join(text.split()), "lesson", LONGEST_LESSON)
        lesson = {"id": digest(text.casefold())[:12], "text": text, "run_id": run_id}
        await self._store.aput(self._place(name), f"lesson/{lesson['id']}", lesson, index=False)
        _, lessons = await self._items(name)
        await self._remove(lessons[: len(lessons) - len(_newest(lessons))])
        return await self.read(name)

    async def delete(self, name: str, block: str | None = None, lesson: str | None = None) -> None:
        """The whole memory, or one block by its label, or one lesson by its id."""
        if block is not None and lesson is not None:
            raise RequestError("Give a block or a lesson, not both.")
        blocks, lessons = await self._items(name)
        items, missing = [*blocks, *lessons], f"There is no memory {name}, or it is empty."
        for kind, which in (("block", block), ("lesson", lesson)):
            if which is not None:
                items = [item for item in items if item.key == f"{kind}/{which}"]
                missing = f"The memory {name} has no {kind} {preview(which, 100)}."
        if not items:
            raise NotFoundError(missing)
        await self._remove(items)

    def _place(self, name: str) -> tuple[str, ...]:
        return (*self._root, _label(checked_name(name, "memory")))

    async def _items(self, name: str) -> "tuple[list[Item], list[Item]]":
        """The blocks by label, and the lessons from the oldest."""
        found = await self._store.asearch(self._place(name), limit=_EVERY_ITEM)
        blocks: list[Item] = [item for item in found if item.key.startswith("block/")]
        lessons: list[Item] = [item for item in found if item.key.startswith("lesson/")]
        blocks.sort(key=lambda item: item.key)
        lessons.sort(key=lambda item: (item.updated_at, item.key))
        return blocks, lessons

    async def _remove(self, items: "list[Item]") -> None:
        await asyncio.gather(*(self._store.adelete(item.namespace, item.key) for item in items))


def remember_tool(store: "BaseStore | None", name: str) -> Tool:
    async def run(args: Args, context: ToolContext) -> Any:
        try:
            await Memories(store, context.owner).add_lesson(name, args["text"], context.run_id)
        except RequestError as error:
            raise ToolError(str(error), code="bad_arguments") from None
        return "Remembered."

    return Tool(
        name=REMEMBER,
        description="Keep one fact, preference or lesson for later runs, as a short sentence that "
        "makes sense alone. Use it when the user asks, or tells you something that will stay true.",
        parameters={
            "type": "object",
            "properties": {"text": {"type": "string"}},
            "required": ["text"],
            "additionalProperties": False,
        },
        run=run,
        # Naming a memory is the caller's consent, so this is no write to approve. Nor is it a
        # read, which could be started early or tried by a search.
        effect="undeclared",
        idempotent=True,
        keeps_its_input=True,
    )


def _label(text: str) -> str:
    """A namespace's labels may hold no dot, and `*` matches any."""
    return quote(text, safe="").replace(".", "%2E")


def _checked(text: str, kind: str, longest: int) -> str:
    if not text:
        raise RequestError(f"The text of the {kind} is empty.")
    if len(text) > longest:
        raise RequestError(f"A {kind} may have {longest} characters, and this has {len(text)}.")
    return text.encode(errors="replace").decode()


def _newest(lessons: "list[Item]") -> "list[Item]":
    """As many of the last as are within the bounds."""
    kept = lessons[-MOST_LESSONS:]
    while sum(len(item.value["text"].encode()) for item in kept) > LESSON_BYTES:
        del kept[0]
    return kept
