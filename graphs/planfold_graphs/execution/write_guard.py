"""What stands between a write and its tool: the run's earlier writes, and a person's decision."""

from typing import Any

from planfold_graphs.basics.values import sentences, to_json
from planfold_graphs.contract.events import WriteHeld
from planfold_graphs.contract.fields import Write
from planfold_graphs.errors import rejection
from planfold_graphs.execution.screening import screen, summary_of
from planfold_graphs.execution.work import AgentTurn, StepWork
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.plan.references import names_in
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.ledger import RESTORED
from planfold_graphs.runtime.sameness import ToolWrites, is_named_in, leaves
from planfold_graphs.runtime.writes import MAY_HAVE_ACTED, WriteRecord, told
from planfold_graphs.tools.invocation import fingerprint, shown
from planfold_graphs.tools.tool import Args, Tool


class WriteGuard:
    """For one call. `args` follows a person's edit."""

    def __init__(
        self, work: StepWork[Step], tool: Tool, args: Args, key: str, turn: AgentTurn | None
    ) -> None:
        self._work, self._tool, self.args, self._key, self._turn = work, tool, args, key, turn
        self._ledger, self._repair = work.context.journal.ledger, work.scope.repair
        self._fingerprinted: tuple[Args | None, str] = None, ""
        templates = leaves(work.step.args) if isinstance(work.step, ToolStep) else {}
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
    def _call(self) -> str:
        if self._fingerprinted[0] is not self.args:
            self._fingerprinted = self.args, fingerprint(self._tool, self.args)
        return self._fingerprinted[1]

    @property
    def _said(self) -> str:
        return f"{self._work.context.request.goal} {self._work.context.request.context}"

    @property
    def _own(self) -> WriteRecord | None:
        return self._ledger.open.get(self._work.path)

    async def get_approval(self, follows: WriteRecord | None = None) -> None:
        """Ask a person, if the call needs it or has been put to one. Raises `StepError`.

        A call always needs it to come before a write that it `follows`.
        """
        work, own = self._work, self._own
        if own and own.held:
            if not own.is_confirmed:
                await work.pause()
            self.args = self._tool.checked(own.write.args)
        # The request is found by its step, since a deployment may spell the same call another way.
        elif request_id := own.request_id if own else await self.put_up(follows):
            decision = await work.decision(request_id)
            if decision.decision == "reject":
                raise rejection(f"the call of {self._tool.name}", decision.value)
            if decision.decision == "edit":
                self.args = self._tool.checked(decision.value)
        elif (self._own and self._own.held) or self._ledger.previews.checking:
            await work.pause()  # until the preview has been approved, and is known to hold
        # What was approved holds, though a deployment has changed a default since.
        then, now = self._own.defaults if self._own else {}, self._tool.defaults(self.args)
        self.args = {**self.args, **{n: then[n] for n in now if then.get(n, now[n]) != now[n]}}

    def earlier(self) -> WriteRecord | None:
        """The equal write, made or of unknown outcome, that this call only comes back to."""
        if self._repair and (retried := self._retried()):
            # A plan may mean a write twice, and a repair of the second does not repeat the first.
            return retried if retried.write.outcome == "unknown" else None
        equal = [
            r for r in self._equal() if r.author != self._author and not self._is_of_this_agent(r)
        ]
        made = [record for record in equal if record.write.outcome == "made"]
        lost = [r for r in equal if r.write.outcome == "unknown" and self._needs_stand_in(r)]
        return (
            next(iter(made + lost), None) if self._repair else self._ledger.unclaimed(made + lost)
        )

    def replaced(self) -> WriteRecord | None:
        """The write that was not made, and in whose place this call stands."""
        if (lost := self.earlier()) or (lost := self._retried()):
            return lost
        near = filter(self._may_replace, self._writes.near(self.args, (), self._author))
        if same := list(filter(self._has_subject_of, near)):
            return max(
                same, key=lambda r: sum(r.write.args.get(n) == v for n, v in self.args.items())
            )
        if self._repair and self._work.path == self._repair.stand_in:
            return next(filter(self._is_repaired_by_it, self._repair.unmade), None)
        here = filter(self._may_replace, self._ledger.by_step[self._work.path])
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
            self._call,
            "write",
            origin=replaced.marks.origin if replaced and is_lost else self._key,
            ahead=bool(self._repair) and not is_retry,
            author=self._author[1],
            worded=self._worded,
            replaces=replaced.number if replaced else 0,
        )

    async def put_up(
        self, follows: WriteRecord | None = None, *, is_foreseen: bool = False
    ) -> str | None:
        """If a person must decide on the call, hold it for a preview, or give its request's id."""
        notes, summary = self._notes(follows), None
        if notes is not None and self._tool.describe:
            summary = await summary_of(self._tool, self.args)
            notes = self._notes(follows)  # other steps have gone on meanwhile
        if notes is None:
            return None
        context, tool = self._work.context, self._tool
        about: dict[str, Any] = {
            "step_id": self._work.path,
            "tool": tool.name,
            "args": shown(self.args),
        }
        about |= {**notes, "summary": summary}
        data = {**self.marks().stored(), "defaults": tool.defaults(self.args)}
        if context.request.approve == "preview":
            context.journal.add(WriteHeld(**about), is_foreseen=is_foreseen, **data)
            return None
        text = sentences(about.pop("warning") or "", f"Run {describe_call(tool.name, self.args)}?")
        # A revision may give the id of a step that has not started to another call.
        key = keys.call_approval(self._key, self._call)
        return context.people.ask(key, "tool", text, data, **about)

    def _notes(self, follows: WriteRecord | None) -> dict[str, Any] | None:
        """What to tell a person of the call, or None if nobody need be asked."""
        screening, repeated = screen(self._work, self._tool, self.args), self._repeats()
        if not (screening.must_ask or repeated or follows or self._needs_approval):
            return None
        replaced, notes, said = self.replaced(), screening.notes, screening.warnings
        stands_in = replaced and self._is_another_write(replaced)
        if screening.is_allowed and not (repeated or follows or stands_in):
            return None
        if repeated := repeated or ((lost := self.earlier()) and lost.write) or None:
            said.append(f"This may be the same write as {told(repeated)}")
            notes["repeats"] = repeated.for_event()
        if self._ledger.restored_at:
            said.append(RESTORED.message)
        if follows:
            said.append(f"Such a call was to follow {told(follows.latest.write)}")
        if replaced and stands_in:
            said.append(f"It would take the place of {told(replaced.write)}")
            notes["stands_in_for"] = replaced.write.for_event()
        return {**notes, "warning": sentences(*said) or None}

    def _repeats(self) -> Write | None:
        """A write of the run or its thread that may have acted, and that this call may repeat."""
        if self.earlier():
            return None
        if record := self._repeated_in_run():
            return record.write
        return self._work.context.history.repeated_by(self._writes, self.args, self._worded)

    def _repeated_in_run(self) -> WriteRecord | None:
        replaced, retried = self.replaced(), self._retried()
        is_safe_retry = retried and self._tool.idempotent
        if replaced and replaced.write.outcome == "unknown" and not is_safe_retry:
            return replaced
        writes, is_plans = self._writes, not self._author[1]
        # What a repair made ahead of the plan is one of the times that the plan lists it.
        counted = {r for r in self._equal() if is_plans and r.marks.ahead}
        # The calls of one plan differ on purpose. So do those of one reply, but for a `key`.
        for record in writes.near(self.args, self._worded, None if self._turn else self._author):
            if (
                record is self._own
                or record in counted
                or record.write.outcome not in MAY_HAVE_ACTED
            ):
                continue
            if (
                retried
                and retried.attempts
                and (record.number <= retried.number or record.author == retried.author)
            ):
                continue  # the try that failed was cleared against it
            if record.author == self._author and not writes.has_key_of(record, self.args):
                continue
            has_seen_it = self._is_of_this_agent(record)
            if writes.may_be_same(record, self.args, self._worded, has_seen_it=has_seen_it):
                return record
        return None

    def _equal(self) -> list[WriteRecord]:
        return self._writes.with_fingerprint(self._call)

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

    def _has_subject_of(self, record: WriteRecord) -> bool:
        writes, earlier, scope = self._writes, record.write.args, self._work.scope
        if writes.has_subject(earlier):
            return writes.subject(earlier) == writes.subject(self.args)
        # A bad argument or reference left it without one. What it held or pointed into must do.
        names = names_in(earlier)
        held = to_json([earlier, *map(scope.get, names)])
        is_lost = not earlier or not all(name in scope for name in names)
        return is_lost or is_named_in(writes.subject(self.args).values(), held)

    def _changed_subject(self, record: WriteRecord) -> tuple[set[str], set[str]]:
        """The values that only the earlier subject has, and those that only this one has."""
        old, new = (
            set(self._writes.subject(args).values()) for args in (record.write.args, self.args)
        )
        return old - new, new - old

    def _is_another_write(self, record: WriteRecord) -> bool:
        """Whether it has another tool, or leaves a subject that was surely meant."""
        if record.write.tool != self._tool.name:
            return True
        if self._has_subject_of(record) or self._is_slip(record):
            return False
        (old, new), scope = self._changed_subject(record), self._work.scope
        leaves_item = "item" in scope and not is_named_in(new, to_json(scope["item"]))
        if not self._writes.has_subject(record.write.args):
            return leaves_item
        return bool(self._tool.key) or leaves_item or any(is_named_in([v], self._said) for v in old)

    def _is_repaired_by_it(self, record: WriteRecord) -> bool:
        """Another write takes a person's word, and cannot be one that was to follow it."""
        awaited = self._ledger.awaited[self._tool.name].values()
        may_be_offered = self._needs_approval and not any(record in group for group in awaited)
        return self._may_replace(record) and (may_be_offered or not self._is_another_write(record))

    def _is_slip(self, record: WriteRecord) -> bool:
        """Whether an agent made up the subject of a call that failed, and was given this one's."""
        if not self._turn or (record.write.tool, record.write.outcome) != (
            self._tool.name,
            "failed",
        ):
            return False
        given, (old, new) = f"{self._said} {self._turn.given}", self._changed_subject(record)
        is_clear = self._writes.has_subject(record.write.args)
        return (
            is_clear and is_named_in(new, given) and not any(is_named_in([v], given) for v in old)
        )
