"""planfold: a plan-and-execute agent service. `__all__` and `planfold.testing` are its API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planfold.agent import Agent
    from planfold.client import AsyncClient, Client
    from planfold_graphs.contract.events import Event
    from planfold_graphs.contract.run import Run
    from planfold_graphs.errors import PlanError, PlanfoldError, ToolError
    from planfold_graphs.plan.model import Plan
    from planfold_graphs.tools.tool import ToolContext, tool

__all__ = [
    "Agent",
    "AsyncClient",
    "Client",
    "Event",
    "Plan",
    "PlanError",
    "PlanfoldError",
    "Run",
    "ToolContext",
    "ToolError",
    "tool",
]

# Each name is imported when it is first used, since LangGraph takes a second to load.
_HOMES = {
    "Agent": "planfold.agent",
    "AsyncClient": "planfold.client",
    "Client": "planfold.client",
    "Event": "planfold_graphs.contract.events",
    "Plan": "planfold_graphs.plan.model",
    "PlanError": "planfold_graphs.errors",
    "PlanfoldError": "planfold_graphs.errors",
    "Run": "planfold_graphs.contract.run",
    "ToolContext": "planfold_graphs.tools.tool",
    "ToolError": "planfold_graphs.errors",
    "tool": "planfold_graphs.tools.tool",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'planfold' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
