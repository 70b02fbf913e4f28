"""Tells whether new steps would only try again what the run has tried."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from planfold_graphs.basics.values import digest
from planfold_graphs.errors import StepError
from planfold_graphs.plan.model import Step, ToolStep, walk
from planfold_graphs.plan.order import in_order
from planfold_graphs.plan.references import needs, redirect, references, resolve_args
from planfold_graphs.runtime.ledger import Ledger
from planfold_graphs.tools.invocation import fingerprint
from planfold_graphs.tools.tool import Tool


def step_fingerprint(step: Step, values: Mapping[str, Any], tools: Mapping[str, Tool]) -> str:
    """The same for two steps that do the same work on the same inputs, whatever their ids."""
    if isinstance(step, ToolStep) and (tool := tools.get(step.tool)):
        deps = [values.get(name) for name in step.depends_on]
        try:
            args = resolve_args(step.args, ChainMap({"deps": deps}, values), tool.code_argument)  # type: ignore[arg-type]
        except StepError:
            pass
        else:
            try:
                return fingerprint(tool, tool.checked(args))
            except StepError:
                return fingerprint(tool, args)
    inner = [one.id for one in walk([step])]
    used = (name for one in walk([step]) for name in (*needs(one), *dict(references(one))))
    outer = [name for name in dict.fromkeys(used) if name not in inner and name != "deps"]
    names = {name: f"_{number}" for number, name in enumerate([*inner, *outer])}
    plain = redirect(step, names, rename=True).model_dump(exclude={"description", "expect"})
    return digest(plain, [values.get(name) for name in outer])


def are_all_tried(
    steps: list[Step],
    values: Mapping[str, Any],
    tools: Mapping[str, Tool],
    ledger: Ledger,
    may_read_again: bool = False,
) -> bool:
    """Whether each step was tried already, or waits for one that was tried and failed.

    With `may_read_again`, a read is new work once something has changed since it was made.
    """
    known: dict[str, Any] = {}
    doomed: set[str] = set()
    for step in in_order(steps):
        own = {inner.id for inner in walk([step])}
        if doomed.isdisjoint(name for inner in walk([step]) for name in needs(inner)):
            tried = ledger.tries.get(step_fingerprint(step, ChainMap(known, values), tools))  # type: ignore[arg-type]
            if tried is None or tried.is_open_question:
                return False
            if may_read_again and tried.marks.effect == "read" and ledger.tries.is_stale(tried):
                return False
            if tried.is_completed:
                known[step.id] = tried.entry.whole
                continue
        doomed |= own
    return True
