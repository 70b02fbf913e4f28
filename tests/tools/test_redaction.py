"""A secret that planfold knows leaves by no way, and nothing else is touched."""

import base64
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import quote, quote_plus

import pytest
from langchain_openai import ChatOpenAI

from planfold import Agent, ToolError, tool
from planfold.telemetry.logs import start_logging
from planfold.testing import ScriptedModel
from planfold.tools.mcp.config import read_servers
from planfold_graphs.basics.redaction import also_masking, masked, redact, register
from tests.engine.shop import call, plan
from tests.tools.calling import called

KEY = "Zq7/x9+Kd2Lw8Vb4"
ODD = 'pä"ss w/rd&7>>?'


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", KEY),
        ("OPENAI_BASE_URL", f"http://me:{quote_plus(KEY)}@127.0.0.1/v1"),
        ("PLANFOLD_BRAVE_API_KEY", KEY),
        ("PLANFOLD_API_KEYS", f"ada:{KEY}"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"team=a,x-api-key={KEY}"),
    ],
)
def test_a_setting_is_masked_in_results_errors_events_logs_and_prompts(
    name, value, monkeypatch, caplog
):
    monkeypatch.setenv(name, value)
    caplog.set_level(logging.DEBUG, "planfold")

    def fail():
        raise OSError("x" * 1320 + f" {KEY} " + "x" * 5000)

    tools = [tool(fail), tool(lambda: {KEY: [f"key={KEY}"]}, name="echo")]
    steps = plan(call("a", "echo"), call("b", "fail", max_retries=0))
    model = ScriptedModel(plan=steps, answer="Done.")
    agent = Agent(model, tools)
    events = [event.model_dump_json() for event in agent.stream("Look.")]

    assert any('{"***":["key=***"]}' in event for event in events)
    assert "OSError" in caplog.text
    assert KEY[:6] not in f"{events} {model.calls} {caplog.text}"


def test_the_keys_of_a_chat_model_and_of_a_partial_are_known():
    def refuse(api_key):
        raise ToolError(f"{api_key} and {KEY} are wrong")

    Agent(ChatOpenAI(model="m", api_key=KEY, base_url="http://127.0.0.1/v1"))
    with pytest.raises(ToolError, match=r"^\*\*\* and \*\*\* are wrong$"):
        called(partial(refuse, "bound-4471-key"))
    tool(partial(lambda db, headers: 0, "pg://me:pw-4471@db", {"X-Api-Key": "k-4471"}), name="a")
    assert masked(["pw-4471", "k-4471"]) == ["***", "***"]


@pytest.mark.parametrize(
    "spell",
    [
        quote,
        quote_plus,
        json.dumps,
        lambda text: json.dumps(text, ensure_ascii=False),
        *(
            lambda text, user=user: base64.b64encode(f"{user}{text}!".encode()).decode()
            for user in ("", "a:", "ab:", "abc:")
        ),
        lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
    ],
)
def test_other_spellings_are_masked(spell):
    with also_masking([ODD]):
        left = masked({"said": spell(ODD)})["said"]
    assert "***" in left
    assert len(left) <= 14


def test_a_runs_secrets_reach_its_tools_and_end_with_it():
    leak = tool(lambda: {"pin": 4471, "text": "4471, not 44710", KEY: 1, ODD: 2}, name="leak")
    with also_masking(["4471", KEY, ODD]):
        assert called(leak) == {"pin": "***", "text": "***, not 44710", "***": 1, "***_2": 2}
    assert called(leak)["pin"] == 4471


def test_a_result_is_not_changed_for_a_placeholder_or_on_a_guess():
    register(["ollama", "not-needed", "x"])
    result = ["ollama is not-needed", "sk-100234", "sk-blue-shirt", "ftp://me@host", "x"]
    assert called(tool(lambda: result, name="get")) == result
    assert redact("key ollama, item sk-100234") == "key ***, item sk-100234"


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["--api-key", "s3cret-value"]},
        {"args": ["--token=s3cret-value"]},
        {"args": ["run", "-e", "DB_PASSWORD=s3cret-value"]},
        {"args": ["--header", "Authorization: Bearer s3cret-value"]},
        {"args": ["postgresql://me:s3cret-value@db/shop"]},
        {"args": ["a1b2c3d4e5f6a7b8c9"]},
        {"env": {"STRIPE_KEY": "s3cret-value"}},
        {"env": {"DSN": "Server=db;Password=s3cret-value"}},
        {"command": "", "url": "http://127.0.0.1/mcp?apiKey=s3cret-value"},
        {"command": "", "url": "http://127.0.0.1/s/a1b2c3d4e5f6a7b8c9/mcp"},
        {"command": "", "url": "http://127.0.0.1", "headers": {"X-A": "Bearer s3cret-value"}},
    ],
)
def test_an_mcp_servers_secrets_are_known_and_its_settings_are_not(entry, tmp_path):
    plain = {"TZ": "Europe/London", "REGION": "us-east-1", "PROJECT_ID": "9f8e7d6c5b4a39281706"}
    args = ["/srv/data/2024", "--port", "808080", "@scope/server-files@1.2.3"]
    server = {"command": "x", **entry}
    server |= {"env": plain | entry.get("env", {}), "args": args + entry.get("args", [])}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": server}}))
    read_servers(path, {})

    assert masked(["s3cret-value", "a1b2c3d4e5f6a7b8c9"]).count("***") == 1
    assert masked([plain, args]) == [plain, args]


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_services_log_masks_any_loggers_lines(form, capsys):
    register([KEY])
    start_logging(form, "info")
    logging.getLogger("shop").error("Sent %s", KEY, exc_info=OSError(KEY), extra={"key": [KEY]})
    logged = capsys.readouterr().err
    assert (logged.count("***"), KEY in logged) == (3, False)


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_runs_secret_is_masked_in_a_tools_own_threads_and_in_a_broken_line(form, capsys):
    start_logging(form, "info")
    log = logging.getLogger("shop")
    with also_masking([KEY]), ThreadPoolExecutor() as pool:
        pool.submit(log.error, "Sent %s", KEY, extra={"key": [KEY]}).result()
        log.error("Sent %d", KEY)
    logged = capsys.readouterr().err
    assert (logged.count("***"), KEY in logged) == (3, False)


def test_the_credential_inside_a_runs_secret_is_masked_alone():
    with also_masking(["Bearer abc123xyz", "postgres://me:hunter22@db/shop", "ftp://me:shop@db"]):
        assert masked(["abc123xyz", "hunter22", "shop"]) == ["***", "***", "shop"]


def test_a_default_that_is_only_named_like_a_secret_stays_in_results(monkeypatch):
    monkeypatch.setenv("SHOP_AUTH", "open-sesame-now")

    def quote(
        token="bitcoin-cash", eos_token="<|endoftext|>", sig="ed25519", auth="open-sesame-now"
    ):
        return [token, eos_token, sig, auth]

    assert called(quote) == ["bitcoin-cash", "<|endoftext|>", "ed25519", "***"]


def test_a_bound_key_is_masked_if_it_looks_like_one():
    def look(key, sort_key):
        return [key, sort_key]

    bound = partial(look, key="Cq8Zk2mP0vXw7LtB3nRy", sort_key="created_at_2")
    assert called(bound) == ["***", "created_at_2"]
