"""Goals on real MCP servers from their own makers. A scripted model writes the plans.

python -m benchmarks.mcp_servers FOLDER

The servers are installed in FOLDER the first time, with pip and npm.
"""

import argparse
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from planfold import Agent
from planfold.testing import ScriptedModel
from planfold.tools.mcp import McpServers

PYTHON = ["mcp-server-git==2026.10.19", "mcp-clickhouse[chdb]==0.7.0"]
NODE = ["@modelcontextprotocol/server-filesystem@2026.8.31"]


def install(folder):
    if (record := folder / "installed").exists() and record.read_text() == str(PYTHON + NODE):
        return
    pip = [folder / "py/bin/pip", "install", "-qq", "--disable-pip-version-check"]
    npm = ["npm", "install", "--silent", "--no-audit", "--no-update-notifier", "--ignore-scripts"]
    subprocess.run([sys.executable, "-m", "venv", folder / "py"], check=True)
    subprocess.run([*pip, *PYTHON], check=True)
    subprocess.run([*npm, "--prefix", folder, *NODE], check=True)
    record.write_text(str(PYTHON + NODE))


def step(id_, tool, after=(), **args):
    return {"id": id_, "tool": tool, "args": args, "depends_on": list(after)}


def saved(work, server):
    (path := work / "mcp.json").write_text(json.dumps({"mcpServers": {"real": server}}))
    return path


def run_goal(work, server, goal, steps):
    """The completed run, and the tools whose calls had to be approved."""
    model, approved = ScriptedModel(plan={"steps": steps}, answer="Done."), []
    with Agent(model, mcp=saved(work, server)) as agent:
        run = agent.run(goal)
        while run.status == "waiting":
            asked = run.waiting_for[0]
            assert asked.kind == "tool", asked.question
            approved.append(asked.tool)
            run = agent.resume(run.id, asked.request_id, "approve")
    assert run.status == "completed", (run.error, [s.error for s in run.steps.values()])
    return run, approved


def git(folder, work):
    repo = str(work / "repo")
    subprocess.run(["git", "init", "-q", repo], check=True)
    Path(repo, "notes.txt").write_text("Pump 4 leaks.")
    server = {"command": str(folder / "py/bin/mcp-server-git"), "args": ["--repository", repo]}
    steps = [
        step("add", "git_add", repo_path=repo, files=["notes.txt"]),
        step("commit", "git_commit", ["add"], repo_path=repo, message="Keep the notes"),
        step("log", "git_log", ["commit"], repo_path=repo),
    ]
    run, approved = run_goal(work, server, "Commit my notes.", steps)
    assert approved == ["git_add", "git_commit"], approved
    assert "Keep the notes" in str(run.steps["log"].output), run.steps["log"]
    committed = subprocess.check_output(["git", "-C", repo, "show", "HEAD:notes.txt"], text=True)
    assert committed == "Pump 4 leaks.", committed


def filesystem(folder, work):
    (files := work / "files").mkdir()
    (files / "order.txt").write_text("Zoë: 3 pumps", encoding="utf-8")
    server = {"command": str(folder / "node_modules/.bin/mcp-server-filesystem")}
    steps = [
        step("read", "read_text_file", path=str(files / "order.txt")),
        step("copy", "write_file", path=str(files / "copy.txt"), content="${read.content}"),
    ]
    run, approved = run_goal(work, {**server, "args": [str(files)]}, "Copy the order.", steps)
    assert approved == ["write_file"], approved
    assert run.steps["read"].output == {"content": "Zoë: 3 pumps"}, run.steps["read"]
    assert (files / "copy.txt").read_text(encoding="utf-8") == "Zoë: 3 pumps"


@contextmanager
def clickhouse_on_loopback(folder, work, token):
    """Its URL. With chDB, the engine runs inside the server."""
    env = {
        "PATH": os.defpath,
        "CLICKHOUSE_ENABLED": "false",
        "CHDB_ENABLED": "true",
        "CLICKHOUSE_MCP_SERVER_TRANSPORT": "http",
        "CLICKHOUSE_MCP_BIND_HOST": "127.0.0.1",
        "CLICKHOUSE_MCP_BIND_PORT": "0",
        "CLICKHOUSE_MCP_ALLOWED_HOSTS": "127.0.0.1:*",
        "CLICKHOUSE_MCP_AUTH_TOKEN": token,
        "FASTMCP_CHECK_FOR_UPDATES": "off",
    }
    command = [folder / "py/bin/mcp-clickhouse"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, cwd=work, **pipes) as server:
        try:
            said = ""
            while not (found := re.search(r"running on (http://\S+)", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield f"{found[1]}/mcp"
        finally:
            server.kill()


def clickhouse(folder, work):
    (work / "sales.csv").write_text("region,amount\nnorth,5\nsouth,7\nnorth,11\n")
    token, query = secrets.token_hex(16), "run_chdb_select_query"
    total = "SELECT sum(amount) AS total FROM file('sales.csv') WHERE region = '${item.region}'"
    steps = [
        step("regions", query, query="SELECT DISTINCT region FROM file('sales.csv') ORDER BY 1"),
        {
            "id": "each",
            "kind": "loop",
            "over": "${regions}",
            "steps": [step("sum", query, query=total)],
        },
    ]
    with clickhouse_on_loopback(folder, work, token) as url:
        wrong = McpServers(saved(work, {"url": url, "headers": {"Authorization": "Bearer wrong"}}))
        assert not wrong.connect() and "HTTP 401" in wrong.problems["real"], wrong.problems
        wrong.close()
        server = {"url": url, "headers": {"Authorization": f"Bearer {token}"}}
        run, _ = run_goal(work, {**server, "effects": {query: "read"}}, "Sales by region?", steps)
    totals = [json.loads(rows) for rows in run.steps["each"].output]
    assert totals == [[{"total": 16}], [{"total": 7}]], totals
    assert token not in run.model_dump_json()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    install(folder := parser.parse_args().folder.resolve())
    os.environ["no_proxy"] = "127.0.0.1"
    for goal, about in [
        (git, "Python, stdio"),
        (filesystem, "TypeScript, stdio"),
        (clickhouse, "Python, HTTP with a token"),
    ]:
        with tempfile.TemporaryDirectory() as work:
            goal(folder, Path(work).resolve())
        print(f"{goal.__name__} ({about}): completed, with the right result")


if __name__ == "__main__":
    main()
