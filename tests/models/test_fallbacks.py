"""A server refuses a part of the request: the call is made another way, and that is remembered."""

import asyncio
import json

import pytest

from planfold_graphs.llm.model import ReplySchema, ToolSpec
from planfold_graphs.llm.strict import TEXT, record
from tests.models.calls import (
    CONTINUE,
    VERDICT,
    WEATHER,
    failure,
    model_on,
    request,
    result_of,
    settled,
)
from tests.support.model_server import Call, HttpError, Raw, Reply, prompt_of

OTHER_VERDICT = ReplySchema("verdict", record(verdict=TEXT))


def form_of(body):
    if "tool_choice" in body:
        return "forced call"
    return body.get("response_format", {"type": "prompt"})["type"]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("unsupported", "forms"),
    [
        ([], ["json_schema"]),
        (["json_schema"], ["json_schema", "forced call"]),
        (["json_schema", "tools"], ["json_schema", "forced call", "json_object"]),
        (["json_schema", "tool_choice"], ["json_schema", "forced call", "json_object"]),
        (["response_format", "tools"], ["json_schema", "forced call", "json_object", "prompt"]),
    ],
)
async def test_a_schema_is_asked_for_in_the_best_form(serve, unsupported, forms, streamed):
    server = serve(verdict=CONTINUE, unsupported=unsupported)
    model, pieces = model_on(server), []

    reply = await settled(model, request(schema=VERDICT), pieces.append if streamed else None)
    await model.complete(request(schema=OTHER_VERDICT))

    assert json.loads(reply.message.content) == CONTINUE
    assert reply.message.tool_calls == []
    assert "".join(pieces) == (reply.message.content if streamed else "")
    assert [form_of(body) for body in server.requests] == [*forms, forms[-1]]
    assert "reason" in json.dumps(server.requests[-2]), "the model must be shown the schema"


@pytest.mark.parametrize(
    ("unsupported", "kept"),
    [
        (["temperature"], {"max_tokens": 50}),
        (["max_tokens"], {"temperature": 0.5, "max_completion_tokens": 50}),
        (["max_tokens", "max_completion_tokens", "temperature"], {}),
    ],
)
async def test_a_refused_parameter_is_left_out_and_the_schema_kept(serve, unsupported, kept):
    server = serve(verdict=CONTINUE, unsupported=unsupported)
    model = model_on(server, temperature=0.5)
    asked = request(schema=VERDICT, max_output_tokens=50)

    await settled(model, asked)
    await model.complete(asked)

    last = server.requests[-1]
    assert {k: v for k, v in last.items() if k == "temperature" or k.startswith("max_")} == kept
    assert form_of(last) == "json_schema"


@pytest.mark.parametrize("unsupported", [["stream_options"], ["stream_options", "stream"]])
async def test_text_arrives_from_a_server_that_streams_poorly(serve, unsupported):
    def answer(body):
        refused = [name for name in unsupported if body.get(name)]
        return HttpError(400, f"Unsupported value: '{refused[0]}'") if refused else "It is warm."

    pieces = []
    await settled(model_on(serve(answer=answer)), request(), pieces.append)
    assert "".join(pieces) == "It is warm."


async def test_a_model_without_a_system_role_gets_the_instructions_as_the_user(serve):
    server = serve(answer=[HttpError(400, "System role not supported"), "Yes."])
    await settled(model_on(server), request())
    assert server.requests[-1]["messages"] == [
        {"role": "user", "content": "Be brief.\n\nIs it warm in Oslo?"}
    ]


async def test_one_refused_schema_does_not_cost_the_others_strict_mode(serve):
    def verdict(body):
        refused = "reason" in json.dumps(body.get("response_format"))
        return HttpError(400, "Invalid schema for response_format") if refused else CONTINUE

    server = serve(verdict=verdict)
    model = model_on(server)
    await settled(model, request(schema=VERDICT))
    await model.complete(request(schema=OTHER_VERDICT))
    await model.complete(request(schema=VERDICT))
    assert [form_of(body) for body in server.requests] == ["json_schema", "forced call"] * 2


