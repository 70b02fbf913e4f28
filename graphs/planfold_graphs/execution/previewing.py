"""Puts the held writes to a person, and lets them through once they are known to hold.

An approved preview is worked out again from fresh reads. Only if that gives the same writes are
they made. Each of these moves ends a pass over the plan, and the next pass reads it back.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from planfold_graphs.basics.values import digest, shrink
from planfold_graphs.contract.events import (
    Change,
    HeldWrite,
    InputRequired,
    PreviewChecking,
    PreviewConfirmed,
)
from planfold_graphs.contract.fields import MAX_EVENT_VALUE
from planfold_graphs.execution.rereading import steps_to_run_again
from planfold_graphs.execution.screening import summary_of
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.plan.references import escape
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.previews import Edits


def begin_pass(context: RunContext) -> list[Step]:
    """Start to check an approved preview. Gives the reads of earlier runs that this takes."""
    journal, previews = context.journal, context.journal.ledger.previews
    if previews.asked and previews.approved and not previews.checking:
        edits, unseen = previews.edits, previews.held.keys() - previews.asked.data["calls"]
        again = steps_to_run_again(context, [p for p in previews.held if p not in edits])
        if again or unseen:
            earlier = [path for path in again if path not in journal.run.steps]
            journal.add(PreviewChecking(step_ids=again), earlier=earlier)
        else:
            journal.add(PreviewConfirmed(), edits=edits)
    return [
        ToolStep(id=name, tool=step.tool, args=escape(step.args))
        for name, step in context.history.steps.items()
        if step.tool and step.args is not None and name in previews.read_again
    ]


async def end_pass(context: RunContext, tested: Mapping[str, Any]) -> bool:
    """Ask about the held writes, or confirm them and give True. `tested` is by condition."""
    journal, previews = context.journal, context.journal.ledger.previews
    held = {path: _as_held(record.held) for path, record in previews.held.items() if record.held}
    tested = {
        path: [test, shrink(values, MAX_EVENT_VALUE)] for path, (test, values) in tested.items()
    }
    edits: Edits = {}
    changed = None
    if previews.asked and previews.checking:
        edits, changed = _compared(previews.asked, previews.edits, held)
        changed += _changed_tests(previews.asked.data["tested"], tested)
        if not changed:
            journal.add(PreviewConfirmed(), edits=edits)
            return True
    listed = [await _edited(context, write, edits) for write in held.values()]
    writes = [write for write in listed if write]
    text = f"Make {'this write' if len(writes) == 1 else f'these {len(writes)} writes'}?"
    if _is_short_of_budget(context, writes):
        text = f"The run's limits will end it before its plan is done. {text}"
    if changed:
        text = f"Nothing was written, since values have changed. {text if writes else 'Go on?'}"
    calls = {path: _call(write) for path, write in held.items()}
    open_tests = {p: t for p, t in tested.items() if not _has_ended(context, p)}
    data = {"calls": calls, "edits": edits, "tested": open_tests}
    key = keys.preview(len(journal.entries))
    context.people.ask(key, "preview", text, data, writes=writes, changed=changed)
    return False


def _is_short_of_budget(context: RunContext, writes: list[HeldWrite]) -> bool:
    """So that nobody takes the first part of a long list for all of it."""
    is_cut = any(step.cause == "budget" for step in context.journal.run.steps.values())
    starts = (keys.call_attempt(write.step_id, 1) for write in writes)
    return is_cut or not context.budget.has_room_for(starts)


def _as_held(entry: Entry) -> HeldWrite:
    fields = {name: getattr(entry.event, name) for name in HeldWrite.model_fields}
    return HeldWrite(**{**fields, "args": entry.whole})


def _call(write: HeldWrite) -> str:
    return digest(write.tool, write.args)


def _has_ended(context: RunContext, path: str) -> bool:
    return path in (steps := context.journal.run.steps) and steps[path].is_settled


async def _edited(context: RunContext, write: HeldWrite, edits: Edits) -> HeldWrite | None:
    if write.step_id not in edits:
        return write
    if (args := edits[write.step_id]) is None:
        return None
    tool = context.config.tools.get(write.tool)
    summary = await summary_of(tool, args) if tool else None
    return write.model_copy(update={"args": args, "proposed_args": write.args, "summary": summary})


def _compared(
    asked: Entry, edits: Edits, held: Mapping[str, HeldWrite]
) -> tuple[Edits, list[Change]]:
    """A person's edits, under the steps that now make those calls, and what else differs."""
    assert isinstance(asked.event, InputRequired)
    before: dict[str, str] = asked.data["calls"]
    earlier = {path: path for path, write in held.items() if before.get(path) == _call(write)}
    # An item may have moved in its list.
    moved = defaultdict(list)
    for path in reversed([path for path in before if path not in earlier]):
        moved[before[path]].append(path)
    for path, write in held.items():
        if path not in earlier and (paths := moved[_call(write)]):
            earlier[path] = paths.pop()
    matched = set(earlier.values())
    gone = {w.step_id: w for w in asked.event.writes or () if w.step_id not in matched}
    changed = []
    for path, write in ((path, write) for path, write in held.items() if path not in earlier):
        old = gone.pop(path, None)
        changed.append(
            Change(step_id=path, tool=write.tool, before=old and old.args, after=write.args)
        )
    changed += [Change(step_id=p, tool=w.tool, before=w.args, after=None) for p, w in gone.items()]
    return {path: edits[old] for path, old in earlier.items() if old in edits}, changed


def _changed_tests(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Change]:
    for path, (test, old) in before.items():
        if path in after and old != (new := after[path][1]):
            is_one = len(old) == len(new) == 1
            sides = {"before": old[0], "after": new[0]} if is_one else {"before": old, "after": new}
            yield Change(step_id=path, condition=test, **sides)
