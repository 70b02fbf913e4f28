"""A run's events as Server-Sent Events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event

from planfold.service import Service
from planfold.store.records import PAGE_BYTES
from planfold_graphs.errors import StoreError

_BREATH_SECONDS = 0.01

DOCUMENTED: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The run's events. Each has `seq` as its `id` and `type` as its `event`.",
        "content": {
            "text/event-stream": {
                "itemSchema": {
                    "type": "object",
                    "properties": {
                        "data": {
                            "type": "string",
                            "contentMediaType": "application/json",
                            "contentSchema": {"$ref": "#/components/schemas/Event"},
                        }
                    },
                }
            }
        },
    }
}
NOTHING_LEFT: dict[int | str, dict[str, Any]] = {
    204: {"description": "You have the run's last event. This stops an `EventSource` for good."}
}


def event_stream(service: Service, run_id: str, after: int = 0) -> EventSourceResponse:
    return streamed(_events(service, run_id, after), service, run_id)


def streamed(
    chunks: AsyncGenerator[bytes], service: Service, run_id: str | None = None
) -> EventSourceResponse:
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    headers |= {"Location": f"/v1/runs/{run_id}"} if run_id else {}
    return EventSourceResponse(_with_pings(chunks, service.settings.ping_seconds), headers=headers)


def data_event(data: str) -> bytes:
    return format_sse_event(data_str=_one_line(data))


async def _events(service: Service, run_id: str, after: int) -> AsyncGenerator[bytes]:
    # A stream that ends early is one that its client takes up again.
    with suppress(StoreError):
        async with aclosing(service.runs.follow(run_id, after)) as batches:
            async for frames in batches:
                chunk = b"".join(
                    format_sse_event(data_str=_one_line(json), event=kind, id=str(seq))
                    for seq, kind, json in frames
                )
                # A quick run's events go out together, since a write costs as much as a step.
                may_gather = len(chunk) < PAGE_BYTES and frames[-1].type == "step.started"
                yield chunk
                del chunk, frames  # or each stream that waits would keep a page
                if may_gather:
                    await asyncio.sleep(_BREATH_SECONDS)


def _one_line(data: str) -> str:
    """JSON may hold these as they are, but clients that use `str.splitlines` end a line there."""
    for mark in "\x85\u2028\u2029":
        data = data.replace(mark, f"\\u{ord(mark):04x}")
    return data


async def _with_pings(chunks: AsyncGenerator[bytes], ping_seconds: float) -> AsyncIterator[bytes]:
    coming = asyncio.ensure_future(anext(chunks, None))
    try:
        while True:
            await asyncio.wait([coming], timeout=ping_seconds)
            if not coming.done():
                yield KEEPALIVE_COMMENT
            elif (chunk := coming.result()) is None:
                return
            else:
                yield chunk
                coming = asyncio.ensure_future(anext(chunks, None))
    finally:
        # Nothing is awaited here, since a dropped client has this task cancelled.
        coming.cancel()
        coming.add_done_callback(lambda _: asyncio.ensure_future(chunks.aclose()))
