"""How large a plan is, and the most that it can cost."""

import math
from collections import Counter
from collections.abc import Mapping

from pydantic import BaseModel, Field

from planfold_graphs.plan.model import (
    AgentStep,
    ConditionStep,
    LlmStep,
    LoopStep,
    Plan,
    Step,
    SubtaskStep,
    ToolStep,
    walk,
)
from planfold_graphs.plan.order import levels
from planfold_graphs.tools.tool import Tool

_UNBOUNDED = "Null where it depends on data, so that only the run's limits bound it."


class Complexity(BaseModel):
    steps: int
    depth: int = Field(description="The longest chain of steps that do work.")
    width: int = Field(description="The most such steps at one level of the graph.")
    writes: int = Field(description="Steps that call, or may call, a tool that writes.")
    worst_case_tool_calls: int | None = Field(description=f"With every retry. {_UNBOUNDED}")
    worst_case_model_calls: int | None = Field(description=f"By the steps alone. {_UNBOUNDED}")


def complexity(plan: Plan, tools: Mapping[str, Tool]) -> Complexity:
    level = levels(plan.steps)
    widths = Counter(level[step.id] for step in walk(plan.steps) if not step.blocks)
    tool_calls, model_calls = (
        None if math.isinf(calls) else int(calls) for calls in _calls(plan.steps, tools)
    )
    return Complexity(
        steps=len(level),
        depth=len(widths),
        width=max(widths.values(), default=0),
        writes=sum(may_write(step, tools) for step in walk(plan.steps)),
        worst_case_tool_calls=tool_calls,
        worst_case_model_calls=model_calls,
    )


def tools_of(step: Step, tools: Mapping[str, Tool]) -> list[Tool]:
    """The tools that the step itself calls, or may call."""
    names = [step.tool] if isinstance(step, ToolStep) else getattr(step, "tools", [])
    return [tools[name] for name in (tools if names is None else names) if name in tools]


def may_write(step: Step, tools: Mapping[str, Tool]) -> bool:
    return any(tool.effect == "write" for tool in tools_of(step, tools))


def _calls(steps: list[Step], tools: Mapping[str, Tool]) -> tuple[float, float]:
    each = [_step_calls(step, tools) for step in steps]
    return sum(calls for calls, _ in each), sum(calls for _, calls in each)


def _step_calls(step: Step, tools: Mapping[str, Tool]) -> tuple[float, float]:
    match step:
        case ToolStep():
            return 1 + step.max_retries * tools[step.tool].repeatable, 0
        case LlmStep():
            return 0, 1 + step.max_retries
        case AgentStep():
            return math.inf, step.max_turns * (1 + step.max_retries)
        case SubtaskStep():
            return math.inf, math.inf
        case ConditionStep():
            then, otherwise = _calls(step.then, tools), _calls(step.else_, tools)
            return max(then[0], otherwise[0]), max(then[1], otherwise[1])
        case LoopStep():
            times: float = math.inf if step.until is None else min(step.max_iterations, 1 << 53)
            times = len(step.over) if isinstance(step.over, list) else times
            tool_calls, model_calls = (n and times and n * times for n in _calls(step.steps, tools))
            return tool_calls, model_calls
    return _calls(step.children, tools)
