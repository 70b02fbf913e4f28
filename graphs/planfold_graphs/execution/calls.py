"""The one path of a tool call: approval, retries, and never repeating a write by itself."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from planfold_graphs.basics.backoff import backoff
from planfold_graphs.basics.values import digest, sentences
from planfold_graphs.contract.events import Event
from planfold_graphs.errors import Error, StepError, ToolError
from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.ledger import CallMarks, LastTry
from planfold_graphs.runtime.people import rejection
from planfold_graphs.tools.invocation import fingerprint, invoke, shown
from planfold_graphs.tools.tool import Args, Tool, ToolContext

_CUT_OFF = Error(code="interrupted", message="The call was cut off before its result was stored.")


def start_early(context: RunContext, step: ToolStep, tool: Tool, args: Args) -> asyncio.Task[Any]:
    """Start a read before its plan is whole. The step's own call then takes it over."""
    assert tool.effect == "read"
    if (call := fingerprint(tool, args)) not in context.early_calls:
        task = asyncio.create_task(_invoke(context, step.id, step.id, tool, args, step.timeout_s))
        # An outcome that nobody takes over must not be reported as a lost exception.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        context.early_calls[call] = task
        context.journal.uncounted_calls += 1
    return context.early_calls[call]


async def _invoke(
    context: RunContext, path: str, origin: str, tool: Tool, args: Args, timeout_s: float | None
) -> Any:
    run_id, metadata = context.journal.run.id, context.request.metadata
    key = digest(run_id, keys.idempotency(origin, fingerprint(tool, args)))
    about = ToolContext(
        run_id=run_id, step_id=path, owner=context.owner, metadata=metadata, idempotency_key=key
    )
    return await invoke(tool, args, about, timeout_s or context.config.tool_timeout_s)


