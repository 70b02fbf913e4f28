"""What stands between a write and its tool: the run's earlier writes, and a person's decision."""

from typing import Any

from planfold_graphs.basics.values import sentences
from planfold_graphs.contract.request import Decision
from planfold_graphs.errors import rejection
from planfold_graphs.execution.work import AgentTurn, StepWork
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.plan.references import names_in
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.ledger import RESTORED
from planfold_graphs.runtime.writes import ToolWrites, WriteRecord, told
from planfold_graphs.tools.invocation import fingerprint, shown
from planfold_graphs.tools.tool import Args, Tool


class WriteGuard:
    """For one call. `args` follows a person's edit."""

    def __init__(
        self, work: StepWork[Step], tool: Tool, args: Args, key: str, turn: AgentTurn | None
    ) -> None:
        self._work, self._tool, self.args, self._key, self._turn = work, tool, args, key, turn
        self._ledger, self._repair = work.context.journal.ledger, work.scope.repair
        templates = work.step.args if isinstance(work.step, ToolStep) else {}
        sources = {n: work.sources_of(names_in(templates[n]), work.scope) for n in templates}
        self._worded = [name for name in sources if "wording" in sources[name]]
        # The plan's author, and whoever approved it, did not mean a value that a repair brought.
        is_redirected = any("repair" in found for found in sources.values())
        author = keys.repair_work(work.step.id) if is_redirected else work.scope.author
        self._author = self._ledger.revision, turn.key if turn else author
        is_approved = work.scope.is_approved and not (turn or is_redirected)
        self._needs_approval = work.context.request.approve != "none" and not is_approved

    @property
    def _writes(self) -> ToolWrites:
        return self._ledger.writes_of(self._tool)

    @property
    def _said(self) -> str:
        return f"{self._work.context.request.goal} {self._work.context.request.context}"

    @property
    def _own(self) -> WriteRecord | None:
        return self._ledger.open.get(self._work.path)

    async def get_approval(self) -> None:
        """Ask a person, if the call needs it or has been put to one. Raises `StepError`."""
        # The request is found by its step, since a deployment may spell the same call another way.
        if (own := self._own) and own.request_id:
            decision = await self._work.decision(own.request_id)
        elif (repeated := self._repeated()) or self._needs_approval:
            decision = await self._ask(repeated or self.earlier())
        else:
            return
        if decision.decision == "reject":
            raise rejection(f"the call of {self._tool.name}", decision.value)
        if decision.decision == "edit":
            self.args = self._tool.checked(decision.value)

    def earlier(self) -> WriteRecord | None:
        """The equal write, made or of unknown outcome, that this call only comes back to."""
        if self._repair and (retried := self._retried()):
            # A plan may mean a write twice, and a repair of the second does not repeat the first.
            return retried if retried.write.outcome == "unknown" else None
        equal = [record for record in self._equal() if not self._is_of_this_agent(record)]
        made = [record for record in equal if record.write.outcome == "made"]
        lost = [r for r in equal if r.write.outcome == "unknown" and self._needs_stand_in(r)]
        return (
            next(iter(made + lost), None) if self._repair else self._ledger.unclaimed(made + lost)
        )

    def replaced(self) -> WriteRecord | None:
        """The write that was not made, and in whose place this call stands."""
        if (lost := self.earlier()) or (lost := self._retried()):
            return lost
        writes, args = self._writes, self.args
        same = [
            record
            for record in filter(self._may_replace, writes.near(args, (), self._author))
            if not (writes.has_subject(args) and writes.has_subject(record.write.args))
            or writes.subject(record.write.args) == writes.subject(args)
        ]
        if same:
            return max(same, key=lambda r: sum(r.write.args.get(n) == args[n] for n in args))
        here = filter(self._may_replace, self._ledger.by_step[self._work.path])
        if self._repair and self._work.path == self._repair.stand_in:
            return next(filter(self._is_repaired_by_it, self._repair.unmade), None)
        return next(filter(self._is_slip, here), None)

    def marks(self) -> CallMarks:
        """How the call stands to the run's other writes."""
        replaced, revision = self.replaced(), self._ledger.revision
        if replaced and replaced.write.outcome == "made":
            return CallMarks(
                replaced.marks.call, "write", reused="repair" if self._repair else "plan"
            )
        # Another try at a write that may have taken effect must bear the same idempotency key.
        is_lost = replaced and replaced.write.outcome == "unknown" and replaced in self._equal()
        is_retry = any(r.attempts and r.revision == revision for r in self._equal() if self._repair)
        return CallMarks(
            fingerprint(self._tool, self.args),
            "write",
            origin=replaced.marks.origin if replaced and is_lost else self._key,
            ahead=bool(self._repair) and not is_retry,
            author=self._author[1],
            worded=self._worded,
            replaces=replaced.number if replaced else 0,
        )

    async def _ask(self, repeated: WriteRecord | None) -> Decision:
        said = [f"Run {describe_call(self._tool.name, self.args)}?"]
        about: dict[str, Any] = {"tool": self._tool.name, "args": shown(self.args)}
        if (replaced := self.replaced()) and self._is_another_write(replaced):
            said.append(f"It would take the place of {told(replaced.write)}")
            about["stands_in_for"] = replaced.write.for_event()
        if self._ledger.restored_at:
            said.insert(0, RESTORED.message)
        if repeated:
            said.insert(0, f"This may be the same write as {told(repeated.write)}")
            about["repeats"] = repeated.write.for_event()
        # A revision may give the id of a step that has not started to another call.
        key = keys.call_approval(self._key, fingerprint(self._tool, self.args))
        return await self._work.ask(
            key, "tool", sentences(*said), data=self.marks().stored(), **about
        )

    def _repeated(self) -> WriteRecord | None:
        """A write that the run has made, or may have, and that this call may be the same as."""
        if self.earlier():
            return None
        replaced, retried = self.replaced(), self._retried()
        is_safe_retry = retried and self._tool.idempotent
        if replaced and replaced.write.outcome == "unknown" and not is_safe_retry:
            return replaced
        # A plan that lists a write more often than earlier ones made it means the rest too.
        counted = {r for r in self._equal() if not self._author[1] and self._ledger.is_past(r)}
        for record in self._writes.near(self.args, self._worded, self._author):
            is_real = record.write.outcome in ("made", "unknown", "pending")
            # The try that failed was cleared against these already.
            is_cleared = (
                retried
                and retried.attempts
                and (record.number <= retried.number or record.author == retried.author)
            )
            is_other = is_real and not (is_cleared or record is self._own or record in counted)
            if is_other and self._writes.may_be_same(record, self.args, self._worded):
                return record
        return None

    def _equal(self) -> list[WriteRecord]:
        return self._writes.equal_to(self.args)

    def _retried(self) -> WriteRecord | None:
        return next(filter(self._may_replace, self._equal()), None)

    def _is_of_this_agent(self, record: WriteRecord) -> bool:
        return record.marks.author.startswith(keys.agent_turn(self._work.key, ""))

    def _needs_stand_in(self, record: WriteRecord) -> bool:
        """One whose own step is still asking a person about it does not, yet."""
        is_open = record is self._ledger.open.get(record.write.step_id)
        return not is_open and record.needs_stand_in(but_for=self._own)

    def _may_replace(self, record: WriteRecord) -> bool:
        """Whether the write still needs making, and this call was written in the light of that."""
        is_past = record.revision < self._ledger.revision or self._is_of_this_agent(record)
        is_repaired = self._repair is not None and record in self._repair.unmade
        return self._needs_stand_in(record) and (is_past or is_repaired)

    def _is_another_write(self, record: WriteRecord) -> bool:
        """Whether it has another tool, or another subject than a `key` or the caller named."""
        writes, earlier = self._writes, record.write.args
        if record.write.tool != self._tool.name:
            return True
        if not writes.has_subject(earlier) or writes.subject(earlier) == writes.subject(self.args):
            return False
        is_meant = self._tool.key or writes.is_named_in(earlier, self._said)
        return bool(is_meant) and not self._is_slip(record)

    def _is_repaired_by_it(self, record: WriteRecord) -> bool:
        """Another write takes a person's word, and cannot be one that was to follow it."""
        awaited = self._ledger.awaited[self._tool.name].values()
        may_be_offered = self._needs_approval and not any(record in group for group in awaited)
        return self._may_replace(record) and (may_be_offered or not self._is_another_write(record))

    def _is_slip(self, record: WriteRecord) -> bool:
        """Whether an agent made up the subject of a call that failed, and was given this one's."""
        given, write = f"{self._said} {self._turn.given}" if self._turn else "", record.write
        is_new = self._writes.is_named_in(self.args, given)
        has_failed = (write.tool, write.outcome) == (self._tool.name, "failed")
        return has_failed and is_new and not self._writes.is_named_in(write.args, given)
