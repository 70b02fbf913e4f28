"""A strategy is a record of the policies that the five nodes call."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

from planfold_graphs.contract.reports import StrategyInfo
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import Error, Issue
from planfold_graphs.plan.model import KINDS, Plan, Step
from planfold_graphs.plan.validation import PlanBounds
from planfold_graphs.prompts.prompter import Prompter
from planfold_graphs.prompts.toolbox import toolbox
from planfold_graphs.runtime.budget import Budget
from planfold_graphs.runtime.config import EngineConfig, PlanCheck, Specialist
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.gateway import Listener
from planfold_graphs.runtime.history import History
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.memory import REMEMBER, Memories
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.tools.tool import Tool


class Options(BaseModel):
    """The base of a strategy's options."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def check(self, bounds: PlanBounds) -> None:
        """Raise `RequestError` if the options do not fit the run's tools or limits."""


OptionsT = TypeVar("OptionsT", bound=Options, covariant=True, default=Options)


@dataclass(frozen=True, kw_only=True)
class PolicyContext(Prompter, Generic[OptionsT]):
    """What a policy may use. It cannot call a tool, ask a person or change the plan."""

    options: OptionsT
    # For a plan that is given or built, and for one that a model writes.
    bounds: PlanBounds
    model_bounds: PlanBounds
    budget: Budget
    specialists: Mapping[str, Specialist]
    answer_may_object: bool
    can_replan: bool
    memories: Callable[[], Memories]
    may_leave_lessons: Callable[[], bool]
    is_draining: Callable[[], bool]
    # Starts reads early, if it is given the first plan as that streams.
    plan_listener: Listener | None = None

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self.bounds.tools

    async def tool_listing(self) -> str:
        return (await toolbox(self.tools, str(self.request.goal))).listing


T = TypeVar("T", default=Any)
Policy = Callable[[RunState, PolicyContext[OptionsT]], Awaitable[T]]


@dataclass(frozen=True)
class Draft:
    answer: Any
    # Sends the draft back to the judge, with what it lacks.
    missing_evidence: str | None = None


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A step that its retries did not save."""

    path: str
    step: Step
    error: Error
    # The goal of the run or subtask that the step serves.
    goal: str
    # What a repair may refer to, and what it may use.
    values: Mapping[str, Any]
    bounds: PlanBounds
    taken_ids: Collection[str]
    # The steps that use its result.
    dependants: list[Step]


@dataclass(frozen=True, kw_only=True)
class Strategy(Generic[OptionsT]):
    name: str
    description: str
    options: type[OptionsT] = Options  # type: ignore[assignment]
    # The first steps, unless the request brings a plan.
    plan: Policy[OptionsT, list[Step]]
    # Called when the executor can go no further, and when a draft comes back.
    judge: Policy[OptionsT, Verdict]
    # The steps to run next, after the verdict `replan`.
    revise: Policy[OptionsT, list[Step]] | None = None
    # The same when a person sends a plan or a call back, for the reason given. Without it, the
    # planner is asked for the rest of the plan.
    rework: Callable[[RunState, PolicyContext[OptionsT], str], Awaitable[list[Step]]] | None = None
    answer: Policy[OptionsT, Draft]
    # Steps to stand in place of a failed one; the last takes over its id.
    mend: Callable[[Failure, PolicyContext[OptionsT]], Awaitable[list[Step]]] | None = None
    # What a run that ends with no evidence has to show. No model writes that run's answer.
    best_so_far: Callable[[RunState, Journal], str] | None = None
    # Defaults for the limits that the caller leaves out.
    limits: Mapping[str, int] = field(default_factory=dict)
    # Whether its judge reads `expect` and `judge: every_step`, so that the executor pauses for it.
    reviews_steps: bool = False
    # Whether its rounds are stages: reads start while one is written, and an empty one is the end.
    has_stages: bool = False
    # Whether it may use only the tools that are declared read-only.
    read_only: bool = False
    # The kinds of step that a model may write, of those that the operator offers.
    step_kinds: Collection[str] = KINDS
    # Whether its judge evaluates what an agent step says, so that the step needs no tool call.
    judges_agent_replies: bool = False

    def bounds(self, config: EngineConfig, request: RunRequest, history: History) -> PlanBounds:
        """What a ready plan of this request may use."""
        offered = config.tools_with(request.memory)
        tools = {
            name: tool
            for name, tool in offered.items()
            if (request.tools is None or name in request.tools)
            and (tool.effect == "read" or not self.read_only)
        }
        return PlanBounds(
            tools=tools,
            out_of_scope=offered.keys() - tools.keys(),
            earlier=history.referable,
            params=request.params,
            max_steps=config.ceilings.max_steps,
            subtask_levels=request.limits.max_depth,
            checks=[partial(_issues_of, check, request) for check in config.checks],
        )

    def context(self, run: RunContext) -> PolicyContext[OptionsT]:
        config, request, limits = run.config, run.request, run.request.limits
        bounds = self.bounds(config, request, run.history)
        kinds = [k for k in config.step_kinds if k != "subtask" or limits.max_depth]
        kinds = [kind for kind in kinds if kind in self.step_kinds]
        return PolicyContext(
            request,
            run.journal,
            run.gateway,
            run.history,
            config.is_planner_embedded,
            options=self.options.model_validate(request.options),
            bounds=bounds,
            model_bounds=replace(
                bounds,
                kinds=kinds,
                max_steps=limits.max_plan_steps,
                max_steps_name="max_plan_steps",
            ),
            budget=run.budget,
            specialists=config.specialists,
            answer_may_object=config.answer_may_object,
            can_replan=bool(self.revise) and run.journal.run.replan_count < limits.max_replans,
            memories=partial(Memories, config.store, run.owner),
            may_leave_lessons=partial(_may_leave_lessons, run),
            is_draining=lambda: run.is_draining,
        )

    def info(self) -> StrategyInfo:
        options = self.options.model_json_schema()
        return StrategyInfo(name=self.name, description=self.description, options=options)


def _may_leave_lessons(run: RunContext) -> bool:
    """Nobody is asked about a strategy's lesson, so it is left only where nobody would be."""
    is_ruled = any(rule.then != "allow" for rule in run.config.rules.on(REMEMBER))
    return not (is_ruled or run.has_untrusted_text())


def _issues_of(check: PlanCheck, request: RunRequest, plan: Plan) -> Iterator[Issue]:
    name = getattr(check, "__name__", "check")
    try:
        given = check(plan, request) or ()
        for found in [given] if isinstance(given, str | Issue) else given:
            yield found if isinstance(found, Issue) else Issue(code=name, message=str(found))
    except Exception as error:  # a rule that cannot be checked is not met
        yield Issue(code=name, message=f"The check {name} failed: {error!r}")
