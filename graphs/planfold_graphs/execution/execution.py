"""Runs a plan: each step starts when its own dependencies have finished."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from planfold_graphs.contract import events
from planfold_graphs.contract.fields import HANDED_BACK, SkipCause
from planfold_graphs.contract.run import is_top_level
from planfold_graphs.errors import (
    BudgetError,
    Error,
    StepError,
)
from planfold_graphs.execution import control_flow, owed, previewing, simple_steps
from planfold_graphs.execution.agent_step import run_agent
from planfold_graphs.execution.foresight import hold_waiting_writes
from planfold_graphs.execution.repairing import FAILURES, Repairs
from planfold_graphs.execution.repeats import step_fingerprint
from planfold_graphs.execution.scheduler import Scheduler, Signal, Slot
from planfold_graphs.execution.scope import Scope
from planfold_graphs.execution.settling import settle_open_steps
from planfold_graphs.execution.subtask import run_subtask
from planfold_graphs.execution.work import InnerFailure, StepWork
from planfold_graphs.plan.model import USUAL_PRIORITY, Plan, Step, walk
from planfold_graphs.plan.references import needs
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.strategy import Strategy

_RUNNERS: dict[str, Callable[[StepWork[Any]], Awaitable[Any]]] = {
    "tool": simple_steps.run_tool,
    "llm": simple_steps.run_llm,
    "ask": simple_steps.run_ask,
    "agent": run_agent,
    "subtask": run_subtask,
    "sequence": control_flow.run_group,
    "parallel": control_flow.run_group,
    "condition": control_flow.run_condition,
    "loop": control_flow.run_loop,
}


class Execution:
    """One pass over a plan. Whatever the journal holds as done is not done again."""

    def __init__(self, context: RunContext, strategy: Strategy, reviewed: Collection[str]) -> None:
        self._strategy, self._policy_context = strategy, strategy.context(context)
        self._context, self._journal = context, context.journal
        self._results = context.journal.run.steps
        self._reviewed = set(reviewed)
        request = context.request
        is_judged = strategy.reviews_steps and request.goal and request.judge != "rules"
        self._review = request.judge if is_judged else None
        # Whether completed steps keep their dependants waiting until the judge has seen them.
        self.awaits_review = False
        self._repairs = Repairs(context.journal)
        # For a preview: the steps that wait for their dependencies, and what conditions tested.
        self._blocked: dict[str, tuple[Step, Scope]] = {}
        self._tested: dict[str, Any] = {}
        # Whether a preview has let its writes through, which the next pass makes.
        self.is_confirmed = False
        self._unheard, self._timed_steps = context.people.decisions_unheard, 0
        self._scheduler = Scheduler(
            context.request.limits.max_parallel, self._may_start, self._is_paused
        )

    async def run(self, plan: Plan) -> bool:
        """Whether the plan ran to its end, and not only until nothing more could move."""
        context, ledger = self._context, self._journal.ledger
        steps = [*previewing.begin_pass(context), *plan.steps]
        is_ready_plan = context.request.plan is not None and not ledger.revision
        scope = Scope(
            results=self._results,
            earlier=context.history.results,
            tools={
                n: self._journal.ledger.as_recorded(t)
                for n, t in self._policy_context.tools.items()
            },
            goal=context.request.goal,
            levels=context.request.limits.max_depth,
            variables={"params": context.request.params},
            is_approved=context.request.approve == "plan",
            is_steered=not is_ready_plan and context.has_untrusted_text(ledger.planned_at),
        )
        context.people.listeners.clear()  # an earlier pass's
        for call in context.early_calls.values():
            self._scheduler.occupy(call)
        work = self._run_block(steps, scope, False)
        try:
            has_ended = await self._scheduler.run(work, self._may_rest, context.rest)
        finally:
            context.drop_early_calls()
        if not ledger.previews.is_due or self._waits_for_others():
            return has_ended and not ledger.previews.checking
        await hold_waiting_writes([self._work(*waiting) for waiting in self._blocked.values()])
        self.is_confirmed = await previewing.end_pass(context, self._tested)
        return False

    def _may_start(self) -> bool:
        is_paused = self.awaits_review and self._review == "every_step"
        return not (is_paused or self._context.is_halting)

    def _may_rest(self) -> bool:
        """Whether people have several requests to go through, and this pass can take them all."""
        context, asked = self._context, self._journal.run.waiting_for
        previews, people = self._journal.ledger.previews, context.people
        needs_pass = previews.held or previews.checking or people.decisions_unheard > self._unheard
        # A step's own time-out would run on.
        is_busy = self.awaits_review or context.is_halting or self._timed_steps
        if not context.next_decisions or needs_pass or is_busy or len(asked) < 2:
            return False
        return all(request.request_id in people.listeners for request in asked)

    def _is_paused(self) -> bool:
        return self._waits_for_others() or bool(self._journal.ledger.previews.held)

    def _waits_for_others(self) -> bool:
        return bool(self._journal.run.waiting_for) or self.awaits_review or self._context.is_halting

    def _enter(self, steps: list[Step], scope: Scope) -> None:
        for step in walk(steps, into_loops=False):
            if step.id not in scope.steps:
                scope.steps[step.id], scope.released[step.id] = step, Signal(self._scheduler)

    async def _run_block(
        self, steps: list[Step], scope: Scope, in_order: bool, priority: int = USUAL_PRIORITY
    ) -> None:
        """`priority` is for the steps that set none of their own."""
        self._enter(steps, scope)
        earlier: list[list[str]] = [[s.id] if in_order else [] for s in steps]
        pairs = zip(steps, [[], *earlier], strict=False)
        await self._scheduler.run_all([self._run_step(s, scope, a, priority) for s, a in pairs])
        for step in steps:
            await scope.released[step.id].wait()

    async def _run_step(self, step: Step, scope: Scope, after: list[str], priority: int) -> None:
        path = scope.prefix + step.id
        if not (path in self._results and self._results[path].is_settled):
            self._blocked[path] = step, scope
            obstacle = await self._obstacle(step, scope, after)
            del self._blocked[path]
            if obstacle:
                self._skip(step, scope, *obstacle)
            else:
                has_own = step.priority != USUAL_PRIORITY
                await self._work_on(step, scope, step.priority if has_own else priority)
        elif step.blocks:
            # A step that was ended from outside, as by an edit in Studio, leaves none open in it.
            ended = self._results[path]
            self._skip(step, scope, ended.cause or "replaced", ended.reason or f"{path} has ended.")
        # A later repair may refer to the steps of this one's, in a later pass too.
        parts = [step, *self._repairs.inside(step, scope), *self._repairs.parts(step, scope)]
        self._enter(parts, scope)
        for part in parts:
            self._release(part, scope)

    async def _obstacle(
        self, step: Step, scope: Scope, after: list[str]
    ) -> tuple[SkipCause, str] | None:
        """Wait for the step's dependencies, and give the reason if they keep it from running."""
        untaken: tuple[SkipCause, str] | None = None
        needed = needs(step)
        await self._context.history.load(name for name in needed if not scope.result_of(name))
        for name in (*needed, *after):
            if signal := scope.home_of(name).released.get(name):
                await signal.wait()
            result = scope.result_of(name)
            if result and result.cause == "not_taken" and name in needed:
                untaken = "not_taken", f"It depends on {name}, whose branch was not taken."
            elif result and result.cause == "budget":
                return "budget", str(result.reason)
            elif not (result and result.ended_well):
                return "dependency", f"It depends on {name}, which did not complete."
        return untaken

    def _release(self, step: Step, scope: Scope) -> None:
        path = scope.prefix + step.id
        # A loop is reviewed as one step, and a group's steps are reviewed one by one.
        parts = walk([step]) if step.kind == "loop" else [step]
        is_due = self._review and any(
            part.expect or (self._review == "every_step" and not part.blocks) for part in parts
        )
        is_fresh = is_top_level(path) and path not in self._reviewed
        if is_due and is_fresh and step.id in scope:
            self.awaits_review = True
        else:
            scope.released[step.id].set()

    def _skip(self, step: Step, scope: Scope, cause: SkipCause, reason: str) -> None:
        for inner in walk([step], into_loops=False):
            path = scope.prefix + inner.id
            if not (path in self._results and self._results[path].is_settled):
                event = events.StepSkipped(step_id=path, reason=reason, cause=cause)
                self._journal.add(event, keys.step_end(path))

    def _work(self, step: Step, scope: Scope, priority: int = USUAL_PRIORITY) -> StepWork[Step]:
        return StepWork(
            step=step,
            scope=scope,
            context=self._context,
            strategy=self._strategy,
            policy_context=self._policy_context,
            scheduler=self._scheduler,
            slot=Slot(self._scheduler, priority),
            key=scope.prefix + step.id,
            run_block=partial(self._run_block, priority=priority),
            tested=self._tested,
        )

    async def _work_on(self, step: Step, scope: Scope, priority: int) -> None:
        work = self._work(step, scope, priority)
        try:
            try:
                await self._begin(work)
            except BudgetError as error:
                return self._skip(step, scope, "budget", str(error))
            await self._run_then_repair(work)
        finally:
            work.slot.give_back()

    async def _begin(self, work: StepWork[Step]) -> None:
        """Take a slot, if the step needs one, and its share of the budget."""
        budget = self._context.budget
        if work.step.blocks:
            work.slot.give_back()
        else:
            await work.slot.take()
        needs_model = work.step.kind in ("llm", "agent", "subtask")
        if needs_model and budget.calls_left < 1 and not self._journal.find(work.start_key):
            raise budget.exceeded("max_model_calls")
        budget.take_step(work.start_key)

    async def _run_then_repair(self, work: StepWork[Step]) -> None:
        path = work.path
        recorded = self._journal.find(keys.step_failure(path))
        error: Error | None = getattr(recorded.event, "error", None) if recorded else None
        if error is None:
            try:
                return self._complete(work, await self._perform(work))
            except FAILURES as failure:
                error = failure.error
                if not isinstance(failure, InnerFailure):  # which comes once they have all ended
                    self._abandon_inner(work, f"{path} failed.")
                if not self._repairs.may_mend(work, failure):
                    return self._fail(work, error)
                self._repairs.announce(work, error)
        for inner in self._repairs.inside(work.step, work.scope):
            self._release(inner, work.scope)
        if not (repair := await self._repairs.of(work, error)):
            return self._fail(replace(work, marks=CallMarks()), error)
        steps, last = repair
        self._enter(steps, scope := last.scope)
        try:
            work.slot.give_back()
            await control_flow.run_inner(work, steps[:-1], scope)
            await self._begin(last)
            self._complete(last, await self._perform(last))
        except FAILURES as failure:
            self._abandon_inner(last, f"{path} failed.")
            is_own = failure.code in HANDED_BACK
            message = (
                str(failure) if is_own else f"{error.message} Its repair failed too: {failure}"
            )
            self._fail(last, Error(code=failure.code, message=message))

    async def _perform(self, work: StepWork[Step]) -> Any:
        step = work.step
        # Tool and llm steps time each attempt themselves.
        timeout_s = None if step.kind in ("tool", "llm", "ask") else step.timeout_s
        self._timed_steps += bool(timeout_s)
        try:
            async with asyncio.timeout(timeout_s) as timeout:
                output = await _RUNNERS[step.kind](work)
            if step.kind != "tool":  # which is checked before its call is made
                owed.require_made(work)
            return output
        except TimeoutError:
            if not timeout.expired():
                raise
            raise StepError(f"It did not finish in {timeout_s:g} s.", code="timeout") from None
        finally:
            self._timed_steps -= bool(timeout_s)
            if not work.marks.call and work.scope.goal and self._strategy.revise:
                work.marks = CallMarks(step_fingerprint(step, work.scope, work.scope.tools))

    def _complete(self, work: StepWork[Step], output: Any) -> None:
        notes = list(dict.fromkeys(work.notes)) or None
        event = events.StepCompleted(step_id=work.path, output=output, notes=notes)
        data = work.marks.stored() | ({"sources": sorted(s)} if (s := work.sources) else {})
        self._journal.add(event, keys.step_end(work.path), returned=True, **data)

    def _fail(self, work: StepWork[Step], error: Error) -> None:
        # A call that was refused, or whose outcome is unknown, has not been tried to its end.
        marks = {} if error.code in ("budget", "rejected") else work.marks.stored()
        event = events.StepFailed(step_id=work.path, error=error)
        marks |= owed.dependants_of(work, self._repairs.paths_that_wrote(work))
        self._journal.add(event, keys.step_end(work.path), returned=False, **marks)

    def _abandon_inner(self, work: StepWork[Step], reason: str) -> None:
        """Settle what a failed step leaves open inside it."""
        if not work.step.blocks and work.step.kind != "subtask":
            return
        settle_open_steps(self._context, self._repairs.paths_inside(work), "dependency", reason)
