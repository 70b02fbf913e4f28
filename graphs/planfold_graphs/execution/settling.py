"""Ending steps from outside, when their plan, their group or their run ends first."""

from collections.abc import Collection
from typing import Any

from planfold_graphs.contract import events
from planfold_graphs.contract.fields import SkipCause
from planfold_graphs.contract.run import outermost, prefix_of
from planfold_graphs.execution.owed import followers
from planfold_graphs.plan.model import walk
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext


def settle_open_steps(
    context: RunContext, paths: Collection[str], cause: SkipCause, reason: str
) -> None:
    """Cancel those of `paths` that had begun, and skip those that had not."""
    journal = context.journal
    for path in list(paths):
        if (result := journal.run.steps[path]).is_settled:
            continue
        write, tool = journal.ledger.open.get(path), context.config.tools.get(result.tool or "")
        event: events.Event = events.StepSkipped(step_id=path, reason=reason, cause=cause)
        if result.attempts:
            may_have_acted = (write and write.attempts) or (tool and tool.effect == "undeclared")
            doubt = " The call may still have taken effect." if may_have_acted else ""
            event = events.StepCancelled(step_id=path, reason=reason + doubt)
        # A write that a run goes on without is still owed, unless a person sent its plan back.
        is_dropped = cause in ("replaced", "dependency") and not journal.ledger.is_sent_back
        data: dict[str, Any] = {"dropped": True} if write and is_dropped else {}
        if write and cause == "replaced":
            steps, own_id = journal.plan_as_written.steps, path.removeprefix(prefix_of(path))
            is_planned = any(step.id == own_id for step in walk(steps))
            step_id = own_id if is_planned else outermost(path)
            data |= followers(step_id, steps, context.config.tools, [path])
        journal.add(event, keys.step_end(path), **data)
