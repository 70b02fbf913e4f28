"""A strategy is a record of the policies that the five nodes call."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict

from planfold_graphs.errors import Error
from planfold_graphs.plan.model import KINDS, Step
from planfold_graphs.plan.validation import PlanBounds
from planfold_graphs.state import RunState, Verdict

if TYPE_CHECKING:
    from planfold_graphs.runtime.context import RunContext

T = TypeVar("T")
Policy = Callable[[RunState, "RunContext"], Awaitable[T]]


class Options(BaseModel):
    """The base of a strategy's options."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def check(self, bounds: PlanBounds) -> None:
        """Raise `RequestError` if the options do not fit the run's tools or limits."""


@dataclass(frozen=True)
class Draft:
    answer: Any
    # Sends the draft back to the judge, with what it lacks.
    objection: str | None = None


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A step that its retries did not save."""

    path: str
    step: Step
    error: Error
    # The goal of the run or subtask that the step serves.
    goal: str
    # What a repair may refer to, and the rules that it must obey.
    values: Mapping[str, Any]
    bounds: PlanBounds
    taken_ids: Collection[str]
    # The steps that use its result.
    dependants: list[Step]


@dataclass(frozen=True, kw_only=True)
class Strategy:
    name: str
    description: str
    options: type[Options] = Options
    # The first steps, unless the request brings a plan.
    plan: Policy[list[Step]]
    # Called when the executor can go no further, and when a draft comes back.
    judge: Policy[Verdict]
    # The steps to run next, after the verdict `replan`.
    revise: Policy[list[Step]] | None = None
    answer: Policy[Draft]
    # Steps to stand in place of a failed one; the last takes over its id.
    mend: Callable[[Failure, "RunContext"], Awaitable[list[Step]]] | None = None
    # Defaults for the limits that the caller leaves out.
    limits: Mapping[str, int] = field(default_factory=dict)
    # Whether its judge reads `expect` and `judge: every_step`, so that the executor pauses for it.
    reviews_steps: bool = False
    # Whether it may use only the tools that are declared read-only.
    read_only: bool = False
    # The kinds of step that a model may write, of those that the operator offers.
    step_kinds: Collection[str] = KINDS
    # Whether its judge evaluates what an agent step says, so that the step needs no tool call.
    weighs_claims: bool = False
