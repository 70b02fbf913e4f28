"""What LangGraph's config says of the node that is at work, and the one thing we mend in it."""

from collections.abc import Awaitable, Callable
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.serde.types import RESUME
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from planfold.blocking import wait_for

# LangGraph stores the input `Command(resume=...)` as a write of this task.
_NO_TASK = str(UUID(int=0))


class Task:
    def __init__(self, config: RunnableConfig) -> None:
        self.values = config["configurable"]
        thread_id = self.values.get("thread_id")
        self.thread_id = None if thread_id is None else str(thread_id)
        # The tasks of one step of the outermost graph share this.
        self.step: str = self.values["checkpoint_map"][""]
        # A bare number counts the calls from one node, and goes up when that node is retried.
        *self._callers, self._own = (
            part for part in self.values["checkpoint_ns"].split("|") if not part.isdigit()
        )

    @property
    def identity(self) -> list[str]:
        """The same after an interrupt, on a retry and in a new process."""
        return self._callers or [self._own]

    def erasing_resume(self) -> tuple[Any, tuple[Any, ...]] | None:
        """The checkpointer, and the arguments of the write that erases a used `resume`.

        It stays on the outermost checkpoint until a subgraph ends, so `invoke(None)` would take
        the approval of one request for that of the next.
        """
        if not (self._callers and (saver := self.values.get(CONFIG_KEY_CHECKPOINTER))):
            return None
        place = {"thread_id": self.thread_id, "checkpoint_ns": "", "checkpoint_id": self.step}
        return saver, ({"configurable": self.values | place}, [(RESUME, None)], _NO_TASK)


def as_node(work: Callable[[Any, Task], Awaitable[dict[str, Any]]]) -> RunnableLambda[Any, Any]:
    """A node for both `invoke` and `ainvoke`, since a checkpointer may serve only one."""

    def blocking(state: Any, config: RunnableConfig) -> dict[str, Any]:
        update = wait_for(work(state, task := Task(config)))
        if update["asked"] and (erasing := task.erasing_resume()):
            erasing[0].put_writes(*erasing[1])
        return update

    async def awaited(state: Any, config: RunnableConfig) -> dict[str, Any]:
        update = await work(state, task := Task(config))
        if update["asked"] and (erasing := task.erasing_resume()):
            await erasing[0].aput_writes(*erasing[1])
        return update

    return RunnableLambda(blocking, awaited, name=work.__name__)
