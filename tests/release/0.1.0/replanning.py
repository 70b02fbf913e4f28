"""Plan again after a failure, without trying a repair first."""

from planfold_graphs.policies import answering, judging, planning
from planfold_graphs.strategy import Strategy

STRATEGY = Strategy(
    name="replanning",
    description="One plan, written anew where it fails.",
    plan=planning.first_plan,
    judge=judging.by_rules,
    revise=planning.rest_of_plan,
    answer=answering.from_evidence,
)
