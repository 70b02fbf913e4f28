"""A run's writes, folded from its journal: was this made, is it the same, who approved it?

A step has one write open at a time, so a step's path says which write an entry is about.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract import events
from planfold_graphs.contract.fields import Write
from planfold_graphs.contract.run import prefix_of
from planfold_graphs.errors import Error, rejection
from planfold_graphs.plan.display import describe_call
from planfold_graphs.runtime.entries import CallMarks, Entry
from planfold_graphs.runtime.previews import Edits, Previews
from planfold_graphs.runtime.sameness import ToolWrites
from planfold_graphs.runtime.tries import CUT_OFF, Tries, has_returned, leaves_doubt
from planfold_graphs.runtime.writes import WriteRecord
from planfold_graphs.tools.tool import Args, Tool

RESTORED = Error(
    code="restored", message="The run was restored from a backup, and may have gone further since."
)
_NOT_DECIDED = Error(code="not_decided", message="Its step ended before the call was approved.")


@dataclass(frozen=True, slots=True)
class Rejection:
    """A person's no to a step, or to its call."""

    step_id: str
    tool: str | None
    args: Any
    reason: Any


class Ledger:
    def __init__(self, writes: list[Write]) -> None:
        """`writes` is the run's own list, which the ledger keeps true."""
        self._writes = writes
        self.revision = 0
        # The `seq` at which the run was last restored from a backup.
        self.restored_at = 0
        # The `seq` at which the present plan came.
        self.planned_at = 0
        self.tries = Tries()
        self.previews = Previews()
        self.rejections: list[Rejection] = []
        # What people said when they sent a plan or a call back, oldest first.
        self.feedback: list[str] = []
        # The last of it, without what it was said of.
        self.last_said = ""
        # Whether a call of the present plan was sent back, so that nothing more of it may start.
        self.is_sent_back = False
        # By tool: the writes that one of its steps was waiting for when they went wrong. Where both
        # were in one iteration of a loop, they stand under the name of the write's tool.
        self.awaited: dict[str, dict[str | None, list[WriteRecord]]] = defaultdict(dict)
        # By number, and by the path of their step.
        self.records: dict[int, WriteRecord] = {}
        self.by_step: dict[str, list[WriteRecord]] = defaultdict(list)
        self.open: dict[str, WriteRecord] = {}
        # A record each time that it is opened or started, or its arguments or outcome change.
        self.changes: list[WriteRecord] = []
        self._requests: dict[str, Entry] = {}
        self._by_origin: dict[str | None, WriteRecord] = {}
        # By fingerprint: the calls of this plan that took an earlier write's result.
        self._claims: Counter[str | None] = Counter()
        self._indexes: dict[str, ToolWrites] = {}
        self._unindexed: dict[str, list[WriteRecord]] = {}

    def outstanding(self) -> list[WriteRecord]:
        return [record for record in self.records.values() if record.is_outstanding]

    def as_recorded(self, tool: Tool) -> Tool:
        """A tool that wrote in this run writes to its end, whatever a later deployment says."""
        has_changed = tool.effect != "write" and tool.name in self._unindexed
        return replace(tool, effect="write") if has_changed else tool

    def writes_of(self, tool: Tool) -> ToolWrites:
        index = self._indexes.get(tool.name) or self._indexes.setdefault(
            tool.name, ToolWrites(tool)
        )
        for record in (waiting := self._unindexed.get(tool.name, [])):
            index.add(record)
        waiting.clear()
        return index

    def is_past(self, record: WriteRecord) -> bool:
        """Whether an earlier plan made the write, or a repair made it ahead of this plan."""
        return record.marks.ahead or record.revision < self.revision

    def unclaimed(self, equal: list[WriteRecord]) -> WriteRecord | None:
        """Of equal writes, the one that stands for the plan's next such call.

        A plan may mean the same write several times. So each past one stands for one call.
        """
        passed: Counter[str | None] = Counter()
        for record in filter(self.is_past, equal):
            passed[call := record.marks.call] += 1
            if passed[call] > self._claims[call]:
                return record
        return None

    def apply(self, entry: Entry) -> None:
        match event := entry.event:
            case events.StepStarted() | events.StepRetrying() | events.ToolCalled():
                if event.tool:
                    self._start(entry, event.step_id)
            case events.StepCompleted() | events.StepFailed() | events.StepRepairing():
                self._end(entry, event.step_id)
            case events.ToolReturned() | events.StepSkipped() | events.StepCancelled():
                self._end(entry, event.step_id)
            case events.InputRequired():
                self._requests[event.request_id] = entry
                self._ask(entry, event)
            case events.InputReceived():
                self._decide(entry, event)
            case events.WriteHeld():
                record = self._open(event.step_id, entry, CallMarks.of(entry))
                record.held, record.defaults = entry, entry.data.get("defaults", {})
                self.previews.hold(record)
            case events.PreviewChecking():
                self._start_over(entry, event.step_ids)
            case events.PreviewConfirmed():
                self._confirm(entry.data.get("edits", {}))
            case events.PlanCreated():
                self.planned_at = event.seq
            case events.PlanRevised():
                self.revision, self.planned_at = self.revision + 1, event.seq
                self.is_sent_back = False
                self._claims.clear()
                self.previews.close()
                # A step that has not begun may be redefined, and its call is then another.
                for record in [
                    r for r in self.open.values() if r.write.outcome == "pending" and not r.attempts
                ]:
                    record.write.outcome, record.write.error = "failed", _NOT_DECIDED
                    self.changes.append(self.open.pop(record.write.step_id))
            case events.RunRestored():
                self.restored_at = event.seq

    def _claimed(self, entry: Entry) -> CallMarks:
        if (marks := CallMarks.of(entry)).reused == "plan":
            self._claims[marks.call] += 1
        return marks

    def _open(self, path: str, shown: Entry, marks: CallMarks) -> WriteRecord:
        write = Write(step_id=path, tool=getattr(shown.event, "tool", ""), args=shown.whole)
        record = WriteRecord(write, shown.event.seq, self.revision, marks)
        self._writes.append(write)
        self.by_step[path].append(record)
        self.records[record.number] = self.open[path] = record
        self._mark(record, marks)
        return record

    def _mark(self, record: WriteRecord, marks: CallMarks) -> None:
        if earlier := self.records.get(record.marks.replaces or 0):
            earlier.stand_in = None
        if marks.replaces is None and marks.call:
            marks = replace(marks, replaces=self._likely_replaced(record))
        if earlier := self.records.get(marks.replaces or 0):
            earlier.stand_in = record
        record.marks = marks
        self._unindexed.setdefault(record.write.tool, []).append(record)
        self.changes.append(record)

    def _likely_replaced(self, record: WriteRecord) -> int:
        """Where entries do not say: this tool's failed write in the step or an earlier plan."""
        for other in self.records.values() if self.revision else self.by_step[record.write.step_id]:
            is_past = other.revision < self.revision or other.write.step_id == record.write.step_id
            if is_past and other.needs_stand_in() and other.write.tool == record.write.tool:
                return other.number
        return 0

    def _ask(self, entry: Entry, event: events.InputRequired) -> None:
        path, marks = event.step_id or "", CallMarks.of(entry)
        record = self.open.get(path)
        if event.kind == "preview":
            self.previews.asked, self.previews.approved, self.previews.checking = entry, None, None
        elif event.kind == "tool" and marks.effect in ("write", None):
            if record:  # it was asked about for another reason
                self._forget(record)
            record = self._open(path, entry, marks)
            record.request_id, record.defaults = event.request_id, entry.data.get("defaults", {})
        elif record and record.attempts:
            record.write.outcome = "unknown"
            record.write.error = Error.model_validate(entry.data.get("error", CUT_OFF))
            self.changes.append(record)
        elif record is None and marks.effect == "write":
            self._open(path, entry, marks)

    def _decide(self, entry: Entry, event: events.InputReceived) -> None:
        asked, record = self._requests[event.request_id], self.open.get(event.step_id or "")
        if event.decision == "reject" and event.step_id:
            tool = getattr(asked.event, "tool", None)
            self.rejections.append(Rejection(event.step_id, tool, asked.whole, entry.whole))
        elif event.kind == "preview" and event.decision == "reject":
            for held in self.previews.close():
                self._strike_held(held, entry.whole)
        elif event.kind == "preview" and event.decision != "revise":
            self.previews.approved = entry
        if event.decision == "revise":
            is_call = event.kind == "tool"
            what = describe_call(getattr(asked.event, "tool", ""), asked.whole) if is_call else ""
            self.last_said = shrink(entry.whole, 8000)
            self.feedback.append(f"On {what or f'the {event.kind}'}: {self.last_said}")
            self.is_sent_back |= event.kind != "plan"
        if event.decision == "approve" and event.kind == "unknown_outcome":
            self.tries.doubts[getattr(asked.event, "tool", "")].pop(asked.data.get("call"), None)
        if (
            record is None
            or record.attempts
            or (event.kind == "tool" and event.request_id != record.request_id)
        ):
            return
        if event.decision == "reject":
            self._strike(record, entry.whole)
        elif event.decision == "edit":
            self._edit(record, entry.whole)

    def _strike(self, record: WriteRecord, reason: Any = None) -> None:
        write = record.write
        write.outcome = "unknown" if self.restored_at else "rejected"
        write.error = rejection(f"the call of {write.tool}", reason).error
        self.changes.append(record)

    def _edit(self, record: WriteRecord, args: Args) -> None:
        record.write.proposed_args, record.write.args = record.write.args, args
        self._unindexed[record.write.tool].append(record)
        self.changes.append(record)

    def _confirm(self, edits: Edits) -> None:
        for record in self.previews.close():
            if (args := edits.get(record.write.step_id, record.write.args)) is None:
                self._strike_held(record)
            elif args != record.write.args:
                self._edit(record, args)
            record.is_confirmed = True

    def _strike_held(self, record: WriteRecord, reason: Any = None) -> None:
        write = record.write
        self.rejections.append(Rejection(write.step_id, write.tool, write.args, reason))
        self._strike(record, reason)

    def _start_over(self, entry: Entry, paths: list[str]) -> None:
        """The held writes are worked out again, from reads that are made again."""
        self.previews.checking = entry
        self.tries.outdate_reads(entry)
        self.previews.read_again.update(entry.data.get("earlier", ()))
        unmade = [record for path in paths for record in self.by_step.get(path, ())]
        self._forget(*self.previews.held.values(), *unmade)

    def _start(self, entry: Entry, path: str) -> None:
        self.tries.start(entry, path, self.revision)
        if (marks := self._claimed(entry)).effect != "write":
            return
        record = self.open.get(path)
        if record and record.write.outcome == "unknown":  # and a person wants it made again
            record = self._open(path, entry, replace(marks, replaces=record.number))
        elif record is None:
            record = self._open(path, entry, marks)
        elif not record.attempts:
            record.write.args = entry.whole
            self._mark(record, marks)
        record.attempts += 1
        self._by_origin[marks.origin] = record

    def _end(self, entry: Entry, path: str) -> None:
        started, record = self.tries.end(entry, path, self.revision), self.open.get(path)
        marks = self._claimed(entry)
        if marks.effect == "write" and not (record and record.attempts):
            earlier = self._by_origin.get(marks.origin)
            if marks.reused or earlier:
                # No call was made: an earlier result was taken, or a person gave one.
                self._forget(record)
                record = earlier if has_returned(entry) and not marks.reused else None
                if record:
                    record.revision, record.marks = (
                        self.revision,
                        replace(record.marks, ahead=False),
                    )
            elif record is None and started:
                record = self._by_origin[marks.origin] = self._open(path, started, marks)
        unreached = [r for r in self.previews.left_in(path) if self.open.get(r.write.step_id) is r]
        for ended in [record] if record else unreached:
            self.open.pop(ended.write.step_id, None)
            self.previews.held.pop(ended.write.step_id, None)
            _settle(ended, entry, is_sent_back=self.is_sent_back)
            self.changes.append(ended)
            if self.restored_at and ended.write.outcome == "withdrawn":
                ended.write.outcome, ended.write.error = "unknown", RESTORED
        for tool in entry.data.get("dependants", ()):
            for record in (r for step in entry.data["wrote"] for r in self.by_step.get(step, ())):
                group = record.write.tool if prefix_of(path).endswith("].") else None
                self.awaited[tool].setdefault(group, []).append(record)

    def _forget(self, *records: WriteRecord | None) -> None:
        forgotten = {record for record in records if record}
        for record in forgotten:
            record.write.outcome = "withdrawn"
            self.changes.append(record)
            self.records.pop(record.number, None)
            self.open.pop(record.write.step_id, None)
            self.previews.held.pop(record.write.step_id, None)
        if forgotten:
            self._writes[:] = [record.write for record in self.records.values()]


def _settle(record: WriteRecord, entry: Entry, *, is_sent_back: bool) -> None:
    write, error = record.write, getattr(entry.event, "error", None)
    cause = None if is_sent_back else getattr(entry.event, "cause", None)
    if has_returned(entry):
        write.outcome, write.output, write.error = "made", entry.whole, None
    elif write.outcome != "pending":
        return
    elif record.attempts:
        # An idempotent write is only tried again after an attempt that may have acted.
        is_unknown = leaves_doubt(entry) or record.attempts > 1
        write.outcome, write.error = "unknown" if is_unknown else "failed", error or CUT_OFF
    elif error and error.code == "denied":
        write.outcome, write.error = "denied", error
    elif record.held and cause in ("dependency", "budget", "replaced"):
        reason = getattr(entry.event, "reason", "")
        write.outcome, write.error = "failed", Error(code="not_run", message=reason)
    elif error or entry.data.get("dropped"):
        write.outcome, write.error = "failed", error or _NOT_DECIDED
    else:  # it was sent back, or the run ended while it waited for a person
        write.outcome = "withdrawn"
