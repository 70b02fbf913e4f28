"""What a run has from its start or resumption until it ends, waits or is cut off."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from planfold_graphs.contract.events import RunResumed, RunWaiting
from planfold_graphs.contract.request import Decision, RunRequest
from planfold_graphs.runtime.budget import Budget
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.gateway import Gateway
from planfold_graphs.runtime.history import NO_HISTORY, History
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.people import People
from planfold_graphs.runtime.tallies import WritesSoFar
from planfold_graphs.state import Halted, Stop


class WorkerStopping(Exception):
    """The process is stopping. Another takes the run up from its journal."""


class RunContext:
    def __init__(
        self,
        config: EngineConfig,
        request: RunRequest,
        journal: Journal,
        owner: str | None = None,
        history: History = NO_HISTORY,
    ) -> None:
        """Raises `RequestError` if the request's agent is gone."""
        config, self.history = config.for_request(request), history
        self.config, self.request, self.journal, self.owner = config, request, journal, owner
        self.budget = Budget(request.limits, journal, answers=request.goal is not None)
        self.gateway = Gateway(config.models, self.budget, journal, config.instructions)
        self.people = People(journal)
        self.writes_so_far = WritesSoFar(journal.ledger, config.tools)
        # By fingerprint: reads that began while the plan was written, until a step takes them.
        self.early_calls: dict[str, asyncio.Task[Any]] = {}
        self.early_notes: dict[str, list[str]] = {}
        self.is_draining = False
        # From a worker that keeps waiting runs in memory. It returns once there are new ones.
        self.next_decisions: Callable[[], Awaitable[list[Decision]]] | None = None
        self._stop: Stop | None = None
        self._timeout: asyncio.Timeout | None = None
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def is_halting(self) -> bool:
        """Whether the calls in flight are to finish, and no other is to start."""
        return self.is_draining or self.journal.ledger.is_sent_back

    def has_untrusted_text(self, before: float = math.inf) -> bool:
        """Whether a model could have read what outsiders wrote, before the entry of this `seq`."""
        returns = self.journal.ledger.tries.first_returns.items()
        read = (seq < before and self.is_untrusted(name) for name, seq in returns)
        return self.history.is_untrusted or any(read)

    def is_untrusted(self, tool: str) -> bool:
        """Now, or when the run called it: a run may go on without it, as if its server is down."""
        found = self.config.tools.get(tool)
        return bool(found and found.untrusted) or tool in self.journal.ledger.tries.untrusted

    def drop_early_calls(self) -> None:
        while self.early_calls:
            self.early_calls.popitem()[1].cancel()

    def cancel(self) -> None:
        self._stop = self._stop or Stop.because("cancelled", "The run was cancelled.")
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    def drain(self) -> None:
        """Let the calls in flight finish, and start nothing more."""
        self.is_draining = True

    async def rest(self) -> None:
        """Wait for people with every step in its place, so that a decision replays nothing."""
        assert self.next_decisions
        self._stop_alarm()
        self.journal.add(RunWaiting())
        await self.journal.stored()
        decisions = await self.next_decisions()
        self.journal.add(RunResumed())
        self.budget.restart_clock()
        self._watch_clock()
        for decision in decisions:
            self.people.receive(decision, self.owner)

    @asynccontextmanager
    async def cancel_scope(self) -> AsyncIterator[None]:
        """Cut the block short with `Halted` when the run is cancelled or its time is up."""
        if self._stop is None and self.budget.seconds_left > 0:
            try:
                async with asyncio.timeout(None) as timeout:
                    self._timeout = timeout
                    self._watch_clock()
                    yield
                    return
            except TimeoutError:
                if not timeout.expired():
                    raise
            finally:
                self._timeout = None
                self._stop_alarm()
        self._stop = self._stop or Stop.of(self.budget.exceeded("max_seconds"))
        raise Halted(self._stop)

    def _watch_clock(self) -> None:
        """Not a fixed deadline, since a store that stalls moves it."""
        if (left := self.budget.seconds_left) > 0:
            self._alarm = asyncio.get_running_loop().call_later(left + 0.01, self._watch_clock)
        elif self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    def _stop_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
