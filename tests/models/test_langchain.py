"""A user's own LangChain chat model."""

import asyncio
import json
import traceback

import pytest
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from openai import NotFoundError
from pydantic import SecretStr

from planfold.models import ModelOptions, open_model
from planfold.models.messages import to_langchain
from planfold_graphs.llm.model import Message, ToolCall
from tests.models.calls import (
    CONTINUE,
    VERDICT,
    WEATHER,
    failure,
    request,
    result_of,
    settled,
    streamed_or_not,
)
from tests.support.model_server import HttpError

KEY = "f3a9c1d07b5e4e21b8aa"


class Provider(BaseChatModel):
    """Another provider's model, with tool calling. A reply is a list of chunks, or an error."""

    replies: list
    seen: list = []
    api_key: SecretStr = SecretStr(KEY)
    max_tokens: int | None = None
    _llm_type = "provider"

    def bind_tools(self, tools, *, tool_choice=None):
        return self.bind(tools=tools, tool_choice=tool_choice)

    def _generate(self, *args, **kwargs):
        raise AssertionError("a blocking call")

    async def _agenerate(self, messages, **kwargs):
        first, *rest = [part.message async for part in self._astream(messages, **kwargs)]
        whole = AIMessage(**sum(rest, first).model_dump(exclude={"type", "tool_call_chunks"}))
        return ChatResult(generations=[ChatGeneration(message=whole)])

    async def _astream(self, messages, **kwargs):
        self.seen.append({"messages": messages, "max_tokens": self.max_tokens, **kwargs})
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        for chunk in reply or await asyncio.Event().wait():
            yield ChatGenerationChunk(message=chunk)


class StatusError(Exception):
    def __init__(self, status_code, message):
        super().__init__(message)
        self.status_code = status_code


def look_up(city: str) -> str:
    """The weather in a city."""


def opened(chat, **options):
    return open_model(chat, ModelOptions(**options))


def calling(name, arguments, content=""):
    pieces = [{"name": name, "id": "c1", "args": arguments[:9]}, {"args": arguments[9:]}]
    first, second = ([{"index": 0, **piece}] for piece in pieces)
    return [
        AIMessageChunk(content, tool_call_chunks=first),
        AIMessageChunk("", tool_call_chunks=second),
    ]


async def test_a_chat_openai_keeps_its_settings_callbacks_and_fallbacks(serve):
    server, usage = (
        serve(verdict=CONTINUE, unsupported=["json_schema"]),
        UsageMetadataCallbackHandler(),
    )
    chat = ChatOpenAI(
        model="mine",
        base_url=server.url,
        api_key=KEY,
        temperature=0.3,
        seed=7,
        extra_body={"top_k": 5},
        default_headers={"x-team": "shop"},
        callbacks=[usage],
    )
    model = opened(chat, temperature=1)
    reply = await settled(model, request(schema=VERDICT))

    assert (model.name, json.loads(reply.message.content)) == ("mine", CONTINUE)
    assert server.requests[-1].items() >= {"temperature": 0.3, "seed": 7, "top_k": 5}.items()
    assert server.headers[-1]["x-team"] == "shop"
    assert usage.usage_metadata["mine"]["input_tokens"] == reply.input_tokens


async def test_a_chat_openai_makes_one_call_and_hides_its_key(serve):
    server = serve(answer=HttpError(503, f"No capacity for {KEY}"))
    error = await failure(opened(ChatOpenAI(model="m", base_url=server.url, api_key=KEY)))
    assert (error.transient, len(server.requests)) == (True, 1)
    assert KEY not in str(error)


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "gpt-4o"},
        {"model": "gpt-4o", "reasoning": {"effort": "low"}},
        {"model": "gpt-5-pro"},
        {"model": "gpt-6"},
        {"model": "gpt-6", "use_responses_api": False},
    ],
)
async def test_a_chat_openai_is_sent_to_the_api_that_it_would_choose(serve, fields):
    server = serve(agent=HttpError(404))
    chat = ChatOpenAI(base_url=server.url, api_key=KEY, max_retries=0, **fields)
    with pytest.raises(NotFoundError):
        await chat.bind_tools([look_up]).ainvoke("Is it warm?")
    await failure(opened(chat), request(tools=[WEATHER]))
    own, ours = server.paths
    assert ours == own


async def test_a_chat_openai_sends_the_request_that_it_would_write(serve):
    server = serve(answer="Yes.")
    chat = ChatOpenAI(
        model="m",
        base_url=server.url,
        api_key=KEY,
        top_p=0.5,
        max_tokens=70,
        stop=["END"],
        model_kwargs={"user": "ann"},
        extra_body={"top_k": 5},
    )
    call = ToolCall(id="c1", name="look_up", args={"city": "Tromsø"})
    asked = request(
        Message(role="assistant", content="", tool_calls=[call]),
        Message(role="tool", content="21 C", tool_call_id="c1"),
    )
    await chat.ainvoke(list(map(to_langchain, asked.messages)))
    await opened(chat).complete(asked)
    own, ours = server.requests
    own["max_tokens"] = own.pop("max_completion_tokens")
    assert ours == own


