"""One stretch of work on a run: from its start or resumption until it ends, waits or is cut off."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from planfold_graphs.basics.values import digest
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import Issue
from planfold_graphs.plan.model import Plan
from planfold_graphs.plan.validation import PlanBounds
from planfold_graphs.runtime.budget import Budget
from planfold_graphs.runtime.config import EngineConfig, PlanCheck
from planfold_graphs.runtime.gateway import Gateway
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.people import People
from planfold_graphs.state import Halted, Stop
from planfold_graphs.strategy import Strategy
from planfold_graphs.tools.tool import ToolContext

if TYPE_CHECKING:
    from planfold_graphs.execution.early_start import EarlyCalls


class WorkerStopping(Exception):
    """The process is stopping. Another takes the run up from its journal."""


class RunContext:
    def __init__(
        self,
        engine: EngineConfig,
        request: RunRequest,
        strategy: Strategy,
        journal: Journal,
        owner: str | None = None,
    ) -> None:
        self.engine, self.request, self.strategy = engine, request, strategy
        self.journal, self.owner = journal, owner
        self.options: Any = strategy.options.model_validate(request.options)
        self.limits = request.limits
        self.bounds = bounds_for(engine, request, strategy)
        self.tools = self.bounds.tools
        self.budget = Budget(request.limits, journal, answers=request.goal is not None)
        self.gateway = Gateway(engine.models, self.budget, journal)
        self.people = People(journal)
        self.early: EarlyCalls | None = None
        self.is_draining = False
        self._stop: Stop | None = None
        self._timeout: asyncio.Timeout | None = None

    @property
    def model_bounds(self) -> PlanBounds:
        """The rules for a plan that a model writes."""
        kinds = [k for k in self.engine.step_kinds if k != "subtask" or self.limits.max_depth]
        kinds = [kind for kind in kinds if kind in self.strategy.step_kinds]
        return replace(self.bounds, kinds=kinds, max_steps=self.limits.max_plan_steps)

    def tool_context(self, step_id: str, call: str) -> ToolContext:
        return ToolContext(
            run_id=self.journal.run.id,
            step_id=step_id,
            owner=self.owner,
            metadata=self.request.metadata,
            idempotency_key=digest(self.journal.run.id, call),
        )

    def cancel(self) -> None:
        self._stop = self._stop or Stop.because("cancelled", "The run was cancelled.")
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    def drain(self) -> None:
        """Let the calls in flight finish, and start nothing more."""
        self.is_draining = True

    @asynccontextmanager
    async def cancel_scope(self) -> AsyncIterator[None]:
        """Cut the block short with `Halted` when the run is cancelled or its time is up."""
        if self._stop is None and self.budget.seconds_left > 0:
            try:
                async with asyncio.timeout(self.budget.seconds_left) as timeout:
                    self._timeout = timeout
                    yield
                    return
            except TimeoutError:
                if not timeout.expired():
                    raise
            finally:
                self._timeout = None
        self._stop = self._stop or Stop.of(self.budget.exceeded("max_seconds"))
        raise Halted(self._stop)


def bounds_for(engine: EngineConfig, request: RunRequest, strategy: Strategy) -> PlanBounds:
    """What a ready plan of this request may use."""
    offered = engine.tools_with(request.memory)
    tools = {
        name: tool
        for name, tool in offered.items()
        if (request.tools is None or name in request.tools)
        and (tool.effect == "read" or not strategy.read_only)
    }
    return PlanBounds(
        tools=tools,
        out_of_scope=offered.keys() - tools.keys(),
        params=request.params,
        max_steps=engine.ceilings.max_steps,
        subtask_levels=request.limits.max_depth,
        checks=[partial(_issues_of, check, request) for check in engine.checks],
    )


def _issues_of(check: PlanCheck, request: RunRequest, plan: Plan) -> Iterator[Issue]:
    name = getattr(check, "__name__", "check")
    try:
        given = check(plan, request) or ()
        for found in [given] if isinstance(given, str | Issue) else given:
            yield found if isinstance(found, Issue) else Issue(code=name, message=str(found))
    except Exception as error:  # a rule that cannot be checked is not met
        yield Issue(code=name, message=f"The check {name} failed: {error!r}")
