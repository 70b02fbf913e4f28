"""The operator's rules, which allow a call, put it to a person or deny it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import sentences
from planfold_graphs.errors import StepError
from planfold_graphs.plan import expressions
from planfold_graphs.plan.references import bind, names_in, text_problems
from planfold_graphs.tools.code import Code

Then = Literal["allow", "ask", "deny"]
# Gives a condition with one call's values.
Binder = Callable[[str], Code]

_NAMES = ("args", "metadata", "owner", "agent", "untrusted", "writes")
_TEST_OF_TRUST = re.compile(r"""['"](\w+)['"]\s*(?:not\s+)?in\s*\$\{untrusted\}""")
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tool: str = Field(min_length=1)
    when: str | None = None
    then: Then
    reason: str = ""

    @field_validator("when")
    @classmethod
    def _can_be_read(cls, when: str | None) -> str | None:
        if when is None:
            return None
        for problem in text_problems(when):
            raise ValueError(problem.rstrip("."))
        for name in names_in(when) - {*_NAMES}:
            hint = suggest(name, _NAMES) or f" It can read {', '.join(_NAMES)}"
            raise ValueError(f"a rule has no {name}.{hint}")
        try:
            expressions.parse(bind(when))
        except StepError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return when

    @cached_property
    def reads(self) -> set[str]:
        return names_in(self.when)

    @property
    def tested_for_trust(self) -> set[str]:
        """The names that it looks for in `untrusted`. A misspelt one would never be found."""
        return set(_TEST_OF_TRUST.findall(self.when or ""))

    def covers(self, tool: str) -> bool:
        return fnmatchcase(tool, self.tool)


@dataclass(frozen=True)
class Ruling:
    then: Then
    reason: str

    def refusal(self, tool: str) -> StepError:
        return StepError(f"A rule denies this call of {tool}. {self.reason}".strip(), code="denied")


@dataclass(frozen=True)
class Rulebook:
    """In each list the first rule that matches decides, and of the lists the strictest."""

    lists: Sequence[Sequence[Rule]] = ()

    def on(self, tool: str) -> list[Rule]:
        return [rule for rules in self.lists for rule in rules if rule.covers(tool)]

    def ruling(self, tool: str, bound: Binder, *, is_untrusted: bool) -> Ruling | None:
        found = (_first(rules, tool, bound, is_untrusted) for rules in self.lists)
        return max(filter(None, found), key=lambda one: _STRICTNESS[one.then], default=None)

    def denials(self, tools: Iterable[str]) -> str:
        """For a model. The conditions are left out, since they would show how to get round them."""
        names, lines = list(tools), []
        for rule in (rule for rules in self.lists for rule in rules if rule.then == "deny"):
            if any(map(rule.covers, names)):
                some = "Some calls" if rule.when else "Calls"
                lines.append(sentences(f"- {some} of {rule.tool} are denied", rule.reason))
        head = "Rules are enforced. Decline what they deny, and take no other way to it:"
        return "\n".join([head, *dict.fromkeys(lines)]) if lines else ""


def _first(rules: Sequence[Rule], tool: str, bound: Binder, is_untrusted: bool) -> Ruling | None:
    for rule in rules:
        is_blind = rule.then == "allow" and is_untrusted and "untrusted" not in rule.reads
        if is_blind or not rule.covers(tool):
            continue
        try:
            if rule.when is None or expressions.holds(bound(rule.when)):
                return Ruling(rule.then, rule.reason)
        except StepError as error:
            why = sentences(rule.reason, f"Its condition could not be checked: {error}")
            return Ruling("deny" if rule.then == "deny" else "ask", why)
    return None
