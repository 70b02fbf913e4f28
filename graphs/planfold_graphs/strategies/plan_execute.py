"""Plan, execute, and recover by the cheapest means: retry, repair, replan."""

from planfold_graphs.policies import answering, judging, planning
from planfold_graphs.strategy import Strategy

STRATEGY = Strategy(
    name="plan_execute",
    description="One plan, run in parallel. A failed step is repaired, then the rest is replanned.",
    plan=planning.first_plan,
    judge=judging.by_evidence,
    revise=planning.rest_of_plan,
    answer=answering.from_evidence,
    mend=planning.repair,
    reviews_steps=True,
)
