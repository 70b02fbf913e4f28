"""The one path of a tool call: approval, retries, and never repeating a write by itself."""

import asyncio
from typing import Any

from planfold_graphs.basics.backoff import backoff
from planfold_graphs.basics.blocking import in_thread_if_large
from planfold_graphs.basics.values import digest, sentences
from planfold_graphs.contract.events import Event, StepRetrying, StepStarted, ToolCalled
from planfold_graphs.errors import Error, SignInError, StepError, ToolError, rejection
from planfold_graphs.execution.artifacts import record_artifact, rows_left_out
from planfold_graphs.execution.owed import prepares_for, require_made, still_awaited
from planfold_graphs.execution.screening import screen, summary_of
from planfold_graphs.execution.work import AgentTurn, StepWork
from planfold_graphs.execution.write_guard import WriteGuard
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.ledger import RESTORED
from planfold_graphs.runtime.tries import CUT_OFF
from planfold_graphs.runtime.writes import WriteRecord, told
from planfold_graphs.tools.invocation import fingerprint, invoke, notes_of, shown
from planfold_graphs.tools.tool import Args, Tool, ToolContext

_HOW_TO_DECLARE = (
    "{0} is not declared: @tool would say that it only reads, and @tool(writes=True) that it writes"
)


class MustWait(Exception):
    """The call has asked a person, and is to be taken up again where it may wait."""


def start_early(context: RunContext, step: ToolStep, tool: Tool, args: Args) -> asyncio.Task[Any]:
    """Start a read before its plan is whole. The step's own call then takes it over."""
    assert tool.effect == "read"
    if (call := fingerprint(tool, args)) not in context.early_calls:
        notes = context.early_notes[call] = []
        made = _invoke(
            context, step.id, keys.idempotency(step.id, call), tool, args, step.timeout_s, notes
        )
        task = asyncio.create_task(made)
        # An outcome that nobody takes over must not be reported as a lost exception.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        context.early_calls[call] = task
        context.journal.uncounted_calls += 1
    return context.early_calls[call]


async def _invoke(
    context: RunContext,
    path: str,
    key: str,
    tool: Tool,
    args: Args,
    timeout_s: float | None,
    notes: list[str],
) -> Any:
    run_id, request = context.journal.run.id, context.request
    about = ToolContext(
        run_id=run_id,
        step_id=path,
        owner=context.owner,
        metadata=request.metadata,
        secrets=dict(request.secrets),
        idempotency_key=digest(run_id, key),
        file_store=context.config.file_store,
    )
    value = await invoke(tool, args, about, timeout_s or context.config.tool_timeout_s)
    notes += notes_of(about)
    return value


