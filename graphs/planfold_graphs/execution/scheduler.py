"""Hands out slots by priority, and knows the moment at which nothing more can move.

Each task is awake, at work in a slot, or waiting on a `Signal`. Slots are handed out only when
no task is awake, so that all the steps that became ready together compete for them.
"""

import asyncio
import heapq
from collections.abc import Callable, Collection, Coroutine
from itertools import count
from typing import Any


class Signal:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        self._waiters: list[asyncio.Future[None]] = []
        self.is_set = False

    def set(self) -> None:
        if not self.is_set:
            self.is_set = True
            self._scheduler.awake += len(self._waiters)
            for waiter in self._waiters:
                if not waiter.done():
                    waiter.set_result(None)

    async def wait(self) -> None:
        if self.is_set:
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._scheduler.rest()
        try:
            # Resting may have set this very signal, and those that came earlier go first.
            await (asyncio.sleep(0) if waiter.done() else waiter)
        except asyncio.CancelledError:
            if not self.is_set:
                self._waiters.remove(waiter)
                self._scheduler.awake += 1
            raise


class Scheduler:
    def __init__(self, slots: int, is_open: Callable[[], bool]) -> None:
        self.free = self._slots = slots
        self.awake = 0
        self._is_open = is_open
        self._queue: list[tuple[int, int, Signal]] = []
        self._order = count()
        self._tasks: set[asyncio.Task[None]] = set()
        self._still: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_open(self) -> bool:
        return self._is_open() and not self._still.done()

    def spawn(self, work: Coroutine[Any, Any, None]) -> "Job":
        self.awake += 1
        job = Job(asyncio.create_task(work), Signal(self))
        self._tasks.add(job.task)

        def ended(task: "asyncio.Task[None]") -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._still.done():
                self._still.set_exception(error)
            job.ended.set()
            self.rest()

        job.task.add_done_callback(ended)
        return job

    def occupy(self, task: "asyncio.Task[Any]") -> None:
        """Keep a slot for work that began elsewhere."""

        def release(_: object) -> None:
            self.free += 1
            self.awake += 1
            self.rest()

        self.free -= 1
        task.add_done_callback(release)

    async def run(self, work: Coroutine[Any, Any, None]) -> bool:
        """Run `work` until it is done, giving True, or until nothing can move."""
        root = self.spawn(work)
        root.task.add_done_callback(lambda _: self._stand_still())
        try:
            await self._still
            return root.task.done()
        finally:
            self._stand_still()
            await _cancel(self._tasks)

    def rest(self) -> None:
        """Note that a task has gone to sleep or ended."""
        self.awake -= 1
        while not self.awake and self._queue and self.free > 0 and self.is_open:
            granted = []
            while self._queue and self.free > 0:
                if not (turn := heapq.heappop(self._queue)[2]).is_set:
                    self.free -= 1
                    granted.append(turn)
            for turn in granted:
                turn.set()
        if not self.awake and self.free == self._slots:
            self._stand_still()

    def _stand_still(self) -> None:
        if not self._still.done():
            self._still.set_result(None)

    def enqueue(self, priority: int) -> Signal:
        heapq.heappush(self._queue, (priority, next(self._order), turn := Signal(self)))
        return turn


class Job:
    def __init__(self, task: "asyncio.Task[None]", ended: Signal) -> None:
        self.task, self.ended = task, ended


async def join(jobs: list[Job]) -> None:
    """Wait for every job. If the caller is cancelled, so are they."""
    try:
        for job in jobs:
            await job.ended.wait()
    except asyncio.CancelledError:
        await _cancel([job.task for job in jobs])
        raise


async def _cancel(tasks: Collection["asyncio.Task[None]"]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        # A model that ignores its cancellation must not hold up the run.
        await asyncio.wait(tasks, timeout=0.5)


class Slot:
    """One step's leave to work."""

    def __init__(self, scheduler: Scheduler, priority: int) -> None:
        self._scheduler, self._priority = scheduler, priority
        self._is_held = False

    async def take(self) -> None:
        if self._is_held:
            return
        turn = self._scheduler.enqueue(self._priority)
        try:
            await turn.wait()
        except asyncio.CancelledError:
            self._scheduler.free += turn.is_set
            turn.is_set = True  # leaves the queue
            raise
        self._is_held = True
        self._scheduler.rest()

    def give_back(self) -> None:
        if self._is_held:
            self._is_held = False
            self._scheduler.free += 1
            self._scheduler.awake += 1
