"""What a run knows of the earlier runs of its thread. `Facts` and `Words` are stored formats."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from planfold_graphs.contract.fields import Write
from planfold_graphs.contract.run import StepResult
from planfold_graphs.errors import Error
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.sameness import ToolWrites, asides, leaves, spelling
from planfold_graphs.runtime.sources import Source
from planfold_graphs.runtime.writes import WriteRecord
from planfold_graphs.tools.tool import Args

# The turns whose words a prompt may show: the first few, and the latest.
FIRST_TURNS, LAST_TURNS = 2, 19
# Turns age so many at a time, so that the prompt's start stays cached in between.
TURNS_AT_A_TIME = 4


class EarlierStep(BaseModel):
    # Its id in its own run. The thread knows it by another if that one was taken.
    path: str
    tool: str | None = None
    has_result: bool = True
    sources: list[Source] = []
    # Of a read that a preview can make again.
    args: Args | None = None


class EarlierWrite(BaseModel):
    write: Write
    worded: list[str] = []


class Facts(BaseModel):
    """The part of a turn that every later run reads, however long the thread."""

    steps: dict[str, EarlierStep] = {}
    writes: list[EarlierWrite] = []
    # Whether its words may hold, or follow, what outsiders wrote.
    is_untrusted: bool = False
    # By fingerprint: why an undeclared tool's call may have acted, or None once that is settled.
    doubts: dict[str, Error | None] = {}


class Stage(BaseModel):
    reply: str
    results: str


class Words(BaseModel):
    """A turn as models are shown it: whole while it is recent, and later in brief."""

    goal: str
    # The goal with what was said beside it.
    asked: str
    day: str
    stages: list[Stage] = []
    answer: str
    brief: str
    # As JSON: the shapes of tools' results that its planner was shown, if it had one.
    shapes: str = ""


@dataclass(frozen=True)
class Turn:
    run_id: str
    facts: Facts
    words: Words | None = None


# Gives the output of a run's step, or raises `LookupError` if that run has been deleted.
Fetch = Callable[[str, str], Awaitable[Any]]


class History:
    def __init__(self, turns: Sequence[Turn] = (), fetch: Fetch | None = None) -> None:
        self.turns, self._fetch = turns, fetch
        self._run_of = {name: turn.run_id for turn in turns for name in turn.facts.steps}
        self.steps = {name: step for turn in turns for name, step in turn.facts.steps.items()}
        self.referable = {name for name, step in self.steps.items() if step.has_result}
        self.is_untrusted = any(turn.facts.is_untrusted for turn in turns)
        self.doubts = {call: why for turn in turns for call, why in turn.facts.doubts.items()}
        # The results that this run has referred to. The others stay in the store.
        self.results: dict[str, StepResult] = {}

    async def load(self, names: Iterable[str]) -> None:
        for name in names:
            if self._fetch and name in self.referable and name not in self.results:
                try:
                    output = await self._fetch(self._run_of[name], self.steps[name].path)
                except LookupError:
                    continue
                self.results[name] = StepResult(status="completed", output=output)

    def repeated_by(self, writes: ToolWrites, args: Args, worded: Sequence[str]) -> Write | None:
        """The latest write of an earlier run that this call equals, or may be the same as."""
        name, subject = writes.tool.name, writes.subject(args)
        near = self._writes.get((name, None), [])
        if subject and subject.keys().isdisjoint(worded):
            narrowest = min((self._writes.get((name, v), []) for v in subject.values()), key=len)
            near = [*(w for w in near if not subject.keys().isdisjoint(w.worded)), *narrowest]
        loose = [*worded, *asides(args)]
        for earlier in reversed(near):
            record = WriteRecord(earlier.write, 0, 0, CallMarks(worded=earlier.worded))
            if writes.may_be_same(record, args, loose, has_seen_it=earlier.write.outcome == "made"):
                return earlier.write
        return None

    @cached_property
    def _writes(self) -> dict[tuple[str, str | None], list[EarlierWrite]]:
        """Those that may have acted: by tool, and by tool and any value among the arguments."""
        found = defaultdict(list)
        for earlier in (earlier for turn in self.turns for earlier in turn.facts.writes):
            if (write := earlier.write).outcome in ("made", "unknown"):
                values = leaves([write.args, write.proposed_args or {}]).values()
                for value in (None, *set(map(spelling, values))):
                    found[write.tool, value].append(earlier)
        return found


NO_HISTORY = History()
