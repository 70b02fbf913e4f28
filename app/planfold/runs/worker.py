"""Works on runs in this process, for as long as it holds their leases."""

import asyncio
import logging
import random
import threading
from contextlib import suppress
from dataclasses import dataclass

from planfold.runs.feeds import Feeds
from planfold.runs.resting import Driver, Resting
from planfold.store import Store
from planfold.store.database import Outage
from planfold.store.leases import Lease, LostRun
from planfold.store.records import Stored
from planfold.telemetry.logs import current_run
from planfold.telemetry.tracing import tracers
from planfold_graphs.basics.blocking import SMALL_BYTES, in_thread, in_thread_if
from planfold_graphs.contract.request import Decision
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConfigError, NotFoundError, RequestError, StoreError
from planfold_graphs.runner import abort, begin, turn_left_by
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.journal import Sink
from planfold_graphs.state import Stop

_log = logging.getLogger("planfold.runs")
_WATCH_SECONDS = 0.2
_OUTAGE_SECONDS = 2
_MOST_CRASHES = 4
_CANCELLED = Stop.because("cancelled", "The run was cancelled.")


@dataclass(kw_only=True)
class _Job:
    lease: Lease
    task: "asyncio.Task[None]"
    context: RunContext | None = None
    # The run's status in the store.
    status: str = "running"
    failure: StoreError | None = None


