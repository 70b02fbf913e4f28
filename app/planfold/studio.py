"""The graph as LangGraph Studio runs it.

Studio can go back to any checkpoint, edit it and run on from there. So each node works on its own
copy of the journal, kept in the server's store, and the state names the copy that it belongs to.
"""

import os
import threading
from dataclasses import dataclass, field, replace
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
from planfold_graphs.admission import admit, check_decision, parse_decision, parse_request
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.contract import events
from planfold_graphs.contract.request import Decision, RunRequest
from planfold_graphs.contract.run import Run, StepResult
from planfold_graphs.errors import Error, PlanfoldError, RequestError
from planfold_graphs.graph import GraphNode, build_graph
from planfold_graphs.nodes.plan_changes import take_edited_plan
from planfold_graphs.nodes.planner import planner
from planfold_graphs.runner import begin, visit
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import CallMarks, Entry
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.state import RunState, Update

_JOURNALS = ("planfold", "journals")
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


@dataclass(kw_only=True)
class _Copy:
    """A run as far as one node has taken it. It is JSON, so that it outlasts a reload."""

    run_id: str
    request: dict[str, Any]
    entries: list[dict[str, Any]] = field(default_factory=list)
    # The state in which the node began, and the replies to `interrupt` that it has used.
    state: dict[str, Any] | None = None
    replies: int = 0


class _Visit:
    """One visit of a node. After an interrupt it is made again, and goes on from its copy."""

    def __init__(self, copy: _Copy, key: str, engine: EngineConfig, runtime: Runtime[Any]) -> None:
        self._copy, self._key, self._runtime = copy, key, runtime
        request = RunRequest.model_validate(copy.request)
        run = Run(id=copy.run_id, **request.model_dump(include={"goal", "strategy", "metadata"}))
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
                state = _with_edits_taken(RunState(**before), self._context)
            copy.state = state.model_dump(mode="json")
        # LangGraph hands out all of this visit's replies again, in order.
        for _ in range(copy.replies):
            interrupt(None)
        while True:
            if journal.run.status == "waiting":
                self._hear_a_person()
            try:
                update = await visit(node, RunState.model_validate(copy.state), self._context)
                break
            except WaitingForInput:
                journal.add(events.RunWaiting())
            finally:
                await journal.stored()
        old = to_jsonable_python(before)
        edited = {name: value for name, value in copy.state.items() if value != old[name]}
        return {**edited, **to_jsonable_python(update), "journal": await self._keep()}

    def _hear_a_person(self) -> None:
        context, run = self._context, self._journal.run
        asked = run.waiting_for[0]
        shown = asked.model_dump(mode="json")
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

    async def _sink(self, batch: list[Entry], _: Run) -> None:
        added: list[dict[str, Any]] = [
            {"event": e.event.model_dump(mode="json"), "key": e.key, "data": e.data} for e in batch
        ]
        self._copy.entries = self._copy.entries + to_jsonable_python(added)
        assert self._runtime.store is not None
        await self._runtime.store.aput(_JOURNALS, self._key, {**vars(self._copy)}, index=False)
        for entry in added:
            self._runtime.stream_writer(entry["event"])

    async def _keep(self) -> str:
        """Store the copy under a key of its own, which running this node again will not touch."""
        key, done = uuid4().hex, replace(self._copy, state=None, replies=0)
        assert self._runtime.store is not None
        await self._runtime.store.aput(_JOURNALS, key, vars(done), index=False)
        await self._runtime.store.adelete(_JOURNALS, self._key)
        return key


def _decision(reply: Any, asked: events.InputRequest) -> Decision:
    """A reply is a decision's object, the name of one or, to a question, the answer itself."""
    if not (isinstance(reply, dict) and "decision" in reply):
        is_answer = asked.kind == "question"
        reply = {"decision": "answer", "value": reply} if is_answer else {"decision": reply}
    return parse_decision({**reply, "request_id": asked.request_id})


def _with_edits_taken(state: RunState, context: RunContext) -> RunState:
    """Where the state differs from the journal a person has edited it, and the journal follows."""
    journal = context.journal
    for path, result in state.results.items():
        _take_result(path, result, journal)
    known = state.model_copy(update=journal.view())
    if state.plan == known.plan:
        return known
    asked = events.InputRequest(request_id="", kind="plan", question="", decisions=["edit"])
    edit = Decision(request_id="", decision="edit", value=state.plan)
    check_decision(edit, asked, journal.run, context.request, context.config)
    take_edited_plan(known, context, state.plan)
    return known.model_copy(update={**journal.checkpoint.as_update(), **journal.view()})


def _take_result(path: str, edited: StepResult, journal: Journal) -> None:
    if (known := journal.run.steps.get(path)) is None:
        raise RequestError(f"The run has no step {path}.{suggest(path, journal.run.steps)}")
    given = known.model_copy(update={n: getattr(edited, n) for n in edited.model_fields_set})
    if (given.status, given.output) == (known.status, known.output):
        return
    # With the mark of its call, the edit also stands for that call in a later plan.
    ending = journal.find(keys.step_end(path))
    marks = CallMarks.of(ending) if ending else CallMarks()
    mark = (marks if marks.effect == "write" else CallMarks(marks.call)).stored()
    if given.status == "failed" and known.status != "failed":
        error = given.error or Error(code="edited", message="A person marked it as failed.")
        journal.add(events.StepFailed(step_id=path, error=error), returned=False, **mark)
    elif given.status in ("completed", known.status):
        event = events.StepCompleted(step_id=path, output=given.output)
        journal.add(event, None, returned=True, **mark)
    else:
        raise RequestError(
            f"{path} can be given an `output`, or the status `completed` or `failed`. "
            "To run it again, run the executor again."
        )


async def _visit(given: StudioState, runtime: Runtime[Any], *, is_first: bool) -> _Visit:
    assert runtime.store is not None and runtime.execution_info is not None
    engine, key = await in_thread(_engine), runtime.execution_info.task_id
    found = await runtime.store.aget(_JOURNALS, key)
    if found is None and is_first:
        asked = parse_request({"goal": given.goal or None, **(given.request or {})})
        if asked.recipe or asked.memory:
            raise RequestError("Recipes and memories are in a database that Studio does not open.")
        request = await in_thread(lambda: admit(asked, engine))
        copy = _Copy(run_id=f"run_{uuid4().hex[:24]}", request=request.model_dump(mode="json"))
    elif found := found or await runtime.store.aget(_JOURNALS, given.journal):
        copy = _Copy(**found.value)
    else:
        raise RequestError("The server's store has lost this run's journal. Submit the goal again.")
    return _Visit(copy, key, engine, runtime)


def _bind(node: GraphNode) -> Any:
    async def run(state: StudioState, runtime: Runtime[Any]) -> Update:
        try:
            return await (await _visit(state, runtime, is_first=node is planner)).run(node, state)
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
    # Nothing may run ahead of a breakpoint before the executor.
    return replace(assembly.engine, early_start=False)


graph = build_graph(_bind, StudioState, input_schema=StudioInput).compile(name="planfold")
