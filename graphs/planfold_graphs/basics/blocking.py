"""Running blocking code beside the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from planfold_graphs.basics.values import size_up_to

T = TypeVar("T")

# A job on less data than this is not worth a thread.
SMALL_BYTES = 32_000
# Collects the threads that were given up in this context, for as long as they still run.
stuck_threads: contextvars.ContextVar[set[Future[Any]]] = contextvars.ContextVar("planfold_stuck")


async def in_thread_if(is_long: bool, function: Callable[[], T]) -> T:
    return await in_thread(function) if is_long else function()


async def in_thread_if_large(data: Any, function: Callable[[], T]) -> T:
    """For a `function` whose time grows with `data`."""
    return await in_thread_if(size_up_to(data, SMALL_BYTES) > SMALL_BYTES, function)


async def in_thread(function: Callable[[], T]) -> T:
    """Run `function` in a daemon thread of its own.

    Python cannot stop a thread. In a pool, calls that hang would take every worker and then keep
    the process from exiting.
    """
    future: Future[T] = Future()

    def work() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function())
        except (StopIteration, SystemExit, GeneratorExit, KeyboardInterrupt) as error:
            # asyncio cannot carry these to the caller.
            future.set_exception(RuntimeError(f"{type(error).__name__}: {error}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    finally:
        if not future.done() and (stuck := stuck_threads.get(None)) is not None:
            stuck.add(future)
            future.add_done_callback(stuck.discard)
