"""Any LangChain chat model, through the interface that they all share."""

import asyncio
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
from planfold.models.prices import pricing
from planfold.models.transport import Feature, Rejected, WireRequest, function_of
from planfold_graphs.basics.values import to_json
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import Message, ModelReply, OnText

_CAP_FIELDS = ("max_tokens", "max_output_tokens", "num_predict")
_URL_FIELDS = ("base_url", "openai_api_base", "anthropic_api_url")
_FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


def open_chat(chat: BaseChatModel, options: ModelOptions) -> AdaptiveModel:
    traits = chat._get_ls_params()
    name = traits.get("ls_model_name") or type(chat).__name__
    url = next(filter(None, (getattr(chat, field, None) for field in _URL_FIELDS)), None)
    provider = None if url else traits.get("ls_provider")
    # A forced tool call is the one way to a schema that providers share.
    lacking: list[Feature] = ["json_schema", "json_object", "stream_options"]
    if type(chat).bind_tools is BaseChatModel.bind_tools:
        lacking.append("tools")
    server = ModelHost(model=name, timeout_s=options.timeout_s, secrets=secrets_of(chat))
    return AdaptiveModel(
        name,
        LangChainChat(chat, server),
        pricing(name, options, url=url and str(url), provider=provider),
        temperature=options.temperature if getattr(chat, "temperature", None) is None else None,
        max_tokens=options.max_reply_tokens,
        lacking=lacking,
    )


def secrets_of(chat: BaseChatModel) -> tuple[str, ...]:
    return tuple(v.get_secret_value() for v in vars(chat).values() if isinstance(v, SecretStr))


class LangChainChat:
    def __init__(self, chat: BaseChatModel, server: ModelHost) -> None:
        self._chat = chat
        self._server = server

    async def send(self, call: WireRequest, on_text: OnText) -> ModelReply:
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
        return _reply(message, whole)

    async def _parts(self, call: WireRequest) -> AsyncIterator[AIMessage]:
        messages: list[BaseMessage] = [to_langchain(one, native=True) for one in call.messages]
        config: RunnableConfig = {"run_name": call.purpose}
        limit = self._server.timeout_s
        try:
            chat = self._bound(call)
            if "stream" not in call.features:
                yield await asyncio.wait_for(chat.ainvoke(messages, config), limit)
                return
            stream = chat.astream(messages, config)
            while True:
                async with asyncio.timeout(limit):
                    part = await anext(stream, None)
                if part is None:
                    return
                yield part
        except Exception as error:  # Each provider raises errors of its own.
            failure = self._failure(error)
        raise failure

    def _bound(self, call: WireRequest) -> Runnable[LanguageModelInput, AIMessage]:
        chat, fields = self._chat, type(self._chat).model_fields
        changes: dict[str, Any] = {}
        if call.temperature is not None and "temperature" in fields:
            changes["temperature"] = call.temperature
        for name in fields.keys() & _CAP_FIELDS if call.max_tokens else ():
            if not 0 < (getattr(chat, name) or 0) <= (call.max_tokens or 0):
                changes[name] = call.max_tokens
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


def _reply(message: Message, whole: AIMessage) -> ModelReply:
    reply = ModelReply(message=message)
    if usage := whole.usage_metadata:
        reply.input_tokens = usage["input_tokens"] or None
        reply.output_tokens = usage["output_tokens"] or None
    reasons = {str(whole.response_metadata.get(name)).lower() for name in _FINISH_FIELDS}
    refusal = whole.additional_kwargs.get("refusal")
    if refusal or reasons & {"refusal", "content_filter", "safety"}:
        reply.finish = "refusal"
        message.content = refusal or message.content or "The model declined to answer."
    elif reasons & {"length", "max_tokens"}:
        reply.finish = "length"
    elif not message.content.strip() and not message.tool_calls:
        message.content = whole.additional_kwargs.get("reasoning_content") or ""
    return reply
