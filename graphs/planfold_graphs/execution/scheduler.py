"""Hands out slots by priority, and knows the moment at which nothing can move.

A job is asleep on a `Signal`, at work in a slot, or ready. Slots are handed out only when no job
is ready, so that all the steps that became ready together compete for them.
"""

import asyncio
import heapq
from collections.abc import Awaitable, Callable, Collection, Coroutine
from itertools import count
from typing import Any

_Sleeper = asyncio.Future[None]


class Scheduler:
    def __init__(
        self, slots: int, may_start: Callable[[], bool], is_paused: Callable[[], bool]
    ) -> None:
        """`is_paused` says whether steps wait for something outside, and will go on later."""
        self._slots, self._may_start, self._is_paused = slots, may_start, is_paused
        self._standstill: Signal | None = None
        self._on_stall: set[Signal] = set()
        self._jobs: dict[asyncio.Task[None], Signal] = {}
        self._sleepers: set[_Sleeper] = set()
        self._held: set[Slot] = set()
        # Tasks that are no jobs, and take up a slot each.
        self._guests: set[asyncio.Task[Any]] = set()
        self._queue: list[tuple[int, int, Slot, _Sleeper]] = []
        self._order = count()
        self._finished: asyncio.Future[None] = asyncio.Future()

    @property
    def free_slots(self) -> int:
        return self._slots - len(self._held) - len(self._guests)

    @property
    def nothing_can_move(self) -> bool:
        return len(self._sleepers) == len(self._jobs) and not self._guests

    async def run(
        self,
        work: Coroutine[Any, Any, None],
        may_rest: Callable[[], bool],
        rest: Callable[[], Awaitable[None]],
    ) -> bool:
        """Run `work` until it is done, giving True, or until it is stuck and may not rest."""
        root = self._spawn(work)
        root.add_done_callback(lambda _: self._finish())
        try:
            await self._finished
            while not root.done() and may_rest():
                self._go_on()
                # Unless something has woken a job in the meantime.
                if self._finished.done():
                    await rest()
                    self._go_on()
                await self._finished
            return root.done()
        finally:
            self._finish()
            await _cancel(self._jobs)

    async def run_all(self, works: list[Coroutine[Any, Any, None]]) -> None:
        """Run each as a job, and wait for them. If the caller is cancelled, so are they."""
        jobs = [self._spawn(work) for work in works]
        try:
            for ended in [self._jobs[job] for job in jobs]:
                await ended.wait()
        except asyncio.CancelledError:
            await _cancel(jobs)
            raise

    async def standstill(self) -> None:
        """Wait until all other steps have gone as far as they ever will."""
        self._standstill = self._standstill or Signal(self)
        await self._standstill.wait()

    async def stall_or(self, signal: "Signal") -> None:
        """Wait for `signal`, which is also set if nothing can move although steps may start."""
        self._on_stall.add(signal)
        try:
            await signal.wait()
        finally:
            self._on_stall.discard(signal)

    def occupy(self, task: asyncio.Task[Any]) -> None:
        """Keep a slot for work that began elsewhere."""
        self._guests.add(task)
        task.add_done_callback(self._guests.discard)
        task.add_done_callback(lambda _: self._advance())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(job: asyncio.Task[None]) -> None:
            if not job.cancelled() and (error := job.exception()) and not self._finished.done():
                self._finished.set_exception(error)
            self._jobs.pop(job).set()
            self._advance()

        self._jobs[job := asyncio.create_task(work)] = Signal(self)
        job.add_done_callback(ended)
        return job

    async def _sleep(self, sleeper: _Sleeper) -> None:
        self._sleepers.add(sleeper)
        self._advance()
        try:
            # It may have been given a slot at once, and those that came earlier go first.
            await (asyncio.sleep(0) if sleeper.done() else sleeper)
        finally:
            self._sleepers.discard(sleeper)

    def _wake(self, sleeper: _Sleeper) -> None:
        self._sleepers.discard(sleeper)
        if not sleeper.done():
            sleeper.set_result(None)

    def _advance(self) -> None:
        if self._finished.done() or len(self._jobs) > len(self._sleepers) + len(self._held):
            return
        while self._queue and self.free_slots > 0 and self._may_start():
            *_, slot, sleeper = heapq.heappop(self._queue)
            if not sleeper.cancelled():
                self._held.add(slot)
                self._wake(sleeper)
        while self._on_stall and self.nothing_can_move and self._may_start():
            self._on_stall.pop().set()
        if self.nothing_can_move and self._standstill and not self._is_paused():
            self._standstill.set()
            self._standstill = None
        if self.nothing_can_move:
            self._finish()

    def _go_on(self) -> None:
        self._finished = asyncio.Future()
        self._advance()

    def _finish(self) -> None:
        if not self._finished.done():
            self._finished.set_result(None)


class Signal:
    """An event whose waiters the scheduler knows to be asleep."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._is_set = scheduler, False
        self._sleepers: list[_Sleeper] = []

    def set(self) -> None:
        self._is_set = True
        for sleeper in self._sleepers:
            self._scheduler._wake(sleeper)

    async def wait(self) -> None:
        if not self._is_set:
            self._sleepers.append(sleeper := _Sleeper())
            await self._scheduler._sleep(sleeper)


class Slot:
    """A concurrency slot, which a step takes to work and gives back to wait."""

    def __init__(self, scheduler: Scheduler, priority: int) -> None:
        self._scheduler, self._priority = scheduler, priority

    async def take(self) -> None:
        if self not in (scheduler := self._scheduler)._held:
            sleeper = _Sleeper()
            heapq.heappush(
                scheduler._queue, (self._priority, next(scheduler._order), self, sleeper)
            )
            await scheduler._sleep(sleeper)

    def give_back(self) -> None:
        self._scheduler._held.discard(self)


async def _cancel(tasks: Collection[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        # A model that ignores its cancellation must not hold up the run.
        await asyncio.wait(list(tasks), timeout=0.5)