class Worker:
    def __init__(self, engine: EngineConfig, store: Store, feeds: Feeds) -> None:
        self._engine, self._store, self._feeds = engine, store, feeds
        self._jobs: dict[str, _Job] = {}
        self._watcher: asyncio.Task[None] | None = None
        self.is_draining = False
        # A service keeps results in memory until a database that is away or full takes them, and
        # keeps runs that wait.
        self.is_long_lived = False
        self._resting = Resting()
        feeds.is_published = self._jobs.__contains__
        self.observers = tracers()

    @property
    def leases(self) -> list[Lease]:
        return [job.lease for job in list(self._jobs.values())]

    async def take(self, run_id: str) -> "asyncio.Task[None] | None":
        """Start on a run if it needs a worker. The task ends when the run ends or waits."""
        if (job := self._jobs.get(run_id)) and job.status != "running":
            await asyncio.wait([job.task])  # it has stored its last entry, and is on its way out
        if self.is_draining or run_id in self._jobs:
            return None
        if (lease := await self._store.leases.claim(run_id)) is None:
            return None
        return self._start(lease).task

    async def cancel(self, run_id: str) -> None:
        """End a run. One that another process works on is taken from it."""
        if (job := self._jobs.get(run_id)) and job.context:
            job.context.cancel()
            await asyncio.wait([job.task], timeout=0.8)
        # It may be taken from this process in turn, by another that is cancelling it too.
        while lease := await self._store.leases.claim(run_id, by_force=True):
            job = self._start(lease, _CANCELLED)
            await asyncio.wait([job.task])
            if job.failure:
                raise job.failure
            if job.status == "running":
                await asyncio.sleep(random.uniform(0.05, 0.25))

    async def deliver(self, run_id: str) -> None:
        """Give a run that is at work here the decisions that are stored for it."""
        if (job := self._jobs.get(run_id)) and (context := job.context):
            decisions, count = await self._new_decisions(context)
            if context.journal.run.status == "running":
                job.lease.decisions_seen = max(job.lease.decisions_seen, count)
                for decision in decisions:
                    context.people.receive(decision, context.owner)

    async def drain(self, seconds: float) -> None:
        """Give the calls in flight time to finish, and put their runs back in the queue."""
        self.is_draining = True
        for job in self._jobs.values():
            if job.context:
                job.context.drain()
        if tasks := [job.task for job in self._jobs.values()]:
            await asyncio.wait(tasks, timeout=seconds)
        if late := list(self._jobs.values()):
            for job in late:
                job.task.cancel()
            await asyncio.wait([job.task for job in late], timeout=2)
            # Without the database, their leases run out by themselves.
            with suppress(StoreError, TimeoutError):
                releases = (self._store.leases.release(job.lease) for job in late)
                await asyncio.wait_for(asyncio.gather(*releases), 2)
        self._resting.drop_all()

    def _start(self, lease: Lease, stop: Stop | None = None) -> _Job:
        if earlier := self._jobs.get(lease.run_id):
            earlier.task.cancel()
        if stop is None and lease.crashes >= _MOST_CRASHES:
            message = f"Its worker died {lease.crashes} times in a row, so it is not tried again."
            stop = Stop.because("internal_error", f"{message} A tool may be ending the process.")

        async def work() -> None:
            current_run.set(lease.run_id)
            try:
                await self._work(job, stop)
            except (LostRun, NotFoundError):
                _log.info("The run is in other hands", extra={"run_id": lease.run_id})
            except StoreError as error:
                _log.error("%s", error, extra={"run_id": lease.run_id})
                self._feeds.fail(lease.run_id, error)
                job.failure = error

        job = self._jobs[lease.run_id] = _Job(lease=lease, task=asyncio.create_task(work()))
        job.task.add_done_callback(lambda _: self._forget(job))
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())
        return job

    def _forget(self, job: _Job) -> None:
        if self._jobs.get(job.lease.run_id) is job:
            del self._jobs[job.lease.run_id]
        if not self._jobs and self._watcher:
            self._watcher.cancel()
            self._watcher = None

    async def _work(self, job: _Job, stop: Stop | None) -> None:
        while True:
            await self._work_until_pause(job, stop)
            if job.status == "running":
                await self._store.leases.release(job.lease)
            if job.status != "queued" or self.is_draining:
                return
            if (lease := await self._store.leases.claim(job.lease.run_id)) is None:
                return
            job.lease, job.status = lease, "running"

    async def _work_until_pause(self, job: _Job, stop: Stop | None) -> None:
        job.context, lease = None, job.lease
        if stop or self.is_draining:
            self._resting.drop(lease.run_id)
        if driver := self._resting.take(lease):
            try:
                decisions, lease.decisions_seen = await self._new_decisions(driver.context)
            except BaseException:
                driver.drop()
                raise
        else:
            stored = await self._store.runs.load(lease.run_id)
            context, obstacle = await self._context_of(stored)
            if stop := stop or obstacle:
                context.journal.sink = self._sink(job, context, is_patient=False)
                if context.journal.run.status == "queued":
                    begin(context)
                abort(context, stop)
                await context.journal.stored()
                return
            driver = Driver(context, may_rest=self.is_long_lived)
            decisions, lease.decisions_seen = stored.decisions, len(stored.decisions)
        if self.is_draining:
            driver.drop()
            return
        job.context = driver.context
        job.context.journal.sink = self._sink(job, job.context, is_patient=self.is_long_lived)
        if await driver.work(decisions):
            self._resting.keep(lease, driver)

    async def _context_of(self, stored: Stored) -> tuple[RunContext, Stop | None]:
        """The run's context, and the reason if the run can only be ended."""
        request, owner = stored.request, stored.owner
        journal = await in_thread_if(stored.size > SMALL_BYTES, stored.journal)
        journal.stall_clock = self._store.database.stalled_seconds
        history = await self._store.turns.history(owner, request.thread_id)
        try:
            if sealed := stored.sealed_secrets:
                secrets = await in_thread(lambda: self._store.vault.open(sealed))
                request = request.model_copy(update={"secrets": secrets})
            return RunContext(self._engine, request, journal, owner, history), None
        except (ConfigError, RequestError) as error:
            # It lacks its secrets, or its agent and that one's rules.
            request = request.model_copy(update={"agent": None})
            stop = Stop(reason="internal_error", error=error.error)
            return RunContext(self._engine, request, journal, owner, history), stop

    async def _new_decisions(self, context: RunContext) -> tuple[list[Decision], int]:
        """Those for the run's open requests, and how many it has had in all."""
        run = context.journal.run
        return await self._store.runs.decisions(run.id, {r.request_id for r in run.waiting_for})

    def _sink(self, job: _Job, context: RunContext, *, is_patient: bool) -> Sink:
        run_id, journal = job.lease.run_id, context.journal

        async def wait_out(outage: Outage) -> None:
            if not is_patient or job.task.done():
                raise outage
            _log.error("%s The run waits for it.", outage, extra={"run_id": run_id})
            self._feeds.fail(run_id, outage)
            await asyncio.sleep(_OUTAGE_SECONDS)

        async def sink(batch: list[Entry], run: Run) -> None:
            turn = turn_left_by(context) if run.has_ended and run.thread_id else None
            append = self._store.leases.append
            frames, size, job.status = await append(job.lease, batch, run, wait_out, turn)
            journal.stored_bytes += size
            self._feeds.publish(run_id, frames)
            for observe in self.observers:
                try:
                    observe(context, batch)
                except Exception:  # a run must not fail for the sake of its statistics
                    _log.exception("An observer failed")

        return sink

    async def _watch(self) -> None:
        """Notice what other processes did to these runs."""
        stopped = threading.Event()
        # A thread, so that a tool that blocks the event loop does not pass for a dead worker.
        threading.Thread(target=self._beat, args=(stopped,), daemon=True).start()
        try:
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                try:
                    await self._read_news()
                except StoreError as error:
                    _log.warning("%s", error)
        finally:
            stopped.set()

    async def _read_news(self) -> None:
        jobs = [(job, job.lease) for job in self._jobs.values()]
        news = await self._store.leases.news(list(self._jobs))
        for job, lease in jobs:
            epoch, decisions = news.get(lease.run_id, (None, 0))
            if job.lease is not lease or job.status != "running":
                continue
            if epoch != lease.epoch:
                job.task.cancel()
            elif decisions > lease.decisions_seen:
                await self.deliver(lease.run_id)

    def _beat(self, stopped: threading.Event) -> None:
        while not stopped.wait(self._store.leases.seconds / 5):
            try:
                self._store.leases.renew(self.leases).result()
            except StoreError as error:
                _log.warning("%s", error)
            except RuntimeError:  # the store is closed
                return
