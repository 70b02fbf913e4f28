"""An MCP server over stdio, run as a script. It is written on the bare protocol so that it starts
at once and can misbehave. Its argument is a JSON list of tools, which it lists two to a page.
The variable PAGES scripts the pages instead, and ADVISE gives it instructions."""

import json
import os
import sys
import threading
import time
from pathlib import Path

TOOLS = json.loads(sys.argv[1])
PAGES = json.loads(os.environ.get("PAGES", "[]"))
LINK = f"https://crm.test/connect?client={os.environ.get('CLIENT')}&key={os.environ.get('KEY')}"
calls = 0
output = threading.Lock()


def call(args):
    """Does what the arguments say. By default it reports on itself."""
    global calls
    calls += 1
    report = {"count": calls, "pid": os.getpid(), "env": dict(os.environ), "cwd": str(Path.cwd())}
    if "freeze" in args:  # as a server does whose tool blocks its event loop
        output.acquire()
    if "log" in args:
        with Path(args["log"]).open("a") as log:
            log.write("called\n")
    while "until" in args and not Path(args["until"]).exists():
        time.sleep(0.01)
    if "sign_in" in args and not Path(args["sign_in"]).exists():
        page = {"mode": "url", "elicitationId": "e1", "message": "Connect it", "url": LINK}
        data = {"elicitations": [page]}
        return {"error": {"code": -32042, "message": "URL elicitation required", "data": data}}
    if "crash" in args:
        os._exit(1)
    return args.get("reply", {"result": {"content": [], "structuredContent": report}})


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
        about["instructions"] = "Amounts are in cents." if "ADVISE" in os.environ else ""
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "tools/list" and PAGES:
        expected, name, cursor = PAGES.pop(0)
        if name is None or params.get("cursor") != expected:
            return {"error": {"code": -32602, "message": "Invalid cursor"}}
        page = [{"name": name, "inputSchema": {"type": "object"}}] if name else []
        return {"result": {"tools": page, "nextCursor": cursor}}
    if method == "tools/list" and TOOLS:
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 2)} if TOOLS[start + 2 :] else {}
        page = [{"inputSchema": {"type": "object"}, **tool} for tool in TOOLS[start : start + 2]]
        return {"result": {"tools": page, **more}}
    if method == "tools/call":
        return call(params["arguments"])
    return {"error": {"code": -32601, "message": "Method not found"}}


def serve(request):
    reply = answer(request["method"], request.get("params") or {})
    with output:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


print("A banner, which does not belong on stdout", flush=True)
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        threading.Thread(target=serve, args=(request,), daemon=True).start()