async def test_azure_with_a_token_provider(serve):
    server = serve(answer="Yes.")
    chat = AzureChatOpenAI(
        azure_endpoint=server.url.removesuffix("/v1"),
        azure_deployment="my-4o",
        api_version="2024-10-21",
        azure_ad_token_provider=lambda: "entra-token",
    )
    model = opened(chat)
    assert (await model.complete(request())).message.content == "Yes."
    assert model.name == "my-4o"
    assert server.paths[0].startswith("/openai/deployments/my-4o/chat/completions")
    assert server.headers[0]["authorization"] == "Bearer entra-token"


@streamed_or_not
async def test_a_schema_is_a_forced_tool_call(on_text):
    chat = Provider(replies=[calling("verdict", json.dumps(CONTINUE))])
    reply = await opened(chat).complete(request(schema=VERDICT, max_output_tokens=50), on_text)
    assert json.loads(reply.message.content) == CONTINUE
    assert (chat.seen[0]["tool_choice"], chat.seen[0]["max_tokens"]) == ("verdict", 50)
    assert chat.max_tokens is None


@pytest.mark.parametrize(("own", "sent"), [(None, 60), (40, 40), (80, 60)])
async def test_the_lower_of_its_own_cap_and_the_setting_holds(serve, own, sent):
    server = serve(answer="Yes.")
    openai = ChatOpenAI(model="m", base_url=server.url, api_key=KEY, max_tokens=own)
    other = Provider(replies=[[AIMessageChunk("Yes.")]], max_tokens=own)
    for chat in (openai, other):
        await opened(chat, max_reply_tokens=60).complete(request())
    assert server.requests[0]["max_tokens"] == other.seen[0]["max_tokens"] == sent


async def test_arguments_that_were_cut_short_are_not_completed():
    half = '{"steps": [{"id": "s1"}'
    chat = Provider(replies=[calling("verdict", half)])
    reply = await opened(chat).complete(request(schema=VERDICT), len)
    assert reply.message.content == half


@streamed_or_not
async def test_tool_calls_and_signed_thoughts_go_back_as_they_came(on_text):
    thought = {"type": "thinking", "thinking": "Look it up.", "signature": "c2lnbmVk"}
    usage = {"input_tokens": 30, "output_tokens": 2, "total_tokens": 32}
    answer = [AIMessageChunk("Yes.", usage_metadata=usage)]
    chat = Provider(replies=[calling("weather_now", '{"city": "Oslo"}', [thought]), answer])

    first = await opened(chat).complete(request(tools=[WEATHER]), on_text)
    second = await opened(chat).complete(request(*result_of(first, "21 C"), tools=[WEATHER]))

    [call] = first.message.tool_calls
    assert (call.name, call.args, first.message.content) == ("weather.now", {"city": "Oslo"}, "")
    assert thought in chat.seen[1]["messages"][2].content
    assert (second.message.content, second.input_tokens, second.output_tokens) == ("Yes.", 30, 2)


async def test_a_model_with_text_alone_gives_schemas_and_calls_tools():
    action = {"action": {"tool": "weather.now", "args": {"city": "Oslo"}}}
    model = opened(FakeListChatModel(responses=[json.dumps(CONTINUE), json.dumps(action)]))
    pieces = []
    await model.complete(request(schema=VERDICT), pieces.append)
    reply = await model.complete(request(tools=[WEATHER]))
    assert json.loads("".join(pieces)) == CONTINUE
    assert reply.message.tool_calls[0].args == {"city": "Oslo"}


async def test_a_provider_that_refuses_tools_is_asked_in_words():
    refusal = StatusError(400, "this model does not support tools")
    chat = Provider(replies=[refusal, [AIMessageChunk(json.dumps(CONTINUE))]])
    reply = await settled(opened(chat), request(schema=VERDICT))
    assert json.loads(reply.message.content) == CONTINUE
    assert "JSON Schema" in chat.seen[1]["messages"][0].content


@pytest.mark.parametrize(("reason", "finish"), [("max_tokens", "length"), ("refusal", "refusal")])
async def test_how_a_reply_ended_is_told(reason, finish):
    chat = Provider(replies=[[AIMessageChunk("Well", response_metadata={"stop_reason": reason})]])
    assert (await opened(chat).complete(request())).finish == finish


@pytest.mark.parametrize("ending", [{"finish_reason": "OTHER"}, {"stop_reason": "pause_turn"}])
async def test_a_reply_that_ended_for_no_known_good_reason_is_broken(ending):
    error = await failure(
        opened(Provider(replies=[[AIMessageChunk("We", response_metadata=ending)]]))
    )
    assert "broke off" in str(error)


@streamed_or_not
@pytest.mark.parametrize(
    ("reply", "transient", "named"),
    [
        (StatusError(401, f"bad key {KEY}"), False, "API key"),
        (StatusError(529, "Overloaded"), True, "Overloaded"),
        (StatusError(400, "prompt is too long: 5210 tokens > 4096 maximum"), False, "4096"),
        (ConnectionError("refused"), True, "cannot be reached"),
        (RuntimeError(f"odd {KEY}"), False, "RuntimeError: odd"),
    ],
)
async def test_a_providers_errors_are_sorted_and_hold_no_key(on_text, reply, transient, named):
    error = await failure(opened(Provider(replies=[reply])), on_text=on_text)
    assert named in str(error)
    assert error.transient == transient
    assert KEY not in "".join(traceback.format_exception(error))


@streamed_or_not
async def test_a_silent_provider_times_out(on_text):
    error = await failure(opened(Provider(replies=[None]), timeout_s=0.05), on_text=on_text)
    assert "timed out" in str(error)
