"""The AG-UI protocol: a run's steps and calls as events, its plan as state, and interrupts."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from typing import Annotated, Any, Literal

from fastapi import Body, Query, Response
from pydantic import BaseModel, ConfigDict, Field, JsonValue
from pydantic.alias_generators import to_camel

from planfold.api import examples
from planfold.api.routing import Owner, Served, versioned_router
from planfold.api.streams import data_event, streamed
from planfold.runs import guests
from planfold.runs.service import Runs
from planfold_graphs.admission import parse_decision, parse_request
from planfold_graphs.basics.values import digest, shrink, to_json, to_text
from planfold_graphs.contract import events
from planfold_graphs.contract.events import Event, InputRequest, parse_event
from planfold_graphs.contract.request import Decision, is_thread_id
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConflictError, Error, NotFoundError, PlanfoldError, RequestError

router = versioned_router("AG-UI")

Json = dict[str, Any]
_STATES = {"step.started": "running"} | {
    f"step.{state}": state for state in ("completed", "failed", "skipped", "cancelled")
}


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class UiMessage(_Camel):
    model_config = ConfigDict(extra="allow")

    id: str
    role: str
    content: JsonValue = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return to_text(self.content or "")
        texts = [part.get("text") if isinstance(part, dict) else None for part in self.content]
        if None in texts:
            raise RequestError("A message has a part that is not text, which a run cannot read.")
        return "\n".join(map(str, texts))


class UiResume(_Camel):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: JsonValue = None


class UiInput(_Camel):
    """AG-UI's `RunAgentInput`. Its `tools` are never called."""

    thread_id: str
    run_id: str
    messages: list[UiMessage] = Field(fail_fast=True)
    state: JsonValue = None
    context: JsonValue = None
    resume: Annotated[list[UiResume], Field(fail_fast=True)] | None = None


@router.post("/ag-ui", response_class=Response)
async def speak_ag_ui(
    given: Annotated[UiInput, Body(openapi_examples=examples.UI_INPUTS)],
    service: Served,
    owner: Owner,
    agent: Annotated[str | None, Query(description="One of the named agents.")] = None,
) -> Response:
    """Answer the last message with a run in the thread `threadId`, or go on after interrupts."""

    async def chunks() -> AsyncGenerator[bytes]:
        async with aclosing(_events(given, service.runs, owner, agent)) as found:
            async for event in found:
                yield data_event(to_json(event))

    return streamed(chunks(), service)


async def _events(
    given: UiInput, runs: Runs, owner: str | None, agent: str | None
) -> AsyncGenerator[Json]:
    ids = {"threadId": given.thread_id, "runId": given.run_id}
    yield {"type": "RUN_STARTED", **ids}
    try:
        view = _View(given, run := await _begin(given, runs, owner, agent))
        yield view.state(run)
        async with aclosing(runs.until_settled(run.id, run.last_seq)) as frames:
            async for frame in frames:
                for event in view.of(parse_event(json.loads(frame.json))):
                    yield event
        run = await runs.settled(run.id)
    except PlanfoldError as error:
        yield {"type": "RUN_ERROR", "message": str(error), "code": error.code}
        return
    for event in view.ending(run):
        yield event
    if run.status == "failed" and run.error:
        yield {"type": "RUN_ERROR", "message": run.error.message, "code": run.error.code}
    elif asked := [_interrupt(request) for request in filter(guests.is_theirs, run.waiting_for)]:
        yield {"type": "RUN_FINISHED", **ids, "outcome": {"type": "interrupt", "interrupts": asked}}
    else:
        outcome = "cancelled" if run.status == "cancelled" else "success"
        result = {} if run.answer is None else {"result": run.answer}
        yield {"type": "RUN_FINISHED", **ids, "outcome": {"type": outcome}, **result}


