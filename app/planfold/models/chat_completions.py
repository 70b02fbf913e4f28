"""Chat Completions, through a langchain-openai model.

That model holds the settings and the client. The messages are written and the reply is read here,
because its own calls drop signatures, reasoning fields and streamed tool calls that have no index.
"""

import asyncio
import json
import math
import re
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

import httpx2
import openai
from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import AzureChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import Field

from planfold.models.completion import Completion
from planfold.models.connections import pool, trusted_certificates
from planfold.models.failures import ModelHost
from planfold.models.messages import NATIVE, to_langchain
from planfold.models.transport import WireReply, WireRequest, function_of, whole_number
from planfold_graphs.basics.values import to_json_value
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message, OnText, ToolCall

_CONNECT_TIMEOUT_S = 10
_LINGER_S = 0.25
_ASKING_S = 5
_OLLAMAS_SMALLEST = 2048
# For a server that ignores the cap, and streams in pieces smaller than a token.
_PIECES_A_TOKEN = 4
_DETAILS = ("code", "type", "param", "n_ctx", "metadata", "details")
# What `asdict` says of a model beside the fields of its requests.
_IDENTITY = ("_type", "model_name", "azure_deployment")
_SET_FOR_EACH_CALL = ("temperature", "max_tokens", "max_completion_tokens", "stream_options")


class ChatCompletions:
    def __init__(self, chat: BaseChatOpenAI, server: ModelHost) -> None:
        self._chat = chat
        self._server = server
        trusted_certificates()  # Reading them would block the event loop in the first call.

    async def send(self, call: WireRequest, on_text: OnText) -> WireReply:
        messages = [to_langchain(message) for message in call.messages]
        fields = _fields(call)
        replies: list[WireReply] = []

        async def exchange() -> WireReply:
            completion = Completion(on_text, forced="tool_choice" in call.features)
            # Raised outside the handler, the error has no link to the SDK's, which may hold a key.
            try:
                replies.append(await self._post(self._body(call, fields), completion))
            except (openai.APIError, httpx2.HTTPError, TimeoutError) as error:
                failure = failure_of(error, self._server)
            else:
                if completion.fingerprint == "fp_ollama":
                    replies[0].window = await self._ollamas_window(replies[0].input_tokens or 0)
                return replies[0]
            raise failure

        chat = self._chat
        traced = _Traced(
            original=chat,
            model=self._server.model,
            exchange=exchange,
            name=type(chat).__name__,
            callbacks=chat.callbacks,
            tags=chat.tags,
            metadata=chat.metadata,
            rate_limiter=chat.rate_limiter,
            cache=False,
        )
        await traced.ainvoke(messages, {"run_name": call.purpose}, **fields)
        return replies[0]

    def _body(self, call: WireRequest, fields: dict[str, Any]) -> dict[str, Any]:
        body = {**self._chat.asdict(), **fields, "messages": list(map(_written, call.messages))}
        body.update(body.pop("extra_body", None) or {})
        for name in _IDENTITY + _SET_FOR_EACH_CALL:
            body.pop(name, None)
        body["stream"] = "stream" in call.features
        if "stream_options" in call.features:
            body["stream_options"] = {"include_usage": True}
        if call.temperature is not None:
            body["temperature"] = call.temperature
        for name in call.features & {"max_tokens", "max_completion_tokens"}:
            body[name] = call.max_tokens
        return body

    async def _post(self, body: dict[str, Any], completion: Completion) -> WireReply:
        client = await client_of(self._chat)
        options: openai.RequestOptions = {
            "max_retries": 0,
            "timeout": httpx2.Timeout(None, connect=_CONNECT_TIMEOUT_S),
            "headers": body.pop("extra_headers", None) or {},
        }
        async with asyncio.timeout(self._server.timeout_s):
            response = await client.post(
                "/chat/completions",
                cast_to=httpx2.Response,
                body=body,
                options=options,
                stream=True,
            )
            if "text/event-stream" not in response.headers.get("content-type", "").lower():
                async with aclosing(response):
                    await response.aread()
                self._read(response.text, completion)
                return completion.reply()
        async with aclosing(response):
            cap = body.get("max_tokens") or body.get("max_completion_tokens") or math.inf
            await self._read_stream(response, completion, cap * _PIECES_A_TOKEN)
        if completion.finish is None:
            raise self._server.cut_short().of(completion.reply())
        return completion.reply()

    async def _ollamas_window(self, counted: int) -> int | None:
        """The window that the model is loaded with, which Ollama tells only in its own API."""
        client, name = await client_of(self._chat), self._server.model.lower()
        options: openai.RequestOptions = {"max_retries": 0, "timeout": _ASKING_S}
        url = f"{str(self._server.url).removesuffix('/v1')}/api/ps"
        with suppress(openai.APIError, ValueError, LookupError, TypeError, AttributeError):
            response = await client.get(url, cast_to=httpx2.Response, options=options)
            for loaded in response.json()["models"]:
                if loaded["name"].lower() in (name, f"{name}:latest"):
                    return whole_number(loaded["context_length"]) or None
        # Where it cannot be asked, a count that is exactly a usual window is taken for one.
        return counted if counted >= _OLLAMAS_SMALLEST and counted.bit_count() == 1 else None

    async def _read_stream(
        self, response: httpx2.Response, completion: Completion, most_pieces: float
    ) -> None:
        limit, now = self._server.timeout_s, asyncio.get_running_loop().time
        try:
            # Timed by events, not bytes: a proxy's keep-alive comments can go on for ever.
            async with asyncio.timeout(limit) as silence:
                async for event in httpx2.EventSource(response, max_event_size=None):
                    if event.data.strip() == "[DONE]":
                        completion.finish = completion.finish or "stop"
                        # Reading to the body's end lets the connection be used again.
                        silence.reschedule(now() + _LINGER_S)
                    elif event.data:
                        silence.reschedule(now() + limit)
                        self._read(event.data, completion)
                        if completion.pieces > most_pieces:
                            completion.finish = "length"
                            return
        except (TimeoutError, httpx2.TransportError):
            if completion.finish is None:
                raise

    def _read(self, text: str, completion: Completion) -> None:
        try:
            body = to_json_value(json.loads(text))
        except (ValueError, RecursionError):
            cut = text.lstrip()[:1] in ("{", "")
            raise (self._server.cut_short() if cut else self._server.unreadable(text)) from None
        if isinstance(body, dict) and (error := body.get("error")):
            code = str(error.get("code")) if isinstance(error, dict) else ""
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
            raise self._server.failed(status, *_explanation(error))
        try:
            completion.add(body)
        except (AttributeError, LookupError, TypeError):
            raise self._server.unreadable(text) from None


