"""What a journal is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from planfold_graphs.contract.events import CutEvent, Event
from planfold_graphs.tools.tool import Effect


@dataclass(frozen=True, slots=True)
class Entry:
    """An event, with what the engine needs to go on from it and clients do not get."""

    event: Event
    # Names the thing that happened, so that a resumed run finds it and does not do it again.
    key: str | None = None
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def whole(self) -> Any:
        """The event's large value, uncut."""
        assert isinstance(self.event, CutEvent)
        return self.data["whole"] if self.event.truncated else getattr(self.event, self.event.bulky)

    @property
    def notes(self) -> list[str]:
        """What a tool said beside the result that this entry holds."""
        return getattr(self.event, "notes", None) or []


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
    # The reply that wrote the call, within its revision: a repair, a subtask's plan or an agent's
    # turn. Empty for the plan itself.
    author: str = ""
    # The arguments whose values came from a model step or the clock.
    worded: Sequence[str] = ()
    # The number of the write that was not made and whose place this one takes; 0 for none.
    # Null in the first release's entries, which do not say.
    replaces: int | None = None
    # Who took an earlier result in the place of the call.
    reused: Literal["plan", "repair", "twin"] | None = None

    @classmethod
    def of(cls, entry: Entry) -> "CallMarks":
        return cls(**{name: entry.data[name] for name in cls.__slots__ if name in entry.data})

    def stored(self) -> dict[str, Any]:
        values = ((name, getattr(self, name)) for name in self.__slots__)
        return {name: value for name, value in values if value or type(value) is int}
