"""The catalogue: the only place that knows the strategies by name."""

from planfold_graphs.strategies.lats import LATS
from planfold_graphs.strategies.plan_execute import PLAN_EXECUTE
from planfold_graphs.strategy import Strategy

STRATEGIES: dict[str, Strategy] = {strategy.name: strategy for strategy in (PLAN_EXECUTE, LATS)}
