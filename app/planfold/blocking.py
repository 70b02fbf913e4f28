"""Calling async code from code that is not, also where a loop already runs, as in a notebook.

anyio's portal would not do: after Ctrl-C it cancels the awaits that record the run as cancelled.
"""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Iterator
from contextlib import suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_starting = threading.Lock()
_CLEAN_UP_SECONDS = 3


def wait_for(work: Awaitable[T]) -> T:
    """The result of `work`, done on planfold's own loop. Ctrl-C cancels it."""
    with _starting:
        loop, thread = _loop(os.getpid())
    if thread is threading.current_thread():
        raise RuntimeError("An async tool must await the async form of this call, such as arun.")
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(_CLEAN_UP_SECONDS)
        raise


def iterate(items: AsyncGenerator[T]) -> Iterator[T]:
    try:
        while True:
            try:
                yield wait_for(anext(items))
            except StopAsyncIteration:
                return
    finally:
        # At exit the loop's thread is gone, and would never answer.
        if threading.main_thread().is_alive():
            with suppress(RuntimeError):
                wait_for(items.aclose())


@cache
def _loop(process_id: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """One for each process, since threads do not survive a fork."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="planfold", daemon=True)
    thread.start()
    return loop, thread
