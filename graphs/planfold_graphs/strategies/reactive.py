"""No look-ahead: one loop in which the model senses and acts."""

from pydantic import Field

from planfold_graphs.plan.model import Step
from planfold_graphs.plan.revision import unused_id
from planfold_graphs.policies.acting import acting_step, trajectory
from planfold_graphs.policies.answering import as_stated, from_evidence, in_one_call
from planfold_graphs.policies.judging import by_evidence, worst_failure
from planfold_graphs.policies.rounds import another_round, checked_steps, ending_short
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Draft, Options, PolicyContext, Strategy

_STEP = "act"


class ReactiveOptions(Options):
    max_turns: int = Field(12, ge=1, le=1000, description="Model calls in the loop.")


Context = PolicyContext[ReactiveOptions]


async def act(state: RunState, context: Context) -> list[Step]:
    goal, turns = str(context.request.goal), context.options.max_turns
    step = acting_step(context, _STEP, goal, title=goal, tools=context.tools, max_turns=turns)
    return checked_steps([step], state, context)


async def judge(state: RunState, context: Context) -> Verdict:
    if stop := worst_failure(state):
        # The goal may be a greeting. The loop's words are dropped, as they may claim an action.
        if stop.error.code == "no_tool_executed" and not trajectory(context.journal, state.results):
            return another_round("The model called no tool, so the goal is answered directly.")
        return Verdict.ending(stop)
    verdict = await by_evidence(state, context)
    return ending_short("no_progress", verdict.reason) if verdict.verdict == "replan" else verdict


async def no_steps(state: RunState, context: Context) -> list[Step]:
    return []


async def answer(state: RunState, context: Context) -> Draft:
    if isinstance(said := state.outputs().get(unused_id(_STEP, context.history.steps)), str):
        return await as_stated(state, context, said)
    if state.outputs():  # a ready plan, or a person's, ran in the loop's place
        return await from_evidence(state, context)
    return await in_one_call(state, context, "")


def calls_made(state: RunState, journal: Journal) -> str:
    return trajectory(journal, state.results)


STRATEGY = Strategy(
    name="reactive",
    description="No plan: one loop in which the model calls tools until it can answer.",
    options=ReactiveOptions,
    plan=act,
    judge=judge,
    revise=no_steps,
    answer=answer,
    best_so_far=calls_made,
)
