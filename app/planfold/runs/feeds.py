"""Hands stored events to those who follow a run, whichever process works on it."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Callable
from itertools import islice

from planfold.store.records import Frame, Records, first_page
from planfold_graphs.contract.fields import ENDED
from planfold_graphs.errors import StoreError

_log = logging.getLogger("planfold.runs")
_POLL_SECONDS = 0.1
# A reader that falls further behind than this reads from the store, and slows nobody else.
_TAIL = 256


class _Feed:
    def __init__(self) -> None:
        self.followers = 0
        self.tail: deque[Frame] = deque(maxlen=_TAIL)
        self.last_seq = 0
        self.is_over = False
        self.failure: StoreError | None = None
        self.changed = asyncio.Event()

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def extend(self, frames: list[Frame]) -> None:
        if fresh := [frame for frame in frames if frame.seq > self.last_seq]:
            if self.tail and self.tail[-1].seq + 1 != fresh[0].seq:
                self.tail.clear()
            self.tail += fresh
            self.last_seq = fresh[-1].seq
            self.is_over |= fresh[-1].type == "run.finished"
            self.wake()

    def after(self, seq: int) -> list[Frame]:
        """The frames that directly follow `seq`, if the tail has them."""
        skipped = seq + 1 - self.tail[0].seq if self.tail else -1
        return first_page(islice(self.tail, skipped, None)) if skipped >= 0 else []


class Feeds:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._feeds: dict[str, _Feed] = {}
        self._poller: asyncio.Task[None] | None = None
        self._is_closed = False
        # Whether this process works on a run, and so publishes its events itself.
        self.is_published: Callable[[str], bool] = lambda _: False

    @property
    def followers(self) -> int:
        return sum(feed.followers for feed in self._feeds.values())

    def publish(self, run_id: str, frames: list[Frame]) -> None:
        if feed := self._feeds.get(run_id):
            feed.extend(frames)

    def fail(self, run_id: str, error: StoreError) -> None:
        """Tell the run's present followers that it cannot be stored."""
        if feed := self._feeds.pop(run_id, None):
            feed.failure = error
            feed.wake()

    def close(self) -> None:
        """End every stream. Its client goes on from another process, or after the restart."""
        self._is_closed = True
        for feed in self._feeds.values():
            feed.wake()

    async def follow(self, run_id: str, after: int = 0) -> AsyncGenerator[list[Frame]]:
        """The events after `after`, as they are stored, until the run finishes or is deleted."""
        feed = self._feeds.setdefault(run_id, _Feed())
        feed.followers += 1
        if self._poller is None:
            self._poller = asyncio.create_task(self._poll())
        try:
            if not feed.last_seq:
                await self._look([run_id])
            while True:
                changed = feed.changed
                if after < feed.last_seq:
                    frames = feed.after(after) or await self._records.frames(run_id, after)
                    if not frames:
                        return
                    after = frames[-1].seq
                    yield frames
                    del frames  # or each stream that waits would keep a page
                elif feed.failure:
                    raise feed.failure
                elif feed.is_over or self._is_closed:
                    return
                else:
                    await changed.wait()
        finally:
            feed.followers -= 1
            if not feed.followers and self._feeds.get(run_id) is feed:
                del self._feeds[run_id]
            if not self._feeds and self._poller:
                self._poller.cancel()
                self._poller = None

    async def _poll(self) -> None:
        """One query notices what other processes stored, however many streams are open."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if elsewhere := [run_id for run_id in self._feeds if not self.is_published(run_id)]:
                    await self._look(elsewhere)
            except StoreError as error:
                _log.warning("%s", error)
                await asyncio.sleep(1)

    async def _look(self, run_ids: list[str]) -> None:
        positions = await self._records.positions(run_ids)
        for run_id in run_ids:
            if feed := self._feeds.get(run_id):
                last_seq, status = positions.get(run_id, (0, None))
                is_over = status is None or status in ENDED
                if last_seq > feed.last_seq or is_over:
                    feed.last_seq, feed.is_over = max(last_seq, feed.last_seq), is_over
                    feed.wake()
