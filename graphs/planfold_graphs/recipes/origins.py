"""What a run's journal says of how each step came to be."""

from collections.abc import Iterable
from typing import Any

from planfold_graphs.contract import events
from planfold_graphs.contract.run import is_top_level
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.runtime.entries import CallMarks, Entry


class Origins:
    """Steps are named by their paths, and times are the `seq` of events."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        # The steps that ran as the first plan had them, outside any group.
        self.first_plan: set[str] = set()
        # When a step was written, if the model had seen results by then.
        self.written: dict[str, int] = {}
        self.started: dict[str, int] = {}
        self.completed: dict[str, int] = {}
        # Each step as a plan last had it, and the group that it was first inside.
        self.planned: dict[str, Step] = {}
        self.holders: dict[str, Step] = {}
        self.repairs: dict[str, list[Step]] = {}
        # The arguments that a person was shown, and those that they gave instead.
        self.edits: dict[str, tuple[Any, Any]] = {}
        # A change that the engine did not make a second time, and the step that had made it.
        self.echoes: dict[str, str] = {}
        self._callers: dict[str, list[str]] = {}
        self._first_ends: dict[str, int] = {}
        self._shown: dict[str, Any] = {}
        for entry in entries:
            self._read(entry)

    def began(self, step: Step) -> int:
        """When a step of a revision, or one that a revision took out of its group, began."""
        began = (self.started.get(inner.id) for inner in walk([step]) if inner.id in self.planned)
        return min(filter(None, began), default=0)

    def _read(self, entry: Entry) -> None:
        event, marks = entry.event, CallMarks.of(entry)
        call = marks.call
        if call and isinstance(event, events.StepStarted | events.StepRetrying | events.ToolCalled):
            self._callers.setdefault(call, []).append(event.step_id)
        match event:
            case events.PlanCreated() | events.PlanRevised():
                self._adopt(event.plan.steps, event.seq)
            case events.StepRepaired():
                self.repairs[event.step_id] = event.steps
                self.edits.pop(event.step_id, None)
                if is_top_level(event.step_id):
                    self.written |= {step.id: event.seq for step in walk(event.steps)}
                    if holder := self.holders.get(event.step_id):
                        self.holders |= {step.id: holder for step in event.steps}
            case events.StepStarted():
                self.started.setdefault(event.step_id, event.seq)
            case events.StepCompleted():
                self.completed[event.step_id] = self._first_ends.get(event.step_id, event.seq)
                is_change = marks.effect not in (None, "read")
                callers = self._callers.get(call or "")
                if is_change and callers and event.step_id not in callers:
                    self.echoes[event.step_id] = callers[-1]
            case events.InputRequired():
                self._shown[event.request_id] = entry.whole
            case events.WriteHeld():
                self._shown[event.step_id] = entry.whole
            case events.PreviewChecking():
                # They may end otherwise now. If they do not, later steps saw them as before.
                again = self.completed.keys() & event.step_ids
                self._first_ends |= {path: self.completed.pop(path) for path in again}
            case events.PreviewConfirmed():
                edits = entry.data["edits"].items()
                self.edits |= {p: (self._shown[p], args) for p, args in edits if args is not None}
            case events.InputReceived(kind="tool", decision="edit", step_id=str(path)):
                self.edits[path] = self._shown[event.request_id], entry.whole

    def _adopt(self, steps: list[Step], seq: int) -> None:
        ids = {step.id for step in steps}
        self.first_plan = self.first_plan & self.started.keys() if self.started else ids
        # A step that has not begun may be written anew.
        for step in steps:
            if step.id not in self.started:
                self.holders.pop(step.id, None)
        for step in walk(steps):
            if step.id not in self.started and step.id not in self.repairs:
                if self.started and self.planned.get(step.id) != step:
                    self.written[step.id] = seq
                self.planned[step.id] = step
                self.holders |= {child.id: step for child in step.children}
