"""The steps that hold other steps. They take no slot themselves."""

from collections import ChainMap, deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from planfold_graphs.basics.values import preview, shrink
from planfold_graphs.contract.events import StepSkipped
from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.errors import StepError
from planfold_graphs.execution.scheduler import Signal
from planfold_graphs.execution.scope import Scope
from planfold_graphs.execution.work import InnerFailure, StepWork
from planfold_graphs.plan.expressions import holds
from planfold_graphs.plan.model import ConditionStep, GroupStep, LoopStep, Step, walk
from planfold_graphs.plan.paths import parsed_if_json
from planfold_graphs.plan.references import Room, bind, resolve
from planfold_graphs.runtime import keys
from planfold_graphs.state import FINAL_CODES

# Iterations in progress at one time, so that a long list costs little until it is worked on.
_LEAST_WINDOW = 64


async def run_group(work: StepWork[GroupStep]) -> Any:
    work.start()
    in_order = work.step.kind == "sequence"
    outputs = await run_inner(work, work.step.steps, work.scope, in_order=in_order)
    return outputs[-1] if in_order else outputs


async def run_condition(work: StepWork[ConditionStep]) -> Any:
    step, scope = work.step, work.scope
    work.start()
    is_true = await work.sparing_the_loop(lambda: is_met(work))
    taken, other = (step.then, step.else_) if is_true else (step.else_, step.then)
    reason = f"The condition of {work.path}, {shrink(step.if_, 200)}, is {str(is_true).lower()}."
    for unused in walk(other, into_loops=False):
        path = scope.prefix + unused.id
        event = StepSkipped(step_id=path, reason=reason, cause="not_taken")
        work.context.journal.add(event, keys.step_end(path))
        scope.released[unused.id].set()
    outputs = await run_inner(work, taken, scope_under(work))
    return outputs[-1] if outputs else None


def is_met(work: StepWork[ConditionStep]) -> bool:
    test = bind(work.step.if_, work.values)
    work.tested[work.path] = work.step.if_, list(test.values.values())
    return holds(test)


def items_of(work: StepWork[LoopStep]) -> list[Any]:
    items = parsed_if_json(resolve(work.step.over, work.values, Room().take))
    if not isinstance(items, list):
        raise StepError(f"`over` is {preview(items, 300)}, not a list.", code="bad_loop")
    return items


async def run_loop(work: StepWork[LoopStep]) -> Any:
    work.start()
    return await (_until(work, work.step.until) if work.step.until else _for_each(work))


async def run_inner(
    work: StepWork[Any], steps: list[Step], scope: Scope, *, in_order: bool = False
) -> list[Any]:
    """The outputs of `steps`. Raises `InnerFailure` if one of them ended badly."""
    await work.run_block(steps, scope, in_order)
    work.inner_sources |= work.sources_of([step.id for step in steps], scope)
    if failures := [f for step in steps if (f := _failure(scope, step))]:
        raise _weightiest(failures)
    return [scope.get(step.id) for step in steps]


async def _for_each(work: StepWork[LoopStep]) -> list[Any]:
    items = await work.sparing_the_loop(lambda: items_of(work))
    outer, scheduler = scope_under(work), work.scheduler
    outputs: list[Any] = [None] * len(items)
    failures: list[InnerFailure] = []
    waiting = deque(enumerate(items))

    async def take_items(all_taken: Signal) -> None:
        while waiting:
            index, item = waiting.popleft()
            scope = outer.inner(f"{work.path}[{index}].", variables={"item": item, "index": index})
            try:
                outputs[index] = (await run_inner(work, work.step.steps, scope))[-1]
            except InnerFailure as failure:
                failures.append(failure)
                if failure.code == "budget":
                    waiting.clear()
        all_taken.set()

    async def widen(size: int, all_taken: Signal) -> None:
        """Iterations that wait for a person must not keep the others from starting."""
        await scheduler.stall_or(all_taken)
        await open_window(2 * size)

    async def open_window(size: int) -> None:
        all_taken, takers = Signal(scheduler), min(size, len(waiting))
        more = [widen(size, all_taken)] if len(waiting) > size else []
        await scheduler.run_all([*(take_items(all_taken) for _ in range(takers)), *more])

    await open_window(max(_LEAST_WINDOW, work.context.request.limits.max_parallel))
    if failures:
        raise _weightiest(failures)
    return outputs


async def _until(work: StepWork[LoopStep], condition: str) -> Any:
    previous = None
    for index in range(work.step.max_iterations):
        variables = {"previous": previous, "index": index}
        outer = scope_under(work)
        scope = outer.inner(f"{work.path}[{index}].", variables=variables, is_polling=True)
        previous = (await run_inner(work, work.step.steps, scope))[-1]
        if holds(bind(condition, ChainMap({"deps": work.values["deps"]}, scope))):  # type: ignore[arg-type]
            return previous
    message = f"`until` did not hold after {work.step.max_iterations} iterations."
    raise StepError(f"{message} The last gave {preview(previous, 300)}.", code="max_iterations")


def scope_under(work: StepWork[Any]) -> Scope:
    """The scope for a condition's or a loop's steps. Nobody approved what a repair decided."""
    sources = frozenset(work.sources)
    is_approved = work.scope.is_approved and "repair" not in sources
    inherited = sources if work.step.kind == "loop" else work.scope.variable_sources
    return replace(work.scope, is_approved=is_approved, variable_sources=inherited)


def _failure(scope: Scope, step: Step) -> InnerFailure | None:
    path = scope.prefix + step.id
    result = scope.results[path]
    if result.ended_well:
        return None
    if result.error:
        code: str | None = result.error.code if result.error.code in FINAL_CODES else None
        is_passed_up = result.error.code in ("inner_step_failed", *HANDED_BACK)
        message = result.error.message if is_passed_up else f"{path}: {result.error.message}"
        return InnerFailure(message, code=code or "inner_step_failed")
    code = "budget" if result.cause == "budget" else "inner_step_skipped"
    return InnerFailure(f"{path}: {result.reason}", code=code)


def _weightiest(failures: Iterable[InnerFailure]) -> InnerFailure:
    weights = {code: weight for weight, code in enumerate((*FINAL_CODES, "inner_step_failed"))}
    return min(failures, key=lambda failure: weights.get(failure.code, len(weights)))
