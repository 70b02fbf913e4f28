"""One step at work: what the code for each kind of step is given."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

from planfold_graphs.basics.blocking import SMALL_BYTES, in_thread, in_thread_if_large
from planfold_graphs.basics.values import shrink, size_up_to, to_text
from planfold_graphs.contract.events import StepStarted
from planfold_graphs.contract.fields import RequestKind
from planfold_graphs.contract.request import Decision
from planfold_graphs.errors import StepError
from planfold_graphs.execution.lists import results_as_lists
from planfold_graphs.execution.scheduler import Scheduler, Signal, Slot
from planfold_graphs.execution.scope import Scope
from planfold_graphs.plan.model import (
    AgentStep,
    AskStep,
    BaseStep,
    LlmStep,
    Step,
    SubtaskStep,
    ToolStep,
)
from planfold_graphs.plan.references import Room, names_in, needs, references, resolve
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.sources import Source, sources_of_result
from planfold_graphs.strategy import PolicyContext, Strategy
from planfold_graphs.tools.tool import Args

S = TypeVar("S", bound=BaseStep, covariant=True)
T = TypeVar("T")

_VALUE_IN_TEXT = 48_000


class InnerFailure(StepError):
    """A step inside this one failed, and has had its own chance of a repair."""


@dataclass(frozen=True)
class AgentTurn:
    key: str
    # What the agent has been told and has read, which is not what it made up.
    given: str
    # Calls that run side by side share their step's slot, and so cannot wait for a person.
    may_wait: bool = True


@dataclass(kw_only=True)
class StepWork(Generic[S]):
    step: S
    scope: Scope
    context: RunContext
    strategy: Strategy
    policy_context: PolicyContext
    scheduler: Scheduler
    slot: Slot
    # Names this work in the journal. A repair's last step shares a path, but not a key.
    key: str
    # Runs steps in a scope to their end, together or one after another.
    run_block: Callable[[list[Step], Scope, bool], Awaitable[None]]
    # By the path of a condition that this pass came to: the values that it tested.
    tested: dict[str, Any]
    # For the entry that ends the step.
    marks: CallMarks = field(default_factory=CallMarks)
    inner_sources: set[Source] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return self.scope.prefix + self.step.id

    @property
    def start_key(self) -> str:
        return keys.call_attempt(self.key, 1)

    @property
    def values(self) -> Mapping[str, Any]:
        deps = [self.scope.get(name) for name in self.step.depends_on]
        lists = results_as_lists(self.step, self.scope)
        return ChainMap({"deps": deps, **lists}, self.scope)  # type: ignore[arg-type]

    @property
    def inputs(self) -> dict[str, Any]:
        """The outputs of the step's dependencies."""
        return {name: self.scope.get(name) for name in needs(self.step)}

    @property
    def sources(self) -> set[Source]:
        """What the values that the step uses have passed through."""
        names = names_in([getattr(self.step, name) for name in self.step.templates])
        if is_models := isinstance(self.step, LlmStep | AgentStep | SubtaskStep):
            names.add("deps")
        found = self.sources_of(names, self.scope) | self.inner_sources
        tool = self.scope.tools.get(getattr(self.step, "tool", ""))
        reads_thread = is_models and self.context.history.is_untrusted
        if self.scope.is_steered or reads_thread or (tool and tool.untrusted):
            found.add("untrusted")
        # An answer is the person's own.
        return found - {"untrusted"} if isinstance(self.step, AskStep) else found

    def untrusted_args(self, args: Args) -> list[str] | None:
        """Those of a call of this step's that outsiders may have chosen, if they had any say."""
        if not self.context.has_untrusted_text():
            return None
        if not isinstance(self.step, ToolStep) or self.scope.is_steered:
            return [*args] if "untrusted" in self.sources else None
        templates = self.step.args.items()
        found = (
            n for n, one in templates if "untrusted" in self.sources_of(names_in(one), self.scope)
        )
        return [name for name in found if name in args] or None

    def sources_of(self, names: Collection[str], scope: Scope) -> set[Source]:
        found: set[Source] = set()
        journal = self.context.journal
        for name in [*names, *self.step.depends_on] if "deps" in names else names:
            path = scope.home_of(name).prefix + name
            if name in ("item", "previous"):
                found.update(*(outer.variable_sources for outer in scope.outwards()))
            elif name == "index":
                found.update(scope.variable_sources & {"untrusted"})
            elif path in scope.results:
                found |= sources_of_result(journal, path)
            if earlier := self.context.history.steps.get(path):
                found.update(earlier.sources)
        return found

    def start(self, **details: Any) -> None:
        event = StepStarted(step_id=self.path, kind=self.step.kind, **details)  # type: ignore[attr-defined]
        self.context.journal.add(event, self.start_key)

    def text(self, template: str) -> str:
        """`template` for a model or a person to read, with large values cut."""
        take = Room().take
        return to_text(resolve(template, self.values, lambda v: take(shrink(v, _VALUE_IN_TEXT))))

    async def sparing_the_loop(self, resolving: Callable[[], T]) -> T:
        """Run what reads the step's references, in a thread if it or their data is large."""
        if size_up_to(vars(self.step), SMALL_BYTES) > SMALL_BYTES:
            return await in_thread(resolving)
        named = [self.values.get(name) for name, _ in references(self.step)]
        return await in_thread_if_large(named, resolving)

    async def pause(self) -> NoReturn:
        """Sleep until this pass over the plan is over. A later one comes to the step again."""
        self.slot.give_back()
        await Signal(self.scheduler).wait()
        raise AssertionError("Nothing sets that signal.")

    async def ask(self, key: str, kind: RequestKind, text: str, **details: Any) -> Decision:
        """Wait for a person, leaving the slot to other steps meanwhile."""
        return await self.decision(
            self.context.people.ask(key, kind, text, step_id=self.path, **details)
        )

    async def decision(self, request_id: str) -> Decision:
        people = self.context.people
        while (decision := people.decision(request_id)) is None:
            people.listeners[request_id] = (decided := Signal(self.scheduler)).set
            self.slot.give_back()
            await decided.wait()
        await self.slot.take()
        return decision
