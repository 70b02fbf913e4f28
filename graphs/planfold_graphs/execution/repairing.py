"""Whether a failed step gets a repair, which steps that has, and where they run."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from planfold_graphs.contract import events
from planfold_graphs.contract.run import in_any_iteration
from planfold_graphs.errors import (
    BudgetError,
    Error,
    ModelError,
    PlanError,
    PlanfoldError,
    StepError,
)
from planfold_graphs.execution import owed
from planfold_graphs.execution.repeats import are_all_tried
from planfold_graphs.execution.scope import Repair, Scope
from planfold_graphs.execution.subtask import bounds_in
from planfold_graphs.execution.work import InnerFailure, StepWork
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import needs
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.writes import WriteRecord
from planfold_graphs.state import FINAL_CODES
from planfold_graphs.strategy import Failure

FAILURES = (StepError, ModelError, BudgetError, PlanError)
# The same fault in every iteration of a loop is the plan's, and a replan mends it at once.
_REPAIRS_IN_A_LOOP = 3


class Repairs:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        sought = (e.event for e in journal.entries if isinstance(e.event, events.StepRepairing))
        self._sought = Counter(in_any_iteration(event.step_id) for event in sought)

    def may_mend(self, work: StepWork[Step], failure: PlanfoldError) -> bool:
        context = work.context
        if not (work.strategy.mend and context.request.goal) or work.scope.repair:
            return False
        is_final = failure.code in (*FINAL_CODES, "held_back")
        if is_final or isinstance(failure, InnerFailure | ModelError):
            return False
        in_loop = self._sought[in_any_iteration(work.path)]
        if context.budget.calls_left <= 0 or in_loop >= _REPAIRS_IN_A_LOOP:
            return False
        # A time-out can end a group before a rejection inside it does.
        rejected = {rejection.step_id for rejection in self._journal.ledger.rejections}
        return rejected.isdisjoint([work.path, *self.paths_inside(work)])

    def announce(self, work: StepWork[Step], error: Error) -> None:
        event = events.StepRepairing(step_id=work.path, error=error)
        data = work.marks.stored() | owed.dependants_of(work, self.paths_that_wrote(work))
        self._journal.add(event, keys.step_failure(work.path), returned=False, **data)
        self._sought[in_any_iteration(work.path)] += 1

    async def of(
        self, work: StepWork[Step], error: Error
    ) -> tuple[list[Step], StepWork[Step]] | None:
        """The steps of an announced repair, and the work of its last, if one is to be had."""
        path, announced = work.path, self._journal.find(keys.step_failure(work.path))
        unmade = owed.unmade_in(self._journal.ledger, self.paths_that_wrote(work))
        # On a replay the ledger holds the repair's own writes too.
        unmade = [r for r in unmade if not announced or r.number < announced.event.seq]
        if not (steps := self._recorded(path) or await self._written(work, error, unmade)):
            return None
        written = self._journal.find(keys.repair(path))
        scope = replace(
            work.scope,
            author=keys.repair(path),
            repair=Repair(work.step.id, unmade, owed.stand_in_among(steps, work)),
            is_approved=False,
            is_steered=work.context.has_untrusted_text(written.event.seq if written else math.inf),
        )
        key = keys.repair_work(path)
        return steps, replace(work, step=steps[-1], scope=scope, key=key, marks=CallMarks())

    def parts(self, step: Step, scope: Scope) -> Iterator[Step]:
        return walk(self._recorded(scope.prefix + step.id), into_loops=False)

    def inside(self, step: Step, scope: Scope) -> list[Step]:
        """The steps within a group or a condition, and those of their repairs."""
        _, *inner = walk([step], into_loops=False)
        return [part for one in inner for part in (one, *self.parts(one, scope))]

    def paths_inside(self, work: StepWork[Step]) -> list[str]:
        steps, results = [work.step, *self.inside(work.step, work.scope)], self._journal.run.steps
        inner = [work.scope.prefix + step.id for step in steps[1:]]
        if not any(step.kind in ("loop", "subtask") for step in steps):
            return [path for path in inner if path in results]
        starts = tuple(f"{path}{mark}" for path in (work.path, *inner) for mark in "[.")
        return [p for p in results if p in inner or p.startswith(starts)]

    def paths_that_wrote(self, work: StepWork[Step]) -> list[str]:
        holds_steps = work.step.blocks or work.step.kind == "subtask"
        has_writes = holds_steps and self._journal.ledger.records
        helpers = [work.scope.prefix + s.id for s in self._recorded(work.path)[:-1]]
        return [work.path, *helpers, *(self.paths_inside(work) if has_writes else ())]

    def _recorded(self, path: str) -> list[Step]:
        entry = self._journal.find(keys.repair(path))
        return entry.event.steps if entry and isinstance(entry.event, events.StepRepaired) else []

    async def _written(
        self, work: StepWork[Step], error: Error, unmade: list[WriteRecord]
    ) -> list[Step]:
        scope = work.scope
        assert work.strategy.mend and scope.goal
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
            taken_ids={*(step.id for step in every), *work.context.history.steps},
            dependants=[step for step in scope.steps.values() if work.step.id in needs(step)],
        )
        try:
            steps = await work.strategy.mend(failure, work.policy_context)
        except FAILURES:
            return []
        if are_all_tried(steps, scope, scope.tools, self._journal.ledger):
            return []
        if not owed.could_make_good(steps, unmade, work):
            return []
        self._journal.add(
            events.StepRepaired(step_id=work.path, steps=steps), keys.repair(work.path)
        )
        return steps
