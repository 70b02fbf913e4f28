"""What the scripted model knows of a task, and how far its prompt lets it go in one reply."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace


class Foul(Exception):
    """The scripted model would have to use what it was not shown, or its reply did not work."""


@dataclass(frozen=True)
class Link:
    """An argument as an expression over an earlier result, in a plan and in a script."""

    path: str
    code: str
    # The result's field names. It can be referred to only once all of them stand in the prompt.
    shape: tuple[str, ...] = ()
    # What the expression itself spells out: field names and values.
    words: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    id: str
    tool: str
    # One set of arguments; or, in a sweep, one for each call, of a tool that takes one argument.
    calls: list[dict]
    is_sweep: bool = False
    # By argument: the step that it comes from, and how to refer to it, if there is a way.
    sources: dict[str, tuple[str, Link | None]] = field(default_factory=dict)
    # Steps whose results decide on this one, so that the model must have seen them.
    decided_by: tuple[str, ...] = ()
    follows: tuple[str, ...] = ()
    # Arguments that the model makes up itself, such as a summary or a formula's constants.
    own: tuple[str, ...] = ()

    def link(self, argument):
        return self.sources[argument][1] if argument in self.sources else None


@dataclass(frozen=True)
class Answer:
    # With {} where the value goes, if it has one.
    text: str
    cites: tuple[str, ...] = ()
    value: float | None = None
    link: Link | None = None
    decided_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    question: str
    steps: list[Step]
    answer: Answer
    is_right: Callable[[dict], bool]
    has_slow_tools: bool = False
    # In a conversation: the turns after this one. Each has the steps of those before it too.
    later: tuple["Task", ...] = ()


class Game:
    """One racer's way through one task. Every racer is held to these same rules."""

    def __init__(self, task):
        self.task, self._sent, self._seen, self._prompt = task, set(), set(), ""
        self._has_answered, self._later = False, list(task.later)

    def read(self, prompt):
        if self._has_answered and self._later and self._later[0].question in prompt:
            self.task, self._has_answered = self._later.pop(0), False
        if self._has_answered:
            raise Foul(f"The answer was not taken. The prompt ends: {prompt[-600:]}")
        self._prompt, self._seen = prompt.lower(), set(self._sent)

    def move(self, *, can_refer):
        """Every step that can be asked for now. Arguments from results in sight are literals."""
        steps = []
        for step in self.task.steps:
            unseen = {name: s for name, s in step.sources.items() if s[0] not in self._seen}
            can_go = all(
                can_refer and source in self._sent and self._can_use(link)
                for source, link in unseen.values()
            )
            if step.id not in self._sent and can_go and self._seen.issuperset(step.decided_by):
                steps.append(self._checked(replace(step, sources=unseen)))
                self._sent.add(step.id)
        return steps

    @property
    def is_decided(self):
        """Whether nothing is left to decide once the steps asked for have run."""
        is_all_sent = len(self._sent) == len(self.task.steps)
        return is_all_sent and self._seen.issuperset(self.task.answer.decided_by)

    def answer(self, *, cite=False):
        answer, self._has_answered = self.task.answer, True
        if len(self._seen) < len(self.task.steps):
            raise Foul("An answer was asked for before the work was done.")
        if answer.value is not None:
            self._require(answer.value)
        marks = "".join(f" [{name}]" for name in answer.cites if cite)
        return f"{answer.text.format(answer.value)}{marks}."

    def answer_as_code(self):
        answer, self._has_answered = self.task.answer, True
        if not answer.link:
            return repr(f"{answer.text}.")
        self._require(answer.link.words)
        return 'f"' + answer.text.format(f"{{{answer.link.code}}}") + '."'

    def _can_use(self, link):
        return link is not None and all(map(self._stands, link.shape))

    def _checked(self, step):
        for args in step.calls:
            for name in args.keys() - set(step.own):
                self._require(link.words if (link := step.link(name)) else args[name])
        return step

    def _require(self, value):
        for part in value if isinstance(value, list | tuple) else [value]:
            if not self._stands(part):
                raise Foul(f"{part!r} does not stand in the prompt.")

    def _stands(self, value):
        if isinstance(value, str):
            return re.search(rf"(?<![^\W_]){re.escape(value.lower())}(?![^\W_])", self._prompt)
        numbers = re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", self._prompt)
        return any(math.isclose(float(number), value) for number in numbers)
