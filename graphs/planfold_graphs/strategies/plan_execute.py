"""Plan as far as the facts allow, and recover by the cheapest means: retry, repair, replan."""

from planfold_graphs.policies import planning, stages
from planfold_graphs.strategy import Strategy

STRATEGY = Strategy(
    name="plan_execute",
    description="A plan, in stages if need be. A failure is repaired, then the rest replanned.",
    plan=stages.first,
    judge=stages.judge,
    revise=stages.revise,
    rework=stages.rework,
    answer=stages.answer,
    mend=planning.repair,
    limits={"max_rounds": 8},
    reviews_steps=True,
    has_stages=True,
)