@dataclass
class Invocation:
    """The call of a tool step, or one that an agent chose."""

    work: StepWork[Step]
    tool: Tool
    args: Args
    key: str
    # The event that stands for an attempt, given its number and the last attempt's error.
    announce: Callable[[int, Args, Error | None], Event]
    is_edited: bool = False
    _lineage: CallMarks = field(default_factory=CallMarks)

    def __post_init__(self) -> None:
        self._journal, self._ledger = self.work.context.journal, self.work.context.journal.ledger

    @property
    def marks(self) -> CallMarks:
        call = fingerprint(self.tool, self.args)
        if self.tool.effect != "write":
            return CallMarks(call, self.tool.effect)
        origin = self._lineage.origin or self.key
        return replace(self._lineage, call=call, effect="write", origin=origin)

    async def result(self) -> Any:
        """The tool's value. Raises `StepError`."""
        self.args = self.tool.checked(self.args)
        tries = 0
        while self._journal.find(keys.call_attempt(self.key, tries + 1)):
            tries += 1
        if first := self._journal.find(keys.call_attempt(self.key, 1)):
            self._lineage = CallMarks.of(first)
        elif output := self._earlier_output():
            return output[0]
        elif self.work.scope.is_repair:
            self._uphold_rejections()
        await self._get_approval()
        if not tries and (output := self._earlier_output()):  # a person may have edited it
            return output[0]
        earlier = self._earlier()
        is_in_doubt = tries or (earlier and earlier.is_cut_off and not self.tool.repeatable)
        error = _CUT_OFF if is_in_doubt else None
        while True:
            given = None
            if error and not self.tool.repeatable:
                given = await self._put_to_person(tries, error)
            if not tries:
                self._trace_lineage()
            if given:
                return given[0]
            tries += 1
            try:
                return await self._attempt(tries, error)
            except ToolError:
                raise
            except StepError as failure:
                is_unknown = self.tool.effect == "write" and not self.tool.idempotent
                may_retry = self.tool.repeatable and tries <= self.work.step.max_retries
                if not (is_unknown or may_retry):
                    raise
                error = failure.error

    async def _attempt(self, number: int, error: Error | None) -> Any:
        context, step, marks = self.work.context, self.work.step, self.marks
        # An early result is stale once anything was changed.
        is_fresh = number == 1 and self._ledger.last_seq.keys() <= {"read"}
        early = context.early_calls.pop(str(marks.call), None) if is_fresh else None
        event = self.announce(number, shown(self.args), error if number > 1 else None)
        key = keys.call_attempt(self.key, number)
        self._journal.add(event, key, tool_calls=int(not early), **marks.stored())
        if early:
            return await early
        if error and error is not _CUT_OFF and self.tool.repeatable:
            await asyncio.sleep(backoff(number - 1))
        await self._journal.stored()
        origin, timeout_s = (
            marks.origin or self.key,
            step.timeout_s if step.kind == "tool" else None,
        )
        return await _invoke(context, self.work.path, origin, self.tool, self.args, timeout_s)

    def _earlier(self) -> LastTry | None:
        """The same call in an earlier plan, or before this repair. One plan may mean it twice."""
        call, is_repair = fingerprint(self.tool, self.args), self.work.scope.is_repair
        if self.tool.effect == "write" and not is_repair:
            return self._ledger.unclaimed_write(call)
        tried = self._ledger.tries.get(call)
        return tried if tried and (is_repair or tried.revision < self._ledger.revision) else None

    def _trace_lineage(self) -> None:
        earlier = self._earlier()
        # Another try at a write that may have taken effect must bear the same idempotency key.
        origin = earlier.marks.origin if earlier and earlier.is_in_doubt else None
        is_retry = earlier and earlier.revision == self._ledger.revision
        self._lineage = CallMarks(origin=origin, ahead=self.work.scope.is_repair and not is_retry)

    def _earlier_output(self) -> tuple[Any] | None:
        """The result of the same call, where it stands for this one too."""
        if not (earlier := self._earlier()) or not earlier.is_completed:
            return None
        if self.tool.effect != "write":
            changes = {"write", "undeclared"} - {self.tool.effect}
            changed = [seq for effect, seq in self._ledger.last_seq.items() if effect in changes]
            if self.work.scope.is_polling or max(changed, default=0) > earlier.entry.event.seq:
                return None
        self._lineage = CallMarks(reused="repair" if self.work.scope.is_repair else "plan")
        event = self.announce(1, shown(self.args), None)
        self._journal.add(event, self.work.start_key if event.type == "step.started" else None)
        return (earlier.entry.whole,)

    def _uphold_rejections(self) -> None:
        for asked, decided in self._ledger.rejections:
            is_of_this_tool = getattr(asked.event, "tool", None) == self.tool.name
            if is_of_this_tool and fingerprint(self.tool, asked.whole) == self.marks.call:
                raise rejection(f"the call of {self.tool.name}", decided.whole)

    async def _get_approval(self) -> None:
        is_approved = self.work.scope.is_approved and self.work.step.kind == "tool"
        if (
            self.tool.effect != "write"
            or self.work.context.request.approve == "none"
            or is_approved
        ):
            return
        text = f"Run {describe_call(self.tool.name, self.args)}?"
        if self._ledger.was_written(call := fingerprint(self.tool, self.args)):
            text = f"This run has already made the same call. {text}"
        # A revision may give the id of a step that has not started to another call.
        key = keys.call_approval(self.key, call)
        decision = await self.work.ask(
            key, "tool", text, tool=self.tool.name, args=shown(self.args)
        )
        if decision.decision == "reject":
            raise rejection(f"the call of {self.tool.name}", decision.value)
        if decision.decision == "edit":
            self.args, self.is_edited = self.tool.checked(decision.value), True

    async def _put_to_person(self, tries: int, error: Error) -> tuple[Any] | None:
        """The result that a person gives, or None if they want the call made again."""
        call = describe_call(self.tool.name, self.args)
        text = sentences(f"{call} may or may not have taken effect", error.message, "Run it again?")
        key, about = (
            keys.call_outcome(self.key, tries),
            {"tool": self.tool.name, "args": shown(self.args)},
        )
        decision = await self.work.ask(key, "unknown_outcome", text, **about)
        if decision.decision == "reject":
            raise rejection(
                f"running {self.tool.name} again; its outcome is unknown", decision.value
            )
        return (decision.value,) if decision.decision == "answer" else None
