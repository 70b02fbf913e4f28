"""Configuring a server: addresses, Azure, prices, and keys that stay secret."""

import base64
import logging
import traceback

import pytest

from planfold.models import ModelOptions, is_local, open_model
from planfold_graphs.errors import ConfigError
from tests.models.calls import CONTINUE, VERDICT, failure, model_on, request, settled
from tests.support.model_server import HttpError, Raw

KEY = "f3a9c1d07b5e4e21b8aa"


@pytest.mark.parametrize(
    ("model", "options", "named"),
    [
        (" ", {}, "--model"),
        (42, {}, "not int"),
        ("gpt-4o", {}, "OPENAI_API_KEY"),
        ("gpt-4o", {"api_key": f"“{KEY}”"}, "OPENAI_API_KEY"),
        ("m", {"base_url": "localhost:11434"}, "OPENAI_BASE_URL"),
        ("m", {"base_url": f"http://me:{KEY}@localhost:port/v1"}, "OPENAI_BASE_URL"),
        ("m", {"azure_endpoint": "https://shop.example"}, "AZURE_OPENAI_API_KEY"),
        ("m", {"azure_endpoint": "shop", "api_key": KEY}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_bad_setting_is_named_before_any_request(model, options, named):
    with pytest.raises(ConfigError, match=named) as caught:
        open_model(model, ModelOptions(**options))
    assert KEY not in str(caught.value)


def test_only_local_names_mean_the_embedded_model():
    names = ["local", "local:./folder", "localai-mistral", "llama3:local"]
    assert list(map(is_local, names)) == [True, True, False, False]


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions", "\n"])
async def test_an_address_and_a_key_work_as_people_paste_them(serve, ending):
    server = serve(answer="Yes.")
    await model_on(server, base_url=server.url + ending, api_key=f" {KEY}\n").complete(request())
    assert server.paths == ["/v1/chat/completions"]
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


async def test_a_server_of_ones_own_needs_no_key_and_gets_a_plain_request(serve):
    server = serve(answer="Yes.")
    await model_on(server, api_key=None).complete(request())
    assert server.requests[0].keys() == {"model", "messages", "stream", "max_tokens"}


async def test_a_password_in_the_address_is_sent_as_basic_authentication(serve):
    server = serve(answer="Yes.")
    await model_on(server, base_url=server.url.replace("//", "//me:p%40ss@")).complete(request())
    assert server.headers[0]["authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


@pytest.mark.parametrize(
    ("ending", "setting", "version"),
    [
        ("/", None, "2024-10-21"),
        ("/openai/", "2025-04-01-preview", "2025-04-01-preview"),
        ("/openai/deployments/x/chat/completions?api-version=2025-01-01", None, "2025-01-01"),
    ],
)
async def test_azure_gets_the_deployment_the_version_and_its_key(
    serve, monkeypatch, ending, setting, version
):
    server = serve(verdict=CONTINUE)
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    endpoint = server.url.removesuffix("/v1") + ending
    options = ModelOptions(azure_endpoint=endpoint, api_key=KEY, azure_api_version=setting)

    asked = request(schema=VERDICT, max_output_tokens=50)
    reply = await open_model("my-4o", options).complete(asked, len)

    assert "continue" in reply.message.content
    assert server.paths == [f"/openai/deployments/my-4o/chat/completions?api-version={version}"]
    assert server.headers[0]["api-key"] == KEY
    assert server.requests[0]["max_completion_tokens"] == 50


async def test_azure_errors_name_azures_settings(serve):
    server = serve(answer=[HttpError(401), HttpError(404, code="DeploymentNotFound")])
    model = open_model("m", ModelOptions(azure_endpoint=server.url, api_key=KEY))
    assert "AZURE_OPENAI_API_KEY" in str(await failure(model))
    assert "AZURE_OPENAI_ENDPOINT" in str(await failure(model))


@pytest.mark.parametrize(
    "options",
    [
        lambda url: {"base_url": url, "api_key": KEY},
        lambda url: {"azure_endpoint": url, "api_key": KEY},
        lambda url: {"base_url": url.replace("//", f"//me:{KEY}@")},
        lambda url: {"base_url": f"{url}?key={KEY}"},
    ],
    ids=["key", "azure", "password", "query"],
)
async def test_a_key_that_the_server_repeats_is_in_no_error_or_log(serve, caplog, options):
    caplog.set_level(logging.DEBUG)
    echoes = [
        HttpError(401, f"Incorrect API key provided: {KEY}."),
        HttpError(500, f"{'x' * 290}{KEY}"),
        Raw(f"<html>{KEY}</html>", "text/html"),
        Raw(f'data: {{"error": "{KEY}"}}\n\n', "text/event-stream"),
    ]
    server = serve(answer=[*echoes, HttpError(400, f"No temperature for {KEY}"), "Yes."])
    given = ModelOptions(**options(server.url), temperature=0)
    model = open_model("m", given)

    shown = [repr(given)]
    for _ in echoes:
        shown += traceback.format_exception(await failure(model))
    await settled(model, request())

    assert "going on without temperature" in caplog.text
    assert KEY[:8] not in "".join([*shown, caplog.text])


def test_prices_are_the_operators_else_the_providers_else_unknown():
    def cost(name, **options):
        return open_model(name, ModelOptions(api_key=KEY, **options)).cost(1_000_000, 500_000)

    assert cost("gpt-4o", prices={"gpt-4o": (2, 8)}) == 6
    assert cost("gpt-4o") > cost("gpt-4o-mini") > 0
    assert cost("gpt-4o", azure_endpoint="https://shop.example") > 0
    assert cost("gpt-4o", base_url="https://models.example/v1") is None
    assert cost("my-deployment", azure_endpoint="https://shop.example") is None
