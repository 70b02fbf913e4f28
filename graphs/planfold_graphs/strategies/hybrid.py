"""Deliberate first, and react where the plan fails."""

from pydantic import Field

from planfold_graphs.plan.model import AgentStep, Step
from planfold_graphs.plan.references import escape, needs
from planfold_graphs.plan.validation import validated
from planfold_graphs.policies import answering, judging
from planfold_graphs.policies.acting import acting_step
from planfold_graphs.policies.rounds import checked_steps
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import evidence, fenced, listed_steps, listed_values
from planfold_graphs.state import RunState
from planfold_graphs.strategies.deliberative import DeliberativeOptions, deliberate
from planfold_graphs.strategy import Failure, PolicyContext, Strategy


class HybridOptions(DeliberativeOptions):
    max_turns: int = Field(6, ge=1, le=1000, description="Model calls in a reactive step.")


Context = PolicyContext[HybridOptions]


async def take_over_step(failure: Failure, context: Context) -> list[Step]:
    """A tool loop under the failed step's id, so that the rest of the plan goes on from it."""
    failed, tools = failure.step, failure.bounds.tools
    if isinstance(failed, AgentStep) or not tools:
        return []
    near = (*needs(failed), "item", "index", "previous")
    inputs = {name: failure.values[name] for name in near if name in failure.values}
    task = render(
        "take_over_step",
        goal=failure.goal,
        step=listed_steps([failed]),
        error=fenced(failure.error.message),
        inputs=listed_values(inputs, 12_000),
        dependants=listed_steps(failure.dependants, 2_000),
    )
    step = AgentStep(
        id=failed.id,
        description=failed.description,
        expect=failed.expect,
        goal=escape(task),
        max_turns=context.options.max_turns,
    )
    return validated([step], context.bounds).steps


async def take_over_goal(state: RunState, context: Context) -> list[Step]:
    task = render(
        "take_over_goal",
        goal=context.request.goal,
        evidence=evidence(state.plan.steps, state.results).text,
        reason=state.verdict.reason if state.verdict else "",
    )
    title, turns = "Finish what the plan left undone", context.options.max_turns
    step = acting_step(context, "react", task, title=title, tools=context.tools, max_turns=turns)
    return checked_steps([step], state, context)


STRATEGY = Strategy(
    name="hybrid",
    description="Deliberative, with a reactive step taking over where the plan fails.",
    options=HybridOptions,
    plan=deliberate,
    judge=judging.by_evidence,
    revise=take_over_goal,
    answer=answering.from_evidence,
    mend=take_over_step,
    reviews_steps=True,
)
