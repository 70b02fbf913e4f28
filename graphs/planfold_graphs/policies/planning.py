"""Steps that a model writes: a first plan, the rest of a plan, or a repair."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from planfold_graphs.contract.run import is_top_level, prefix_of
from planfold_graphs.execution.repeats import are_all_tried
from planfold_graphs.plan.model import LoopStep, Step, walk
from planfold_graphs.plan.paths import parsed_if_json
from planfold_graphs.plan.references import needs, redirect
from planfold_graphs.plan.revision import with_fresh_ids, without_repeats
from planfold_graphs.prompts.evidence import evidence, listed_steps, listed_values
from planfold_graphs.prompts.leads import has_its_fields, leads
from planfold_graphs.prompts.steps import PlanReply, ask_planner
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Failure, PolicyContext

_REPAIR_STEPS = 3


async def first_plan(state: RunState, context: PolicyContext) -> list[Step]:
    return (await first_reply(state, context)).steps


async def first_reply(state: RunState, context: PolicyContext, **how: Any) -> PlanReply:
    # With one call in all, a plan and an answer put together from its results beat no plan.
    call = CallOptions(key=keys.at(state, "plan"), listener=context.plan_listener, may_be_last=True)
    return await ask_planner(context, "plan", call, context.model_bounds, **how)


async def rest_of_plan(
    state: RunState, context: PolicyContext, reason: str = "", **how: Any
) -> list[Step]:
    """The steps still to do, for `reason` or else for the judge's."""
    return (await replan_reply(state, context, reason, **how)).steps


async def rework(state: RunState, context: PolicyContext, feedback: str) -> list[Step]:
    """The steps still to do, once a person has sent the plan or a call back."""
    return await rest_of_plan(state, context, feedback=feedback)


async def replan_reply(
    state: RunState, context: PolicyContext, reason: str = "", purpose: str = "replan", **how: Any
) -> PlanReply:
    return await further_steps(
        state,
        context,
        purpose,
        evidence=evidence(state.plan.steps, state.results).text,
        unfinished=listed_steps(
            s for s in state.plan.steps if state.results[s.id].status != "completed"
        ),
        leads=leads(context.model_bounds.tools, state.outputs(), _tools_called(context)),
        reason=reason or (state.verdict.reason if state.verdict else ""),
        **how,
    )


async def further_steps(
    state: RunState, context: PolicyContext, purpose: str, key: str = "replan", **how: Any
) -> PlanReply:
    """Steps under unused ids, which may refer to the finished ones. `how` is for `ask_planner`."""
    done, finished = (
        [path for path in state.outputs() if is_top_level(path)],
        state.finished_steps(),
    )
    taken = {path for path, result in state.results.items() if result.status != "pending"}
    taken |= {*(step.id for step in walk(finished)), *context.history.steps}
    return await ask_planner(
        context,
        purpose,
        CallOptions(key=keys.at(state, key), listener=context.plan_listener),
        replace(context.model_bounds, known=done),
        fit=lambda steps: with_fresh_ids(without_repeats(steps, finished), taken),
        **how,
    )


async def repair(failure: Failure, context: PolicyContext) -> list[Step]:
    near = [*needs(failure.step), "item", "index", "previous"]
    names = [name for name in failure.values if name not in near][-12:] + near
    shown = {name: failure.values[name] for name in names if name in failure.values}
    is_bad_path = failure.error.code == "bad_reference"
    # A path into data needs only mending. Prose takes a step to extract from.
    has_prose = any(isinstance(parsed_if_json(shown.get(name)), str) for name in near)
    tool = failure.bounds.tools.get(failure.step.tool) if failure.step.kind == "tool" else None
    again = tool if is_bad_path and not has_prose else None
    # Held to its tool where the field is not there, a model takes any other, and a write must be
    # free to look its value up.
    is_at_hand = again is not None and has_its_fields(failure.step, failure.values)
    if again and again.effect != "read" and not is_at_hand:
        again = None
    reply = await ask_planner(
        context,
        "repair",
        CallOptions(key=keys.repair(failure.path)),
        failure.bounds,
        fit=lambda steps: as_replacement(steps, failure, context.journal.run.steps),
        step_id=failure.path,
        most_steps=1 if again else _REPAIR_STEPS,
        only_tool=again if is_at_hand else None,
        goal=failure.goal,
        step=listed_steps([failure.step]),
        again=again and again.name,
        error=failure.error.message,
        is_bad_path=is_bad_path,
        inputs=listed_values(shown, 12_000),
        dependants=listed_steps(failure.dependants, 2_000),
        leads=leads(failure.bounds.tools, shown, _tools_called(context)),
    )
    return reply.steps


def _tools_called(context: PolicyContext) -> set[str]:
    return {step.tool for step in context.journal.run.steps.values() if step.tool and step.attempts}


def as_replacement(steps: list[Step], failure: Failure, run_paths: Iterable[str]) -> list[Step]:
    """`steps` under unused ids, but for the last, which takes over the failed step's."""
    if not steps:
        return []
    failed, prefix = failure.step, prefix_of(failure.path)
    paths = (path for path in run_paths if path.startswith(prefix))
    taken = {*(path.removeprefix(prefix) for path in paths), *failure.taken_ids}
    # The failed step is over, and a wait for its id would be a wait for the one that stands in.
    steps = [
        step.model_copy(update={"depends_on": [n for n in step.depends_on if n != failed.id]})
        for step in with_fresh_ids(steps, taken)
    ]
    # Steps may be listed in any order, and the one that stands in runs after all the others.
    last = next((step for step in reversed(steps) if not _is_needed(step, steps)), steps[-1])
    helpers = [redirect(step, {last.id: failed.id}) for step in steps if step is not last]
    last = redirect(last, {last.id: failed.id}, rename=True)
    if isinstance(last, LoopStep) and isinstance(failed, LoopStep):
        # The iterations of both loops are reported under one id, so their steps must differ.
        body = {step.id for step in walk(failed.steps)}
        [last] = with_fresh_ids([last], body)
    kept = {
        "expect": last.expect or failed.expect,
        "description": last.description or failed.description,
    }
    return [*helpers, last.model_copy(update=kept)]


def _is_needed(step: Step, steps: list[Step]) -> bool:
    others = walk(other for other in steps if other is not step)
    return not {inner.id for inner in walk([step])}.isdisjoint(n for s in others for n in needs(s))


def was_tried(
    steps: list[Step], state: RunState, context: PolicyContext, *, may_read_again: bool = False
) -> bool:
    values = {**state.outputs(), "params": context.request.params}
    return are_all_tried(steps, values, context.tools, context.journal.ledger, may_read_again)
