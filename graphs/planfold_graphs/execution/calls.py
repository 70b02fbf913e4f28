"""A tool call from start to end: approval, retries, and never repeating a write by itself."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from planfold_graphs.basics.backoff import backoff
from planfold_graphs.basics.values import sentences
from planfold_graphs.contract.events import Event
from planfold_graphs.errors import Error, StepError, ToolError
from planfold_graphs.execution.attempt import Attempt, rejection
from planfold_graphs.execution.repeats import unclaimed_write
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.model import Step
from planfold_graphs.runtime.journal import Outcome
from planfold_graphs.tools.invocation import fingerprint, invoke, shown
from planfold_graphs.tools.tool import Args, Tool

_CUT_OFF = Error(code="interrupted", message="The call was cut off before its result was stored.")


@dataclass(kw_only=True)
class Call:
    work: Attempt[Step]
    tool: Tool
    args: Args
    key: str
    # The event that stands for an attempt, given its number and the last attempt's error.
    announce: Callable[[int, Args, Error | None], Event]
    timeout_s: float | None = None
    is_approved: bool = False
    is_edited: bool = False
    # How a write stands to the run's others. `origin` is the key of the call that it goes on
    # from, `ahead` says that a repair came to it first, and `reused` who took an earlier result.
    lineage: dict[str, Any] = field(default_factory=dict)

    @property
    def marks(self) -> dict[str, Any]:
        """What the journal's entries about this call carry."""
        marks = {"call": fingerprint(self.tool, self.args), "effect": self.tool.effect}
        is_write = self.tool.effect == "write"
        return {**marks, "origin": self.key, **self.lineage} if is_write else marks

    async def result(self) -> Any:
        """The tool's value. Raises `StepError`."""
        journal = self.work.session.journal
        self.args = self.tool.checked(self.args)
        tries = 0
        while journal.find(f"call/{self.key}/{tries + 1}"):
            tries += 1
        if first := journal.find(f"call/{self.key}/1"):
            self.lineage = {n: first.data[n] for n in ("origin", "ahead") if n in first.data}
        elif output := self._earlier_output():
            return output[0]
        elif self.work.scope.is_repair:
            self._uphold_rejections()
        await self._get_approval()
        if not tries and (output := self._earlier_output()):  # a person may have edited it
            return output[0]
        earlier = self._earlier()
        is_in_doubt = tries or (earlier and earlier.is_unknown and not self.tool.repeatable)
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
        session, marks = self.work.session, self.marks
        early = session.early.adopt(marks["call"]) if session.early and number == 1 else None
        event = self.announce(number, shown(self.args), error if number > 1 else None)
        session.journal.add(event, f"call/{self.key}/{number}", tool_calls=int(not early), **marks)
        if early:
            return await early
        if error and error is not _CUT_OFF and self.tool.repeatable:
            await asyncio.sleep(backoff(number - 1))
        await session.journal.stored()
        origin = marks.get("origin", self.key)
        context = session.tool_context(self.work.path, f"{origin}/{marks['call']}")
        timeout_s = self.timeout_s or session.engine.tool_timeout_s
        return await invoke(self.tool, self.args, context, timeout_s)

    def _earlier(self) -> Outcome | None:
        """The same call in an earlier plan, or before this repair. One plan may mean it twice."""
        journal = self.work.session.journal
        if self.tool.effect == "write" and not self.work.scope.is_repair:
            return unclaimed_write(self.marks["call"], journal)
        outcome = journal.outcomes.get(self.marks["call"])
        is_earlier = outcome and (self.work.scope.is_repair or outcome.revision < journal.revision)
        return outcome if is_earlier else None

    def _trace_lineage(self) -> None:
        earlier = self._earlier()
        # Another try at a write that may have taken effect must bear the same idempotency key.
        if earlier and earlier.is_in_doubt:
            self.lineage["origin"] = earlier.entry.data.get("origin", self.key)
        is_retry = earlier and earlier.revision == self.work.session.journal.revision
        if self.work.scope.is_repair and not is_retry:
            self.lineage["ahead"] = True

    def _earlier_output(self) -> tuple[Any] | None:
        """The result of the same call, where it stands for this one too."""
        if not (earlier := self._earlier()) or not earlier.is_completed:
            return None
        journal = self.work.session.journal
        if self.tool.effect != "write":
            stale_after = ("write", "undeclared") if self.tool.effect == "read" else ("write",)
            changed = max(journal.last_call.get(effect, 0) for effect in stale_after)
            if self.work.scope.is_polling or changed > earlier.entry.event.seq:
                return None
        self.lineage["reused"] = "repair" if self.work.scope.is_repair else "plan"
        event = self.announce(1, shown(self.args), None)
        journal.add(event, f"call/{self.key}/1" if event.type == "step.started" else None)
        return (earlier.entry.whole,)

    def _uphold_rejections(self) -> None:
        for asked, decision in self.work.session.people.rejections():
            is_of_this_tool = getattr(asked.event, "tool", None) == self.tool.name
            if is_of_this_tool and fingerprint(self.tool, asked.whole) == self.marks["call"]:
                raise rejection(f"the call of {self.tool.name}", decision)

    async def _get_approval(self) -> None:
        approve = self.work.session.request.approve
        if self.tool.effect != "write" or approve == "none" or self.is_approved:
            return
        text = f"Run {describe_call(self.tool.name, self.args)}?"
        same = self.work.session.journal.writes.get(self.marks["call"], {}).values()
        if any(write.is_completed for write in same):
            text = f"This run has already made the same call. {text}"
        # A revision may give the id of a step that has not started to another call.
        key = f"approve/{self.key}/{self.marks['call']}"
        decision = await self.work.ask(
            key, "tool", text, tool=self.tool.name, args=shown(self.args)
        )
        if decision.decision == "reject":
            raise rejection(f"the call of {self.tool.name}", decision)
        if decision.decision == "edit":
            self.args, self.is_edited = self.tool.checked(decision.value), True

    async def _put_to_person(self, tries: int, error: Error) -> tuple[Any] | None:
        """The result that a person gives, or None if they want the call made again."""
        call = describe_call(self.tool.name, self.args)
        text = sentences(f"{call} may or may not have taken effect", error.message, "Run it again?")
        decision = await self.work.ask(
            f"outcome/{self.key}/{tries}",
            "unknown_outcome",
            text,
            tool=self.tool.name,
            args=shown(self.args),
        )
        if decision.decision == "reject":
            raise rejection(f"running {self.tool.name} again; its outcome is unknown", decision)
        return (decision.value,) if decision.decision == "answer" else None
