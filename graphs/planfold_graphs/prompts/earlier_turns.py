"""A thread's earlier turns as a model reads them, at a size that does not grow with the thread."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from planfold_graphs.basics.values import shrink, to_json
from planfold_graphs.llm.model import Message
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import FULL, fenced
from planfold_graphs.runtime.history import FIRST_TURNS, LAST_TURNS, TURNS_AT_A_TIME, Turn, Words
from planfold_graphs.runtime.writes import told

WHOLE_BYTES = FULL // 2
_BRIEF_TURNS = 8
_LEAST_WHOLE = LAST_TURNS - _BRIEF_TURNS - TURNS_AT_A_TIME + 1
_LISTED_WRITES = 16


@dataclass(frozen=True)
class EarlierTurns:
    # The older turns, in brief.
    summary: str
    whole: list[Words]

    @classmethod
    def of(cls, turns: Sequence[Turn], today: str) -> "EarlierTurns":
        first_whole = max(0, len(turns) - _LEAST_WHOLE) // TURNS_AT_A_TIME * TURNS_AT_A_TIME
        first_brief = max(FIRST_TURNS, first_whole - _BRIEF_TURNS)
        while first_whole < len(turns) - 1 and _size(turns[first_whole:]) > WHOLE_BYTES:
            first_whole += 1
        older = turns[:first_whole]
        parts = [*_briefs(older[:FIRST_TURNS]), *_writes_of(older[FIRST_TURNS:first_brief])]
        summary = "\n".join([*parts, *_briefs(older[first_brief:])])
        whole = (turn.words for turn in turns[first_whole:] if turn.words)
        return cls(summary, [_dated(words, today) for words in whole])

    def as_text(self) -> str:
        return render("earlier_turns", summary=self.summary, turns=self.whole)

    def as_stages(self) -> list[Message]:
        """The messages that the planner has had, and so has cached, with the replies it gave."""
        messages: list[Message] = []
        cue = render("first_stage", is_in_thread=True, is_stepwise=False)
        for words in self.whole:
            before = "" if messages else render("earlier_turns", summary=self.summary, turns=[])
            asked = f"{before}\n{words.asked}\n{cue}".strip()
            messages.append(Message(role="user", content=asked))
            for stage in words.stages:
                messages += stage_messages(words.goal, stage.reply, stage.results)
            reply = {"steps": [], "more": False, "answer": words.answer}
            messages.append(Message(role="assistant", content=to_json(reply)))
        return messages


def stage_messages(goal: str, reply: str, results: str, *, is_last: bool = False) -> list[Message]:
    return [
        Message(role="assistant", content=reply),
        Message(role="user", content=render("stage", goal=goal, evidence=results, is_last=is_last)),
    ]


def _dated(words: Words, today: str) -> Words:
    """A "tomorrow" of another day is not today's."""
    if words.day == today:
        return words
    return words.model_copy(update={"asked": f"Said on: {words.day}\n{words.asked}"})


def _size(turns: Sequence[Turn]) -> int:
    return sum(
        len(turn.words.model_dump_json(exclude={"brief", "shapes"})) for turn in turns if turn.words
    )


def _briefs(turns: Sequence[Turn]) -> list[str]:
    return [turn.words.brief for turn in turns if turn.words]


def _writes_of(turns: Sequence[Turn]) -> list[str]:
    """Of the turns that are left out, only what they wrote is told."""
    every = (earlier.write for turn in turns for earlier in turn.facts.writes)
    writes = [write for write in every if write.outcome in ("made", "unknown")]
    lines = [f"({len(turns)} turns are left out here.)"] if turns else []
    counts = Counter(f"{write.tool} ({write.outcome})" for write in writes[:-_LISTED_WRITES])
    lines += [f"{count} calls of {what}" for what, count in counts.items()]
    return lines + [fenced(shrink(told(write), 300)) for write in writes[-_LISTED_WRITES:]]
