import asyncio
import logging
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytest.importorskip("mcp")

from planfold import Agent
from planfold.testing import ScriptedModel
from planfold.tools.mcp import session
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.tool import ToolContext
from tests.support.mcp_file import READ, WRITE, call, http, is_alive, kill, stdio, wait_until
from tests.support.mcp_http import HttpServer


def test_the_reference_time_and_git_servers(mcp, tmp_path):
    repo = str(tmp_path / "repo")
    subprocess.run(["git", "init", "-q", repo], check=True)
    Path(repo, "notes.txt").write_text("hello")
    tools = mcp.connect(
        time={"command": sys.executable, "args": ["-m", "mcp_server_time"]},
        git={"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", repo]},
    )
    assert mcp.servers.problems == {}
    effects = [tools[name].effect for name in ("convert_time", "git_log", "git_commit")]
    assert effects == ["read", "read", "write"]
    assert not tools["git_commit"].repeatable

    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert "T21:00:00" in call(tools["convert_time"], time="12:00", **zones)["target"]["datetime"]
    with pytest.raises(ToolError, match="Mars/Olympus"):
        call(tools["get_current_time"], timezone="Mars/Olympus")

    call(tools["git_add"], repo_path=repo, files=["notes.txt"])
    call(tools["git_commit"], repo_path=repo, message="Keep notes")
    assert "Keep notes" in str(call(tools["git_log"], repo_path=repo))
    assert subprocess.check_output(["git", "-C", repo, "show", "HEAD:notes.txt"]) == b"hello"


@pytest.mark.parametrize("listed", [READ, WRITE], ids=["read", "write"])
def test_a_stdio_connection_lasts_and_comes_back(mcp, listed):
    (tool,) = mcp.connect(counter=stdio(listed)).values()
    first, second = call(tool), call(tool)
    assert (first["count"], second["count"]) == (1, 2)
    kill(first["pid"])
    with ThreadPoolExecutor(4) as pool:
        after = list(pool.map(lambda _: call(tool), range(4)))
    assert len({report["pid"] for report in after}) == 1
    assert max(report["count"] for report in after) == 4


def test_runs_share_a_servers_counter_and_the_next_run_reconnects(mcp):
    with Agent(mcp=mcp.save(counter=stdio(WRITE))) as agent:

        def bump():
            waiting = agent.run(plan={"steps": [{"id": "s1", "tool": "bump"}]})
            return agent.resume(waiting.id, waiting.waiting_for[0].request_id, "approve").answer

        first, second = bump(), bump()
        kill(second["pid"])
        assert [first["count"], second["count"], bump()["count"]] == [1, 2, 1]


@pytest.mark.parametrize("sessions", [False, True])
def test_an_http_connection_lasts_and_comes_back(mcp, sessions):
    with HttpServer(sessions=sessions) as server:
        tools = mcp.connect(counter=http(server))
        assert [call(tools["bump"]), call(tools["bump"])] == [1, 2]
        assert tools["bump"].returns["type"] == "integer"
        assert server.saw_session == sessions
        server.restart()
        assert call(tools["bump"]) == 1
        server.restart()
        assert call(tools["split"], text="a b") == ["a", "b"]

        server.down = True
        with pytest.raises(ToolError, match="cannot be reached: HTTP 503"):  # surely not sent
            call(tools["bump"])
        with pytest.raises(ConnectionError, match="HTTP 503"):
            call(tools["split"], text="a")
        server.down = False
        assert call(tools["bump"]) == 1
        mcp.servers.close()


def test_a_write_cut_off_is_not_sent_again_and_its_outcome_is_unknown(mcp, tmp_path):
    tools, log = mcp.connect(s=stdio(WRITE)), tmp_path / "log"
    with pytest.raises(ConnectionError, match="bump failed on the MCP server s"):
        call(tools["bump"], log=str(log), crash=True)
    assert log.read_text() == "called\n"
    assert call(tools["bump"])["count"] == 1


async def test_a_slow_call_holds_up_no_other_and_cancelling_it_keeps_the_connection(mcp, tmp_path):
    tool, log = mcp.connect(s=stdio(WRITE))["bump"], tmp_path / "log"
    args = {"log": str(log), "until": str(tmp_path / "never")}
    slow = asyncio.create_task(tool.run(args, ToolContext()))
    await asyncio.to_thread(wait_until, log.exists)
    assert (await tool.run({}, ToolContext()))["count"] == 2
    assert slow.cancel()
    await asyncio.wait([slow])
    assert (await tool.run({}, ToolContext()))["count"] == 3


