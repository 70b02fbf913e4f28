"""Any LangChain chat model, through the interface that they all share."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any

from langchain_core import exceptions
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import SecretStr

from planfold.models.adaptive import AdaptiveModel
from planfold.models.failures import ModelHost, overflow
from planfold.models.messages import from_langchain, to_langchain
from planfold.models.options import ModelOptions
from planfold.models.prices import Pricing
from planfold.models.transport import (
    Feature,
    Rejected,
    WireReply,
    WireRequest,
    function_of,
    whole_number,
)
from planfold_graphs.basics.values import to_json
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message, OnText

_CAP_FIELDS = ("max_tokens", "max_output_tokens", "num_predict")
_URL_FIELDS = ("base_url", "openai_api_base", "anthropic_api_url")
_FINISH_FIELDS = ("finish_reason", "stopReason", "done_reason", "stop_reason")


def open_chat(chat: BaseChatModel, options: ModelOptions) -> AdaptiveModel:
    traits = chat._get_ls_params()
    name = traits.get("ls_model_name") or type(chat).__name__
    url = next(filter(None, (getattr(chat, field, None) for field in _URL_FIELDS)), None)
    # A forced tool call is the one way to a schema that providers share.
    lacking: list[Feature] = ["json_schema", "json_object", "stream_options"]
    if type(chat).bind_tools is BaseChatModel.bind_tools:
        lacking.append("tools")
    server = ModelHost(model=name, timeout_s=options.timeout_s, secrets=secrets_of(chat))
    own_caps = [cap for field in _CAP_FIELDS if (cap := getattr(chat, field, None) or 0) > 0]
    return AdaptiveModel(
        name,
        LangChainChat(chat, server),
        Pricing(name, options.prices.get(name), url and str(url), traits.get("ls_provider")),
        temperature=options.temperature if getattr(chat, "temperature", None) is None else None,
        max_tokens=min(filter(None, [*own_caps, options.max_reply_tokens]), default=None),
        lacking=lacking,
    )


def secrets_of(chat: BaseChatModel) -> tuple[str, ...]:
    return tuple(v.get_secret_value() for v in vars(chat).values() if isinstance(v, SecretStr))


class LangChainChat:
    def __init__(self, chat: BaseChatModel, server: ModelHost) -> None:
        self._chat = chat
        self._server = server

    async def send(self, call: WireRequest, on_text: OnText) -> WireReply:
        forced = "tool_choice" in call.features
        parts: list[AIMessage] = []
        arguments: dict[int | None, str] = {}
        async for part in self._parts(call):
            parts.append(part)
            if not forced:
                on_text(str(part.text))
            elif isinstance(part, AIMessageChunk):
                for piece in part.tool_call_chunks:
                    index, text = piece["index"], piece["args"] or ""
                    arguments[index] = arguments.get(index, "") + text
                    if index == next(iter(arguments)):
                        on_text(text)
        chunks = [part for part in parts if isinstance(part, AIMessageChunk)]
        whole = add_ai_message_chunks(*chunks) if chunks else (parts or [AIMessage("")])[-1]
        message = from_langchain(whole)
        if forced and message.tool_calls:
            # LangChain completes arguments that were cut short, so the text as it came decides.
            raw = [*arguments.values(), *(call["args"] for call in whole.invalid_tool_calls)]
            content = next(filter(None, raw), None) or to_json(message.tool_calls[0].args)
            message = Message(role="assistant", content=content)
        return _reply(message, whole, self._ending(whole))

    async def _ready(self) -> BaseChatModel:
        return self._chat

    def _arguments(self, call: WireRequest) -> dict[str, Any]:
        """What only this kind of model takes."""
        return {}

    def _ending(self, whole: AIMessage) -> str | None:
        reason = next(filter(None, map(whole.response_metadata.get, _FINISH_FIELDS)), None)
        # Where two chunks give the reason, LangChain joins them.
        return re.sub(r"^(.+?)\1+$", r"\1", str(reason)[:200]) if reason else None

    async def _parts(self, call: WireRequest) -> AsyncIterator[AIMessage]:
        messages: list[BaseMessage] = [to_langchain(one, native=True) for one in call.messages]
        config: RunnableConfig = {"run_name": call.purpose}
        limit = self._server.timeout_s
        try:
            chat, more = self._bound(await self._ready(), call), self._arguments(call)
            if "stream" not in call.features:
                yield await asyncio.wait_for(chat.ainvoke(messages, config, **more), limit)
                return
            stream = chat.astream(messages, config, **more)
            while True:
                async with asyncio.timeout(limit):
                    part = await anext(stream, None)
                if part is None:
                    return
                yield part
        except Exception as error:  # Each provider raises errors of its own.
            failure = self._failure(error)
        raise failure

    def _bound(
        self, chat: BaseChatModel, call: WireRequest
    ) -> Runnable[LanguageModelInput, AIMessage]:
        fields = type(chat).model_fields
        changes: dict[str, Any] = {}
        if call.temperature is not None and "temperature" in fields:
            changes["temperature"] = call.temperature
        if call.max_tokens:
            changes |= dict.fromkeys(fields.keys() & _CAP_FIELDS, call.max_tokens)
        chat = chat.model_copy(update=changes) if changes else chat
        tools = [function_of(tool) for tool in call.tools]
        if "tool_choice" not in call.features:
            return chat.bind_tools(tools) if tools else chat
        try:
            return chat.bind_tools(tools, tool_choice=call.tools[0].name)
        except (TypeError, ValueError) as error:
            raise Rejected(
                f"{self._server} cannot be made to call a tool.", "tool_choice"
            ) from error

    def _failure(self, error: Exception) -> ModelError:
        server, said = self._server, str(error)
        response = getattr(error, "response", None)
        status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
        match error:
            case ModelError():
                return error
            case NotImplementedError():
                return Rejected(f"{server} cannot call tools.", "tools")
            case exceptions.ContextOverflowError():
                return overflow(server.model, said)
            case TimeoutError() | exceptions.ModelTimeoutError():
                return server.silent()
            case ConnectionError() | exceptions.ModelConnectionError():
                return server.unreachable(said)
        if isinstance(status, int) and status >= 400:
            return server.failed(status, said, headers=getattr(response, "headers", None))
        return ModelError(
            f"{server} failed ({type(error).__name__}: {server.quote(said)}).",
            transient=getattr(error, "is_retryable", False),
        )


def _reply(message: Message, whole: AIMessage, ending: str | None) -> WireReply:
    reply = WireReply(message=message, ending=ending)
    reply.thoughts = str(whole.additional_kwargs.get("reasoning_content") or "")
    if usage := whole.usage_metadata:
        counts = usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]
        reply.count(*counts, thought=usage.get("output_token_details", {}).get("reasoning"))
        read = usage.get("input_token_details", {})
        reply.cached_tokens = whole_number(read.get("cache_read"))
        reply.stored_tokens = whole_number(read.get("cache_creation"))
    blocks = [block for block in whole.content if isinstance(block, dict)]
    refusals = [part.get("refusal") for part in (whole.additional_kwargs, *blocks)]
    if refusal := next(filter(None, refusals), None):
        reply.finish, message.content = "refusal", str(refusal)
    return reply
