"""Runs in this process, behind the client's methods, so that commands work on either."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, nullcontext
from functools import cached_property
from typing import Any

from planfold.config.assembly import Assembly, assemble
from planfold.config.settings import Settings
from planfold.config.storage import open_store
from planfold.runs.schedules import Schedules
from planfold.runs.service import Runs
from planfold_graphs.admission import (
    parse_decision,
    parse_recipe_source,
    parse_request,
    parse_schedule_source,
    without_secrets_elsewhere,
)
from planfold_graphs.contract.events import Event, parse_event
from planfold_graphs.contract.reports import (
    AgentInfo,
    Memory,
    MemoryPage,
    ModelCall,
    PlanReport,
    RunPage,
    StrategyInfo,
    Thread,
    ThreadPage,
    ToolInfo,
)
from planfold_graphs.contract.request import DecisionKind, RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.contract.schedules import Schedule
from planfold_graphs.drafting import check_plan, write_plan
from planfold_graphs.errors import ConfigError
from planfold_graphs.plan.model import Plan, ToolStep, walk
from planfold_graphs.recipes.model import Recipe, RecipeSummary
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.memory import Memories
from planfold_graphs.strategies import STRATEGIES


class Local:
    """Whoever can open the database sees every owner's runs. Threads, recipes, schedules and
    memories are those of no owner."""

    def __init__(self, settings: Settings, *, with_tools: bool, with_models: bool) -> None:
        self._settings = settings
        self._assembly = (
            assemble(settings, with_models=with_models) if with_tools else Assembly(EngineConfig())
        )
        self.engine = self._assembly.engine

    @cached_property
    def service(self) -> Runs:
        return Runs(self.engine, open_store(self._settings))

    @cached_property
    def _memories(self) -> Memories:
        return Memories(self.service.store.items, None)

    async def start(self, goal: str | None = None, **request: Any) -> Run:
        async with self._asking(goal=goal, **request) as asked:
            self._assembly.load_models()
            return await self.service.submit(asked)

    @asynccontextmanager
    async def _asking(self, **fields: Any) -> AsyncIterator[RunRequest]:
        """Without `files`, it opens no database."""
        files = self.service.files.uploading(fields) if "files" in fields else nullcontext(fields)
        async with files as ready:
            yield parse_request(ready)

    async def artifact(self, run_id: str, name: str) -> bytes:
        return await self.service.files.artifact_bytes(run_id, name)

    async def take_up(self, run_id: str) -> None:
        """Make sure that this process can go on with a run, and do so if it was cut off."""
        run = await self.get(run_id)
        if run.has_ended:
            return
        steps = walk(run.plan.steps if run.plan else [])
        needed = {step.tool for step in steps if isinstance(step, ToolStep)}
        needed |= {asked.tool for asked in run.waiting_for if asked.tool}
        request = (await self.service.store.runs.load(run_id)).request
        tools = self.engine.with_files(request.files).tools_with(request.memory)
        if missing := sorted(needed - tools.keys()):
            fix = "Give the --tools, --files or --mcp that it started with."
            raise ConfigError(f"The run needs the tools {', '.join(missing)}. {fix}")
        engine = self.engine.for_request(request)
        if run.goal and not engine.models:
            raise ConfigError("The run needs a model. Give the --model that it started with.")
        self._assembly.load_models()
        await self.service.take_up(run_id)

    async def events(
        self, run_id: str, after: int = 0, *, while_waiting: bool
    ) -> AsyncGenerator[Event]:
        assert not while_waiting, "no other process would go on with the run"
        async with aclosing(self.service.until_settled(run_id, after)) as frames:
            async for frame in frames:
                yield parse_event(json.loads(frame.json))

    async def get(self, run_id: str) -> Run:
        await self.service.owner_of(run_id)
        return await self.service.get(run_id)

    async def runs(self, *, limit: int, **filters: Any) -> RunPage:
        return await self.service.page(None, limit=limit, of_everyone=True, **filters)

    async def resume(
        self, run_id: str, request_id: str, decision: DecisionKind, value: Any, *, wait: bool
    ) -> Run:
        said = {"request_id": request_id, "decision": decision, "value": value}
        await self.service.decide(run_id, parse_decision(said))
        return await (self.service.settled if wait else self.service.get)(run_id)

    async def cancel(self, run_id: str) -> Run:
        await self.service.owner_of(run_id)
        return await self.service.cancel(run_id)

    async def delete(self, run_id: str) -> None:
        await self.service.owner_of(run_id)
        await self.service.delete(run_id)

    async def model_calls(self, run_id: str) -> list[ModelCall]:
        await self.service.owner_of(run_id)
        return await self.service.model_calls(run_id)

    async def threads(self, *, limit: int, cursor: str | None = None) -> ThreadPage:
        return await self.service.threads.page(None, limit, cursor)

    async def thread(self, thread_id: str) -> Thread:
        return await self.service.threads.get(None, thread_id)

    async def delete_thread(self, thread_id: str) -> None:
        await self.service.threads.delete(None, thread_id)

    async def plan(self, goal: str, **request: Any) -> Plan:
        async with self._asking(goal=goal, **request) as asked:
            self._assembly.load_models()
            if asked.memory or asked.thread_id or asked.files:
                plan = (await self.service.plan(asked)).plan
            else:
                plan = (await write_plan(without_secrets_elsewhere(asked), self.engine)).plan
        assert plan is not None
        return plan

    async def edit(
        self,
        plan: Any,
        *,
        remove: Iterable[str] = (),
        add: Iterable[Any] = (),
        optimise: bool = False,
        **request: Any,
    ) -> PlanReport:
        changes: Any = {"add": add, "remove": remove, "optimise": optimise}
        async with self._asking(plan=plan, **request) as asked:
            if asked.thread_id or asked.files:
                return await self.service.edit(asked, None, **changes)
            return check_plan(asked, self.engine, **changes)

    async def recipes(self) -> list[RecipeSummary]:
        return (await self.service.recipes.list(None)).recipes

    async def recipe(self, name: str) -> Recipe:
        return await self.service.recipes.get(None, name)

    async def save_recipe(self, name: str, **fields: Any) -> Recipe:
        source = parse_recipe_source(fields)
        if source.run_id is not None:
            await self.service.owner_of(source.run_id)
        return await self.service.recipes.save(None, name, source)

    async def delete_recipe(self, name: str) -> None:
        await self.service.recipes.delete(None, name)

    async def schedules(self) -> list[Schedule]:
        return (await Schedules(self.service).all(None)).schedules

    async def schedule(self, name: str) -> Schedule:
        return await Schedules(self.service).get(None, name)

    async def save_schedule(self, name: str, **fields: Any) -> Schedule:
        return await Schedules(self.service).save(None, name, parse_schedule_source(fields))

    async def delete_schedule(self, name: str) -> None:
        await Schedules(self.service).delete(None, name)

    async def memories(self, *, limit: int, cursor: str | None = None) -> MemoryPage:
        return await self._memories.page(limit, cursor)

    async def memory(self, name: str) -> Memory:
        return await self._memories.get(name)

    async def set_block(self, memory: str, label: str, text: str) -> Memory:
        return await self._memories.set_block(memory, label, text)

    async def add_lesson(self, memory: str, text: str) -> Memory:
        return await self._memories.add_lesson(memory, text)

    async def delete_memory(self, name: str, *, block: str | None, lesson: str | None) -> None:
        await self._memories.delete(name, block, lesson)

    async def tools(self, *, with_files: bool = False) -> list[ToolInfo]:
        more = self.engine.tools_for_uploads if with_files else {}
        return [ToolInfo.of(tool) for tool in {**self.engine.tools, **more}.values()]

    async def strategies(self) -> list[StrategyInfo]:
        return [strategy.info() for strategy in STRATEGIES.values()]

    async def agents(self) -> list[AgentInfo]:
        return [agent.info(name) for name, agent in self._settings.agents.items()]

    async def close(self) -> None:
        if "service" in vars(self):
            await self.service.worker.drain(1)
            self.service.store.close()
        self._assembly.close()