async def test_a_refusal_that_no_form_cures_is_reported_and_not_learned(serve):
    server = serve(verdict=[*[HttpError(400, "The gateway is misconfigured")] * 4, CONTINUE])
    model = model_on(server)
    error = await failure(model, request(schema=VERDICT))
    await model.complete(request(schema=VERDICT))
    assert "The gateway is misconfigured" in str(error)
    assert not error.transient
    assert form_of(server.requests[-1]) == "json_schema"


async def test_calls_that_are_refused_together_give_up_only_one_form(serve):
    server = serve(verdict=CONTINUE, unsupported=["json_schema"])
    model = model_on(server)
    await asyncio.gather(*(settled(model, request(schema=VERDICT)) for _ in range(6)))
    assert {form_of(body) for body in server.requests} == {"json_schema", "forced call"}


async def test_a_server_that_ignores_the_forced_call_is_still_read(serve):
    message = {"role": "assistant", "content": json.dumps(CONTINUE)}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})
    server, pieces = serve(verdict=Raw(body), unsupported=["json_schema"]), []
    await settled(model_on(server), request(schema=VERDICT), pieces.append)
    assert json.loads("".join(pieces)) == CONTINUE


@pytest.mark.parametrize(
    "refusal",
    [
        HttpError(400, "registry.ollama.ai/library/smollm2:latest does not support tools"),
        HttpError(400, '"auto" tool choice requires --enable-auto-tool-choice to be set'),
        HttpError(500, "tools param requires --jinja flag"),
        HttpError(404, "No endpoints found that support tool use."),
        Raw('{"detail": [{"loc": ["body", "tools"], "msg": "Extra inputs"}]}', status=422),
    ],
)
async def test_a_model_without_tool_calling_uses_tools_through_its_replies(serve, refusal):
    call = {"action": {"tool": "weather.now", "args": {"city": "Oslo", "unit": None}}}
    server = serve(agent=refusal, action=[call, {"action": {"answer": "It is 21 C."}}])
    model = model_on(server)

    first = await settled(model, request(tools=[WEATHER]))
    second = await model.complete(request(*result_of(first, "21 C"), tools=[WEATHER]))

    [made] = first.message.tool_calls
    assert (made.name, made.args) == ("weather.now", {"city": "Oslo"})
    assert (second.message.content, second.message.tool_calls) == ("It is 21 C.", [])
    last = server.requests[-1]
    assert [message["role"] for message in last["messages"]][2:] == ["assistant", "user"]
    assert WEATHER.description in prompt_of(last)
    assert "21 C" in last["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("text", "args", "malformed"),
    [
        ('Sure:\n```json\n{"tool": "weather.now", "args": {"city": "Oslo"}}\n```', "Oslo", False),
        (
            '{"action": {"tool": "weather.now", "arguments": "{\\"city\\":\\"Oslo\\"}"}}',
            "Oslo",
            False,
        ),
        ('{"action": {"tool": "weather.now", "args": {"city": "Os', None, True),
    ],
)
async def test_tool_calls_are_read_from_plain_prompting(serve, text, args, malformed):
    server = serve(action=text, unsupported=["tools", "response_format"])
    reply = await settled(model_on(server), request(tools=[WEATHER]))
    [call] = reply.message.tool_calls
    assert (call.name, call.args.get("city")) == ("weather.now", args)
    assert bool(call.malformed) == malformed


async def test_names_that_servers_refuse_reach_their_own_tools(serve):
    names = ["a.b", "a_b", "a b", "größe", "x" * 70, "x" * 71]
    tools = [ToolSpec(name, "", {}) for name in names]
    server = serve(
        agent=lambda body: Reply(calls=[Call(one["function"]["name"]) for one in body["tools"]])
    )
    model = model_on(server)

    reply = await model.complete(request(tools=tools))
    await model.complete(request(*result_of(reply, "done"), tools=tools))

    assert [call.name for call in reply.message.tool_calls] == names
    offered = [one["function"]["name"] for one in server.requests[0]["tools"]]
    sent_back = server.requests[1]["messages"][2]["tool_calls"]
    assert [call["function"]["name"] for call in sent_back] == offered
