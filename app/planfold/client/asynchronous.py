"""The client, with a method for each route."""

import os
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from planfold.client.connection import Connection, route
from planfold.formats.recipe_files import recipe_as_yaml, recipe_in_yaml
from planfold.text import opened_to_upload
from planfold_graphs.basics.values import several
from planfold_graphs.contract.events import Event
from planfold_graphs.contract.reports import (
    AgentInfo,
    Memory,
    MemoryPage,
    ModelCall,
    PlanReport,
    RunPage,
    ServiceInfo,
    StrategyInfo,
    Thread,
    ThreadPage,
    ToolInfo,
    Upload,
    UploadPage,
)
from planfold_graphs.contract.request import DecisionKind
from planfold_graphs.contract.run import Run
from planfold_graphs.contract.schedules import Schedule, ScheduleList
from planfold_graphs.errors import RequestError, TooLargeError
from planfold_graphs.plan.model import Plan
from planfold_graphs.recipes.model import Recipe, RecipeList, RecipeSummary

DEFAULT_URL = "http://127.0.0.1:8000"


class AsyncClient:
    """A planfold service, from async code.

    The keywords of `start`, `run`, `stream` and `plan` are the fields of a request. Through an
    outage of up to `retry_seconds`, calls are repeated and streams go on where they were: no run
    is started twice, and no event is lost or doubled. Errors are `PlanfoldError`, with a `code`.
    """

    def __init__(
        self, url: str = DEFAULT_URL, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._connection = Connection(url, api_key, retry_seconds)
        self._call = self._connection.call

    async def start(
        self, /, goal: str | None = None, *, idempotency_key: str | None = None, **request: Any
    ) -> Run:
        """Start a run, and do not wait for it."""
        headers = {"Idempotency-Key": (idempotency_key or uuid4().hex).encode()}
        # In JSON a SecretStr is a row of stars, which the tool would then be given.
        secrets = request.get("secrets")
        if isinstance(secrets, dict) and not all(isinstance(v, str) for v in secrets.values()):
            raise RequestError("`secrets`: each value must be a plain string.")
        body = {"goal": goal, **await self._uploaded(request)}
        return Run.model_validate(await self._call("POST", route("runs"), body, headers=headers))

    async def run(self, /, goal: str | None = None, **request: Any) -> Run:
        """Start a run, and give it once it has ended or is `waiting` for a person."""
        return await self.wait((await self.start(goal, **request)).id)

    async def stream(self, /, goal: str | None = None, **request: Any) -> AsyncGenerator[Event]:
        """Start a run, and give its events until it has ended or is left `waiting`."""
        run = await self.start(goal, **request)
        async with aclosing(self.events(run.id, while_waiting=False)) as events:
            async for event in events:
                yield event

    async def events(
        self, run_id: str, after: int = 0, *, while_waiting: bool = True
    ) -> AsyncGenerator[Event]:
        """A run's events after the `seq` given, until it ends or, if you choose, until it waits."""
        if not while_waiting and after and await self._waits_at(run_id, after):
            return
        async with aclosing(self._connection.events(run_id, after)) as events:
            async for event in events:
                yield event
                may_stop = event.type == "run.waiting" and not while_waiting
                if may_stop and await self._waits_at(run_id, event.seq):
                    return

    async def wait(self, run_id: str) -> Run:
        """The run, once it has ended or is `waiting` for a person."""
        run = await self.get(run_id)
        if run.has_ended or run.status == "waiting":
            return run
        async for _ in self.events(run_id, run.last_seq, while_waiting=False):
            pass
        return await self.get(run_id)

    async def get(self, run_id: str) -> Run:
        return Run.model_validate(await self._call("GET", route("runs", run_id)))

    async def runs(
        self,
        *,
        limit: int = 50,
        cursor: str | None = None,
        status: str | None = None,
        strategy: str | None = None,
        search: str | None = None,
    ) -> RunPage:
        """A page of your runs, newest first. Its `next` is the `cursor` of the one after."""
        filters = {"cursor": cursor, "status": status, "strategy": strategy, "search": search}
        return RunPage.model_validate(await self._page("runs", limit, **filters))

    async def resume(
        self,
        run_id: str,
        request_id: str,
        decision: DecisionKind,
        value: Any = None,
        *,
        wait: bool = True,
    ) -> Run:
        """Decide one of a run's `waiting_for`. Inside a stream, pass `wait=False`."""
        body = {"request_id": request_id, "decision": decision, "value": value}
        run = await self._call("POST", route("runs", run_id, "resume"), body, repeatable=False)
        return await self.wait(run_id) if wait else Run.model_validate(run)

    async def cancel(self, run_id: str) -> Run:
        return Run.model_validate(await self._call("POST", route("runs", run_id, "cancel")))

    async def delete(self, run_id: str) -> None:
        await self._call("DELETE", route("runs", run_id), repeatable=False)

    async def model_calls(self, run_id: str) -> list[ModelCall]:
        """What each model call of a run was sent, and what came back."""
        calls = await self._call("GET", route("runs", run_id, "model-calls"))
        return [*map(ModelCall.model_validate, calls)]

    async def upload(self, path: str | Path, *, transient: bool = False) -> Upload:
        """Store a file, for `files`. A `transient` one is deleted with the last run that has it."""
        with opened_to_upload(path := Path(path)) as content:
            most = (await self.info()).max_upload_bytes
            if most and os.fstat(content.fileno()).st_size > most:
                raise TooLargeError.of_upload(path.name, most)
            form: Any = {
                "files": {"file": (path.name, content)},
                "params": {"transient": transient},
            }
            made = await self._call("POST", route("files"), repeatable=transient, **form)
        return Upload.model_validate(made)

    async def files(self, *, limit: int = 100, cursor: str | None = None) -> UploadPage:
        """A page of your uploads, newest first. Its `next` is the `cursor` of the one after."""
        return UploadPage.model_validate(await self._page("files", limit, cursor=cursor))

    async def file(self, file_id: str) -> bytes:
        return (await self._connection.send("GET", route("files", file_id))).content

    async def delete_file(self, file_id: str) -> None:
        await self._call("DELETE", route("files", file_id), repeatable=False)

    async def artifact(self, run_id: str, name: str) -> bytes:
        """The content of one of a run's `artifacts`."""
        path = route("runs", run_id, "artifacts", name)
        return (await self._connection.send("GET", path)).content

    async def threads(self, *, limit: int = 50, cursor: str | None = None) -> ThreadPage:
        """A page of threads, the last used first. Its `next` is the `cursor` of the one after."""
        return ThreadPage.model_validate(await self._page("threads", limit, cursor=cursor))

    async def thread(self, thread_id: str) -> Thread:
        return Thread.model_validate(await self._call("GET", route("threads", thread_id)))

    async def delete_thread(self, thread_id: str) -> None:
        """Cancel its open run, if it has one, and delete all its runs."""
        await self._call("DELETE", route("threads", thread_id), repeatable=False)

    async def plan(self, /, goal: str, **request: Any) -> Plan:
        """Plan without executing. `run(goal, plan=...)` then runs it."""
        body = {"goal": goal, **await self._uploaded(request)}
        report = await self._call("POST", route("plans"), body, repeatable=False, timeout=None)
        return Plan.model_validate(report["plan"])

    async def validate(self, /, plan: Any = None, **request: Any) -> PlanReport:
        """Every issue of a plan or `recipe` or, if it has none, its complexity and its chart."""
        body = {"plan": plan, **await self._uploaded(request)}
        return PlanReport.model_validate(await self._call("POST", route("plans", "validate"), body))

    async def edit(
        self,
        /,
        plan: Any,
        *,
        remove: Iterable[str] = (),
        add: Iterable[Any] = (),
        optimise: bool = False,
        **request: Any,
    ) -> PlanReport:
        """Remove steps by id, add steps, merge identical read-only ones, and check the result."""
        changes = {"remove": several(remove), "add": several(add), "optimise": optimise}
        body = {"plan": plan, **changes, **await self._uploaded(request)}
        return PlanReport.model_validate(await self._call("POST", route("plans", "edit"), body))

    async def recipes(self) -> list[RecipeSummary]:
        return RecipeList.model_validate(await self._call("GET", route("recipes"))).recipes

    async def recipe(self, name: str) -> Recipe:
        return Recipe.model_validate(await self._call("GET", route("recipes", name)))

    async def save_recipe(self, name: str, /, **source: Any) -> Recipe:
        """Save a `run_id` or a `plan`, with `params`, `at` and `description`, under a name."""
        return Recipe.model_validate(await self._call("PUT", route("recipes", name), source))

    async def export_recipe(self, name: str) -> str:
        """The recipe as YAML."""
        return recipe_as_yaml(await self.recipe(name))

    async def import_recipe(self, name: str, yaml: str) -> Recipe:
        return await self.save_recipe(name, **recipe_in_yaml(yaml))

    async def delete_recipe(self, name: str) -> None:
        await self._call("DELETE", route("recipes", name), repeatable=False)

    async def schedules(self) -> list[Schedule]:
        return ScheduleList.model_validate(await self._call("GET", route("schedules"))).schedules

    async def schedule(self, name: str) -> Schedule:
        return Schedule.model_validate(await self._call("GET", route("schedules", name)))

    async def save_schedule(
        self, name: str, /, cron: str, request: dict[str, Any], timezone: str = "UTC"
    ) -> Schedule:
        """Have the service run `request` at each time that `cron` names."""
        body = {"cron": cron, "timezone": timezone, "request": request}
        return Schedule.model_validate(await self._call("PUT", route("schedules", name), body))

    async def delete_schedule(self, name: str) -> None:
        await self._call("DELETE", route("schedules", name), repeatable=False)

    async def memories(self, *, limit: int = 100, cursor: str | None = None) -> MemoryPage:
        """A page of your memories' names. Its `next` is the `cursor` of the one after."""
        return MemoryPage.model_validate(await self._page("memories", limit, cursor=cursor))

    async def memory(self, name: str) -> Memory:
        return Memory.model_validate(await self._call("GET", route("memories", name)))

    async def set_block(self, memory: str, label: str, text: str) -> Memory:
        path = route("memories", memory, "blocks", label)
        return Memory.model_validate(await self._call("PUT", path, {"text": text}))

    async def add_lesson(self, memory: str, text: str) -> Memory:
        path = route("memories", memory, "lessons")
        return Memory.model_validate(await self._call("POST", path, {"text": text}))

    async def delete_memory(
        self, name: str, *, block: str | None = None, lesson: str | None = None
    ) -> None:
        """The whole memory, or one block by its label, or one lesson by its id."""
        if block is not None and lesson is not None:
            raise RequestError("Give a block or a lesson, not both.")
        part = [] if block is None else ["blocks", block]
        part += [] if lesson is None else ["lessons", lesson]
        await self._call("DELETE", route("memories", name, *part), repeatable=False)

    async def tools(self, *, with_files: bool = False) -> list[ToolInfo]:
        found = await self._call("GET", route("tools"), params={"with_files": with_files})
        return [*map(ToolInfo.model_validate, found)]

    async def strategies(self) -> list[StrategyInfo]:
        return [*map(StrategyInfo.model_validate, await self._call("GET", route("strategies")))]

    async def agents(self) -> list[AgentInfo]:
        return [*map(AgentInfo.model_validate, await self._call("GET", route("agents")))]

    async def info(self) -> ServiceInfo:
        return ServiceInfo.model_validate(await self._call("GET", route("info")))

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _uploaded(self, request: dict[str, Any]) -> dict[str, Any]:
        """Text in `files` is an id, and never a path: it may come from a program's own users."""
        given = request.get("files")
        given = [given] if isinstance(given, os.PathLike) else given
        if not isinstance(given, list | tuple):
            return request
        paths = dict.fromkeys(one for one in given if isinstance(one, os.PathLike))
        ids = {path: (await self.upload(Path(path), transient=True)).id for path in paths}
        return {
            **request,
            "files": [ids[one] if isinstance(one, os.PathLike) else one for one in given],
        }

    async def _page(self, name: str, limit: int, **filters: str | None) -> Any:
        query = {"limit": limit, **{key: value for key, value in filters.items() if value}}
        return await self._call("GET", route(name), params=query)

    async def _waits_at(self, run_id: str, seq: int) -> bool:
        run = await self.get(run_id)
        return run.status == "waiting" and run.last_seq <= seq
