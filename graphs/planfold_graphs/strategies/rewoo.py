"""ReWOO, reasoning without observation: a planner, the tools, and one solver call."""

from planfold_graphs.plan.model import KINDS
from planfold_graphs.policies import judging, planning
from planfold_graphs.policies.answering import in_one_call
from planfold_graphs.prompts.evidence import FULL, evidence
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Draft, PolicyContext, Strategy


async def solve(state: RunState, context: PolicyContext) -> Draft:
    shown = evidence(state.plan.steps, state.results, size=FULL)
    return await in_one_call(state, context, shown.text)


STRATEGY = Strategy(
    name="rewoo",
    description="One plan with variables, the tools, and one solver call. Nothing is mended.",
    plan=planning.first_plan,
    judge=judging.by_rules,
    answer=solve,
    # These two would plan again in the light of what they observe.
    step_kinds=[kind for kind in KINDS if kind not in ("agent", "subtask")],
)
