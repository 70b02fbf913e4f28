"""What model calls spend. A call is in the journal before it is sent, so none goes uncounted."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from planfold_graphs.contract.events import ModelCalled, ModelStarted
from planfold_graphs.errors import Error
from planfold_graphs.llm.model import Model, ModelReply
from planfold_graphs.llm.tokens import Estimator, Size, size_of, text_of
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.model_calls import Sent

_LOST = Error(code="lost", message="The process ended during the call. It counts at its estimate.")


def estimators(journal: Journal) -> defaultdict[str, Estimator]:
    """By model name, with what the run's calls so far have taught them."""
    found: defaultdict[str, Estimator] = defaultdict(Estimator)
    for entry in journal.entries:
        if isinstance(entry.event, ModelCalled) and (size := entry.data.get("size")):
            found[entry.event.model].learn(Size(*size), entry.event.input_tokens)
    return found


def count_lost_calls(journal: Journal) -> None:
    """End the calls that an earlier process began. Their servers may well charge for them."""
    ended = {entry.data.get("started") for entry in journal.entries}
    for entry in list(journal.entries):
        if isinstance(start := entry.event, ModelStarted) and start.seq not in ended:
            spent = {"input_tokens": start.estimated_tokens, "cost_usd": entry.data["cost_usd"]}
            _end(journal, start, spent | {"output_tokens": 0, "seconds": 0, "error": _LOST})


@dataclass
class Meter:
    """One try of a call, from its `model.started` to its `model.called`."""

    journal: Journal
    model: Model
    start: ModelStarted
    sent: Sent
    _began: float = field(default_factory=time.monotonic)

    async def open(self) -> None:
        cost = self.model.cost(self.start.estimated_tokens, 0)
        self.journal.add(self.start, cost_usd=cost, sent=list(self.sent))
        # A worker that has lost its run must find out before it spends.
        await self.journal.stored()
        self._began = time.monotonic()

    def refused(self, error: Error) -> None:
        self._close(0, 0, self.model.cost(0, 0), error)

    def spent(self, reply: ModelReply, error: Error | None = None, /, **entry: Any) -> None:
        """What the server did not count is estimated."""
        read = reply.input_tokens or self.start.estimated_tokens
        thoughts = "".join(v for v in reply.message.opaque.values() if isinstance(v, str))
        written = reply.output_tokens or size_of(text_of(reply.message) + thoughts).tokens
        cost = self.model.cost(read, written) if reply.cost_usd is None else reply.cost_usd
        self._close(read, written, cost, error, **entry)

    def _close(
        self, read: int, written: int, cost: float | None, error: Error | None, **entry: Any
    ) -> None:
        seconds = round(time.monotonic() - self._began, 4)
        spent = {"input_tokens": read, "output_tokens": written, "cost_usd": cost}
        _end(self.journal, self.start, spent | {"seconds": seconds, "error": error}, **entry)


def _end(journal: Journal, start: ModelStarted, fields: dict[str, Any], **entry: Any) -> None:
    about = start.model_dump(include={"role", "purpose", "model", "step_id", "cut_chars"})
    journal.add(ModelCalled(**about, **fields), started=start.seq, **entry)
