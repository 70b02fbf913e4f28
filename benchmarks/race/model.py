"""An always-right model server with a hosted model's pace, in a process of its own.

It knows each task's gold DAG, but no result: it answers only from values in its prompt.
"""

import asyncio
import json
import multiprocessing
import re
import socket
import time
from contextlib import contextmanager

import jsonschema
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

FIRST_TOKEN_SECONDS = 0.6
TOKEN_SECONDS = 0.01
TOKENS_A_CHUNK = 4


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def tokens(*texts):
    return sum(len(text.encode()) for text in texts) // 4


def bound(args, value_of):
    return {name: value_of(a[2:-1]) if isinstance(a, str) else a for name, a in args.items()}


def plan_reply(task, schema):
    """The gold DAG, with every field that the schema requires."""
    steps = []
    for step in task["steps"]:
        args = bound(step["args"], lambda step_id: f"${{{step_id}.value}}")
        known = {"kind": "tool", **step, "args": args, "depends_on": step["deps"]}
        (form,) = (
            form
            for form in schema["$defs"]["step"]["anyOf"]
            if step["tool"] in form["properties"].get("tool", {}).get("enum", ())
        )
        steps.append({field: known.get(field) for field in form["required"]})
    reply = {"steps": steps, "more": False, "answer": None}
    jsonschema.validate(reply, schema)
    return {"content": compact(reply)}


def loop_reply(task, messages):
    """Every call whose inputs are in the prompt, at once; or the answer."""
    known = {
        message["tool_call_id"]: json.loads(message["content"])["value"]
        for message in messages
        if message["role"] == "tool"
    }
    calls = [
        {
            "id": step["id"],
            "type": "function",
            "function": {
                "name": step["tool"],
                "arguments": compact(bound(step["args"], known.get)),
            },
        }
        for step in task["steps"]
        if step["id"] not in known and all(dep in known for dep in step["deps"])
    ]
    last = task["steps"][-1]["id"]
    return {"content": None, "tool_calls": calls} if calls else {"content": answer(known[last])}


def evidence_reply(task, prompt):
    last = task["steps"][-1]["id"]
    found = re.search(rf'^\[{last}\] .*? = \{{"value":([^,}}]+)', prompt, re.MULTILINE)
    return {"content": answer(found[1], f" [{last}]") if found else "MISSING: the result"}


def answer(value, citation=""):
    return f"The answer is {value}{citation}."


def reply_to(body, tasks):
    prompt = "\n".join(message["content"] or "" for message in body["messages"])
    task = max((t for t in tasks if t["question"] in prompt), key=lambda t: len(t["question"]))
    if wanted := body.get("response_format"):
        return plan_reply(task, wanted["json_schema"]["schema"])
    return loop_reply(task, body["messages"]) if body.get("tools") else evidence_reply(task, prompt)


def application(tasks):
    app = FastAPI()

    @app.post("/v1/chat/completions")
    async def complete(request: Request):
        started = time.monotonic()
        body = await request.json()
        message = reply_to(body, tasks)
        text = message["content"] or compact([c["function"] for c in message["tool_calls"]])
        sent = (body[part] for part in ("messages", "tools", "response_format") if part in body)
        read, written = tokens(*map(compact, sent)), tokens(text)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        common = {"id": "race", "created": 0, "model": body["model"]}

        async def having_written(count):
            due = started + FIRST_TOKEN_SECONDS + count * TOKEN_SECONDS
            await asyncio.sleep(due - time.monotonic())

        def chunk(delta, finish=None, **more):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            data = {**common, "object": "chat.completion.chunk", "choices": choices, **more}
            return f"data: {compact(data)}\n\n"

        async def chunks():
            for start in range(0, len(text), size := 4 * TOKENS_A_CHUNK):
                await having_written(tokens(text[: start + size]))
                yield chunk({"role": "assistant", "content": text[start : start + size]})
            yield chunk({}, "stop", usage=usage) + "data: [DONE]\n\n"

        if body.get("stream"):
            return StreamingResponse(chunks(), media_type="text/event-stream")
        await having_written(written)
        finish = "stop" if message["content"] else "tool_calls"
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        reply = {**common, "object": "chat.completion", "choices": [choice], "usage": usage}
        return JSONResponse(reply)

    return app


def serve(tasks, listener):
    uvicorn.Server(uvicorn.Config(application(tasks), log_level="warning")).run([listener])


@contextmanager
def model_server(tasks):
    """The base URL of a server that knows these tasks."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(tasks, listener))
        server.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            server.kill()
            server.join()
