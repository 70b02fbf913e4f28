"""One step at work: what the code for each kind of step is given."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from planfold_graphs.basics.values import shrink, to_text
from planfold_graphs.contract.events import StepStarted
from planfold_graphs.contract.fields import RequestKind
from planfold_graphs.contract.request import Decision
from planfold_graphs.errors import StepError
from planfold_graphs.execution.scheduler import Scheduler, Signal, Slot
from planfold_graphs.execution.scope import Scope
from planfold_graphs.plan.model import BaseStep, Step
from planfold_graphs.plan.references import needs, resolve
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.people import Question

S = TypeVar("S", bound=BaseStep, covariant=True)

_VALUE_IN_TEXT = 48_000


class InnerFailure(StepError):
    """A step inside this one failed, and has had its own chance of a repair."""


@dataclass(frozen=True, kw_only=True)
class Attempt(Generic[S]):
    step: S
    scope: Scope
    session: RunContext
    scheduler: Scheduler
    slot: Slot
    # Names this work in the journal. A repair's last step shares a path, but not a key.
    key: str
    # Runs steps in a scope to their end, together or one after another.
    run_block: Callable[[list[Step], Scope, bool], Awaitable[None]]
    # For the entry that ends the step: the fingerprint of its call, and the tool's effect.
    call: dict[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return self.scope.prefix + self.step.id

    @property
    def start_key(self) -> str:
        return f"call/{self.key}/1"

    @property
    def values(self) -> Mapping[str, Any]:
        deps = [self.scope.get(name) for name in self.step.depends_on]
        return ChainMap({"deps": deps}, self.scope)  # type: ignore[arg-type]

    @property
    def inputs(self) -> dict[str, Any]:
        """The outputs of the step's dependencies."""
        return {name: self.scope.get(name) for name in needs(self.step)}

    def start(self, **details: Any) -> None:
        event = StepStarted(step_id=self.path, kind=self.step.kind, **details)  # type: ignore[attr-defined]
        self.session.journal.add(event, self.start_key)

    def text(self, template: str) -> str:
        """`template` for a model or a person to read, with large values cut."""
        return to_text(resolve(template, self.values, lambda value: shrink(value, _VALUE_IN_TEXT)))

    async def ask(self, key: str, kind: RequestKind, text: str, **details: Any) -> Decision:
        """Wait for a person, leaving the slot to other steps meanwhile."""
        question = Question(key, kind, text, {"step_id": self.path, **details})
        decided = Signal(self.scheduler)
        while (decision := self.session.people.ask(question, decided.set)) is None:
            self.slot.give_back()
            await decided.wait()
        await self.slot.take()
        return decision


def rejection(what: str, decision: Decision) -> StepError:
    reason = f": {to_text(shrink(decision.value, 500))}" if decision.value else "."
    return StepError(f"A person rejected {what}{reason}", code="rejected")
