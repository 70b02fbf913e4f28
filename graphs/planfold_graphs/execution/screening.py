"""What the operator's rules, and the flow of untrusted results, make of one call."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.model import Step
from planfold_graphs.runtime.rules import Ruling
from planfold_graphs.tools.describing import summary
from planfold_graphs.tools.invocation import shown
from planfold_graphs.tools.tool import Args, Tool


@dataclass(frozen=True)
class Screening:
    ruling: Ruling | None
    untrusted: list[str] | None

    @property
    def is_allowed(self) -> bool:
        return self.ruling is not None and self.ruling.then == "allow"

    @property
    def must_ask(self) -> bool:
        return not self.is_allowed and (self.ruling is not None or self.untrusted is not None)

    @property
    def notes(self) -> dict[str, Any]:
        rule = self.ruling.reason if self.ruling and not self.is_allowed else None
        return {"untrusted": self.untrusted, "rule": rule}

    @property
    def warnings(self) -> list[str]:
        said = []
        if self.ruling and not self.is_allowed:
            said += ["A rule wants a person to decide", self.ruling.reason]
        if self.untrusted is not None:
            what = ", ".join(f"`{name}`" for name in self.untrusted) or "this call"
            said.append(f"Text that outsiders wrote may have chosen {what}")
        return said


def screen(work: StepWork[Step], tool: Tool, args: Args) -> Screening:
    """Raises `StepError` if a rule denies the call."""
    context, is_guarded = work.context, tool.effect == "write" or tool.keeps_its_input
    has_rules = bool(context.config.rules.on(tool.name))
    untrusted = work.untrusted_args(args) if has_rules or is_guarded else None
    own = context.journal.ledger.open.get(work.path)
    # To make it again is a second write, since the first may have taken effect.
    own = None if own and own.write.outcome == "unknown" else own

    def ruling(*, waiting: bool) -> Ruling | None:
        values = {
            "args": {**tool.defaults(args), **shown(args)},
            "metadata": context.request.metadata,
            "owner": context.owner,
            "agent": context.request.agent,
            "untrusted": untrusted or [],
        }
        bound = partial(context.writes_so_far.bound, values=values, but_for=own, waiting=waiting)
        is_untrusted = is_guarded and untrusted is not None
        return context.config.rules.ruling(tool.name, bound, is_untrusted=is_untrusted)

    found = ruling(waiting=True) if has_rules else None
    # A call that was put up as it is keeps its place before those that have not started, or an
    # edit of a later write would have this one denied in its stead.
    if found and found.then == "deny" and own and own.write.proposed_args is None:
        found = ruling(waiting=False)
    if found and found.then == "deny":
        raise found.refusal(tool.name)
    return Screening(found, untrusted if is_guarded else None)


async def summary_of(tool: Tool, args: Args) -> str | None:
    if tool.describe is None:
        return None
    return await summary(tool.describe, {**tool.defaults(args), **shown(args)})
