"""The start-up and shut-down that `planfold serve` and `planfold worker` share."""

import asyncio
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

from planfold.config.assembly import assemble
from planfold.config.settings import Settings
from planfold.config.storage import open_store
from planfold.runs.queues import open_queue
from planfold.runs.retention import expire_files, expire_runs
from planfold.runs.schedules import Schedules
from planfold.runs.service import Runs
from planfold.runs.webhooks import Sender
from planfold.telemetry.logs import log_events
from planfold.telemetry.metrics import Metrics


class Service:
    def __init__(self, settings: Settings, *, has_worker: bool = True) -> None:
        """Raises `ConfigError`, before anything is served."""
        self.settings, self.has_worker = settings, has_worker
        _allow_many_connections()
        self.store = open_store(settings)
        self._assembly = assemble(settings)
        self.engine = self._assembly.engine
        self.runs = Runs(self.engine, self.store)
        self.runs.most_active = settings.max_active_runs
        self.schedules = Schedules(self.runs, settings.owners)
        worker, feeds = self.runs.worker, self.runs.feeds
        self.metrics = Metrics(
            runs_in_hand=lambda: len(worker.leases),
            open_streams=lambda: feeds.followers,
            is_writable=lambda: self.store.database.is_writable,
        )
        worker.observers += [log_events, self.metrics.observe]
        worker.is_long_lived = True
        self.store.database.be_prompt()
        self._queue = open_queue(self.store, worker, settings.concurrency, has_worker=has_worker)
        self.runs.queue = self._queue
        self._chores: list[asyncio.Task[None]] = []
        self._assembly.load_models()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        host, port = self.settings.host, self.settings.metrics_port
        try:
            with self.metrics.served(host, port) if port else nullcontext():
                if self.has_worker:
                    self.add_chore(self._queue.work())
                    self.add_chore(self.schedules.work())
                for webhook in self.settings.webhooks:
                    self.add_chore(Sender(self.store, webhook).work())
                if days := self.settings.retention_days:
                    self.add_chore(expire_runs(self.store, days))
                self.add_chore(expire_files(self.store, self.settings.retention_days))
                yield
        finally:
            await self.drain()
            await asyncio.gather(*self._chores, return_exceptions=True)
            self._assembly.close()
            self.store.close()

    def add_chore(self, work: Coroutine[Any, Any, None]) -> None:
        """Work that goes on until the service drains."""
        self._chores.append(asyncio.create_task(work))

    async def drain(self) -> None:
        """Take no more runs, hand back those in hand, and then end the open streams."""
        for chore in self._chores:
            if not chore.cancelling():
                chore.cancel()
        await self.runs.worker.drain(self.settings.drain_seconds)
        self.runs.feeds.close()


def _allow_many_connections() -> None:
    """Each stream is an open file, and many systems allow 1,024 unless more are asked for."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
