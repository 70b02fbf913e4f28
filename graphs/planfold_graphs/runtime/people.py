"""Asking a person, and taking in what they decide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.values import digest
from planfold_graphs.contract.events import InputReceived, InputRequired
from planfold_graphs.contract.fields import RequestKind
from planfold_graphs.contract.request import Decision
from planfold_graphs.contract.run import Entry
from planfold_graphs.runtime.journal import Journal

_DECISIONS: dict[str, list[str]] = {
    "plan": ["approve", "reject", "edit", "revise"],
    "tool": ["approve", "reject", "edit"],
    "question": ["answer", "reject"],
    "unknown_outcome": ["approve", "reject", "answer"],
}


class WaitingForInput(Exception):
    """Nothing can go on without a person. The run is taken up again from its journal."""


@dataclass(frozen=True)
class Question:
    # The same each time that the run comes to this point.
    key: str
    kind: RequestKind
    text: str
    details: dict[str, Any]


def _decision_in(entry: Entry, event: InputReceived) -> Decision:
    return Decision(request_id=event.request_id, decision=event.decision, value=entry.whole)


class People:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # How many decisions have been received here.
        self.decisions = 0
        self._listeners: dict[str, Callable[[], None]] = {}

    def rejections(self) -> Iterator[tuple[Entry, Decision]]:
        """Each request that was rejected, also where its step has not yet read the decision."""
        for entry in self._journal.entries:
            event = entry.event
            if isinstance(event, InputReceived) and event.decision == "reject":
                asked = self._journal.find(f"request/{event.request_id}")
                assert asked is not None
                yield asked, _decision_in(entry, event)

    def ask(
        self, question: Question, on_decided: Callable[[], None] | None = None
    ) -> Decision | None:
        """The decision if there is one. Otherwise the request is open, and this gives None."""
        request_id = f"req_{digest(self._journal.run.id, question.key)[:16]}"
        entry = self._journal.find(f"decision/{request_id}")
        if entry and isinstance(entry.event, InputReceived):
            return _decision_in(entry, entry.event)
        event = InputRequired(
            request_id=request_id,
            kind=question.kind,
            question=question.text,
            decisions=_DECISIONS[question.kind],
            **question.details,
        )
        self._journal.add(event, f"request/{request_id}")
        if on_decided:
            self._listeners[request_id] = on_decided
        return None

    def receive(self, decision: Decision, owner: str | None) -> None:
        """Record a decision and wake its step. One for a request that is not open is ignored."""
        for request in self._journal.run.waiting_for:
            if request.request_id == decision.request_id:
                event = InputReceived(
                    **dict(decision), kind=request.kind, step_id=request.step_id, owner=owner
                )
                self._journal.add(event, f"decision/{decision.request_id}")
                self.decisions += 1
                if listener := self._listeners.pop(decision.request_id, None):
                    listener()
                return