async def _begin(given: UiInput, runs: Runs, owner: str | None, agent: str | None) -> Run:
    """The run, as it stood before this input."""
    if not is_thread_id(given.thread_id):
        raise RequestError("`threadId` must be one line of up to 200 characters.")
    earlier = await runs.store.turns.run_ids(owner, given.thread_id)
    said = [m for m in given.messages if m.role in ("user", "assistant") and m.content]
    if given.resume or not (said and said[-1].role == "user"):
        if not earlier:
            raise NotFoundError("The thread has no run to go on with. End with a user's message.")
        run = await runs.get(earlier[-1])
        # All are read first, so that one that is wrong leaves the others open.
        for decision in [*_decisions(given.resume or [], run)]:
            with suppress(ConflictError):
                await runs.decide(run.id, decision)
        return run
    key = digest("ag-ui", given.thread_id, given.run_id)
    if tried := await runs.store.runs.started_with(owner, digest(key)):
        return await runs.get(tried)
    # The thread has the messages from the goal of its first run on.
    first = next((n for n, m in enumerate(said) if m.id.partition(":")[0] in earlier), len(said))
    unseen = [{"role": m.role, "content": m.text()} for m in said[: max(first - 1, 0)]]
    context = {"facts": given.context, "earlier messages": unseen}
    rules = (m.text() for m in given.messages if m.role in ("system", "developer"))
    request = {
        "goal": said[-1].text(),
        "thread_id": given.thread_id,
        "agent": agent,
        "instructions": "\n\n".join(rules),
        "context": {name: part for name, part in context.items() if part} or None,
        "cite": False,
    }
    return await runs.submit(parse_request(request), owner, key)


def _decisions(entries: list[UiResume], run: Run) -> Iterator[Decision]:
    """An interrupt that is not open has been answered, by a first try or by someone else."""
    asked = {request.request_id: request for request in run.waiting_for}
    for entry in (one for one in entries if one.interrupt_id in asked):
        request, payload = asked[entry.interrupt_id], entry.payload
        if not guests.is_theirs(request):
            raise RequestError(guests.WAITS_FOR_ANOTHER, code="not_yours_to_decide")
        said: Json
        if entry.status == "cancelled":
            said = {"decision": "reject"}
        elif request.kind == "question":
            said = {"decision": "answer", "value": payload}
        else:
            said = _approval(payload)
        yield parse_decision({"request_id": request.request_id, **said})


def _approval(payload: Any) -> Json:
    """No edit is taken, since a rule that asks is not held against one."""
    match payload:
        case {"approved": True, **rest} if not any(rest.values()):
            return {"decision": "approve"}
        case {"approved": False, "feedback": str(feedback)} if feedback.strip():
            return {"decision": "revise", "value": feedback}
        case {"approved": False}:
            return {"decision": "reject"}
        case {"decision": "approve" | "reject" | "revise"}:
            return {"decision": payload["decision"], "value": payload.get("value")}
    how = 'Give {"approved": true}, or false with "feedback" if you have any'
    raise RequestError(f"{shrink(to_json(payload), 200)} does not answer the interrupt. {how}.")


def _interrupt(request: InputRequest) -> Json:
    asked: Json = {"id": request.request_id, "message": guests.worded(request)}
    asked["metadata"] = request.model_dump(mode="json")
    if request.kind == "question":
        return asked | {"reason": "input_required"}
    fields = {"approved": {"type": "boolean"}, "feedback": {"type": "string"}}
    schema = {"type": "object", "properties": fields, "required": ["approved"]}
    return asked | {"reason": "confirmation", "responseSchema": schema}


