"""Models that only the Responses API serves, and Azure's v1 API."""

import pytest

from planfold import Agent
from planfold.models import ModelOptions, open_model
from tests.models.calls import failure, request, settled, streamed_or_not
from tests.models.test_runs import AGENT_STEP, ANSWER, GOAL, KEY, assert_answered, locate
from tests.support.model_server import Call, HttpError, Reply
from tests.support.responses_server import ResponsesServer


def named(name, server):
    return open_model(name, ModelOptions(base_url=server.url, api_key=KEY))


@pytest.mark.parametrize(("name", "refused"), [("gpt-5-pro", 0), ("o1-pro", 1)])
def test_a_goal_runs_through_the_responses_api(monkeypatch, name, refused):
    replies = AGENT_STEP, Call("locate", {"order": "4471"}), "Lyon", ANSWER
    with ResponsesServer(*replies) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        with Agent(name, [locate], builtin_tools=[]) as agent:
            run = agent.run(GOAL, judge="rules")

    assert_answered(run)
    assert server.paths == ["/v1/chat/completions"] * refused + ["/v1/responses"] * 4
    plan, _, second_turn, _ = server.requests[refused:]
    assert (plan["text"]["format"]["name"], plan["max_output_tokens"]) == ("plan", 8192)
    assert second_turn["input"][-1]["type"] == "function_call_output"
    assert run.usage.input_tokens == 3600


async def test_a_server_without_that_api_gets_chat_completions(serve):
    server = serve(answer="Yes.")
    assert (await settled(named("my-codex", server), request())).message.content == "Yes."
    assert server.paths == ["/v1/responses", "/v1/chat/completions"]


@streamed_or_not
async def test_a_response_is_whole_only_once_it_is_completed(on_text):
    replies = Reply("Ye", finish="max_output_tokens"), Reply("Ye", finish="interrupted")
    with ResponsesServer(*replies, HttpError(503, KEY), Reply("Ye", cut="end")) as server:
        model = named("gpt-5-pro", server)
        assert (await model.complete(request(), on_text)).finish == "length"
        errors = [await failure(model, None, listener) for listener in (on_text, on_text, len)]
    assert [(error.transient, KEY in str(error)) for error in errors] == [(True, False)] * 3


@pytest.mark.parametrize("ending", ["/openai/v1/", "/openai/v1/chat/completions"])
async def test_azures_v1_api_is_called_as_it_is(serve, ending):
    server = serve(answer="Yes.")
    endpoint = server.url.removesuffix("/v1") + ending
    options = ModelOptions(azure_endpoint=endpoint, api_key=KEY, azure_api_version="2024-02-01")
    await open_model("my-4o", options).complete(request())
    assert server.paths == ["/openai/v1/chat/completions"]
    assert (server.requests[0]["model"], server.headers[0]["api-key"]) == ("my-4o", KEY)


@pytest.mark.parametrize(
    ("version", "path"),
    [
        (None, "/openai/v1/responses"),
        ("2025-04-01-preview", "/openai/responses?api-version=2025-04-01-preview"),
    ],
)
async def test_azure_is_asked_for_a_response_in_a_version_that_has_them(version, path):
    with ResponsesServer("Yes.") as server:
        endpoint = server.url.removesuffix("/v1")
        options = ModelOptions(azure_endpoint=endpoint, api_key=KEY, azure_api_version=version)
        await open_model("gpt-5-codex", options).complete(request())
    assert server.paths == [path]
