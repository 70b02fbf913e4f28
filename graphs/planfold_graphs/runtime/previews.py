"""The writes that a run holds for a preview, and how far that preview has come."""

from collections import defaultdict
from typing import Any

from planfold_graphs.contract.events import InputReceived
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.writes import WriteRecord

# By step: the arguments that a person gave, or None for a write that they struck.
Edits = dict[str, Any]


class Previews:
    def __init__(self) -> None:
        # By step, until they are confirmed or given up.
        self.held: dict[str, WriteRecord] = {}
        # The request, and then the decision that approved it.
        self.asked: Entry | None = None
        self.approved: Entry | None = None
        # Once its reads are being made again: the entry that says so.
        self.checking: Entry | None = None
        # The steps of earlier runs that this run has taken up, to read them again.
        self.read_again: set[str] = set()
        self._in_loop: dict[str, list[WriteRecord]] = defaultdict(list)

    @property
    def edits(self) -> Edits:
        """Those of this preview, over those that it took from one that went stale."""
        assert self.asked and self.approved and isinstance(self.approved.event, InputReceived)
        is_edit = self.approved.event.decision == "edit"
        return {**self.asked.data["edits"], **(self.approved.whole if is_edit else {})}

    @property
    def is_due(self) -> bool:
        """Whether there are writes to put up, or to compare with those that were approved."""
        return bool(self.checking or (self.held and not self.asked))

    def hold(self, record: WriteRecord) -> None:
        self.held[path := record.write.step_id] = record
        for place in (place for place, letter in enumerate(path) if letter == "["):
            self._in_loop[path[:place]].append(record)

    def left_in(self, loop: str) -> list[WriteRecord]:
        """Once only: what was held inside a loop, which may end without coming to those steps."""
        return self._in_loop.pop(loop, [])

    def close(self) -> list[WriteRecord]:
        """End the preview, and give what it held."""
        held, self.held = list(self.held.values()), {}
        self.asked = self.approved = self.checking = None
        return held
