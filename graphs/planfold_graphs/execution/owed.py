"""The writes that a step owes: it cannot complete, nor its dependants run, until they are made."""

from collections.abc import Iterable, Mapping
from typing import Any

from planfold_graphs.errors import StepError
from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.complexity import may_write, tools_of
from planfold_graphs.plan.model import Step, ToolStep, walk
from planfold_graphs.plan.order import waiting_for
from planfold_graphs.plan.references import escape
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.ledger import Ledger
from planfold_graphs.runtime.writes import WriteRecord, told
from planfold_graphs.tools.tool import Tool


def unmade_in(ledger: Ledger, paths: Iterable[str]) -> list[WriteRecord]:
    records = (record for path in paths for record in ledger.by_step.get(path, ()))
    return [record for record in records if record.write.outcome not in ("made", "withdrawn")]


def require_made(work: StepWork[Step], but_for: int | None = None) -> None:
    """Raise `StepError` if the step would complete over a write that is not made good.

    `but_for` is the number of the write that the step's own call is about to replace.
    """
    ledger, repair = work.context.journal.ledger, work.scope.repair
    is_last_of_repair = repair and work.key == keys.repair_work(work.path)
    owed = [
        *ledger.by_step.get(work.path, ()),
        *(repair.unmade if repair and is_last_of_repair else ()),
    ]
    for last in (record.latest for record in owed if record.is_outstanding):
        if last.number != but_for and last is not ledger.open.get(work.path):
            raise StepError(f"Nothing made good {told(last.write)}.", code="write_not_made")


def dependants_of(work: StepWork[Step], paths: Iterable[str]) -> dict[str, Any]:
    """For the entry of a failure: its unmade writes, and the tools that were to follow them."""
    ledger = work.context.journal.ledger
    if not (
        any(r.is_outstanding for r in unmade_in(ledger, paths)) or work.marks.effect == "write"
    ):
        return {}
    inside = [path for path in paths if path in ledger.by_step or path == work.path]
    return followers(work.step.id, work.scope.steps.values(), work.scope.tools, inside)


def followers(
    step_id: str, steps: Iterable[Step], tools: Mapping[str, Tool], wrote: list[str]
) -> dict[str, Any]:
    later = (tool for step in waiting_for(step_id, steps) for tool in tools_of(step, tools))
    names = sorted({tool.name for tool in later if tool.effect != "read"})
    return {"dependants": names, "wrote": wrote} if names else {}


def still_awaited(work: StepWork[Step], tool: Tool) -> WriteRecord | None:
    """An unmade write that a call of `tool` was to follow, in an earlier plan or this one."""
    ledger, scope = work.context.journal.ledger, work.scope
    for write_tool, records in ledger.awaited.get(tool.name, {}).items():
        # What follows one item's write does not wait for another item's.
        own = (scope.result_of(id_) for id_ in scope.steps if scope.prefix.endswith("]."))
        if write_tool and any(r and (r.tool, r.status) == (write_tool, "completed") for r in own):
            continue
        for record in records:
            if (scope.repair or record.revision < ledger.revision) and record.is_outstanding:
                return record
    return None


def could_make_good(steps: list[Step], unmade: list[WriteRecord], work: StepWork[Step]) -> bool:
    """Whether a repair may call the tools of those writes, or a write that a person may accept."""
    tools = [tool for step in walk(steps) for tool in tools_of(step, work.scope.tools)]
    may_ask = work.context.request.approve != "none" and stand_in_among(steps, work)
    owed = {record.write.tool for record in unmade if record.is_outstanding}
    return bool(may_ask) or owed <= {tool.name for tool in tools}


def stand_in_among(steps: list[Step], work: StepWork[Step]) -> str | None:
    """The path of the repair's step that takes a failed write's place: its last that can write."""
    if not isinstance(failed := work.step, ToolStep):
        return None
    writing = [s for s in walk(steps, into_loops=False) if may_write(s, work.scope.tools)]
    same_tool = [step for step in writing if getattr(step, "tool", None) == failed.tool]
    return work.scope.prefix + (same_tool or writing)[-1].id if writing else None


def as_called(step: Step, unmade: list[WriteRecord]) -> Step:
    """A failed step with the arguments that a person gave its call."""
    if isinstance(step, ToolStep) and unmade and unmade[-1].write.proposed_args is not None:
        return step.model_copy(update={"args": escape(unmade[-1].write.args)})
    return step


def prepares_for(work: StepWork[Step], write_tool: str) -> bool:
    """Whether a step that may call that tool waits for this one."""
    scope = work.scope
    if scope.repair and scope.repair.stand_in == scope.prefix + scope.repair.step_id != work.path:
        return True  # a repair's last step waits for all its others
    later = waiting_for(work.step.id, scope.steps.values())
    return any(tool.name == write_tool for step in later for tool in tools_of(step, scope.tools))


def uphold_rejection(work: StepWork[Any]) -> None:
    """Raise `StepError` if a person has rejected the step's call, whatever became of its tool."""
    record = work.context.journal.ledger.open.get(work.path)
    if record and record.write.error and record.write.error.code == "rejected":
        raise StepError(record.write.error.message, code="rejected")
