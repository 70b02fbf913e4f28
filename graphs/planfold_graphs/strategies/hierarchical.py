"""The goal becomes subtasks. Each is planned when it is reached, and mends its own failures."""

from planfold_graphs.errors import RequestError
from planfold_graphs.plan.model import Step
from planfold_graphs.plan.validation import PlanBounds
from planfold_graphs.policies import answering, judging, planning
from planfold_graphs.prompts.steps import ask_planner
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Options, PolicyContext, Strategy

_OFFER = ["subtask"]


class HierarchicalOptions(Options):
    def check(self, bounds: PlanBounds) -> None:
        if bounds.subtask_levels < 1:
            raise RequestError("`hierarchical` needs subtasks. Raise `limits.max_depth` above 0.")


async def decompose(state: RunState, context: PolicyContext) -> list[Step]:
    reply = await ask_planner(
        context,
        "subtasks",
        CallOptions(key=keys.at(state, "subtasks")),
        context.model_bounds,
        offer=_OFFER,
        evidence="",
        unfinished="",
        reason="",
    )
    return reply.steps


async def decompose_the_rest(state: RunState, context: PolicyContext) -> list[Step]:
    return await planning.rest_of_plan(state, context, purpose="subtasks", offer=_OFFER)


STRATEGY = Strategy(
    name="hierarchical",
    description="Subtasks, each planned when it is reached. A failure is first mended inside one.",
    options=HierarchicalOptions,
    plan=decompose,
    judge=judging.by_evidence,
    revise=decompose_the_rest,
    answer=answering.from_evidence,
    mend=planning.repair,
    limits={"max_model_calls": 100},
    reviews_steps=True,
)
