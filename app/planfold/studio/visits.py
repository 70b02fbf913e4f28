"""The five nodes under Studio: each visit opens a journal, and asks people by `interrupt`."""

import os
import threading
from dataclasses import replace
from functools import cache
from typing import Annotated, Any
from uuid import uuid4

from langgraph.channels import EphemeralValue
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from planfold.config.assembly import assemble
from planfold.config.settings import environment, load_settings
from planfold.studio.copies import Copies, Copy
from planfold.studio.edits import with_edits_taken
from planfold_graphs.admission import admit, check_decision, parse_decision, parse_request
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.values import digest
from planfold_graphs.contract import events
from planfold_graphs.contract.request import Decision, RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import PlanfoldError, RequestError
from planfold_graphs.graph import GraphNode, build_graph
from planfold_graphs.nodes.planner import planner
from planfold_graphs.runner import begin, visit
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.state import RunState, Update

_assembling = threading.Lock()


class StudioInput(BaseModel):
    """Both fields last for one node, so that nothing of them reaches the thread's next goal."""

    goal: Annotated[str | None, EphemeralValue] = Field(None, description="What to achieve.")
    request: Annotated[dict[str, Any] | None, EphemeralValue] = Field(
        None, description='Other fields of a request, such as {"approve": "plan"}.'
    )


class StudioState(RunState, StudioInput):
    # The key, in the store, of the journal as the last node left it.
    journal: str = ""


class _Visit:
    """One visit of a node. After an interrupt it is made again, and goes on from its copy."""

    def __init__(
        self, copy: Copy, copies: Copies, engine: EngineConfig, runtime: Runtime[Any]
    ) -> None:
        self._copy, self._copies, self._runtime = copy, copies, runtime
        request = RunRequest.model_validate(copy.request)
        run = Run.of(request, id=copy.run_id)
        entries = (Entry(events.parse_event(e["event"]), e["key"], e["data"]) for e in copy.entries)
        self._journal = Journal(run, self._sink, entries)
        # Time at a breakpoint is not the run's, so each node has all of `max_seconds`.
        self._journal.active_seconds = 0
        self._context = RunContext(engine, request, self._journal)

    async def run(self, node: GraphNode, given: StudioState) -> Update:
        journal, copy = self._journal, self._copy
        before = {name: getattr(given, name) for name in RunState.model_fields}
        if copy.state is None:
            if node is planner:
                state = RunState()
                begin(self._context)
            else:
                state = with_edits_taken(RunState(**before), self._context)
            copy.state = state.model_dump(mode="json")
        # LangGraph hands out all of this visit's replies again, in order.
        for _ in range(copy.replies):
            interrupt(None)
        while True:
            if journal.run.status == "waiting":
                await self._hear_a_person()
            try:
                update = await visit(node, RunState.model_validate(copy.state), self._context)
                break
            except WaitingForInput:
                journal.add(events.RunWaiting())
            finally:
                await journal.stored()
        old = to_jsonable_python(before)
        edited = {name: value for name, value in copy.state.items() if value != old[name]}
        return {**edited, **to_jsonable_python(update), "journal": await self._copies.close(copy)}

    async def _hear_a_person(self) -> None:
        context, run = self._context, self._journal.run
        asked = run.waiting_for[0]
        shown = asked.model_dump(mode="json")
        if self._copy.is_inherited:
            await self._show_afresh(shown)
        while True:
            reply = interrupt(shown)
            self._copy.replies += 1
            try:
                decision = _decision(reply, asked)
                check_decision(decision, asked, run, context.request, context.config)
                break
            except RequestError as error:
                shown = {**shown, "error": str(error)}
        begin(context)
        context.people.receive(decision, None)

    async def _show_afresh(self, shown: dict[str, Any]) -> None:
        """Interrupt. The replies that LangGraph holds already were meant for other requests."""
        try:
            while True:
                interrupt(shown)
                self._copy.replies += 1
        finally:
            self._copy.is_inherited = False
            await self._copies.save(self._copy)

    async def _sink(self, batch: list[Entry], _: Run) -> None:
        await self._copies.add(self._copy, batch)
        for entry in batch:
            self._runtime.stream_writer(entry.event.model_dump(mode="json"))


def _decision(reply: Any, asked: events.InputRequest) -> Decision:
    """A reply is a decision's object, the name of one or, to a question, the answer itself."""
    if not (isinstance(reply, dict) and "decision" in reply):
        is_answer = asked.kind == "question"
        reply = {"decision": "answer", "value": reply} if is_answer else {"decision": reply}
    return parse_decision({**reply, "request_id": asked.request_id})


async def _visit(node: GraphNode, given: StudioState, runtime: Runtime[Any]) -> _Visit:
    engine = await in_thread(_engine)
    copies = Copies(runtime, digest(node.__name__, given.model_dump(mode="json")))
    if (copy := await copies.open(None if node is planner else given.journal)) is None:
        asked = parse_request({"goal": given.goal or None, **(given.request or {})})
        if asked.recipe or asked.memory or asked.thread_id or asked.secrets:
            what = "Recipes, memories, threads and secrets"
            raise RequestError(f"{what} are in a database that Studio does not open.")
        request = await in_thread(lambda: admit(asked, engine))
        copy = Copy(run_id=f"run_{uuid4().hex[:24]}", request=request.model_dump(mode="json"))
    return _Visit(copy, copies, engine, runtime)


def _bind(node: GraphNode) -> Any:
    async def run(state: StudioState, runtime: Runtime[Any]) -> Update:
        try:
            return await (await _visit(node, state, runtime)).run(node, state)
        except PlanfoldError as error:
            # The server hides the message of any error but Python's own.
            raise ValueError(str(error)) from None

    return run


def _engine() -> EngineConfig:
    with _assembling:
        return _assembled()


@cache
def _assembled() -> EngineConfig:
    # Users' tools read their own variables from `.env` too.
    os.environ.update(environment())
    assembly = assemble(load_settings())
    assembly.load_models()
    # Studio has no store for the files that a run would make.
    tools = {name: tool for name, tool in assembly.engine.tools.items() if not tool.makes_artifact}
    # Nothing may run ahead of a breakpoint before the executor.
    return replace(assembly.engine, tools=tools, early_start=False)


graph = build_graph(_bind, StudioState, input_schema=StudioInput).compile(name="planfold")
