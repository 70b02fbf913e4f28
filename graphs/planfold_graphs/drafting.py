"""Plans without runs: writing one, checking one and changing one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from planfold_graphs.admission import admit, scoped, under_unused_ids
from planfold_graphs.contract.reports import PlanReport
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import RequestError
from planfold_graphs.plan import editing
from planfold_graphs.plan.complexity import complexity
from planfold_graphs.plan.display import mermaid
from planfold_graphs.plan.flows import flows
from planfold_graphs.plan.model import Plan
from planfold_graphs.plan.validation import find_issues, parse_plan
from planfold_graphs.policies.recalling import recall
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.history import NO_HISTORY, History
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.seen_shapes import with_seen_shapes
from planfold_graphs.state import RunState
from planfold_graphs.strategies import STRATEGIES
from planfold_graphs.tools.tool import Tool


async def write_plan(
    request: RunRequest,
    config: EngineConfig,
    owner: str | None = None,
    history: History = NO_HISTORY,
) -> PlanReport:
    """The first plan for a goal. No tool is called, and nothing is stored."""
    if request.goal is None or request.plan is not None or request.recipe is not None:
        raise RequestError("Planning takes a `goal`, and no `plan` or `recipe`.")
    request = admit(request, config, history)
    journal, strategy = Journal(Run.of(request, id="")), STRATEGIES[request.strategy]
    # No stage can follow, so the plan must be whole.
    limits = request.limits.model_copy(update={"max_rounds": 1})
    request = request.model_copy(update={"limits": limits}) if strategy.has_stages else request
    run = RunContext(
        await with_seen_shapes(config, owner, history), request, journal, owner, history
    )
    context = strategy.context(run)
    async with run.cancel_scope():
        await recall(context)
        plan = Plan(steps=await strategy.plan(RunState(), context))
    await journal.stored()
    return _report(plan, context.tools, history).model_copy(update={"usage": journal.run.usage})


def check_plan(
    request: RunRequest,
    config: EngineConfig,
    history: History = NO_HISTORY,
    *,
    add: Iterable[Any] = (),
    remove: Iterable[str] = (),
    optimise: bool = False,
) -> PlanReport:
    """Check the request's plan after these changes. Raises `PlanError` if one cannot be made."""
    if request.plan is None:
        raise RequestError("Give the plan to check in `plan`.")
    _, bounds = scoped(request, config, history)
    if "params" not in request.model_fields_set:
        bounds = replace(bounds, params=None)
    data: Any = request.plan
    removed, added = list(remove), list(add)
    if removed or added:
        data = editing.edited(parse_plan(data), removed, added)
    data = under_unused_ids(data, history)
    if issues := find_issues(data, bounds):
        return PlanReport(valid=False, issues=issues, plan=data if isinstance(data, Plan) else None)
    plan = parse_plan(data)
    return _report(
        editing.optimise(plan, bounds.tools) if optimise else plan, bounds.tools, history
    )


def _report(plan: Plan, tools: Mapping[str, Tool], history: History) -> PlanReport:
    size = complexity(plan, tools)
    earlier = [name for name, step in history.steps.items() if "untrusted" in step.sources]
    found = flows(plan.steps, tools, earlier)
    return PlanReport(valid=True, plan=plan, complexity=size, mermaid=mermaid(plan), flows=found)
