"""A run's log of entries: what clients stream, and what a resumed run reads back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract import events
from planfold_graphs.contract.events import CutEvent, Event
from planfold_graphs.contract.fields import now
from planfold_graphs.contract.run import Entry, Fold, Run
from planfold_graphs.errors import StoreError
from planfold_graphs.plan.model import Plan

MAX_EVENT_VALUE = 16_000
# Turns of the event loop from a step's end to the next one's start, so that one commit has both.
_TURNS_TO_GATHER = 3

# Stores entries all together or not at all; `run` is as it stands after the last of them.
Sink = Callable[[list[Entry], Run], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Outcome:
    """The last that is known of a call."""

    entry: Entry
    revision: int

    @property
    def is_completed(self) -> bool:
        return bool(self.entry.data.get("returned"))

    @property
    def is_unknown(self) -> bool:
        return "returned" not in self.entry.data

    @property
    def is_in_doubt(self) -> bool:
        """Whether it may have taken effect without saying so."""
        error = getattr(self.entry.event, "error", None)
        return self.is_unknown or bool(error and error.code in ("timeout", "tool_exception"))


class Journal:
    """Entries take effect at once and are stored in batches; `stored` waits for them."""

    def __init__(self, run: Run, sink: Sink, entries: Iterable[Entry] = ()) -> None:
        self.run = run
        self.entries: list[Entry] = []
        # By the fingerprint of a call.
        self.outcomes: dict[str, Outcome] = {}
        # Every write, by its fingerprint and then by the place where it was first called.
        self.writes: dict[str, dict[str | None, Outcome]] = {}
        # The plan as it was last created or revised. The run's own shows its repairs too.
        self.adopted = Plan(steps=[])
        # How many times the plan was revised.
        self.revision = 0
        # By a tool's effect: the `seq` at which such a tool last started or ended.
        self.last_call: dict[str, int] = {}
        self.active_seconds = 0.0
        # Tool calls that no entry stands for. The next entry carries them.
        self.unlisted_calls = 0
        self._fold = Fold(run)
        self._by_key: dict[str, Entry] = {}
        self._sink = sink
        self._unsaved: list[Entry] = []
        self._next_batch: asyncio.Task[None] | None = None
        self._last_batch: asyncio.Task[None] | None = None
        self._failure: StoreError | None = None
        for entry in entries:
            self._apply(entry)

    def find(self, key: str) -> Entry | None:
        return self._by_key.get(key)

    def steps_in_doubt(self) -> list[str]:
        """The paths of the steps that hold a write which may or may not have taken effect."""
        writes = (write for same in self.writes.values() for write in same.values())
        lost = (write.entry.event for write in writes if write.is_in_doubt)
        return list(dict.fromkeys(getattr(event, "step_id", "") for event in lost))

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
        if self.unlisted_calls:
            data["tool_calls"] = data.get("tool_calls", 0) + self.unlisted_calls
            self.unlisted_calls = 0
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
            try:
                await self._sink(batch, self.run)
            except StoreError as error:
                self._failure = error
            except Exception as error:
                self._failure = StoreError(f"The run could not be stored: {error!r}")

    def _apply(self, entry: Entry) -> None:
        event = entry.event
        if self.entries and self.run.status == "running" and event.type != "run.resumed":
            self.active_seconds += max(
                0, (event.time - self.entries[-1].event.time).total_seconds()
            )
        self.entries.append(entry)
        self._fold.apply(entry)
        if entry.key:
            self._by_key[entry.key] = entry
        if isinstance(event, events.PlanCreated | events.PlanRevised):
            self.adopted = event.plan
            self.revision += isinstance(event, events.PlanRevised)
        if fingerprint := entry.data.get("call"):
            outcome = self.outcomes[fingerprint] = Outcome(entry, self.revision)
            if entry.data.get("effect") == "write":
                self.writes.setdefault(fingerprint, {})[entry.data.get("origin")] = outcome
        if effect := entry.data.get("effect"):
            self.last_call[effect] = event.seq
