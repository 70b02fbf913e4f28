"""A LangGraph graph that answers messages with runs, and puts their requests as interrupts.

LangGraph may run either node again. `start` then finds its run by an idempotency key, and `ask`
decides only the request that its state holds, which is the one that was shown.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import interrupt

from planfold.embedding.host import Host, outside_callers_graph
from planfold.embedding.messages import reply_from, request_from, said_in
from planfold.embedding.task import Task, as_node
from planfold_graphs.admission import parse_decision, parse_request
from planfold_graphs.basics.values import digest
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConflictError, RequestError

MessagesGraph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]
Checkpointer: TypeAlias = BaseCheckpointSaver[Any]

# A config may come from a client, who must not choose the tools or what is approved.
_PER_CALL = ("context", "metadata", "secrets")
_STEP = "langgraph_checkpoint"


class _State(MessagesState):
    asked: dict[str, Any] | None


def messages_graph(
    host: Host, request: Mapping[str, Any], checkpointer: Checkpointer | None
) -> MessagesGraph:
    if misplaced := sorted(request.keys() & {"goal", "thread_id"}):
        message = "The goal is the user's last message, and the thread is the config's."
        raise RequestError(f"A graph takes no `{misplaced[0]}`. {message}")
    nodes = _Nodes(host, {"cite": False, **request})
    graph = StateGraph(_State, input_schema=MessagesState, output_schema=MessagesState)
    graph.add_edge(START, "start")
    for work in (nodes.start, nodes.ask):
        graph.add_node(work.__name__, as_node(work), input_schema=_State)
        graph.add_conditional_edges(work.__name__, _next, ["ask", END])
    return graph.compile(checkpointer, name="planfold")


def _next(state: _State) -> str:
    return "ask" if state["asked"] else END


class _Nodes:
    def __init__(self, host: Host, request: Mapping[str, Any]) -> None:
        self._host, self._request = host, request
        asked = parse_request({**request, "goal": "Any goal"})
        engine = host.engine.for_request(asked)
        models = {role: model.name for role, model in engine.models.items()}
        # One node may put the same words to several graphs.
        self._identity = asked.model_dump_json(), sorted(engine.tools), models, engine.instructions

    async def start(self, state: _State, task: Task) -> dict[str, Any]:
        runs = self._host.here()
        said = [(message.type, said_in(message)) for message in state["messages"]]
        key = digest(task.thread_id, task.identity, said, self._identity)
        with outside_callers_graph():
            run_id = await runs.store.runs.started_with(None, digest(key))
            return await self._update(run_id or (await self._submit(state, task, key)).id, state)

    async def ask(self, state: _State, task: Task) -> dict[str, Any]:
        asked = state["asked"]
        assert asked is not None
        said = interrupt(asked)
        said = said if isinstance(said, Mapping) else {"decision": said}
        runs = await self._host.having(asked["run_id"])
        with outside_callers_graph():
            try:
                decision = parse_decision({"request_id": asked["request_id"], **said})
                if decision.request_id != asked["request_id"]:
                    raise RequestError("`request_id` names another request than this one.")
                with suppress(ConflictError):  # by an earlier try of this node, or by someone else
                    await runs.decide(asked["run_id"], decision)
            except RequestError as error:
                # If it were raised, LangGraph would give this node the same value for ever.
                return {"asked": {**asked, "error": str(error)}}
            return await self._update(asked["run_id"], state)

    async def _submit(self, state: _State, task: Task, key: str) -> Run:
        runs, given = self._host.here(), self._given(task)

        async def submit(thread_id: str | None, earlier: list[str]) -> Run:
            fields = request_from(state["messages"], given, set(earlier))
            return await runs.submit(parse_request({**fields, "thread_id": thread_id}), None, key)

        if task.thread_id is None:
            return await submit(None, [])
        earlier = await runs.store.turns.run_ids(None, task.thread_id)
        if earlier:
            await self._end_if_abandoned(await runs.get(earlier[-1]), task)
        try:
            return await submit(task.thread_id, earlier)
        except ConflictError:
            busy = await runs.get((await runs.store.turns.run_ids(None, task.thread_id))[-1])
            if busy.metadata.get(_STEP) != task.step:
                raise
        # A parallel branch has the thread.
        return await submit(None, [])

    def _given(self, task: Task) -> dict[str, Any]:
        per_call = task.values.get("planfold") or {}
        if not isinstance(per_call, Mapping) or per_call.keys() - set(_PER_CALL):
            names = ", ".join(_PER_CALL)
            raise RequestError(f"The config's `planfold` is a dict that may have only {names}.")
        given = {**per_call, **self._request}
        for name in ("metadata", "secrets"):
            given[name] = {**(per_call.get(name) or {}), **(self._request.get(name) or {})}
        given["metadata"][_STEP] = task.step
        return given

    async def _end_if_abandoned(self, run: Run, task: Task) -> None:
        """New input in the place of a `resume` drops LangGraph's interrupt, and so our request."""
        is_left = not run.has_ended and run.metadata.get(_STEP, task.step) != task.step
        if is_left and not (await self._settled(run.id)).has_ended:
            await self._host.here().cancel(run.id)

    async def _settled(self, run_id: str) -> Run:
        runs = self._host.here()
        async with self._host.minding(run_id, may_return=True):
            await runs.take_up(run_id)
            return await runs.settled(run_id)

    async def _update(self, run_id: str, state: _State) -> dict[str, Any]:
        run = await self._settled(run_id)
        if run.has_ended:
            return {"asked": None, "messages": [reply_from(run, state["messages"])]}
        return {"asked": {"run_id": run.id, **run.waiting_for[0].model_dump(mode="json")}}