def test_closing_ends_the_process_and_the_calls_in_flight(mcp, tmp_path):
    tool, log = mcp.connect(s=stdio(READ))["look"], tmp_path / "log"
    pid = call(tool)["pid"]
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(call, tool, log=str(log), until=str(tmp_path / "never"))
        wait_until(log.exists)
        mcp.servers.close()
        assert isinstance(slow.exception(), ConnectionError)
    assert not is_alive(pid)
    with pytest.raises(ToolError, match="is closed"):
        call(tool)


def test_a_program_that_never_closes_exits_quietly(mcp):
    program = (
        "import pathlib, sys; from planfold.tools.mcp import McpServers;"
        "print(len(McpServers(pathlib.Path(sys.argv[1])).connect()))"
    )
    command = [sys.executable, "-c", program, mcp.save(s=stdio(READ))]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "1\n", "")


def test_every_page_of_the_list_is_read(mcp):
    names = [f"tool_{n}" for n in range(201)]
    assert list(mcp.connect(s=stdio(*({"name": name} for name in names)))) == names


def test_results_become_plain_json(mcp):
    def text(value):
        return {"type": "text", "text": value}

    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    resource = {"type": "resource", "resource": {"uri": "note://1", "text": "hi"}}
    tool = mcp.connect(s=stdio(READ))["look"]
    for result, value in [
        ({"content": [text("1")], "structuredContent": {"result": 1}}, {"result": 1}),
        ({"content": [text('{"rows": [1]}')]}, {"rows": [1]}),
        ({"content": [text('{"n": 1}'), text('{"n": 2}')]}, [{"n": 1}, {"n": 2}]),
        ({"content": [text("1.10")]}, "1.10"),
        ({"content": [text("[draft] a"), text("b")]}, ["[draft] a", "b"]),
        ({"content": [text("Chart"), image]}, ["Chart", {"omitted": "image/png"}]),
        ({"content": [resource]}, {"source": "note://1", "text": "hi"}),
        ({"content": []}, []),
    ]:
        assert call(tool, reply={"result": result}) == value


def test_a_read_that_the_server_refuses_is_a_tool_error(mcp):
    tool = mcp.connect(s=stdio(READ, env={"KEY": "secret-123", "DRY": "true"}))["look"]
    said = [{"type": "text", "text": "secret-123 is not a true key"}]
    for reply, error, message in [
        ({"result": {"isError": True, "content": said}}, ToolError, r"^\*\*\* is not a true key$"),
        ({"result": {"isError": True, "content": []}}, ToolError, "gave no reason"),
        ({"error": {"code": -32602, "message": "No such order"}}, ToolError, "No such order"),
        ({"error": {"code": -32603, "message": "Disk full"}}, ConnectionError, "Disk full"),
    ]:
        with pytest.raises(error, match=message):
            call(tool, reply=reply)
    assert call(tool)["count"] == 5


SAID = "secret-123 got no receipt"
ERRORS = {
    "isError": {"result": {"isError": True, "content": [{"type": "text", "text": SAID}]}},
    **{str(code): {"error": {"code": code, "message": SAID}} for code in (-32602, -32601, -32603)},
}


def paying_then(reply, listed, mcp):
    """The run of a write that acts and then gives `reply`, and how often it acted."""
    pay = {"id": "pay", "tool": "bump", "args": {"log": "log", "reply": reply}, "max_retries": 0}
    corrected = {**pay, "args": {"log": "log"}}
    model = ScriptedModel(plan={"steps": [pay]}, repair={"steps": [corrected]}, answer="Paid.")
    with Agent(model, mcp=mcp.save(s=stdio(listed, env={"KEY": "secret-123"}))) as agent:
        return agent.run("Pay.", approve="none"), Path("log").read_text().count("called")


@pytest.mark.parametrize("error", ERRORS)
def test_a_write_that_acts_and_then_gives_an_error_goes_to_a_person(mcp, error):
    run, times = paying_then(ERRORS[error], WRITE, mcp)
    (asked,), (write,) = run.waiting_for, run.writes
    assert (asked.kind, write.outcome, times) == ("unknown_outcome", "unknown", 1)
    assert "*** got no receipt" in asked.question
    assert "*** got no receipt" in write.error.message


@pytest.mark.parametrize("error", ["isError", "-32602"])
def test_a_repair_asks_before_it_changes_an_idempotent_write_that_gave_an_error(mcp, error):
    run, times = paying_then(ERRORS[error], {**WRITE, "annotations": {"idempotentHint": True}}, mcp)
    (asked,) = run.waiting_for
    assert (asked.repeats.outcome, times) == ("unknown", 1)
    assert "*** got no receipt" in asked.question


