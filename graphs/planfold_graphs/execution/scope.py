"""Where a step runs: the plan itself, one iteration of a loop, or a subtask."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from planfold_graphs.contract.run import StepResult
from planfold_graphs.execution.scheduler import Signal
from planfold_graphs.plan.model import Step
from planfold_graphs.runtime.sources import Source
from planfold_graphs.runtime.writes import WriteRecord
from planfold_graphs.tools.tool import Tool


@dataclass(frozen=True)
class Repair:
    step_id: str
    # The writes that the failed step left unmade.
    unmade: list[WriteRecord]
    # The path of its last step that can write, if the failed step was itself one write.
    stand_in: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Scope(Mapping[str, Any]):
    """As a mapping, it holds the values that references can reach."""

    results: Mapping[str, StepResult]
    # Those of the thread's earlier runs that this one has referred to.
    earlier: Mapping[str, StepResult]
    tools: Mapping[str, Tool]
    goal: str | None
    # Levels of subtasks that may still be opened.
    levels: int
    prefix: str = ""
    parent: "Scope | None" = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    # For each step, set once its dependants may look at how it ended.
    released: dict[str, Signal] = field(default_factory=dict)
    # The reply that wrote these steps, if it is not the plan: a repair or a subtask's plan.
    author: str = ""
    # Inside a repair, finished calls are not made again.
    repair: Repair | None = None
    # Where a loop's `item` or `previous` came from.
    variable_sources: frozenset[Source] = frozenset()
    # Inside an `until` loop, reading the same thing again is the point.
    is_polling: bool = False
    # Whether a person approved these very steps.
    is_approved: bool = False
    # Whether a model wrote them that had read an untrusted result.
    is_steered: bool = False

    def inner(self, prefix: str, **changes: Any) -> "Scope":
        fresh: dict[str, Any] = {"variables": {}, "steps": {}, "released": {}}
        return replace(self, prefix=prefix, parent=self, **{**fresh, **changes})

    def home_of(self, step_id: str) -> "Scope":
        """The scope that has this step. The outermost also has the steps of earlier plans."""
        if self.parent is None or step_id in self.steps:
            return self
        return self.parent.home_of(step_id)

    def result_of(self, step_id: str) -> StepResult | None:
        path = self.home_of(step_id).prefix + step_id
        return self.results.get(path) or self.earlier.get(path)

    def outwards(self) -> Iterator["Scope"]:
        yield self
        if self.parent is not None:
            yield from self.parent.outwards()

    def __getitem__(self, name: str) -> Any:
        for scope in self.outwards():
            if name in scope.variables:
                return scope.variables[name]
        if (result := self.result_of(name)) and result.status == "completed":
            return result.output
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        scopes = reversed(list(self.outwards()))
        names = (name for scope in scopes for name in (*scope.steps, *scope.variables))
        return (name for name in dict.fromkeys([*self.earlier, *names]) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
