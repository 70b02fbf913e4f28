"""OpenAI's chat completions, for any client or chat front end that speaks them."""

import time
from collections.abc import AsyncGenerator
from secrets import token_hex
from typing import Annotated, Any, Literal

from fastapi import Body, Header, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from planfold.api import examples
from planfold.api.problems import Refusal, status_of
from planfold.api.routing import Owner, Served, versioned_router
from planfold.api.streams import data_event, streamed
from planfold.runs.transcripts import Said, Transcript, Turn, reply_of
from planfold.service import Service
from planfold_graphs.basics.values import shrink, to_json
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import NotFoundError, PlanfoldError, RequestError

router = versioned_router("OpenAI's protocol", errors=())
router.responses |= {kind: {"description": "An error in OpenAI's shape"} for kind in ("4XX", "5XX")}

_DEFAULT = "planfold"
# What a run cannot honour, with the values that ask for nothing.
_REFUSED: dict[str, tuple[Any, ...]] = {
    "tools": ([],),
    "functions": ([],),
    "tool_choice": ("none", "auto"),
    "function_call": ("none", "auto"),
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "audio": (),
    "modalities": (["text"],),
    "web_search_options": (),
}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_PIECE = 80


class Unsupported(RequestError):
    code = "unsupported_parameter"

    def __init__(self, param: str, why: str) -> None:
        super().__init__(f"`{param}` is not supported: {why}.")
        self.param = param


class ChatPart(BaseModel):
    type: str
    text: str | None = None
    refusal: str | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ChatPart] | None = None
    refusal: str | None = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return (self.content or self.refusal or "").strip()
        for part in self.content:
            if part.type not in ("text", "refusal"):
                raise Unsupported(
                    "messages", f"a part is of type {shrink(part.type, 100)}, not text"
                )
        return "\n".join(part.text or part.refusal or "" for part in self.content).strip()


class NamedSchema(BaseModel):
    schema_: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema = NamedSchema()


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Sampling fields, such as `temperature` and `max_tokens`, are accepted and not used."""

    model_config = ConfigDict(extra="allow")

    model: str = Field(description="`planfold`, or a named agent.")
    messages: list[ChatMessage] = Field(min_length=1, fail_fast=True)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    user: str | None = None

    @property
    def output_schema(self) -> dict[str, Any] | None:
        form = self.response_format
        return form.json_schema.schema_ if form and form.type != "text" else None


def _error_body(error: PlanfoldError) -> dict[str, Any]:
    status = status_of(error)
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    param = getattr(error, "param", None)
    return {"error": {"message": str(error), "type": kind, "param": param, "code": error.code}}


ERROR_FORMS = {"/v1/chat/": _error_body, "/v1/models": _error_body}


@router.get("/models")
async def list_models(service: Served) -> dict[str, Any]:
    """`planfold`, and the named agents."""
    names = dict.fromkeys([_DEFAULT, *service.engine.agents])
    return {"object": "list", "data": [await get_model(name, service) for name in names]}


@router.get("/models/{name}")
async def get_model(name: str, service: Served) -> dict[str, Any]:
    """One of those."""
    _agent(name, service)
    return {"id": name, "object": "model", "created": 0, "owned_by": "planfold"}


@router.post("/chat/completions")
async def complete_chat(
    chat: Annotated[ChatRequest, Body(openapi_examples=examples.CHATS)],
    service: Served,
    owner: Owner,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
    x_stainless_retry_count: Annotated[int, Header(include_in_schema=False)] = 0,
) -> Response:
    """Answer the last message with a run. If the last reply asked something, it decides that."""
    transcript = _transcript(chat, service, owner)
    turn = await transcript.take(idempotency_key, is_retry=x_stainless_retry_count > 0)
    if chat.stream:
        return streamed(_chunks(chat, turn, service), service, turn.run_id)
    run = await service.runs.settled(turn.run_id)
    headers = {"Location": f"/v1/runs/{run.id}"}
    if failure := _failure(run):
        # The run has made its own retries.
        return JSONResponse(
            _error_body(failure), failure.status, headers | {"X-Should-Retry": "false"}
        )
    message = {"role": "assistant", "content": None, "refusal": None} | _said(chat, run)
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    body = _head(chat, "chat.completion") | {"choices": [choice]}
    return JSONResponse(
        body | {"usage": _usage(run, turn), "planfold": _about(run)}, headers=headers
    )


def _agent(model: str, service: Service) -> str | None:
    if model in service.engine.agents:
        return model
    if model == _DEFAULT:
        return None
    there = ", ".join([_DEFAULT, *service.engine.agents])
    message = f"There is no model {shrink(model, 100)}. There are: {there}."
    raise NotFoundError(message, code="model_not_found")


def _transcript(chat: ChatRequest, service: Service, owner: str | None) -> Transcript:
    for name, harmless in _REFUSED.items():
        if (chat.model_extra or {}).get(name) not in (None, *harmless):
            raise Unsupported(name, "an agent gives one reply, as text, and uses its own tools")
    rules, said = [], []
    for message in chat.messages:
        if message.role in ("system", "developer"):
            rules.append(message.text())
        else:
            said.append(Said(message.role, message.text()))
    if not (said and said[-1].role == "user" and said[-1].text):
        raise RequestError("The last of `messages` must be the user's, and hold some text.")
    fields = {
        "agent": _agent(chat.model, service),
        "instructions": "\n\n".join(rules),
        "output_schema": chat.output_schema,
    }
    return Transcript(service.runs, owner, said, fields, chat.user)


async def _chunks(chat: ChatRequest, turn: Turn, service: Service) -> AsyncGenerator[bytes]:
    """The answer comes once it is final, since this protocol cannot take back a draft."""

    def chunk(delta: dict[str, Any], reason: str | None = None, **more: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return data_event(to_json(head | {"choices": [choice], **more}))

    head = _head(chat, "chat.completion.chunk")
    yield chunk({"role": "assistant", "content": ""})
    try:
        if failure := _failure(run := await service.runs.settled(turn.run_id)):
            raise failure
    except PlanfoldError as error:
        yield data_event(to_json(_error_body(error)))
        return
    for kind, text in _said(chat, run).items():
        for start in range(0, len(text), _PIECE):
            yield chunk({kind: text[start : start + _PIECE]})
    yield chunk({}, "stop", planfold=_about(run))
    if chat.stream_options and chat.stream_options.include_usage:
        yield chunk({}, choices=[], usage=_usage(run, turn))
    yield data_event("[DONE]")


def _failure(run: Run) -> Refusal | None:
    """A run that may have changed something gets a reply, which a client shows and keeps."""
    status = {"model_error": 502, "internal_error": 500}.get(run.stop_reason or "")
    if status and run.error and run.status == "failed" and not run.writes:
        return Refusal(status, run.error.code, run.error.message)
    return None


def _said(chat: ChatRequest, run: Run) -> dict[str, str]:
    if chat.output_schema is None:
        return {"content": reply_of(run)}
    # A client parses the content, so anything else is a refusal.
    return (
        {"content": to_json(run.answer)}
        if run.status == "completed"
        else {"refusal": reply_of(run)}
    )


def _head(chat: ChatRequest, kind: str) -> dict[str, Any]:
    name = f"chatcmpl-{token_hex(12)}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": chat.model}


def _about(run: Run) -> dict[str, Any]:
    return {"run_id": run.id, "status": run.status, "stop_reason": run.stop_reason}


def _usage(run: Run, turn: Turn) -> dict[str, int]:
    read = run.usage.input_tokens - turn.spent.input_tokens
    written = run.usage.output_tokens - turn.spent.output_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
