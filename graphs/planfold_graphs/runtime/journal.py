"""A run's log of entries: what clients stream, and what a resumed run reads back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract import events
from planfold_graphs.contract.events import CutEvent, Event
from planfold_graphs.contract.fields import MAX_EVENT_VALUE, now
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import StoreError
from planfold_graphs.plan.model import Plan
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.fold import Fold
from planfold_graphs.state import Checkpoint, Update

# Turns of the event loop from a step's end to the next one's start, so that one commit has both.
_TURNS_TO_GATHER = 3
_DONE_AGAIN = (
    events.StepStarted
    | events.StepRetrying
    | events.StepCompleted
    | events.StepFailed
    | events.StepSkipped
    | events.ModelCalled
)

# Stores entries all together or not at all; `run` is as it stands after the last of them.
Sink = Callable[[list[Entry], Run], Awaitable[None]]


async def _discard(batch: list[Entry], run: Run) -> None:
    pass


class Journal:
    """Entries take effect at once and are stored in batches; `stored` waits for them."""

    def __init__(self, run: Run, sink: Sink = _discard, entries: Iterable[Entry] = ()) -> None:
        self.run = run
        self.entries: list[Entry] = []
        # The plan as it was last created or revised. The run's own shows its repairs too.
        self.plan_as_written = Plan(steps=[])
        self.checkpoint = Checkpoint()
        self.active_seconds = 0.0
        # Early calls have no entry of their own, so the next entry counts them.
        self.uncounted_calls = 0
        self._fold = Fold(run)
        self.ledger = self._fold.ledger
        self._by_key: dict[str, Entry] = {}
        # The entries of steps that have since been started over, by key.
        self.superseded: dict[str, Entry] = {}
        self.sink = sink
        # As the store counts them.
        self.stored_bytes = 0
        # Runs only while the store takes no writes. A run that waits for it is not charged.
        self.stall_clock: Callable[[], float] = float
        self._saving_since: float | None = None
        # The seconds for which the store has stalled, and those of them that entries tell of.
        self._stalled = self._stalled_on_record = 0.0
        self._unsaved: list[Entry] = []
        self._next_batch: asyncio.Task[None] | None = None
        self._last_batch: asyncio.Task[None] | None = None
        self._failure: StoreError | None = None
        for entry in entries:
            self._apply(entry)

    def find(self, key: str) -> Entry | None:
        return self._by_key.get(key)

    @property
    def stalled_seconds(self) -> float:
        since = self._saving_since
        return self._stalled + (0 if since is None else self.stall_clock() - since)

    def view(self) -> Update:
        """The fields of the graph's state that the journal owns."""
        return {
            "run_id": self.run.id,
            "plan": self.run.plan or Plan(steps=[]),
            "results": dict(self.run.steps),
            "replan_count": self.run.replan_count,
            "revision": self.ledger.revision,
        }

    def add_checkpoint(self, event: Event, checkpoint: Checkpoint, key: str | None = None) -> None:
        self.add(event, key, state=checkpoint.model_dump(mode="json", exclude_defaults=True))

    def add(self, event: Event, key: str | None = None, **data: Any) -> None:
        """Record an event, unless its `key` is there already or the run has finished."""
        if key in self._by_key or self.run.has_ended:
            return
        event.run_id, event.seq, event.time = self.run.id, len(self.entries) + 1, now()
        # A model's answer is what a reader of the stream came for, so it is never cut.
        if isinstance(event, CutEvent) and not (event.bulky == "answer" and self.run.goal):
            value = getattr(event, event.bulky)
            if (smaller := shrink(value, MAX_EVENT_VALUE)) is not value:
                setattr(event, event.bulky, smaller)
                event.truncated, data["whole"] = True, value
        if self.uncounted_calls:
            data["tool_calls"] = data.get("tool_calls", 0) + self.uncounted_calls
            self.uncounted_calls = 0
        if (stalled := self.stalled_seconds) > self._stalled_on_record:
            data["stalled"], self._stalled_on_record = stalled - self._stalled_on_record, stalled
        entry = Entry(event, key, data)
        self._apply(entry)
        self._unsaved.append(entry)
        if self._next_batch is None:
            self._next_batch = self._last_batch = asyncio.create_task(self._save(self._last_batch))

    async def stored(self) -> None:
        """Wait until all entries so far are stored. Raises `StoreError` if they cannot be."""
        if self._last_batch and not self._last_batch.done():
            await asyncio.shield(self._last_batch)
        if self._failure:
            raise self._failure

    async def _save(self, earlier: "asyncio.Task[None] | None") -> None:
        if earlier:
            await earlier
        for _ in range(_TURNS_TO_GATHER):
            await asyncio.sleep(0)
        batch, self._unsaved, self._next_batch = self._unsaved, [], None
        if self._failure is None:
            self._saving_since = self.stall_clock()
            try:
                await self.sink(batch, self.run)
            except StoreError as error:
                self._failure = error
            except Exception as error:
                self._failure = StoreError(f"The run could not be stored: {error!r}")
            self._stalled, self._saving_since = self.stalled_seconds, None

    def _apply(self, entry: Entry) -> None:
        event = entry.event
        follows_a_pause = isinstance(event, events.RunResumed | events.RunRestored)
        if self.run.status == "running" and not follows_a_pause and self.entries:
            seconds = (event.time - self.entries[-1].event.time).total_seconds()
            self.active_seconds += max(0, seconds - entry.data.get("stalled", 0))
        self.entries.append(entry)
        self._fold.apply(entry)
        if entry.key:
            self._by_key[entry.key] = entry
        if isinstance(event, events.PlanCreated | events.PlanRevised):
            self.plan_as_written = event.plan
        if "state" in entry.data:
            self.checkpoint = Checkpoint.model_validate(entry.data["state"])
        if isinstance(event, events.PreviewChecking):
            again = set(event.step_ids)
            for key, old in list(self._by_key.items()):
                if isinstance(old.event, _DONE_AGAIN) and old.event.step_id in again:
                    self.superseded[key] = self._by_key.pop(key)
