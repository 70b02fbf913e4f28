"""A run's memory: read once, kept in the journal, and shown in prompts."""

from typing import Any

from planfold_graphs.basics.values import preview, to_json
from planfold_graphs.contract.events import MemoryRecalled
from planfold_graphs.prompts import render
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.memory import LONGEST_LESSON, REMEMBER, Memories

_KEY = "memory"


async def recall(session: RunContext) -> None:
    """A resumed run sees what it first saw, whatever has been added or deleted since."""
    if (name := session.request.memory) is None or session.journal.find(_KEY):
        return
    memory = await Memories(session.engine.store, session.owner).read(name)
    ids = [lesson.id for lesson in memory.lessons]
    event = MemoryRecalled(memory=name, blocks=[*memory.blocks], lessons=ids)
    texts = [lesson.text for lesson in memory.lessons]
    session.journal.add(event, _KEY, blocks=memory.blocks, lessons=texts)


def recalled(session: RunContext) -> list[tuple[str, Any]]:
    """The memory as titled parts of a prompt."""
    if (entry := session.journal.find(_KEY)) is None:
        return []
    parts = [(f"Memory ({label})", text) for label, text in entry.data["blocks"].items()]
    # As JSON with no `<`, a lesson can neither close its tag nor pass for another part.
    if lessons := [to_json(text).replace("<", "\\u003c") for text in entry.data["lessons"]]:
        parts.append(("Notes from earlier runs", render("notes", notes=lessons)))
    return parts


async def pass_on(session: RunContext, lesson: str) -> None:
    """Leave a strategy's lesson for later runs, if this run may add to a memory."""
    request = session.request
    if request.memory and REMEMBER in session.tools:
        text = " ".join(f"On the goal {preview(request.goal, 160)}: {lesson}".split())
        text = text if len(text) <= LONGEST_LESSON else f"{text[: LONGEST_LESSON - 1]}…"
        memories = Memories(session.engine.store, session.owner)
        await memories.add_lesson(request.memory, text, session.journal.run.id)
