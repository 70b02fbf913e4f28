"""Runs a plan: each step starts when its own dependencies have finished."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from planfold_graphs.contract import events
from planfold_graphs.contract.fields import HANDED_BACK, SkipCause
from planfold_graphs.contract.run import is_top_level
from planfold_graphs.errors import (
    BudgetError,
    Error,
    ModelError,
    PlanError,
    PlanfoldError,
    StepError,
)
from planfold_graphs.execution import control_flow, owed, previewing, simple_steps
from planfold_graphs.execution.agent_step import run_agent
from planfold_graphs.execution.foresight import hold_waiting_writes
from planfold_graphs.execution.repeats import are_all_tried, step_fingerprint
from planfold_graphs.execution.scheduler import Scheduler, Signal, Slot
from planfold_graphs.execution.scope import Repair, Scope
from planfold_graphs.execution.settling import settle_open_steps
from planfold_graphs.execution.subtask import bounds_in, run_subtask
from planfold_graphs.execution.work import InnerFailure, StepWork
from planfold_graphs.plan.model import USUAL_PRIORITY, Plan, Step, walk
from planfold_graphs.plan.references import needs
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.writes import WriteRecord
from planfold_graphs.state import FINAL_CODES
from planfold_graphs.strategy import Failure, Strategy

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
_FAILURES = (StepError, ModelError, BudgetError, PlanError)
# The same fault in every iteration of a loop is the plan's, and a replan mends it at once.
_REPAIRS_IN_A_LOOP = 3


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
        repairing = (e.event for e in self._journal.entries)
        self._repairs = Counter(
            _in_any_iteration(e.step_id) for e in repairing if isinstance(e, events.StepRepairing)
        )
        # For a preview: the steps that wait for their dependencies, and what conditions tested.
        self._blocked: dict[str, tuple[Step, Scope]] = {}
        self._tested: dict[str, Any] = {}
        # Whether a preview has let its writes through, which the next pass makes.
        self.is_confirmed = False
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
        for call in context.early_calls.values():
            self._scheduler.occupy(call)
        try:
            has_ended = await self._scheduler.run(self._run_block(steps, scope, False))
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
        parts = [step, *self._inside(step, scope), *self._repair_parts(step, scope)]
        self._enter(parts, scope)
        for part in parts:
            self._release(part, scope)

    def _inside(self, step: Step, scope: Scope) -> list[Step]:
        """The steps within a group or a condition, and those of their repairs."""
        _, *inner = walk([step], into_loops=False)
        return [part for one in inner for part in (one, *self._repair_parts(one, scope))]

    def _repair_parts(self, step: Step, scope: Scope) -> Iterator[Step]:
        return walk(self._recorded_repair(scope.prefix + step.id), into_loops=False)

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
            except _FAILURES as failure:
                error = failure.error
                if not isinstance(failure, InnerFailure):  # which comes once they have all ended
                    self._abandon_inner(work, f"{path} failed.")
                if not self._may_repair(work, failure):
                    return self._fail(work, error)
                event = events.StepRepairing(step_id=path, error=error)
                data = work.marks.stored() | owed.dependants_of(work, self._paths_that_wrote(work))
                self._journal.add(event, keys.step_failure(path), returned=False, **data)
                self._repairs[_in_any_iteration(path)] += 1
        for inner in self._inside(work.step, work.scope):
            self._release(inner, work.scope)
        unmade = owed.unmade_in(self._journal.ledger, self._paths_that_wrote(work))
        # On a replay the ledger holds the repair's own writes too.
        unmade = [record for record in unmade if not recorded or record.number < recorded.event.seq]
        if not (steps := await self._repair_of(work, error, unmade)):
            return self._fail(replace(work, marks=CallMarks()), error)
        repair = Repair(work.step.id, unmade, owed.stand_in_among(steps, work))
        written = self._journal.find(keys.repair(path))
        is_steered = self._context.has_untrusted_text(written.event.seq if written else math.inf)
        scope = replace(
            work.scope,
            author=keys.repair(path),
            repair=repair,
            is_approved=False,
            is_steered=is_steered,
        )
        last = replace(
            work, step=steps[-1], scope=scope, key=keys.repair_work(path), marks=CallMarks()
        )
        self._enter(steps, scope)
        try:
            work.slot.give_back()
            await control_flow.run_inner(work, steps[:-1], scope)
            await self._begin(last)
            self._complete(last, await self._perform(last))
        except _FAILURES as failure:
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
        marks |= owed.dependants_of(work, self._paths_that_wrote(work))
        self._journal.add(event, keys.step_end(work.path), returned=False, **marks)

    def _paths_that_wrote(self, work: StepWork[Step]) -> list[str]:
        holds_steps = work.step.blocks or work.step.kind == "subtask"
        has_writes = holds_steps and self._journal.ledger.records
        helpers = [work.scope.prefix + s.id for s in self._recorded_repair(work.path)[:-1]]
        return [work.path, *helpers, *(self._paths_inside(work) if has_writes else ())]

    def _abandon_inner(self, work: StepWork[Step], reason: str) -> None:
        """Settle what a failed step leaves open inside it."""
        if not work.step.blocks and work.step.kind != "subtask":
            return
        settle_open_steps(self._context, self._paths_inside(work), "dependency", reason)

    def _paths_inside(self, work: StepWork[Step]) -> list[str]:
        steps = [work.step, *self._inside(work.step, work.scope)]
        inner = [work.scope.prefix + step.id for step in steps[1:]]
        if not any(step.kind in ("loop", "subtask") for step in steps):
            return [path for path in inner if path in self._results]
        starts = tuple(f"{path}{mark}" for path in (work.path, *inner) for mark in "[.")
        return [p for p in self._results if p in inner or p.startswith(starts)]

    def _may_repair(self, work: StepWork[Step], failure: PlanfoldError) -> bool:
        context = self._context
        if not (self._strategy.mend and context.request.goal) or work.scope.repair:
            return False
        if isinstance(failure, InnerFailure | ModelError) or failure.code in (
            *FINAL_CODES,
            "held_back",
        ):
            return False
        in_loop = self._repairs[_in_any_iteration(work.path)]
        has_calls = context.budget.calls_left > 0
        if not has_calls or in_loop >= _REPAIRS_IN_A_LOOP:
            return False
        # A time-out can end a group before a rejection inside it does.
        rejected = {rejection.step_id for rejection in self._journal.ledger.rejections}
        return rejected.isdisjoint([work.path, *self._paths_inside(work)])

    def _recorded_repair(self, path: str) -> list[Step]:
        entry = self._journal.find(keys.repair(path))
        return entry.event.steps if entry and isinstance(entry.event, events.StepRepaired) else []

    async def _repair_of(
        self, work: StepWork[Step], error: Error, unmade: list[WriteRecord]
    ) -> list[Step]:
        scope = work.scope
        if recorded := self._recorded_repair(work.path):
            return recorded
        assert self._strategy.mend and scope.goal
        await work.slot.take()
        values = {name: value for name, value in scope.items() if name != "params"}
        every = [step for outer in scope.outwards() for step in walk(outer.steps.values())]
        failure = Failure(
            path=work.path,
            step=owed.as_called(work.step, unmade),
            error=error,
            goal=scope.goal,
            values=values,
            bounds=bounds_in(work, scope.tools, scope.levels, known=list(values)),
            taken_ids={*(step.id for step in every), *self._context.history.steps},
            dependants=[step for step in scope.steps.values() if work.step.id in needs(step)],
        )
        try:
            steps = await self._strategy.mend(failure, self._policy_context)
        except _FAILURES:
            return []
        if are_all_tried(steps, scope, scope.tools, self._journal.ledger):
            return []
        if not owed.could_make_good(steps, unmade, work):
            return []
        self._journal.add(
            events.StepRepaired(step_id=work.path, steps=steps), keys.repair(work.path)
        )
        return steps


def _in_any_iteration(path: str) -> str:
    return re.sub(r"\[\d+\]", "[]", path)