class Invocation:
    """The call of a tool step, or one that an agent chose in `turn`."""

    def __init__(
        self, work: StepWork[Step], tool: Tool, args: Args, key: str, turn: AgentTurn | None = None
    ) -> None:
        self._work, self._tool, self.args, self._key, self._turn = work, tool, args, key, turn
        self._journal, self._ledger = work.context.journal, work.context.journal.ledger
        self._guard = WriteGuard(work, tool, args, key, turn) if tool.effect == "write" else None
        # For the entry that ends the call.
        self.marks = CallMarks()
        self.notes: list[str] = []

    async def result(self, fault: StepError | None = None) -> Any:
        """The tool's value. Raises `StepError`: `fault`, if the arguments could not be read."""
        output = await self._output(fault)
        if self._tool.makes_artifact:
            record_artifact(self._work, output)
            self.notes = [*self.notes, *rows_left_out(self._work, self.args)]
        return output

    async def _output(self, fault: StepError | None) -> Any:
        tries = 0
        while self._journal.find(keys.call_attempt(self._key, tries + 1)):
            tries += 1
        is_halted = self._ledger.is_sent_back or (
            self._ledger.previews.checking and not self._guard
        )
        if is_halted and self._tool.effect != "read":
            await self._work.pause()
        own = self._ledger.open.get(self._work.path)
        try:
            if own and own.attempts:
                self.args, self.marks = own.write.args, own.marks
                return await self._with_retries(tries, own.write.error or CUT_OFF)
            await self._check(fault)
            if given := await self._prepare(is_fresh=not tries):
                return given[0]
            return await self._with_retries(tries, CUT_OFF if tries else None)
        except StepError as error:
            if error.code != "rejected":
                self._announce(1)
            raise

    async def foresee(self) -> bool:
        """Hold a write that only waits its turn. False if it would fail or be denied then."""
        assert self._guard
        try:
            await self._check(None)
            if not (self._guard.earlier() or still_awaited(self._work, self._tool)):
                await self._guard.put_up(is_foreseen=True)
        except StepError:
            return False
        return True

    async def _check(self, fault: StepError | None) -> None:
        try:
            if fault:
                raise fault
            self.args = await in_thread_if_large(self.args, lambda: self._tool.checked(self.args))
        finally:
            if self._guard:
                self._guard.args = self.args
                self.marks = self._own_marks()
            else:
                self.marks = await in_thread_if_large(self.args, self._own_marks)

    def _own_marks(self) -> CallMarks:
        if self._guard:
            return self._guard.marks()
        return CallMarks(fingerprint(self._tool, self.args), self._tool.effect)

    async def _prepare(self, is_fresh: bool) -> tuple[Any] | None:
        """Clear the way for the call, or give the result that stands in its place."""
        own, follows = self._ledger.open.get(self._work.path), None
        if not self._turn:
            self._require_it_makes_good()
        if is_fresh and not own:
            if output := self._earlier_output():
                return output
            self._uphold_rejections()
            follows = await self._wait_for_writes_before_it()
        if self._guard:
            if not own and (output := self._earlier_output()):  # made while it waited
                return output
            try:
                await self._guard.get_approval(follows)
            finally:
                self.args, self.marks = self._guard.args, self._own_marks()
            if not self._turn:
                self._require_it_makes_good()
            if output := self._earlier_output():  # a person may have edited it
                return output
        else:
            await self._get_approval()
        if is_fresh and (doubt := self._doubt()):
            return await self._put_to_person(0, *doubt)
        return None

    async def _get_approval(self) -> None:
        """For a call that is no write, only a rule or an untrusted argument asks a person."""
        work, tool, people = self._work, self._tool, self._work.context.people
        key = keys.call_approval(self._key, self.marks.call)
        if not ((screening := screen(work, tool, self.args)).must_ask or people.was_asked(key)):
            return
        text = sentences(*screening.warnings, f"Run {describe_call(tool.name, self.args)}?")
        about = {"tool": tool.name, "args": shown(self.args), **screening.notes}
        about["summary"] = None if people.was_asked(key) else await summary_of(tool, self.args)
        request_id = people.ask(key, "tool", text, self.marks.stored(), step_id=work.path, **about)
        if self._turn and not self._turn.may_wait:
            raise MustWait
        if (decision := await work.decision(request_id)).decision == "reject":
            raise rejection(f"the call of {tool.name}", decision.value)
        if decision.decision == "edit":
            self.args = tool.checked(decision.value)
            self.marks = self._own_marks()

    async def _with_retries(self, tries: int, error: Error | None) -> Any:
        tool = self._tool
        while True:
            if error and tool.effect == "read":
                await self._wait_for_sign_in(tries, error)
            elif (
                error
                and (not tool.repeatable or error.code == SignInError.code)
                and (given := await self._put_to_person(tries, self.args, error))
            ):
                return given[0]
            # A person may have edited the call, and other writes may have come while it waited.
            screen(self._work, tool, self.args)
            tries += 1
            try:
                return await self._attempt(tries, error)
            except ToolError:
                raise
            except SignInError as wanted:
                error = wanted.error
            except StepError as failure:
                is_unknown = tool.effect == "write" and not tool.idempotent
                if not (is_unknown or (tool.repeatable and tries <= self._work.step.max_retries)):
                    raise
                error = failure.error

    async def _wait_for_sign_in(self, tries: int, error: Error) -> None:
        work, key = self._work, keys.call_sign_in(self._key, tries)
        if error.code != SignInError.code and not work.context.people.was_asked(key):
            return
        text = sentences(error.message, "Answer when that is done")
        request_id = work.context.people.ask(
            key, "question", text, step_id=work.path, tool=self._tool.name, args=shown(self.args)
        )
        if self._turn and not self._turn.may_wait:
            raise MustWait
        if (decision := await work.decision(request_id)).decision == "reject":
            raise rejection(f"the sign-in for {self._tool.name}", decision.value)

    async def _attempt(self, number: int, error: Error | None) -> Any:
        context, step, marks = self._work.context, self._work.step, self.marks
        if self._tool.effect != "read":
            context.drop_early_calls()  # whose results would be stale
        early = context.early_calls.pop(str(marks.call), None)
        self._announce(number, error, tool_calls=int(not early), **marks.stored())
        if early:
            self.notes = context.early_notes.pop(str(marks.call))
            return await early
        if error and error is not CUT_OFF and self._tool.repeatable:
            await asyncio.sleep(backoff(number - 1))
        await self._journal.stored()
        call = fingerprint(self._tool, self.args) if self._guard else str(marks.call)
        key = keys.idempotency(marks.origin or self._key, call)
        timeout_s = None if self._turn else step.timeout_s
        return await _invoke(
            context, self._work.path, key, self._tool, self.args, timeout_s, self.notes
        )

    def _announce(self, number: int, error: Error | None = None, **data: Any) -> None:
        about: dict[str, Any] = {
            "step_id": self._work.path,
            "tool": self._tool.name,
            "args": shown(self.args),
        }
        event: Event = StepStarted(kind="tool", **about)
        if self._turn:
            event = ToolCalled(call_id=self._key, attempt=number, **about)
        elif error:
            event = StepRetrying(attempt=number, error=error, **about)
        data |= {"is_untrusted": True} if self._tool.untrusted else {}
        self._journal.add(event, keys.call_attempt(self._key, number), **data)

    def _earlier_output(self) -> tuple[Any] | None:
        """The result of the same call in an earlier plan, or before this repair."""
        ledger, scope = self._ledger, self._work.scope
        if self._guard and (earlier := self._guard.earlier()) and earlier.write.outcome == "made":
            self.marks = self._own_marks()
            self.args, output = earlier.write.args, earlier.write.output
        else:
            tried = ledger.tries.get(self.marks.call)
            if not (tried and tried.is_completed) or tried.marks.effect == "write":
                return None
            is_stale = not self._guard and (scope.is_polling or ledger.tries.is_stale(tried))
            if is_stale or not (scope.repair or tried.revision < ledger.revision):
                return None
            self.marks, output = CallMarks(self.marks.call, tried.marks.effect), tried.entry.whole
            self.notes = tried.entry.notes
        self._announce(1)
        return (output,)

    def _require_it_makes_good(self) -> None:
        marks, self.marks = self.marks, CallMarks()  # a call that is not made here is on no record
        require_made(self._work, but_for=marks.replaces)
        self.marks = marks

    def _uphold_rejections(self) -> None:
        for rejected in self._ledger.rejections if self._work.scope.repair else ():
            is_of_this_tool = rejected.tool == self._tool.name
            if is_of_this_tool and fingerprint(self._tool, rejected.args) == self.marks.call:
                raise rejection(f"the call of {self._tool.name}", rejected.reason)

    async def _wait_for_writes_before_it(self) -> WriteRecord | None:
        """What was to follow a write still does, however new steps are ordered.

        Gives that write if it is waiting for this call in turn, and so cannot be waited for.
        """
        if self.marks.replaces or not (record := still_awaited(self._work, self._tool)):
            return None
        if prepares_for(self._work, record.latest.write.tool):
            return record
        self._work.slot.give_back()
        await self._work.scheduler.standstill()
        await self._work.slot.take()
        if record := still_awaited(self._work, self._tool):
            self.marks = CallMarks()
            message = f"{self._tool.name} was to follow {told(record.latest.write)}."
            raise StepError(message, code="held_back")
        return None

    def _doubt(self) -> tuple[Args, Error] | None:
        """A call that may have done what this one is to do, and why nobody knows."""
        tool, work = self._tool, self._work
        if self._ledger.restored_at and (self._guard or not tool.repeatable):
            return self.args, RESTORED
        if tool.repeatable:
            return None
        if self._guard:
            lost = self._guard.earlier()
            return (self.args, lost.write.error or CUT_OFF) if lost else None
        if work.context.people.was_asked(keys.call_outcome(self._key, 0)):
            return self.args, CUT_OFF  # its decision holds, though another has settled the doubt
        if why := work.context.history.doubts.get(str(self.marks.call)):
            return self.args, why
        is_new = self._turn or work.scope.author or self._ledger.revision
        doubts = self._ledger.tries.doubts[tool.name] if is_new else {}
        return doubts.get(self.marks.call) or next(iter(doubts.values()), None)

    async def _put_to_person(self, tries: int, args: Args, error: Error) -> tuple[Any] | None:
        """The result that a person gives, or None if they want the call made again."""
        name, restored_at = self._tool.name, self._ledger.restored_at
        again = "it again" if args == self.args else describe_call(name, self.args)
        text = sentences(
            f"{describe_call(name, args)} may or may not have taken effect",
            error.message,
            RESTORED.message if restored_at and error != RESTORED else "",
            _HOW_TO_DECLARE.format(name) if self._tool.effect == "undeclared" else "",
            f"Run {again}?",
            "" if args == self.args else "An answer is taken for its result, and it is not run",
        )
        # What was decided before a backup may have been acted on since.
        key = keys.call_outcome_restored if restored_at else keys.call_outcome
        decision = await self._work.ask(
            key(self._key, tries, restored_at),
            "unknown_outcome",
            text,
            data={**self.marks.stored(), "error": error.model_dump()},
            tool=name,
            args=shown(self.args),
        )
        if decision.decision == "reject":
            raise rejection(f"running {name} again; its outcome is unknown", decision.value)
        if decision.decision != "answer":
            return None
        if self._turn:
            self._announce(1)
        return (decision.value,)
