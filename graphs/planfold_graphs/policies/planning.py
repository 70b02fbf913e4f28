"""Having a model write steps: a first plan, the rest of a plan, or a repair."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from planfold_graphs.basics.values import to_text
from planfold_graphs.contract.run import is_top_level, prefix_of
from planfold_graphs.execution.early_start import EarlyCalls
from planfold_graphs.llm.model import ModelRequest, ReplySchema
from planfold_graphs.llm.replies import UnusableReply, json_object, json_values
from planfold_graphs.plan.model import LoopStep, Step, walk
from planfold_graphs.plan.references import needs, redirect
from planfold_graphs.plan.revision import finished_steps, with_fresh_ids, without_repeats
from planfold_graphs.plan.validation import PlanBounds, validated
from planfold_graphs.plan.wire import plan_schema, read_steps
from planfold_graphs.policies.background import background
from planfold_graphs.prompts import conversation
from planfold_graphs.prompts.evidence import evidence, listed_steps, listed_values
from planfold_graphs.prompts.toolbox import toolbox
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.gateway import Asking
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Failure


async def first_plan(state: RunState, session: RunContext) -> list[Step]:
    bounds = session.model_bounds
    if EarlyCalls.are_allowed(session):
        session.early = EarlyCalls(session, bounds)
    # With one call in all, a plan and an answer put together from its results beat no plan.
    asking = Asking(key=state.key("plan"), listener=session.early, may_be_last=True)
    try:
        return await write_steps(session, "plan", asking, bounds, inputs="", advice="")
    finally:
        if session.early:
            session.early.end_of_plan()


async def rest_of_plan(
    state: RunState,
    session: RunContext,
    reason: str = "",
    *,
    purpose: str = "replan",
    key: str = "replan",
    **how: Any,
) -> list[Step]:
    """The steps still to do, for `reason` or else for the judge's. `how` is for `write_steps`."""
    done = [path for path in state.outputs() if is_top_level(path)]
    finished = list(finished_steps(state.plan.steps, set(done).__contains__))
    taken = {path for path, result in state.results.items() if result.status != "pending"}
    taken |= {step.id for step in walk(finished)}
    return await write_steps(
        session,
        purpose,
        Asking(key=state.key(key)),
        replace(session.model_bounds, known=done),
        fit=lambda steps: with_fresh_ids(without_repeats(steps, finished), taken),
        evidence=evidence(state.plan.steps, state.results).text,
        unfinished=listed_steps(step for step in state.plan.steps if step.id not in done),
        reason=reason or (state.verdict.reason if state.verdict else ""),
        **how,
    )


async def repair(failure: Failure, session: RunContext) -> list[Step]:
    near = [*needs(failure.step), "item", "index", "previous"]
    names = [name for name in failure.values if name not in near][-12:] + near
    return await write_steps(
        session,
        "repair",
        Asking(key=f"repair/{failure.path}"),
        failure.bounds,
        fit=lambda steps: standing_in(steps, failure, session),
        step_id=failure.path,
        goal=failure.goal,
        step=listed_steps([failure.step]),
        error=failure.error.message,
        inputs=listed_values({n: failure.values[n] for n in names if n in failure.values}, 12_000),
        dependants=listed_steps(failure.dependants, 2_000),
    )


def standing_in(steps: list[Step], failure: Failure, session: RunContext) -> list[Step]:
    """`steps` under unused ids, but for the last, which takes over the failed step's."""
    if not steps:
        return []
    failed, prefix = failure.step, prefix_of(failure.path)
    paths = (path for path in session.journal.run.steps if path.startswith(prefix))
    taken = {*(path.removeprefix(prefix) for path in paths), *failure.taken_ids}
    steps = with_fresh_ids(steps, taken)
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


async def write_steps(
    session: RunContext,
    purpose: str,
    asking: Asking,
    bounds: PlanBounds,
    *,
    fit: Callable[[list[Step]], list[Step]] = lambda steps: with_fresh_ids(steps, ()),
    step_id: str | None = None,
    temperature: float | None = None,
    offer: Collection[str] = (),
    **values: Any,
) -> list[Step]:
    """Valid steps from the prompt named `purpose`. An invalid plan goes back with its issues.

    `offer` names the kinds of step to ask for, in the place of all that the rules allow.
    """
    kinds = offer or bounds.kinds
    bounds = replace(bounds, kinds=list(dict.fromkeys([*bounds.kinds, *offer])))
    values = {"goal": session.request.goal, "background": background(session), **values}
    box = await toolbox(bounds.tools, " ".join(to_text(value) for value in values.values()))
    schema = plan_schema(box.offered, kinds, has_unlisted_tools=box.has_unlisted)
    request = ModelRequest(
        role="planner",
        purpose=purpose,
        step_id=step_id,
        messages=conversation(purpose, toolbox=box, kinds=kinds, **values),
        schema=ReplySchema("repair" if purpose == "repair" else "plan", schema),
        temperature=temperature,
    )

    def read(text: str) -> list[Step]:
        steps = fit(read_steps(_listed(text), bounds.tools, _referable(bounds)))
        return validated(steps, bounds).steps

    return await session.gateway.read(request, asking, read)


def _listed(text: str) -> list[Any]:
    try:
        steps = json_object(text, "steps")["steps"]
    except UnusableReply:
        lists = (v for v in json_values(text) if isinstance(v, list) and v)
        if not (steps := next((v for v in lists if all(isinstance(i, dict) for i in v)), None)):
            raise
    if not isinstance(steps, list):
        raise UnusableReply('"steps" must be a list.')
    return steps


def _referable(bounds: PlanBounds) -> Collection[str]:
    # `$item` and `$index` are plain text: the short form is for the ids of steps.
    return [name for name in bounds.known if name not in ("item", "index", "previous")]
