"""No look-ahead: one loop in which the model senses and acts."""

from pydantic import Field

from planfold_graphs.plan.model import Step
from planfold_graphs.policies.acting import actor, trajectory
from planfold_graphs.policies.answering import from_evidence
from planfold_graphs.policies.concluding import as_stated, in_one_call
from planfold_graphs.policies.judging import by_evidence, setback
from planfold_graphs.policies.rounds import admitted, another_round, ending_short
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Draft, Options, Strategy

_STEP = "act"


class ReactiveOptions(Options):
    max_turns: int = Field(12, ge=1, le=1000, description="Model calls in the loop.")


async def act(state: RunState, session: RunContext) -> list[Step]:
    goal, turns = str(session.request.goal), session.options.max_turns
    step = actor(session, _STEP, goal, title=goal, tools=session.tools, max_turns=turns)
    return admitted([step], state, session)


async def judge(state: RunState, session: RunContext) -> Verdict:
    if stop := setback(state):
        # The goal may be a greeting. The loop's words are dropped, as they may claim an action.
        if stop.error.code == "no_tool_executed" and not trajectory(session, state.results):
            return another_round("The model called no tool, so the goal is answered directly.")
        return Verdict(verdict="finish", reason=stop.error.message, stop=stop)
    verdict = await by_evidence(state, session)
    return ending_short("no_progress", verdict.reason) if verdict.verdict == "replan" else verdict


async def no_steps(state: RunState, session: RunContext) -> list[Step]:
    return []


async def answer(state: RunState, session: RunContext) -> Draft:
    if isinstance(said := state.outputs().get(_STEP), str):
        return await as_stated(state, session, said)
    if state.outputs():  # a ready plan, or a person's, ran in the loop's place
        return await from_evidence(state, session)
    seen = trajectory(session, state.results)
    if state.stop and not seen:
        return Draft(state.draft or None)
    return await in_one_call(state, session, seen)


STRATEGY = Strategy(
    name="reactive",
    description="No plan: one loop in which the model calls tools until it can answer.",
    options=ReactiveOptions,
    plan=act,
    judge=judge,
    revise=no_steps,
    answer=answer,
)
