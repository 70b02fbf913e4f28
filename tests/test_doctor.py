import json
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from planfold.cli.main import app
from tests.support.model_server import HttpError, ModelServer

KEY = "a-test-key-0123456789"
SHOP = "from planfold import tool\n@tool\ndef price(item: str):\n    raise SystemExit"


@pytest.fixture
def server(monkeypatch):
    with ModelServer(checkup={"status": "ready"}) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


def doctor(*arguments):
    """The exit code, and the lines of each level."""
    result = CliRunner().invoke(app, ["doctor", *arguments], catch_exceptions=False)
    assert KEY not in result.output
    lines = result.stdout.replace("\n      ", " ").splitlines()
    levels = ("ok", "note", "FAIL")
    return result.exit_code, {
        level: [line[6:] for line in lines if line.startswith(level)] for level in levels
    }


def save(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def assert_said(lines, *expected):
    assert len(lines) == len(expected), lines
    for line, words in zip(lines, expected, strict=True):
        assert words in line


def test_a_sound_set_up_passes_with_notes_on_what_could_be_better(server):
    server.unsupported = {"json_schema"}
    save("priced.py", SHOP)
    save("shop/policy.md", "Refunds take a week.")
    save("shop/orders.csv", "id,day\n1,01/02/2024\n")
    save("planfold.toml", 'output_folder = "out/reports"\nfetch = true')
    code, said = doctor("--model", "test", "--tools", "priced.py", "--files", "shop")
    assert (code, said["FAIL"]) == (0, [])
    assert_said(
        said["ok"],
        "at try 2",
        "planfold.db",
        "calculate, now, python",
        "priced.py: price",
        "1 document(s), 1 table(s)",
        "write_file",
        "fetch",
    )
    assert_said(said["note"], "no description of price", "the day or the month may come first")
    assert not Path("out").exists()


def test_every_fault_is_named_and_hides_no_other(server):
    def reply(body):
        is_denied = body["model"] == "strong"
        return HttpError(401, f"Incorrect API key: {KEY}") if is_denied else {"status": "ready"}

    server.script["checkup"] = reply
    for name in ("first.py", "second.py", "runs.db"):
        save(name, SHOP)
    save("shop/orders.csv", 'id,name\n1,"open\n')
    save("shop/scan.pdf", "not a PDF")
    settings = {
        "model": "cheap",
        "planner_model": "strong",
        "tools": ["absent.py", "first.py", "second.py"],
        "output_folder": "runs.db/out",
        "searxng_url": server.url,
        "checks": ["first.py:rule"],
    }
    save("planfold.toml", "\n".join(f"{k} = {json.dumps(v)}" for k, v in settings.items()))
    code, said = doctor("--files", "shop", "--db", "sqlite:///runs.db")
    assert code == 1
    assert "cheap (executor, judge, synthesizer)" in said["ok"][0]
    assert_said(
        said["FAIL"],
        "OPENAI_API_KEY",
        "not a database",
        "absent.py does not exist",
        "Two tools are named price",
        "orders.csv: line 2 has a quote",
        "scan.pdf cannot be read",
        "runs.db cannot be written",
        "SearXNG answered HTTP 404",
        "has no `rule`",
    )


def test_each_mcp_server_is_tried_and_a_missing_model_named():
    pytest.importorskip("mcp")
    script = str(Path(__file__).parent / "support" / "mcp_stdio.py")
    servers = {
        "counter": {"command": sys.executable, "args": ["-IS", script, '[{"name": "bump"}]']},
        "broken": {"command": sys.executable, "args": ["-c", "raise SystemExit('no licence')"]},
    }
    save("mcp.json", json.dumps({"mcpServers": servers}))
    code, said = doctor("--mcp", "mcp.json")
    assert (code, said["ok"][-1]) == (1, "mcp mcp.json: bump")
    assert_said(said["FAIL"], "Set PLANFOLD_MODEL", "no licence")
