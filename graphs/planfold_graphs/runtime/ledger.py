"""A run's tool calls, folded from its journal: was this made, is it the same, who approved it?"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from planfold_graphs.contract import events
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.tools.tool import Effect


@dataclass(frozen=True, slots=True)
class CallMarks:
    """What the entries about a call carry, under these names."""

    # The fingerprint of the call, or of a step that is no tool call.
    call: str | None = None
    effect: Effect | None = None
    # For a write, the key of the call that first tried it.
    origin: str | None = None
    # Whether a repair came to the write before the plan did.
    ahead: bool = False
    # Who took an earlier result in the place of the call.
    reused: Literal["plan", "repair"] | None = None

    @classmethod
    def of(cls, entry: Entry) -> "CallMarks":
        return cls(**{name: entry.data[name] for name in cls.__slots__ if name in entry.data})

    def stored(self) -> dict[str, Any]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name))}


@dataclass(frozen=True, slots=True)
class LastTry:
    """The latest entry about a call, and the revision of the plan in which it came."""

    entry: Entry
    marks: CallMarks
    revision: int

    @property
    def is_completed(self) -> bool:
        return bool(self.entry.data.get("returned"))

    @property
    def is_cut_off(self) -> bool:
        return "returned" not in self.entry.data

    @property
    def is_in_doubt(self) -> bool:
        """Whether it may have taken effect without saying so."""
        error = getattr(self.entry.event, "error", None)
        return self.is_cut_off or bool(error and error.code in ("timeout", "tool_exception"))


class Ledger:
    def __init__(self) -> None:
        self.revision = 0
        # By fingerprint.
        self.tries: dict[str | None, LastTry] = {}
        # By a tool's effect: the `seq` at which such a tool last started or ended.
        self.last_seq: dict[Effect, int] = {}
        # Each request that a person rejected, and the entry of their decision.
        self.rejections: list[tuple[Entry, Entry]] = []
        self._requests: dict[str, Entry] = {}
        # By fingerprint, and then by origin.
        self._writes: dict[str | None, dict[str | None, LastTry]] = {}
        # By fingerprint: the calls of this plan that took an earlier write's result.
        self._claims: Counter[str | None] = Counter()

    def apply(self, entry: Entry) -> None:
        match event := entry.event:
            case events.PlanRevised():
                self.revision += 1
                self._claims.clear()
            case events.InputRequired():
                self._requests[event.request_id] = entry
            case events.InputReceived(decision="reject"):
                self.rejections.append((self._requests[event.request_id], entry))
        if "call" not in entry.data:
            return
        marks = CallMarks.of(entry)
        tried = self.tries[marks.call] = LastTry(entry, marks, self.revision)
        self._claims[marks.call] += marks.reused == "plan"
        if marks.effect:
            self.last_seq[marks.effect] = event.seq
        if marks.effect == "write" and not marks.reused:
            self._writes.setdefault(marks.call, {})[marks.origin] = tried

    def was_written(self, call: str) -> bool:
        return any(write.is_completed for write in self._writes.get(call, {}).values())

    def unclaimed_write(self, call: str) -> LastTry | None:
        """The write that stands for the plan's next such call.

        A plan may mean the same write several times. So each one that an earlier plan made, or
        that a repair made ahead of this plan, stands for one call. Those that completed come first.
        """
        same = self._writes.get(call, {}).values()
        earlier = [w for w in same if w.marks.ahead or w.revision < self.revision]
        made = [w for w in earlier if w.is_completed] + [w for w in earlier if w.is_in_doubt]
        return next(iter(made[self._claims[call] :]), None)

    def steps_in_doubt(self) -> list[str]:
        """The paths of the steps that hold a write which may or may not have taken effect."""
        writes = (write for same in self._writes.values() for write in same.values())
        lost = (write.entry.event for write in writes if write.is_in_doubt)
        return list(dict.fromkeys(getattr(event, "step_id", "") for event in lost))
