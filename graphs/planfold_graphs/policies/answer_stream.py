"""Sends an answer as it is written, so that the deltas after the last reset are exactly it."""

import re
import time
from collections.abc import Callable

from planfold_graphs.basics.values import to_json_value
from planfold_graphs.contract.events import AnswerDelta, AnswerReset
from planfold_graphs.llm.replies import without_thoughts
from planfold_graphs.prompts.prompter import HANDING_BACK, MISSING
from planfold_graphs.runtime.journal import Journal

# An end that later text may turn into a citation, a link, thinking or a mark.
_UNSETTLED = re.compile(
    r"\s*([\[【［](?:[^\[\]】］\n]|\[\d*\]?){0,300}([\]】］](\([^\s)]*)?)?"
    r"|<?(?<![a-z])(ht{0,2}|https?(:[^\s\])\x80-\uffff]*)?))?\s*$"
)
_UNDECIDED = re.compile(r"[\s*_\"]*([MDN][A-Z_]{0,10}[*_]* ?([:：][*_\s]*)?)?|<\w{0,9}")
_SECONDS_BETWEEN = 0.04


class AnswerStream:
    def __init__(self, journal: Journal, clean: Callable[[str], str] = str) -> None:
        self._journal, self._clean = journal, clean
        self._written = ""
        self._last_sent = 0.0
        self._sent = ""
        for entry in journal.entries:
            if isinstance(entry.event, AnswerDelta):
                self._sent += entry.event.text
            elif isinstance(entry.event, AnswerReset):
                self._sent = ""

    def restart(self) -> None:
        self._written = ""
        self.show("")

    def feed(self, text: str) -> None:
        self._written += text
        # Tokens come faster than anyone reads, and each event is a row in the store.
        if time.monotonic() - self._last_sent < _SECONDS_BETWEEN:
            return
        said = without_thoughts(to_json_value(self._written))
        if _UNDECIDED.fullmatch(said) or MISSING.match(said):
            return
        said = said[mark.end() :] if (mark := HANDING_BACK.match(said)) else said
        unsettled = _UNSETTLED.search(said, max(0, len(said) - 400))
        self.show(self._clean(said[: unsettled.start() if unsettled else None]).strip())

    def show(self, text: str) -> None:
        """Send what it takes for clients to have exactly `text`."""
        if not text.startswith(self._sent):
            self._journal.add(AnswerReset())
            self._sent = ""
        if more := text[len(self._sent) :]:
            self._journal.add(AnswerDelta(text=more))
            self._sent, self._last_sent = text, time.monotonic()