def test_a_write_whose_arguments_miss_its_schema_is_not_sent_and_has_failed(mcp):
    takes = {"type": "object", "properties": {"n": {"type": "integer"}, "log": {}}}
    steps = [
        {"id": "day", "tool": "now"},
        {"id": "pay", "tool": "bump", "args": {"n": "${day}", "log": "log"}},
    ]
    with Agent(mcp=mcp.save(s=stdio({**WRITE, "inputSchema": takes}))) as agent:
        run = agent.run(plan={"steps": steps}, approve="none")
    assert ([write.outcome for write in run.writes], Path("log").exists()) == (["failed"], False)


def test_faulty_schemas_do_not_cost_the_tool(mcp):
    takes = {"type": "object", "properties": {"n": {"type": "int"}}}
    gives = {"type": "object", "required": ["absent"]}
    tool = mcp.connect(s=stdio({**WRITE, "inputSchema": takes, "outputSchema": gives}))["bump"]
    assert list(tool.parameters["properties"]) == ["n"]
    assert call(tool, n=1)["count"] == 1


def test_a_tool_is_a_write_unless_its_annotations_or_the_operator_say_otherwise(mcp):
    hints = {
        "plain": {},
        "mild": {"destructiveHint": False},
        "put": {"idempotentHint": True},
        "look": {"readOnlyHint": True},
        "get_a": {},
        "get_and_clear": {"readOnlyHint": True},
        "drop_all": {},
    }
    listed = [{"name": name, "annotations": hint} for name, hint in hints.items()]
    effects = {"get_*": "read", "get_and_clear": "write"}
    tools = mcp.connect(s=stdio(*listed, effects=effects, disabledTools=["drop_*"]))
    assert {name: (tool.effect, tool.repeatable) for name, tool in tools.items()} == {
        "plain": ("write", False),
        "mild": ("write", False),
        "put": ("write", True),
        "look": ("read", True),
        "get_a": ("read", True),
        "get_and_clear": ("write", False),
    }


def test_names_that_clash_reach_their_own_servers(mcp):
    tools = mcp.connect(
        taken=["now"],
        a=stdio(WRITE, {"name": "now"}, READ, env={"WHO": "a"}),
        **{"my b": stdio(WRITE, {"name": "a_bump"}, env={"WHO": "b"})},
        c=stdio(WRITE, prefix="crm_", env={"WHO": "c"}),
    )
    assert {name: call(tool)["env"]["WHO"] for name, tool in tools.items()} == {
        **dict.fromkeys(["a_a_bump", "a_now", "look"], "a"),
        **dict.fromkeys(["my_b_bump", "a_bump"], "b"),
        "crm_bump": "c",
    }


def test_a_server_gets_its_own_variables_and_not_ours(mcp, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ours")
    monkeypatch.setenv("CRM_KEY", "theirs")
    report = call(mcp.connect(s=stdio(READ, env={"KEY": "${CRM_KEY}"}, cwd="."))["look"])
    assert report["env"]["KEY"] == "theirs"
    assert "OPENAI_API_KEY" not in report["env"]
    assert tmp_path.samefile(report["cwd"])


def test_a_server_that_fails_is_explained_and_stops_no_other(mcp, caplog):
    caplog.set_level(logging.DEBUG)
    complain = "import os, sys; sys.exit('Bad key ' + os.environ['KEY'])"
    with HttpServer(sessions=False) as server, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        tools = mcp.connect(
            good=stdio(READ),
            toolless=stdio(),
            missing={"command": "no-such-mcp-server"},
            exits={"command": sys.executable, "args": ["-c", complain], "env": {"KEY": "secret-1"}},
            effects=stdio(WRITE, effects={"bmup": "read"}),
            hides=stdio(WRITE, disabledTools=["bmup"]),
            denied=http(server, "secret-2"),
            lost={**http(server), "url": f"{server.url}/typo?key=secret-3"},
            down={"url": f"http://me:secret-4@127.0.0.1:{unheard.getsockname()[1]}/mcp"},
        )
    assert list(tools) == ["look"]
    expected = {
        "missing": "no-such-mcp-server: No such file",
        "exits": "Its last output: Bad key ***",
        "effects": "Did you mean bump?",
        "hides": "Did you mean bump?",
        "denied": "check its headers",
        "lost": "check its url",
        "down": "no answer from 127.0.0.1",
    }
    problems = mcp.servers.problems
    assert problems.keys() == expected.keys()
    for name, cause in expected.items():
        assert cause in problems[name]
    assert "secret-" not in str(problems) + caplog.text


def test_a_server_that_never_answers_is_given_up(mcp, monkeypatch):
    monkeypatch.setattr(session, "START_SECONDS", 0.2)
    mute = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    assert mcp.connect(mute=mute) == {}
    assert mcp.servers.problems == {"mute": "it did not answer within 0.2 s"}
