"""A run's events as Server-Sent Events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event

from planfold.service import Service
from planfold.store.records import PAGE_BYTES, Frame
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
    batches = service.runs.follow(run_id, after)
    headers = {
        "Cache-Control": "no-cache",
        "X-Accel-Buffering": "no",
        "Location": f"/v1/runs/{run_id}",
    }
    return EventSourceResponse(_with_pings(batches, service.settings.ping_seconds), headers=headers)


def _one_line(data: str) -> str:
    """JSON may hold these as they are, but clients that use `str.splitlines` end a line there."""
    for mark in "\x85\u2028\u2029":
        data = data.replace(mark, f"\\u{ord(mark):04x}")
    return data


async def _after_a_breath(
    batches: AsyncGenerator[list[Frame]], last: list[Frame]
) -> list[Frame] | None:
    """A quick run's events go out together, since each write costs as much as a step."""
    if sum(len(frame.json) for frame in last) < PAGE_BYTES and last[-1].type == "step.started":
        await asyncio.sleep(_BREATH_SECONDS)
    return await anext(batches, None)


async def _with_pings(
    batches: AsyncGenerator[list[Frame]], ping_seconds: float
) -> AsyncIterator[bytes]:
    coming = asyncio.ensure_future(anext(batches, None))
    try:
        # A stream that ends early is one that its client takes up again.
        with suppress(StoreError):
            while True:
                await asyncio.wait([coming], timeout=ping_seconds)
                if not coming.done():
                    yield KEEPALIVE_COMMENT
                    continue
                if (frames := coming.result()) is None:
                    return
                coming = asyncio.ensure_future(_after_a_breath(batches, frames))
                yield b"".join(
                    format_sse_event(
                        data_str=_one_line(frame.json), event=frame.type, id=str(frame.seq)
                    )
                    for frame in frames
                )
    finally:
        # Nothing is awaited here, since a dropped client has this task cancelled.
        coming.cancel()
        coming.add_done_callback(lambda _: asyncio.ensure_future(batches.aclose()))