async def client_of(chat: BaseChatOpenAI) -> openai.AsyncOpenAI:
    client: openai.AsyncOpenAI = chat.root_async_client
    is_own = chat.http_async_client or chat.openai_proxy
    return client if is_own else client.with_options(http_client=await pool())


def failure_of(error: Exception, server: ModelHost) -> ModelError:
    if isinstance(error, openai.APIStatusError):
        said, details = _explanation(error.body)
        return server.failed(error.status_code, said, details, error.response.headers)
    cause: BaseException = error
    while isinstance(cause, openai.APIError) and cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return server.unreachable(str(cause) or "timed out")
    if isinstance(cause, TimeoutError | httpx2.TimeoutException):
        return server.silent()
    return server.cut_short()


def _written(message: Message) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        written["tool_call_id"] = message.tool_call_id or ""
    if message.tool_calls:
        # Some servers refuse an empty text beside tool calls.
        written["content"] = message.content or None
        written["tool_calls"] = list(map(_written_call, message.tool_calls))
    return written | {name: value for name, value in message.opaque.items() if name != NATIVE}


def _written_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.args, ensure_ascii=False)}
    return {"type": "function", "id": call.id, "function": function, **call.opaque}


def format_of(call: WireRequest) -> dict[str, Any]:
    if call.schema:
        is_strict = "outline" not in call.features
        shape = {"name": call.schema.name, "strict": is_strict, "schema": call.schema.schema}
        return {"response_format": {"type": "json_schema", "json_schema": shape}}
    return {"response_format": {"type": "json_object"}} if "json_object" in call.features else {}


def _fields(call: WireRequest) -> dict[str, Any]:
    fields = format_of(call)
    if call.tools:
        fields["tools"] = [function_of(tool) for tool in call.tools]
    if "tool_choice" in call.features:
        fields["tool_choice"] = {"type": "function", "function": {"name": call.tools[0].name}}
    return fields


def _explanation(error: Any) -> tuple[str, str]:
    """An error body's message, and the other fields that tell its kind."""
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        return str(error or ""), ""
    said = error.get("message") or error.get("detail") or error
    details = [f"{name} {error[name]}" for name in _DETAILS if error.get(name)]
    if isinstance(said, list):
        # A validation error repeats its input, whose words would take the blame.
        said = [{k: v for k, v in one.items() if k != "input"} for one in said if type(one) is dict]
    return str(said), " ".join(details)


class _Traced(BaseChatModel):
    """Runs one exchange as a chat model run, which LangChain's callbacks and LangSmith see."""

    original: BaseChatOpenAI = Field(exclude=True, repr=False)
    model: str
    exchange: Callable[[], Awaitable[WireReply]] = Field(exclude=True, repr=False)

    @property
    def _llm_type(self) -> str:
        return str(self.original.asdict()["_type"])

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return LangSmithParams(
            ls_provider="azure" if isinstance(self.original, AzureChatOpenAI) else "openai",
            ls_model_name=self.model,
            ls_model_type="chat",
            ls_temperature=self.original.temperature,
            ls_max_tokens=self.original.max_tokens,
        )

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        raise TypeError("An exchange is async: call ainvoke.")

    async def _agenerate(self, *args: Any, **kwargs: Any) -> ChatResult:
        reply = await self.exchange()
        message = to_langchain(reply.message)
        if isinstance(message, AIMessage) and reply.input_tokens and reply.output_tokens:
            message.usage_metadata = {
                "input_tokens": reply.input_tokens,
                "output_tokens": reply.output_tokens,
                "total_tokens": reply.input_tokens + reply.output_tokens,
            }
        message.response_metadata["model_name"] = self.original.model_name
        return ChatResult(generations=[ChatGeneration(message=message)])
