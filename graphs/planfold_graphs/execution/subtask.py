"""A subtask: planned when it is reached, run inside the same budget, and answered."""

from dataclasses import replace
from typing import Any

from planfold_graphs.contract.events import StepPlanned
from planfold_graphs.contract.run import is_top_level
from planfold_graphs.errors import StepError
from planfold_graphs.execution.control_flow import run_inner
from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.model import Step, SubtaskStep
from planfold_graphs.plan.revision import with_fresh_ids
from planfold_graphs.plan.validation import PlanBounds
from planfold_graphs.prompts.citations import CitationChecker
from planfold_graphs.prompts.evidence import FULL, Evidence, evidence, listed_values
from planfold_graphs.prompts.prompter import lack_in, raise_if_handed_back
from planfold_graphs.prompts.steps import ask_planner
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions


async def run_subtask(work: StepWork[SubtaskStep]) -> Any:
    step, context, outer = work.step, work.context, work.scope
    work.start()
    goal = work.text(step.goal)
    tools = {n: t for n, t in outer.tools.items() if step.tools is None or n in step.tools}
    prefix = f"{work.path}."
    scope = outer.inner(
        prefix,
        tools=tools,
        goal=goal,
        levels=outer.levels - 1,
        is_approved=False,
        is_steered="untrusted" in work.sources,
        author=keys.subtask_plan(work.key),
    )
    steps = await _planned(work, goal, bounds_in(work, tools, scope.levels, known=[*work.inputs]))
    work.slot.give_back()
    await run_inner(work, steps, scope)
    await work.slot.take()

    results = {p.removeprefix(prefix): r for p, r in scope.results.items() if p.startswith(prefix)}
    found = [listed_values(work.inputs), evidence(steps, results, size=FULL).text]
    shown = Evidence("\n".join(filter(None, found)))
    request = work.policy_context.answer_request(shown, context.config.answer_may_object, goal=goal)
    request = replace(request, purpose="step", step_id=work.path)
    text = await context.gateway.text(request, CallOptions(key=keys.subtask_answer(work.key)))
    raise_if_handed_back(text)
    if lack := lack_in(text):
        what, rest = lack
        raise StepError(f"The subtask did not find: {what or rest}", code="missing_evidence")
    # The ids that it cites mean nothing outside the subtask.
    return CitationChecker(results, [work.policy_context.given, goal, work.inputs]).stripped(text)


def bounds_in(work: StepWork[Any], tools: Any, levels: int, known: list[str]) -> PlanBounds:
    """What the steps that a model writes in mid-run may use."""
    bounds = work.policy_context.model_bounds
    return replace(
        bounds,
        tools=tools,
        out_of_scope=work.context.config.tools.keys() - tools.keys(),
        known=known,
        subtask_levels=levels,
        kinds=[kind for kind in bounds.kinds if kind != "subtask" or levels > 0],
    )


async def _planned(work: StepWork[SubtaskStep], goal: str, bounds: PlanBounds) -> list[Step]:
    journal, key = work.context.journal, keys.subtask_steps(work.key)
    if (entry := journal.find(key)) and isinstance(entry.event, StepPlanned):
        return entry.event.steps
    # A subtask that repairs another is reported under the same path.
    inside = (
        p.removeprefix(f"{work.path}.") for p in journal.run.steps if p.startswith(f"{work.path}.")
    )
    taken = [*bounds.known, *filter(is_top_level, inside)]
    reply = await ask_planner(
        work.policy_context,
        "plan",
        CallOptions(key=keys.subtask_plan(work.key), retries=work.step.max_retries),
        bounds,
        fit=lambda steps: with_fresh_ids(steps, taken),
        step_id=work.path,
        goal=goal,
        inputs=listed_values(work.inputs),
    )
    journal.add(StepPlanned(step_id=work.path, steps=reply.steps), key)
    return reply.steps
