import io
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from planfold.cli.following import follow
from planfold.cli.local import Local
from planfold.config.settings import load_settings
from tests.support.cli import planfold
from tests.support.model_server import ModelServer, prompt_of
from tests.support.service import ROOT, SHOP, model_variables, serving
from tests.support.shop import ANSWER, GOAL, TRACKING, call, plan

TOOLS = ("--tools", SHOP)


def test_a_goal_shows_plain_lines_and_the_answer():
    with ModelServer(plan=TRACKING, answer=ANSWER) as model:
        code, out, _ = planfold("run", GOAL, *TOOLS, "--context", "VIP", **model_variables(model))

    assert code == 0
    assert 's2 started: track(tracking_code="KE-20954")\n' in out
    assert f"\n{ANSWER}\n\ncompleted: 2 model calls, 2 tool calls" in out
    assert "\x1b" not in out
    assert "VIP" in prompt_of(model.requests[0])


def test_json_is_all_there_is_on_stdout_and_no_tool_controls_the_terminal():
    Path("noisy.py").write_text(
        "from planfold import tool\n"
        "print('importing')\n"
        "@tool\n"
        "def shout() -> str:\n"
        "    '''Prints.'''\n"
        "    print('working')\n"
        "    return '\\x1b[2J\\x9b'\n"
    )
    Path("plan.yaml").write_text("steps:\n  - {id: a, tool: shout}\n")
    arguments = ("run", "--plan", "plan.yaml", "--tools", "noisy.py")

    assert json.loads(planfold(*arguments, "--json").out)["answer"] == "\x1b[2J\x9b"
    assert not {"\x1b", "\x9b"} & set(planfold(*arguments).out)


def test_without_a_terminal_a_write_waits_until_it_is_resumed():
    waiting = planfold("run", "--plan", "refund.json", *TOOLS, "--json")
    run_id = json.loads(waiting.out)["id"]
    resume = ("runs", "resume", run_id, "--decision", "approve")

    assert (waiting.code, json.loads(waiting.out)["status"]) == (1, "waiting")
    assert f"planfold runs resume {run_id}" in waiting.err
    assert "--decision approve" not in waiting.err  # pasting the line must decide nothing
    assert "Give the --tools" in planfold(*resume).err
    resumed = planfold(*resume, *TOOLS)
    assert (resumed.code, "Refunded 0.50" in resumed.out) == (0, True)
    assert planfold(*resume, *TOOLS).code == 2


def test_a_run_that_falls_short_exits_with_1_and_says_why():
    Path("lost.json").write_text(json.dumps(plan(call("a", "get_order", order_id="${params.id}"))))

    code, out, _ = planfold("run", "--plan", "lost.json", "--param", "id=007", *TOOLS)

    assert code == 1
    assert "failed (step_failed)" in out
    assert "There is no order 007." in out


def test_a_program_that_a_tool_starts_stays_out_of_the_json(capfd):
    Path("shell.py").write_text(
        "import os\ndef shell() -> int:\n    return os.system('echo child')"
    )
    Path("plan.json").write_text(json.dumps(plan(call("a", "shell"))))

    assert planfold("run", "--plan", "plan.json", "--tools", "shell.py:shell", "--json").code == 0
    assert capfd.readouterr() == ("", "child\n")


@pytest.mark.parametrize(
    ("args", "typed", "given"),
    [
        ({"text": "${params.v}"}, "3.10", "3.10"),
        ({"text": "${params.v}"}, "12e4", "12e4"),
        ({"text": "${params.v}"}, "true", "true"),
        ({"text": "${params.v}"}, '{"a":1}', '{"a":1}'),
        ({"text": "v${params.v}"}, "3.10", "v3.10"),
        ({"number": "${params.v}"}, "7.50", 7.5),
        ({"anything": "${params.v}"}, "7.50", 7.5),
        ({"anything": "${params.v}"}, '"7.50"', "7.50"),
        ({"code": "${params.v} * 2"}, "7.50", 15),
        ({"code": "'${params.v}'"}, "7.50", "7.50"),
    ],
)
def test_a_parameter_is_text_where_the_plan_takes_text(args, typed, given):
    Path("take.py").write_text(
        "def take(text: str = '', number: float = 0, anything=None):\n"
        "    return text or number or anything"
    )
    step = call("a", "python" if "code" in args else "take", **args)
    Path("plan.json").write_text(json.dumps(plan(step)))
    options = ("--tools", "take.py:take", "--param", f"v={typed}", "--json")

    assert json.loads(planfold("run", "--plan", "plan.json", *options).out)["answer"] == given


