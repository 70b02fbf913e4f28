"""Our requests, and the scripted server's replies, against OpenAI's published schemas."""

import json

import httpx2
import pytest
from jsonschema import Draft202012Validator

from planfold_graphs.llm.strict import TEXT, array, record
from tests.models.calls import CONTINUE, VERDICT, WEATHER, model_on, request, result_of, settled
from tests.support.data import data_path
from tests.support.model_server import Call, HttpError, Reply
from tests.support.strict import strict_problems


@pytest.fixture(scope="module")
def problems():
    spec = json.loads(data_path("openai/chat_completions.schema.json").read_bytes())

    def check(name, value):
        validator = Draft202012Validator({**spec, "$ref": f"#/$defs/{name}"})
        return [error.message for error in validator.iter_errors(value)]

    assert check("CreateChatCompletionRequest", {"model": "m", "messages": [{"role": "tool"}]})
    return check


@pytest.mark.parametrize("unsupported", [[], ["response_format", "tools", "max_tokens"]])
async def test_every_form_of_request_is_valid(serve, problems, unsupported):
    server = serve(
        answer="Yes.",
        verdict=CONTINUE,
        agent=Call("weather_now", {"city": "Oslo"}),
        action={"action": {"tool": "weather.now", "args": {"city": "Oslo"}}},
        unsupported=unsupported,
    )
    model = model_on(server, temperature=0.2)
    await settled(model, request(schema=VERDICT, max_output_tokens=50), len)
    called = await settled(model, request(tools=[WEATHER]))
    await settled(model, request(*result_of(called, "21 C"), tools=[WEATHER], schema=VERDICT))
    await settled(model, request(*result_of(called, "21 C")))

    assert len(server.requests) >= 4
    for body in server.requests:
        assert problems("CreateChatCompletionRequest", body) == []


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Yes, it is warm in Oslo today."),
        Reply(calls=[Call("a", {"city": "Oslo"}), Call("b")]),
        Reply(extra={"refusal": "No."}),
        Reply("Yes, it", finish="length", usage=False),
    ],
)
def test_the_scripted_replies_are_valid(serve, problems, reply):
    url = serve(answer=reply).url + "/chat/completions"
    body = {"model": "m", "messages": [{"role": "user", "content": "Warm?"}]}
    with httpx2.Client() as client:
        whole = client.post(url, json=body).json()
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        *events, last = client.post(url, json=body | streaming).text.strip().split("\n\n")

    assert problems("CreateChatCompletionResponse", whole) == []
    assert last == "data: [DONE]"
    for event in events:
        chunk = json.loads(event.removeprefix("data: "))
        assert problems("CreateChatCompletionStreamResponse", chunk) == []


def test_the_scripted_errors_are_valid(serve, problems):
    url = serve(answer=HttpError(429)).url + "/chat/completions"
    error = httpx2.post(url, json={"model": "m", "messages": []}).json()
    assert problems("ErrorResponse", error) == []


def nested(levels):
    return record(inner=nested(levels - 1)) if levels else TEXT


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        (array(TEXT), "root"),
        (record(a={"type": "object"}), "additionalProperties"),
        ({**record(a=TEXT), "required": []}, "required"),
        (record(a=array({"oneOf": [TEXT]})), "oneOf"),
        (record(a={"$ref": "#/$defs/gone"}), "points to nothing"),
        (record(a={**TEXT, "enum": list(map(str, range(1001)))}), "enum values"),
        (nested(11), "levels"),
    ],
)
def test_the_scripted_server_knows_the_strict_rules(schema, problem):
    assert problem in " ".join(strict_problems(schema))
