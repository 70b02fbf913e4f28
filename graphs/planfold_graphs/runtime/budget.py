"""The run's limits, checked before anything is spent."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from planfold_graphs.basics.limits import JOURNAL_BYTES, MB
from planfold_graphs.contract.request import Limits
from planfold_graphs.errors import BudgetError
from planfold_graphs.llm.model import Model
from planfold_graphs.runtime.journal import Journal

_SHORTEST_REPLY = 16
_LONGEST_REPLY = 16_384
_FAIR_REPLY = 1024


@dataclass(frozen=True, eq=False)
class _Hold:
    tokens: int
    cost: float


class Budget:
    def __init__(self, limits: Limits, journal: Journal, *, answers: bool) -> None:
        """With `answers`, the last model call is kept for the answer."""
        self.limits = limits
        self._journal, self._usage = journal, journal.run.usage
        self._kept_calls = int(answers)
        self._holds: set[_Hold] = set()
        self._released = asyncio.Event()
        self._steps = {e.key for e in journal.entries if e.event.type == "step.started"}
        self.restart_clock()

    def restart_clock(self) -> None:
        """From the time that the journal tells of, which leaves out any wait for a person."""
        spent = self._journal.active_seconds + self._journal.stalled_seconds
        self._deadline = time.monotonic() + self.limits.max_seconds - spent

    @property
    def seconds_left(self) -> float:
        return self._deadline + self._journal.stalled_seconds - time.monotonic()

    @property
    def calls_left(self) -> int:
        """Model calls that may still be made before the answer."""
        spent = self._usage.model_calls + len(self._holds)
        return self.limits.max_model_calls - spent - self._kept_calls

    def exceeded(self, limit: str) -> BudgetError:
        return BudgetError(f"The run reached its limit {limit} = {getattr(self.limits, limit):g}.")

    def has_room_for(self, start_keys: Iterable[str]) -> bool:
        return len(self._steps.union(start_keys)) <= self.limits.max_steps

    def take_step(self, start_key: str) -> None:
        """Count a step, once however often the run is resumed."""
        if start_key in self._steps:
            return
        if len(self._steps) >= self.limits.max_steps:
            raise self.exceeded("max_steps")
        if self._journal.stored_bytes > JOURNAL_BYTES:
            raise BudgetError(f"The run has stored over {JOURNAL_BYTES // MB:,} MB, its limit.")
        self._steps.add(start_key)

    @asynccontextmanager
    async def model_call(
        self, model: Model, estimate: Callable[[], int], *, may_be_last: bool, is_parallel: bool
    ) -> AsyncIterator[int | None]:
        """Hold room for one call, and give the most tokens that its reply may have."""
        while True:
            if self.calls_left + may_be_last * self._kept_calls < 1:
                raise self.exceeded("max_model_calls")
            # Asked anew after each wait, since the calls that ended have taught it.
            input_tokens = estimate()
            limit, room = self._room_for_reply(model, input_tokens)
            if not self._holds or room >= _FAIR_REPLY:
                break
            # Calls in flight hold more than they are likely to use.
            self._released.clear()
            await self._released.wait()
        if room < _SHORTEST_REPLY:
            raise self.exceeded(limit)
        share = min(room, max(room / 4, _FAIR_REPLY)) if is_parallel else room
        allowed = None if math.isinf(room) else int(min(share, _LONGEST_REPLY))
        cost = model.cost(input_tokens, allowed) if allowed else 0
        self._holds.add(hold := _Hold(input_tokens + (allowed or 0), cost or 0))
        try:
            yield allowed
        finally:
            self._holds.remove(hold)
            self._released.set()

    def _room_for_reply(self, model: Model, input_tokens: int) -> tuple[str, float]:
        """The tightest limit, and the output tokens that it leaves."""
        rooms = {"max_tokens": math.inf}
        if self.limits.max_tokens is not None:
            spent = self._usage.input_tokens + self._usage.output_tokens
            held = sum(hold.tokens for hold in self._holds)
            rooms["max_tokens"] = self.limits.max_tokens - spent - held - input_tokens
        if self.limits.max_cost_usd is not None:
            reading = model.cost(input_tokens, 0) or 0
            a_token = ((model.cost(input_tokens, 1000) or 0) - reading) / 1000
            held_cost = sum(hold.cost for hold in self._holds)
            left = self.limits.max_cost_usd - (self._usage.cost_usd or 0) - held_cost - reading
            rooms["max_cost_usd"] = left / a_token if a_token else math.copysign(math.inf, left)
        return min(rooms.items(), key=lambda item: item[1])
