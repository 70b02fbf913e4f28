"""planfold inside your own program."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Self

from planfold.blocking import iterate, wait_for
from planfold.config.assembly import ROLES, assemble
from planfold.config.importing import tools_in
from planfold.config.settings import load_settings
from planfold.config.storage import open_store
from planfold.embedding.graph import Checkpointer, MessagesGraph, messages_graph
from planfold.embedding.host import Host, outside_callers_graph
from planfold.formats.plan_files import read_plan
from planfold.store import Store
from planfold.store.connecting import IN_MEMORY
from planfold.text import read_text
from planfold_graphs.admission import parse_decision, parse_request
from planfold_graphs.basics.values import several
from planfold_graphs.contract.events import Event, parse_event
from planfold_graphs.contract.reports import (
    AgentInfo,
    ModelCall,
    PlanReport,
    Thread,
    ThreadPage,
    Upload,
)
from planfold_graphs.contract.request import DecisionKind, RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.drafting import check_plan
from planfold_graphs.errors import ConfigError
from planfold_graphs.plan.model import Plan
from planfold_graphs.runtime.config import PlanCheck

_MODEL_SETTINGS = ("model", *(f"{role}_model" for role in ROLES))
# Easily taken for the model's. The first two are settings of the command line, and would be unused.
_NOT_ITS_OWN = ("api_key", "url", "base_url")


class Agent:
    """Plans and executes goals in this process.

    `model` is a name or a LangChain chat model. `tools` is a list of tools, or a mapping of names
    to callables. Any setting is a keyword, such as `files`, `mcp` or `judge_model`; those left out
    come from the environment and `planfold.toml`. Without `db`, runs are kept in memory, and only
    until they have ended or, in a thread, until that is deleted.

    The keywords of `run`, `stream` and `plan` are the fields of a request, such as `plan`,
    `thread_id`, `approve` and `limits`. A `plan` may also be the path of a plan file, and `files`
    holds ids of uploads or `Path` objects.
    """

    def __init__(
        self,
        model: Any = None,
        tools: Any = None,
        *,
        checks: Iterable[PlanCheck] = (),
        **settings: Any,
    ) -> None:
        if misplaced := [name for name in _NOT_ITS_OWN if settings.get(name)]:
            raise ConfigError(
                f"An Agent takes no `{misplaced[0]}`. For a model's server, set OPENAI_API_KEY and "
                "OPENAI_BASE_URL, or give a LangChain chat model. For a service, use Client."
            )
        given = {"model": model, **settings}
        models = {name: m for name in _MODEL_SETTINGS if (m := given.pop(name, None)) is not None}
        loaded = load_settings(**given, tools=None if tools is None else [])
        own = tools_in(tools or ())
        self._assembly = assemble(loaded, models=models, tools=own, checks=checks)
        self._engine = self._assembly.engine
        self._store = open_store(loaded) if loaded.db else Store(IN_MEMORY, loaded.lease_seconds)
        self._host = Host(self._engine, self._store)
        self._assembly.load_models()

    def run(self, goal: str | None = None, **request: Any) -> Run:
        """The run, once it has ended or is `waiting` for a person."""
        return wait_for(self.arun(goal, **request))

    async def arun(self, goal: str | None = None, **request: Any) -> Run:
        runs, run = self._host.here(), await self._submit(goal, request)
        async with self._host.minding(run.id):
            return await runs.settled(run.id)

    def stream(self, goal: str | None = None, **request: Any) -> Iterator[Event]:
        """The run's events, until it has ended or is left `waiting`. Leaving early cancels it."""
        return iterate(self.astream(goal, **request))

    async def astream(self, goal: str | None = None, **request: Any) -> AsyncGenerator[Event]:
        runs, run = self._host.here(), await self._submit(goal, request)
        async with self._host.minding(run.id), aclosing(runs.until_settled(run.id)) as frames:
            async for frame in frames:
                yield parse_event(json.loads(frame.json))

    def resume(
        self,
        run_id: str,
        request_id: str | None = None,
        decision: DecisionKind | None = None,
        value: Any = None,
        *,
        wait: bool = True,
    ) -> Run:
        """Decide one of a run's `waiting_for` or, given no request, take up a run that was cut off.

        Gives the run once it has ended or waits again. Inside a stream, pass `wait=False`.
        """
        return wait_for(self.aresume(run_id, request_id, decision, value, wait=wait))

    async def aresume(
        self,
        run_id: str,
        request_id: str | None = None,
        decision: DecisionKind | None = None,
        value: Any = None,
        *,
        wait: bool = True,
    ) -> Run:
        runs = await self._host.having(run_id)
        with outside_callers_graph():
            if request_id is None and decision is None:
                await runs.take_up(run_id)
            else:
                said = {"request_id": request_id, "decision": decision, "value": value}
                await runs.decide(run_id, parse_decision(said))
        if not wait:
            return await runs.get(run_id)
        async with self._host.minding(run_id):
            return await runs.settled(run_id)

    def cancel(self, run_id: str) -> Run:
        return wait_for(self.acancel(run_id))

    async def acancel(self, run_id: str) -> Run:
        return await (await self._host.having(run_id)).cancel(run_id)

    def plan(self, goal: str, **request: Any) -> Plan:
        """Plan without executing. `run(goal, plan=...)` then runs it."""
        return wait_for(self.aplan(goal, **request))

    async def aplan(self, goal: str, **request: Any) -> Plan:
        async with self._asking(goal, request) as asked:
            plan = (await self._host.here().plan(asked)).plan
        assert plan is not None
        return plan

    def validate(self, plan: Any, **request: Any) -> PlanReport:
        """Every issue of a plan or, if it has none, its complexity and its Mermaid chart."""
        return self.edit(plan, **request)

    def edit(
        self,
        plan: Any,
        *,
        remove: Iterable[str] = (),
        add: Iterable[Any] = (),
        optimise: bool = False,
        **request: Any,
    ) -> PlanReport:
        """Remove steps by id, add steps, merge identical read-only ones, and check the result."""
        changes: Any = {"add": several(add), "remove": several(remove), "optimise": optimise}
        goal, fields = request.pop("goal", None), {**request, "plan": plan}

        async def with_the_store() -> PlanReport:
            async with self._asking(goal, fields) as asked:
                return await self._host.here().edit(asked, None, **changes)

        if fields.get("thread_id") or fields.get("files"):
            return wait_for(with_the_store())
        with outside_callers_graph():
            return check_plan(self._request(goal, fields), self._engine, **changes)

    def upload(self, path: str | Path) -> Upload:
        """Store a file, whose `id` any number of runs can have in their `files`."""
        return wait_for(self.aupload(path))

    async def aupload(self, path: str | Path) -> Upload:
        return await self._host.here().files.add_path(Path(path))

    def delete_file(self, file_id: str) -> None:
        wait_for(self.adelete_file(file_id))

    async def adelete_file(self, file_id: str) -> None:
        await self._host.here().files.delete(None, file_id)

    def artifact(self, run_id: str, name: str) -> bytes:
        """The content of one of a run's `artifacts`."""
        return wait_for(self.aartifact(run_id, name))

    async def aartifact(self, run_id: str, name: str) -> bytes:
        return await (await self._host.having(run_id)).files.artifact_bytes(run_id, name)

    def threads(self, *, limit: int = 50, cursor: str | None = None) -> ThreadPage:
        """A page of threads, the last used first. Its `next` is the `cursor` of the one after."""
        return wait_for(self.athreads(limit=limit, cursor=cursor))

    async def athreads(self, *, limit: int = 50, cursor: str | None = None) -> ThreadPage:
        return await self._host.here().threads.page(None, limit, cursor)

    def thread(self, thread_id: str) -> Thread:
        return wait_for(self.athread(thread_id))

    async def athread(self, thread_id: str) -> Thread:
        return await self._host.here().threads.get(None, thread_id)

    def delete_thread(self, thread_id: str) -> None:
        """Cancel its open run, if it has one, and delete all its runs."""
        wait_for(self.adelete_thread(thread_id))

    async def adelete_thread(self, thread_id: str) -> None:
        await self._host.here().threads.delete(None, thread_id)

    def model_calls(self, run_id: str) -> list[ModelCall]:
        """What each model call of a run was sent, and what came back."""
        return wait_for(self.amodel_calls(run_id))

    async def amodel_calls(self, run_id: str) -> list[ModelCall]:
        return await (await self._host.having(run_id)).model_calls(run_id)

    def agents(self) -> list[AgentInfo]:
        return [agent.info(name) for name, agent in self._engine.agents.items()]

    def as_graph(self, checkpointer: Checkpointer | None = None, **request: Any) -> MessagesGraph:
        """A LangGraph graph on `{"messages": [...]}`, whose runs have these request fields.

        A request for a person is an interrupt, which `Command(resume={"decision", "value"})`
        answers. That takes a `checkpointer`, unless this is a node of a graph that has one.
        """
        return messages_graph(self._host, self._with_plan_read(request), checkpointer)

    def close(self) -> None:
        """Close the database and the connections to MCP servers."""
        self._assembly.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _submit(self, goal: str | None, fields: dict[str, Any]) -> Run:
        async with self._asking(goal, fields) as asked:
            return await self._host.here().submit(asked)

    @asynccontextmanager
    async def _asking(self, goal: str | None, fields: dict[str, Any]) -> AsyncIterator[RunRequest]:
        async with self._host.here().files.uploading(fields) as ready:
            with outside_callers_graph():
                yield self._request(goal, ready)

    def _request(self, goal: str | None, fields: dict[str, Any]) -> RunRequest:
        return parse_request({"goal": goal, **self._with_plan_read(fields)})

    def _with_plan_read(self, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(path := fields.get("plan"), str | Path):
            return {**fields, "plan": read_plan(read_text(Path(path)), self._engine.tools)}
        return fields
