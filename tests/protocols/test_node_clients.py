"""AG-UI's client and MCP's conformance suite, which need Node. `make interop` runs these."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.protocols import desk
from tests.support.model_server import ModelServer, Reply
from tests.support.service import serving

MODULES = Path(os.environ.get("PLANFOLD_TEST_NODE", "")) / "node_modules"
pytestmark = pytest.mark.skipif(
    "PLANFOLD_TEST_NODE" not in os.environ, reason="make interop runs it"
)


def node(*arguments):
    done = subprocess.run(
        ["node", *arguments],
        env=os.environ | {"NODE_PATH": str(MODULES)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_ag_uis_client_holds_a_conversation_with_a_draft_and_an_interrupt(paid):
    answers = [
        Reply("It is in Paris, or so it seems to me.", cut="drop", piece_size=4),
        "Lyon.",
        "Done.",
    ]
    with (
        ModelServer(plan=desk.plan, answer=answers) as model,
        serving(model, [desk.__name__]) as http,
    ):
        done = node(Path(__file__).with_name("ag_ui_client.cjs"), f"{http.url}/v1/ag-ui")
    held = json.loads(done.stdout)
    said = [message["content"] for message in held["messages"] if message.get("content")]
    assert said == [
        "Where is order 7?",
        '{"city": "Lyon"}',
        "Lyon.",
        "Refund A1=5",
        "paid",
        "Done.",
    ]
    assert (held["state"]["status"], paid, done.stderr) == ("completed", [("A1", 5)], "")


# The others call tools, prompts and resources of fixed names, which only a test server has.
@pytest.mark.parametrize(
    "scenario",
    [
        "server-initialize",
        "ping",
        "tools-list",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ],
)
def test_mcps_conformance_suite(scenario):
    with serving() as http:
        done = node(
            MODULES / ".bin" / "conformance",
            "server",
            "--url",
            f"{http.url}/mcp",
            "--scenario",
            scenario,
        )
    assert "0 failed" in done.stdout
