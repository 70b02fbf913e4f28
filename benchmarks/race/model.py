"""An always-right model server with a hosted model's pace. It plays one game at a time."""

import asyncio
import socket
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

from benchmarks.race.billing import compact, tokens

FIRST_TOKEN_SECONDS = 0.6
TOKEN_SECONDS = 0.01
TOKENS_A_CHUNK = 4


@dataclass
class Model:
    is_paced: bool
    exchanges: list = field(default_factory=list)
    fault: Exception | None = None

    def play(self, game, reply):
        self._game, self._reply, self.exchanges, self.fault = game, reply, [], None

    def complete(self, body):
        """The reply as a message, and as the text that is billed."""
        self._game.read("\n".join(_texts([body.get("tools"), body["messages"]])))
        message = self._reply(self._game, body)
        text = message["content"] or compact([c["function"] for c in message["tool_calls"]])
        self.exchanges.append((body, text))
        return message, text


def _texts(value):
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value


def application(model):
    app = FastAPI()

    @app.post("/v1/chat/completions")
    async def complete(request: Request):
        started = time.monotonic()
        body = await request.json()
        try:
            message, text = model.complete(body)
        except Exception as error:  # a racer might recover from it, so the race is told itself
            model.fault = model.fault or error
            return JSONResponse({"error": {"message": repr(error)}}, 400)
        read, written = tokens(compact(body)), tokens(text)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        common = {"id": "race", "created": 0, "model": body["model"]}

        async def having_written(count):
            due = started + FIRST_TOKEN_SECONDS + count * TOKEN_SECONDS
            if model.is_paced:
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


@asynccontextmanager
async def serving(model):
    """The base URL of a server for this model."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        server = uvicorn.Server(uvicorn.Config(application(model), log_level="warning"))
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield url
        finally:
            server.should_exit = True
            await running
