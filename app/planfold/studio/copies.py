"""Copies of a run's journal in the server's store, and which of them may go on.

Studio can go back to any checkpoint, edit it and run on from there. So each node works on its own
copy of the journal, and the state names the copy that it belongs to. A write cannot be taken back,
so only a copy that has the run's latest one goes on.
"""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from langgraph.runtime import Runtime
from pydantic_core import to_jsonable_python

from planfold_graphs.contract import events
from planfold_graphs.errors import RequestError, StoreError
from planfold_graphs.plan.display import describe_call
from planfold_graphs.runtime.entries import CallMarks, Entry

_JOURNALS = ("planfold", "journals")
# By run.
_LATEST_WRITES = ("planfold", "latest_writes")


@dataclass(kw_only=True)
class Copy:
    """A run as far as one node has taken it. It is JSON, so that it outlasts a reload."""

    run_id: str
    request: dict[str, Any]
    entries: list[dict[str, Any]] = field(default_factory=list)
    # The ids of the started writes that it has. Two forks may number their entries alike.
    writes: list[str] = field(default_factory=list)
    # The state in which the node began, and the replies to `interrupt` that it has used.
    state: dict[str, Any] | None = None
    replies: int = 0
    # Whether it comes from another visit, and this one has yet to show its open request.
    is_inherited: bool = False


@dataclass(kw_only=True)
class _LatestWrite:
    id: str
    call: str
    # The visit that started it: the key of its copy, its checkpoint and its `given`.
    key: str
    checkpoint: str
    given: str

    def refusal(self) -> str:
        return (
            f"This run has started {self.call}, which this checkpoint does not know of, so going "
            f"on from here could repeat a write. Run on from the checkpoint {self.checkpoint} "
            "without an edit: the executor keeps what it has done there. Edit once it has ended, "
            "or submit the goal again for a new run."
        )


class Copies:
    """The store as one visit of a node uses it. `given` is a digest of the node and its state."""

    def __init__(self, runtime: Runtime[Any], given: str) -> None:
        assert runtime.store is not None and runtime.execution_info is not None
        self._store, self._given = runtime.store, given
        self._key = runtime.execution_info.task_id
        self._checkpoint = runtime.execution_info.checkpoint_id

    async def open(self, earlier: str | None) -> Copy | None:
        """This visit's own copy, or else the one under `earlier`. Raises `RequestError`."""
        copy = await self._get(self._key)
        if copy is None and earlier is None:
            return None
        if (copy := copy or await self._get(str(earlier))) is None:
            message = "The server's store has lost this run's journal. Submit the goal again."
            raise RequestError(message)
        if (lacked := await self._lacked_by(copy)) is None:
            return copy
        # A visit that begins just as the writer's did loses no edit by going on from its work.
        if lacked.given == self._given and (writers := await self._get(lacked.key)):
            return replace(writers, replies=0, is_inherited=True)
        raise RequestError(lacked.refusal())

    async def add(self, copy: Copy, batch: list[Entry]) -> None:
        """Store entries. The engine calls no tool before the entry of its start is stored."""
        latest = None
        if calls := [call for entry in batch if (call := _started_write(entry))]:
            # A copy of the thread may have gone ahead while this visit was at work.
            if lacked := await self._lacked_by(copy):
                raise StoreError(lacked.refusal())
            visit = {"key": self._key, "checkpoint": self._checkpoint, "given": self._given}
            latest = _LatestWrite(id=uuid4().hex, call=calls[-1], **visit)
            copy.writes = [*copy.writes, latest.id]
        added = [
            {"event": e.event.model_dump(mode="json"), "key": e.key, "data": e.data} for e in batch
        ]
        copy.entries = copy.entries + to_jsonable_python(added)
        await self.save(copy)
        if latest:  # second, so that some copy always has the latest write
            await self._store.aput(_LATEST_WRITES, copy.run_id, vars(latest), index=False)

    async def save(self, copy: Copy) -> None:
        await self._put(self._key, copy)

    async def close(self, copy: Copy) -> str:
        """Store the copy under a key of its own, which running this node again will not touch."""
        key, done = uuid4().hex, replace(copy, replies=0, is_inherited=False)
        await self._put(key, replace(done, state=None))
        if (latest := await self._latest(copy)) and latest.key == self._key:
            await self.save(done)  # for a visit that runs this node again
        else:
            await self._store.adelete(_JOURNALS, self._key)
        return key

    async def _get(self, key: str) -> Copy | None:
        found = await self._store.aget(_JOURNALS, key)
        return Copy(**found.value) if found else None

    async def _put(self, key: str, copy: Copy) -> None:
        await self._store.aput(_JOURNALS, key, {**vars(copy)}, index=False)

    async def _latest(self, copy: Copy) -> _LatestWrite | None:
        found = await self._store.aget(_LATEST_WRITES, copy.run_id)
        return _LatestWrite(**found.value) if found else None

    async def _lacked_by(self, copy: Copy) -> _LatestWrite | None:
        latest = await self._latest(copy)
        return latest if latest and latest.id not in copy.writes else None


def _started_write(entry: Entry) -> str | None:
    match entry.event:
        case events.StepStarted() | events.StepRetrying() | events.ToolCalled() as event:
            if event.tool and CallMarks.of(entry).effect == "write":
                return describe_call(event.tool, entry.whole)
    return None
