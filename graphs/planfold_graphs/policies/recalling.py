"""A run's memory: read once and kept in the journal, and added to by a strategy."""

from planfold_graphs.basics.values import preview
from planfold_graphs.contract.events import MemoryRecalled
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.memory import LONGEST_LESSON, REMEMBER
from planfold_graphs.strategy import PolicyContext


async def recall(context: PolicyContext) -> None:
    """A resumed run sees what it first saw, whatever has been added or deleted since."""
    if (name := context.request.memory) is None or context.journal.find(keys.MEMORY):
        return
    memory = await context.memories().read(name)
    ids = [lesson.id for lesson in memory.lessons]
    event = MemoryRecalled(memory=name, blocks=[*memory.blocks], lessons=ids)
    texts = [lesson.text for lesson in memory.lessons]
    context.journal.add(event, keys.MEMORY, blocks=memory.blocks, lessons=texts)


async def pass_on(context: PolicyContext, lesson: str) -> None:
    """Leave a strategy's lesson for later runs, if this run may add to a memory."""
    request = context.request
    if request.memory and REMEMBER in context.tools and context.may_leave_lessons():
        text = " ".join(f"On the goal {preview(request.goal, 160)}: {lesson}".split())
        text = text if len(text) <= LONGEST_LESSON else f"{text[: LONGEST_LESSON - 1]}…"
        await context.memories().add_lesson(request.memory, text, context.journal.run.id)
