"""What each model call was sent, kept in the journal as its difference from an earlier call."""

import json
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

from planfold_graphs.basics.values import to_json
from planfold_graphs.contract.events import ModelCalled, ModelStarted
from planfold_graphs.contract.reports import ModelCall
from planfold_graphs.llm.model import ModelRequest
from planfold_graphs.runtime.entries import Entry

# The earlier calls that one is compared with: the last of each of so many steps and purposes.
_MOST_COMPARED = 64


class Sent(NamedTuple):
    """A text as the start and the end of an earlier call's, and what stands between them."""

    earlier: int
    head: int
    middle: str
    tail: int = 0

    def text(self, earlier: str) -> str:
        return earlier[: self.head] + self.middle + earlier[len(earlier) - self.tail :]


class SentTexts:
    """Follows a run's entries."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries, self._read = entries, 0
        self._stored: dict[int, Sent] = {}
        self._latest: dict[tuple[str, str | None], int] = {}
        self._texts: dict[int, str] = {}

    def packed(self, request: ModelRequest) -> Sent:
        self._catch_up()
        text = to_json(_as_data(request))
        self._texts = {seq: self.text(seq) for seq in self._latest.values()}
        shares = ((_shared(text, earlier), seq) for seq, earlier in self._texts.items())
        head, seq = max(shares, default=(0, 0))
        # A loop's calls differ in their item, and often go on with the same long input.
        tail = _shared(text[head:][::-1], self._texts.get(seq, "")[::-1])
        return Sent(seq, head, text[head : len(text) - tail], tail)

    def has_messages(self, seq: int, request: ModelRequest) -> bool:
        return bool(json.loads(self.text(seq))["messages"] == _as_data(request)["messages"])

    def text(self, seq: int) -> str:
        self._catch_up()
        chain = []
        while seq and seq not in self._texts:
            chain.append(self._stored[seq])
            seq = chain[-1].earlier
        text = self._texts.get(seq, "")
        for sent in reversed(chain):
            text = sent.text(text)
        return text

    def _catch_up(self) -> None:
        for entry in self._entries[self._read :]:
            if isinstance(start := entry.event, ModelStarted):
                self._stored[start.seq] = Sent(*entry.data["sent"])
                self._latest.pop(line := (start.purpose, start.step_id), None)
                self._latest[line] = start.seq
                if len(self._latest) > _MOST_COMPARED:
                    del self._latest[next(iter(self._latest))]
        self._read = len(self._entries)


def model_calls(entries: Iterable[Entry]) -> list[ModelCall]:
    """In the order in which they began."""
    texts: dict[int, str] = {0: ""}
    calls: dict[int, dict[str, Any]] = {}
    for entry in entries:
        if isinstance(event := entry.event, ModelStarted):
            sent = Sent(*entry.data["sent"])
            texts[event.seq] = sent.text(texts[sent.earlier])
            calls[event.seq] = event.model_dump() | json.loads(texts[event.seq])
        elif isinstance(event, ModelCalled):
            # The first release stored no start, and so nothing of what was sent.
            seq, reply = entry.data.get("started", event.seq), entry.data.get("reply")
            said = (
                {"reply": reply["message"], "finish": reply.get("finish", "stop")} if reply else {}
            )
            calls[seq] = event.model_dump() | said | calls.get(seq, {})
    return [ModelCall.model_validate(call) for call in calls.values()]


def _as_data(request: ModelRequest) -> dict[str, Any]:
    """What changes least comes first."""
    schema = request.schema
    return {
        "reply_schema": schema and {"name": schema.name, "schema": schema.shortest},
        "tools": [asdict(tool) for tool in request.tools],
        "messages": [m.model_dump(exclude_defaults=True) for m in request.messages],
        "max_output_tokens": request.max_output_tokens,
        "temperature": request.temperature,
    }


def _shared(text: str, other: str) -> int:
    lengths = range(1, min(len(text), len(other)) + 1)
    return bisect_left(lengths, True, key=lambda length: not other.startswith(text[:length]))
