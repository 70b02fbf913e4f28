"""What a journal is made of."""

from dataclasses import dataclass, field
from typing import Any

from planfold_graphs.contract.events import CutEvent, Event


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
