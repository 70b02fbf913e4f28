"""The calls of any tool, and the other work, that a run has tried: what came of each, and when."""

from collections import defaultdict
from dataclasses import dataclass

from planfold_graphs.contract import events
from planfold_graphs.errors import Error
from planfold_graphs.runtime.entries import CallMarks, Entry
from planfold_graphs.tools.tool import Args, Effect

CUT_OFF = Error(code="interrupted", message="The call was cut off before its result was stored.")


@dataclass(frozen=True, slots=True)
class LastTry:
    """The latest entry about a call, and the revision of the plan in which it came."""

    entry: Entry
    marks: CallMarks
    revision: int

    @property
    def is_completed(self) -> bool:
        return bool(self.entry.data.get("returned"))

    @property
    def is_open_question(self) -> bool:
        """Whether it was cut off or, being undeclared, may have acted before it failed."""
        error = getattr(self.entry.event, "error", None)
        may_have_acted = self.marks.effect == "undeclared" and error and not _is_refusal(error)
        return "returned" not in self.entry.data or bool(may_have_acted)


class Tries:
    def __init__(self) -> None:
        # By tool: the `seq` of the end of its first call.
        self.first_returns: dict[str, int] = {}
        # The tools that were untrusted when they were called.
        self.untrusted: set[str] = set()
        # By undeclared tool, and then by fingerprint: the calls that may have acted, and why.
        self.doubts: dict[str, dict[str | None, tuple[Args, Error]]] = defaultdict(dict)
        # By a tool's effect: the `seq` at which such a tool last started or ended.
        self._last_seq: dict[Effect, int] = {}
        self._latest: dict[str | None, LastTry] = {}
        self._started: dict[str, Entry] = {}

    def get(self, fingerprint: str | None) -> LastTry | None:
        return self._latest.get(fingerprint)

    def is_stale(self, tried: LastTry) -> bool:
        """Whether another kind of tool may have changed something since."""
        changes, then = {"write", "undeclared"} - {tried.marks.effect}, tried.entry.event.seq
        return any(effect in changes and seq > then for effect, seq in self._last_seq.items())

    def outdate_reads(self, entry: Entry) -> None:
        self._last_seq["write"] = entry.event.seq

    def start(self, entry: Entry, path: str, revision: int) -> None:
        self._note(entry, revision)
        self._started[path] = entry
        if entry.data.get("is_untrusted"):
            self.untrusted.add(getattr(entry.event, "tool", ""))

    def end(self, entry: Entry, path: str, revision: int) -> Entry | None:
        """Gives the entry at which the step's call started, if it had."""
        self._note(entry, revision)
        started = self._started.pop(path, None)
        # An agent's reads run side by side, so the last to start may not be the one that returns.
        called = entry if isinstance(entry.event, events.ToolReturned) else started
        if called and "call" in called.data:
            self.first_returns.setdefault(getattr(called.event, "tool", ""), entry.event.seq)
        if started and started.data.get("effect") == "undeclared" and leaves_doubt(entry):
            error = getattr(entry.event, "error", None) or CUT_OFF
            doubts = self.doubts[getattr(started.event, "tool", "")]
            doubts[started.data.get("call")] = started.whole, error
        return started

    def _note(self, entry: Entry, revision: int) -> None:
        marks = CallMarks.of(entry)
        if marks.call:
            self._latest[marks.call] = LastTry(entry, marks, revision)
        if marks.effect:
            self._last_seq[marks.effect] = entry.event.seq


def has_returned(ending: Entry) -> bool:
    return bool(CallMarks.of(ending).effect and ending.data.get("returned"))


def leaves_doubt(ending: Entry) -> bool:
    """Whether the end of a call leaves open if it acted."""
    was_refused = CallMarks.of(ending).effect and _is_refusal(getattr(ending.event, "error", None))
    return not (has_returned(ending) or was_refused)


def _is_refusal(error: Error | None) -> bool:
    """Whether the error of a call says that it changed nothing."""
    return error is not None and error.code not in ("timeout", "tool_exception", "sign_in")