class _View:
    """A run's events as AG-UI's, each of which must be closed before its stream ends."""

    def __init__(self, given: UiInput, run: Run) -> None:
        self._own_state = given.state if isinstance(given.state, dict) else {}
        self._messages = [m.model_dump(by_alias=True, exclude_unset=True) for m in given.messages]
        self._run_id, self._reply_id = run.id, f"{run.id}:{given.run_id}"
        self._steps: set[str] = set()
        # The ids of calls that have no result yet, by step or by `call_id`.
        self._calls: dict[str, str] = {}
        self._text: str | None = None

    def state(self, run: Run) -> Json:
        own = run.model_dump(mode="json", include={"status", "stop_reason", "plan"})
        own |= {"run_id": run.id, "steps": {path: s.status for path, s in run.steps.items()}}
        return {"type": "STATE_SNAPSHOT", "snapshot": self._own_state | own}

    def of(self, event: Event) -> Iterator[Json]:
        match event:
            case events.RunStarted() | events.RunResumed():
                yield _set("/status", "running")
            case events.PlanCreated() | events.PlanRevised():
                yield _set("/plan", event.model_dump(mode="json")["plan"])
            case events.StepStarted(step_id=path):
                if path not in self._steps:
                    self._steps.add(path)
                    yield {"type": "STEP_STARTED", "stepName": path}
                if event.tool:
                    yield from self._call(path, event)
            case events.ToolCalled():
                yield from self._call(str(event.call_id), event)
            case events.ToolReturned():
                yield from self._result(str(event.call_id), event.error or event.output)
            case events.StepCompleted():
                yield from self._result(event.step_id, event.output)
            case events.StepFailed():
                yield from self._result(event.step_id, event.error)
            case events.AnswerDelta():
                yield from self._say(event.text)
            case events.AnswerReset():
                yield from self._take_back()
        if state := _STATES.get(event.type):
            path = event.step_id  # type: ignore[attr-defined]
            yield _set(f"/steps/{path}", state)
            if state != "running" and path in self._steps:
                self._steps.remove(path)
                yield {"type": "STEP_FINISHED", "stepName": path}

    def ending(self, run: Run) -> Iterator[Json]:
        for key in list(self._calls) if run.has_ended else ():
            yield from self._result(key, {"error": "The run ended before the call did."})
        yield from ({"type": "STEP_FINISHED", "stepName": path} for path in sorted(self._steps))
        is_anothers = not all(map(guests.is_theirs, run.waiting_for))
        text = guests.ending(run) if run.has_ended else guests.WAITS_FOR_ANOTHER * is_anothers
        if not text.startswith(self._text or ""):
            yield from self._take_back()
        yield from self._say(text[len(self._text or "") :])
        if self._text:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._reply_id}
        yield self.state(run)

    def _call(self, key: str, event: events.StepStarted | events.ToolCalled) -> Iterator[Json]:
        if key in self._calls:
            return
        call_id = self._calls[key] = f"{self._run_id}:{event.seq}"
        function = {"name": event.tool, "arguments": to_json(event.args)}
        call = {"id": call_id, "type": "function", "function": function}
        self._messages.append({"id": call_id, "role": "assistant", "toolCalls": [call]})
        yield {"type": "TOOL_CALL_START", "toolCallId": call_id, "toolCallName": event.tool}
        yield {"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": function["arguments"]}
        yield {"type": "TOOL_CALL_END", "toolCallId": call_id}

    def _result(self, key: str, value: Any) -> Iterator[Json]:
        if call_id := self._calls.pop(key, None):
            content = to_text({"error": value.message} if isinstance(value, Error) else value)
            result, name = (
                {"role": "tool", "toolCallId": call_id, "content": content},
                f"{call_id}:result",
            )
            self._messages.append({"id": name, **result})
            yield {"type": "TOOL_CALL_RESULT", "messageId": name, **result}

    def _say(self, text: str) -> Iterator[Json]:
        if text and self._text is None:
            yield {"type": "TEXT_MESSAGE_START", "messageId": self._reply_id, "role": "assistant"}
        if text:
            self._text = (self._text or "") + text
            yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._reply_id, "delta": text}

    def _take_back(self) -> Iterator[Json]:
        if self._text is not None:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._reply_id}
            yield {"type": "MESSAGES_SNAPSHOT", "messages": self._messages}
            self._text, self._reply_id = None, f"{self._reply_id}+"


def _set(path: str, value: Any) -> Json:
    return {"type": "STATE_DELTA", "delta": [{"op": "add", "path": path, "value": value}]}