async def test_a_run_whose_reader_has_gone_is_not_left_queued():
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    Path("slow.py").write_text(
        "import asyncio\nasync def hang():\n    await asyncio.Event().wait()"
    )
    local = Local(load_settings(tools=["slow.py:hang"]), with_tools=True, with_models=False)
    try:
        run = await local.start(plan=plan(call("a", "hang")))
        with pytest.raises(BrokenPipeError):
            await follow(local, run.id, Closed())

        assert (await local.get(run.id)).status == "cancelled"
    finally:
        await local.close()


def test_the_example_plan_runs():
    example = ROOT / "examples" / "orders" / "late_orders.yaml"

    run = json.loads(planfold("run", "--plan", example, *TOOLS, "--approve", "none", "--json").out)

    assert [parcel["location"] for parcel in run["answer"]] == ["Basel", "Rotterdam", "Turin"]
    assert run["steps"]["each[1].pay"]["output"] == "Refunded 12.00 on order 4472."


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "Give a GOAL"),
        (["run", " "], "it is empty"),
        (["run", "x"], "--model"),
        (["run", "x", "--tools", "absent.py"], "absent.py"),
        (["run", "x", "--tools", "broken.py"], "line 1"),
        (["run", "--plan", "absent.json"], "absent.json does not exist"),
        (["run", "--plan", "cut.json"], "cut.json: Line 2"),
        (["run", "--plan", "tracking.json"], "no tool get_order"),
        (["run", "x", "--limit", "max_step=1"], "Did you mean max_steps?"),
        (["run", "x", "--limit", "3"], "NAME=VALUE"),
        (["run", "x", "--output-schema", "broken.py"], "not valid JSON"),
        (["run", "x", "--db", "mysql://db"], "sqlite:///"),
        (["run", "x", "--url", "localhost"], "not a service's URL"),
        (["run", "x", "--url", "http://localhost", "--model", "m"], "Drop --model"),
        (["runs", "show", "run_1"], "There is no run run_1"),
        (["serve", "--port", "70000"], "65535"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(arguments, cause):
    Path("broken.py").write_text("def (:\n")
    Path("cut.json").write_text('{\n"steps": [')

    code, out, err = planfold(*arguments)

    assert (code, out) == (2, "")
    assert cause in err


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        code, _, err = planfold("serve", "--port", port)

    assert code == 2
    assert f"Port {port} is in use. Choose another with --port." in err


def test_an_unreachable_model_is_named(monkeypatch):
    monkeypatch.setattr("planfold_graphs.runtime.gateway.backoff", lambda *_: 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        code, out, _ = planfold("run", "x", "--model", "m", OPENAI_BASE_URL=url)

    assert code == 1
    assert "failed (model_error)" in out
    assert "OPENAI_BASE_URL" in out


def test_options_win_over_variables_and_those_over_the_files():
    def model_used(*arguments, **variables):
        planfold("run", "x", *arguments, **variables)
        return model.requests[-1]["model"]

    with ModelServer(plan=plan(), answer="Hello.") as model:
        Path("planfold.toml").write_text('model = "toml"')
        Path(".env").write_text(f"OPENAI_BASE_URL={model.url}\n")
        assert model_used() == "toml"
        Path(".env").write_text(f"OPENAI_BASE_URL={model.url}\nPLANFOLD_MODEL=dotenv\n")
        assert model_used() == "dotenv"
        assert model_used(PLANFOLD_MODEL="variable") == "variable"
        assert model_used("--model", "option", PLANFOLD_MODEL="variable") == "option"


def test_the_commands_work_against_a_service():
    with serving(tools=[SHOP], api_keys="shop:key") as http:

        def remote(*arguments):
            return planfold(*arguments, "--url", http.url, PLANFOLD_API_KEY="key")

        run_id = json.loads(remote("run", "--plan", "refund.json", "--json").out)["id"]
        assert f"{run_id}  " in remote("runs", "list", "--status", "waiting").out
        assert "Refunded" in remote("runs", "resume", run_id, "--decision", "approve").out
        assert "get_order(order_id)" in remote("tools").out
        assert "2 steps" in remote("validate", "tracking.json").out
        assert "API key" in planfold("runs", "list", "--url", http.url).err


def test_help_loads_nothing_heavy():
    script = "import sys, planfold.cli.main; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    slow = {"langgraph", "pydantic", "rich", "sqlalchemy", "httpx", "httpx2", "asyncio"}
    assert not slow & set(loaded)
