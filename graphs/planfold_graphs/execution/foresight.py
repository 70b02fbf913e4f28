"""Finds the writes that only wait their turn behind a held one, and holds them too."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from planfold_graphs.errors import StepError
from planfold_graphs.execution.calls import Invocation
from planfold_graphs.execution.control_flow import is_met, items_of, scope_under
from planfold_graphs.execution.scope import Scope
from planfold_graphs.execution.simple_steps import arguments
from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.complexity import may_write
from planfold_graphs.plan.model import ConditionStep, GroupStep, LoopStep, Step, ToolStep, walk
from planfold_graphs.plan.order import in_order
from planfold_graphs.plan.references import names_in, needs


async def hold_waiting_writes(blocked: list[StepWork[Any]]) -> None:
    """`blocked` are the steps that wait for their dependencies."""
    doomed: set[str] = set()
    # A step may be listed before the one that dooms it.
    while newly := {work.path for work in blocked if _is_doomed(work, doomed)} - doomed:
        doomed |= newly
    for work in blocked:
        await _foresee(work, doomed)


def _is_doomed(work: StepWork[Any], doomed: set[str]) -> bool:
    for name in needs(work.step):
        result = work.scope.result_of(name)
        has_failed = result and result.is_settled and result.status != "completed"
        if has_failed or work.scope.home_of(name).prefix + name in doomed:
            return True
    return False


async def _foresee(work: StepWork[Any], doomed: set[str]) -> None:
    step, scope = work.step, work.scope
    if _is_doomed(work, doomed):
        doomed.add(work.path)
        return
    if not any(may_write(inner, scope.tools) for inner in walk([step])):
        return
    await work.context.history.load(name for name in needs(step) if not scope.result_of(name))
    uses_deps = "deps" in names_in([getattr(step, name) for name in step.templates])
    if uses_deps and not all(name in scope for name in step.depends_on):
        return
    with suppress(StepError):  # it needs a result that is still to come
        match step:
            case ToolStep() if work.path not in work.context.journal.ledger.open:
                args, fault = arguments(work, tool := scope.tools[step.tool])
                if not (fault or await Invocation(work, tool, args, work.key).foresee()):
                    doomed.add(work.path)
            case GroupStep():
                await _foresee_all(work, step.steps, scope, doomed)
            case ConditionStep():
                taken, other = (step.then, step.else_) if is_met(work) else (step.else_, step.then)
                doomed.update(scope.prefix + unused.id for unused in walk(other))
                await _foresee_all(work, taken, scope_under(work), doomed)
            case LoopStep(until=None):
                outer = scope_under(work)
                body = {inner.id: inner for inner in walk(step.steps, into_loops=False)}
                for index, item in enumerate(items_of(work)):
                    variables = {"item": item, "index": index}
                    inner = outer.inner(f"{work.path}[{index}].", variables=variables, steps=body)
                    await _foresee_all(work, step.steps, inner, doomed)


async def _foresee_all(
    work: StepWork[Any], steps: list[Step], scope: Scope, doomed: set[str]
) -> None:
    for step in in_order(steps):
        await _foresee(replace(work, step=step, scope=scope, key=scope.prefix + step.id), doomed)
