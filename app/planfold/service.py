"""The start-up and shut-down that `planfold serve` and `planfold worker` share."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from planfold.assembly import assemble
from planfold.runs.queues import TableQueue
from planfold.runs.service import Runs
from planfold.settings import Settings
from planfold.store import Store


class Service:
    def __init__(self, settings: Settings, *, has_worker: bool = True) -> None:
        """Raises `ConfigError`, before anything is served."""
        self.settings, self.has_worker = settings, has_worker
        self.store = Store(settings.db_url)
        self._assembly = assemble(settings)
        self.engine = self._assembly.engine
        self.runs = Runs(self.engine, self.store)
        self.runs.most_active = settings.max_active_runs
        self._queue = self.runs.queue = TableQueue(
            self.store, self.runs.worker, settings.concurrency
        )
        self._assembly.load_models()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        work = asyncio.create_task(self._queue.work()) if self.has_worker else None
        try:
            yield
        finally:
            await self.drain()
            if work:
                work.cancel()
                await asyncio.wait([work])
            self._assembly.close()
            self.store.close()

    async def drain(self) -> None:
        """Take no more runs, hand back those in hand, and then end the open streams."""
        await self.runs.worker.drain(self.settings.drain_seconds)
        self.runs.feeds.close()


@contextmanager
def on_stop_signal(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` on this loop at SIGINT or SIGTERM. A second one ends the process at once."""
    loop = asyncio.get_running_loop()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()

    def handle(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop)

    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
