"""Keeping to the pace that a web service asks for."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from planfold_graphs.basics.backoff import backoff
from planfold_graphs.errors import ToolError

T = TypeVar("T")

MAX_WAIT_SECONDS = 60.0
_MAX_REFUSALS = 8


class TooSoon(Exception):
    """The service refused a request, and said how many seconds to wait."""

    def __init__(self, message: str, wait: float) -> None:
        super().__init__(message)
        self.wait = wait


class Pace:
    """Turns at one service, in order. Runs on different event loops may share it."""

    def __init__(self) -> None:
        # Seconds between two requests, once the service has named its rate.
        self.gap = 0.0
        self._next_turn = 0.0
        self._lock = threading.Lock()

    async def keep(self, request: Callable[[], Awaitable[T]]) -> T:
        """The result of `request`, which is made in its turn, and again after `TooSoon`."""
        deadline, wait = time.monotonic() + MAX_WAIT_SECONDS, 0.0
        reason = "Too many requests wait for their turn."
        for refusals in range(_MAX_REFUSALS):
            with self._lock:
                now = time.monotonic()
                if (turn := max(now + wait, self._next_turn)) > deadline:
                    break
                self._next_turn = turn + self.gap
            await asyncio.sleep(turn - now)
            try:
                return await request()
            except TooSoon as refusal:
                reason = f"{refusal} It takes no more requests for {_span(refusal.wait)}."
                if refusal.wait > MAX_WAIT_SECONDS:
                    raise ToolError(reason) from None
                wait = max(refusal.wait, backoff(refusals))
        raise ConnectionError(reason)


def _span(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{seconds / size:.0f} {name}"
