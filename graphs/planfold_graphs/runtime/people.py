"""Asking a person, and taking in what they decide."""

from collections.abc import Callable, Mapping
from typing import Any

from planfold_graphs.basics.values import digest
from planfold_graphs.contract.events import InputReceived, InputRequired
from planfold_graphs.contract.fields import RequestKind
from planfold_graphs.contract.request import Decision
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.journal import Journal

_DECISIONS: dict[str, list[str]] = {
    "plan": ["approve", "reject", "edit", "revise"],
    "tool": ["approve", "reject", "edit", "revise"],
    "preview": ["approve", "reject", "edit", "revise"],
    "question": ["answer", "reject"],
    "unknown_outcome": ["approve", "reject", "answer"],
}


class WaitingForInput(Exception):
    """Nothing can go on without a person. The run is taken up again from its journal."""


class People:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.decisions_received = 0
        # Decisions that no step was waiting for, which only a new pass over the plan comes to.
        self.decisions_unheard = 0
        # By request id: what to call once it is decided.
        self.listeners: dict[str, Callable[[], None]] = {}

    def was_asked(self, key: str) -> bool:
        return self._journal.find(keys.request(self._request_id(key))) is not None

    def ask(
        self, key: str, kind: RequestKind, text: str, data: Mapping[str, Any] = {}, **details: Any
    ) -> str:
        """The id of the request for `key`, which is opened unless the run has asked it before."""
        request_id = self._request_id(key)
        # A run without a goal has no planner to send anything back to.
        decisions = [d for d in _DECISIONS[kind] if d != "revise" or self._journal.run.goal]
        event = InputRequired(
            request_id=request_id, kind=kind, question=text, decisions=decisions, **details
        )
        self._journal.add(event, keys.request(request_id), **data)
        return request_id

    def decision(self, request_id: str) -> Decision | None:
        entry = self._journal.find(keys.decision(request_id))
        if entry and isinstance(entry.event, InputReceived):
            return Decision(request_id=request_id, decision=entry.event.decision, value=entry.whole)
        return None

    def receive(self, decision: Decision, owner: str | None) -> None:
        """Record a decision and wake its step. One for a request that is not open is ignored."""
        for request in self._journal.run.waiting_for:
            if request.request_id == decision.request_id:
                event = InputReceived(
                    **dict(decision), kind=request.kind, step_id=request.step_id, owner=owner
                )
                self._journal.add(event, keys.decision(decision.request_id))
                self.decisions_received += 1
                if listener := self.listeners.pop(decision.request_id, None):
                    listener()
                else:
                    self.decisions_unheard += 1
                return

    def _request_id(self, key: str) -> str:
        return f"req_{digest(self._journal.run.id, key)[:16]}"
