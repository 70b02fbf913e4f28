"""The catalogue: the only place that knows the strategies by name."""

from importlib import import_module
from typing import Any

from planfold_graphs.strategy import Strategy

# Each is a module of this package, which holds its `STRATEGY`.
_NAMES = (
    "plan_execute",
    "rewoo",
    "reactive",
    "hierarchical",
    "deliberative",
    "hybrid",
    "multi_agent",
    "babyagi",
    "tree_of_thoughts",
    "lats",
    "reflexion",
    "revisor",
)

STRATEGIES: dict[str, Strategy[Any]] = {
    name: import_module(f"{__name__}.{name}").STRATEGY for name in _NAMES
}
