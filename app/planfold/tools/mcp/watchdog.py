"""Telling a server that hangs from one that is slow."""

import asyncio
import time
from collections.abc import Awaitable, Callable

# How long a server with no call in hand may take to list its tools.
ANSWER_SECONDS = 10.0
LEAST_ANSWER_SECONDS = 2.0
# A call that was cancelled, and had time left, may still keep a sound server busy.
_CANCELLED_CALL_SECONDS = 60.0


class Watchdog:
    def __init__(self, probe: Callable[[], Awaitable[object]], retire: Callable[[], None]) -> None:
        self._probe, self._retire = probe, retire
        self._check: asyncio.Task[None] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._patience = ANSWER_SECONDS
        self._is_busy = False
        # The call that last timed out and when, if none has been answered since.
        self._lost: tuple[str, float] | None = None

    def check(self, patience: float | None = None) -> None:
        """Retire the session unless it answers, if that is not being found out already."""
        if self._check is None or self._check.done():
            self._patience, self._deadline = patience or ANSWER_SECONDS, None
            self._check = asyncio.create_task(self._run())
            self.set_busy(self._is_busy)

    async def verdict(self) -> None:
        if self._check and not self._check.done():
            await asyncio.wait([self._check])

    def set_busy(self, is_busy: bool) -> None:
        """Many servers do one thing at a time, so silence counts only while no call is in hand."""
        self._is_busy = is_busy
        if self._check is None or self._check.done():
            return
        loop = asyncio.get_running_loop()
        when = loop.time() + self._patience
        if self._deadline:
            when = min(when, self._deadline.when())
            self._deadline.cancel()
        self._deadline = None if is_busy else loop.call_at(when, self._give_up, self._check)

    def gave_up(self, time_limit: float | None) -> None:
        """A caller stopped waiting: at its `time_limit`, or because it was cancelled."""
        self.check(_CANCELLED_CALL_SECONDS)
        if time_limit is not None:
            patience = min(max(time_limit, LEAST_ANSWER_SECONDS), ANSWER_SECONDS)
            self._patience = min(self._patience, patience)
            self.set_busy(self._is_busy)

    def unanswered(self, key: str, sent: float) -> None:
        """A deadlock may stop the tools alone. It shows as one call after another timing out."""
        if self._lost and self._lost[0] != key and self._lost[1] <= sent:
            self._retire()
        self._lost = key, time.monotonic()

    def answered(self) -> None:
        self._lost = None

    async def _run(self) -> None:
        try:
            await self._probe()
        except Exception:
            self._retire()

    def _give_up(self, check: asyncio.Task[None]) -> None:
        if check.cancel():
            self._retire()
