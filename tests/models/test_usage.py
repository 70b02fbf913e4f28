"""What a call is counted and priced at."""

import pytest
from langchain_core.messages import AIMessageChunk

from planfold import Agent
from planfold.models import ModelOptions, open_model
from tests.models.calls import model_on, request, streamed_or_not
from tests.models.test_langchain import Provider
from tests.support.model_server import Reply

COUNTS = {"prompt_tokens": 20_000, "completion_tokens": 100}


@streamed_or_not
@pytest.mark.parametrize(
    ("more", "written"),
    [
        ({"total_tokens": 32_100}, 12_100),
        ({"completion_tokens_details": {"reasoning_tokens": 12_000}}, 12_100),
        ({"total_tokens": 20_100, "completion_tokens_details": {"reasoning_tokens": 60}}, 100),
        ({"total_tokens": 0, "completion_tokens_details": None}, 100),
    ],
    ids=["only in the total", "only beside", "inside", "no total"],
)
async def test_reasoning_is_counted_once(serve, on_text, more, written):
    model = model_on(serve(answer=Reply("Yes.", usage=COUNTS | more)))
    assert (await model.complete(request(), on_text)).output_tokens == written


@pytest.mark.parametrize(
    "cached",
    [{"prompt_tokens_details": {"cached_tokens": 19_000}}, {"prompt_cache_hit_tokens": 19_000}],
)
def test_cached_input_has_its_list_price(serve, monkeypatch, cached):
    monkeypatch.setenv(
        "AZURE_OPENAI_ENDPOINT", serve(answer=Reply("Yes.", usage=COUNTS | cached)).url
    )
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    with Agent("gpt-5") as agent:
        run = agent.run(plan=[{"id": "s1", "kind": "llm", "prompt": "Well?"}])
    assert run.usage.cost_usd == pytest.approx(0.004625)


@pytest.mark.parametrize(("rates", "cost"), [((1, 10), 0.021), ((1, 10, 0.1), 0.0039)])
async def test_a_langchain_models_cached_input_has_the_operators_price(rates, cost):
    usage = {"input_tokens": 20_000, "output_tokens": 40, "total_tokens": 20_100}
    usage["input_token_details"] = {"cache_read": 19_000}
    chat = Provider(replies=[[AIMessageChunk("Yes.", usage_metadata=usage)]])
    reply = await open_model(chat, ModelOptions(prices={"Provider": rates})).complete(request())
    assert reply.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("url", "provider"),
    [("https://api.x.ai/v1", "x-ai"), ("https://api.groq.com/openai/v1", "groq"), (None, "openai")],
)
def test_the_provider_is_known_by_its_address(url, provider):
    assert open_model("m", ModelOptions(base_url=url, api_key="k")).provider == provider
