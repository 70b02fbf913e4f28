"""What the operator's rules, and the flow of untrusted results, make of one call."""

from dataclasses import dataclass
from typing import Any

from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.model import Step
from planfold_graphs.runtime.rules import Ruling
from planfold_graphs.runtime.writes import MAY_HAVE_ACTED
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
            what = ", ".join(self.untrusted) or "this call"
            said.append(f"Text that outsiders wrote may have chosen {what}")
        return said


def screen(work: StepWork[Step], tool: Tool, args: Args) -> Screening:
    """Raises `StepError` if a rule denies the call."""
    context, is_guarded = work.context, tool.effect == "write" or tool.keeps_its_input
    rules = context.config.rules.on(tool.name)
    untrusted = work.untrusted_args(args) if rules or is_guarded else None
    ruling = None
    if rules:
        values = {
            "args": {**tool.defaults(args), **shown(args)},
            "metadata": context.request.metadata,
            "owner": context.owner,
            "agent": context.request.agent,
            "untrusted": untrusted or [],
            "writes": _other_writes(work) if any("writes" in rule.reads for rule in rules) else [],
        }
        is_untrusted = is_guarded and untrusted is not None
        ruling = context.config.rules.ruling(tool.name, values, is_untrusted=is_untrusted)
    if ruling and ruling.then == "deny":
        raise ruling.refusal(tool.name)
    return Screening(ruling, untrusted if is_guarded else None)


async def summary_of(tool: Tool, args: Args) -> str | None:
    if tool.describe is None:
        return None
    return await summary(tool.describe, {**tool.defaults(args), **shown(args)})


def _other_writes(work: StepWork[Step]) -> list[dict[str, Any]]:
    """Those that wait or are in flight count, or many at once would each pass under a cap."""
    ledger, tools = work.context.journal.ledger, work.context.config.tools
    own = ledger.open.get(work.path)
    writes = (r.write for r in ledger.records.values() if r is not own)
    return [
        {
            "step_id": write.step_id,
            "tool": write.tool,
            "args": {**tools[write.tool].defaults(write.args), **write.args}
            if write.tool in tools
            else write.args,
            "outcome": write.outcome,
        }
        for write in writes
        if write.outcome in MAY_HAVE_ACTED
    ]
