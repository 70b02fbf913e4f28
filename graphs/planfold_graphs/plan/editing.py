"""Changing a plan by hand: adding, removing and merging steps."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import digest
from planfold_graphs.errors import Issue, PlanError
from planfold_graphs.plan.model import Plan, Step, ToolStep, walk
from planfold_graphs.plan.order import in_order
from planfold_graphs.plan.references import needs, redirect, references
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.tools.tool import Tool


def edited(plan: Plan, remove: Collection[str], add: Iterable[Any]) -> Plan:
    """`plan` without some steps and with others. Refused if it loses a step that it still needs."""
    steps = {step.id: step for step in plan.walk()}
    if unknown := [f"There is no step {n}.{suggest(n, steps)}" for n in remove if n not in steps]:
        raise PlanError([Issue(code="unknown_step", message=message) for message in unknown])

    def without(block: list[Step]) -> list[Step]:
        return [
            step.model_copy(update={name: without(getattr(step, name)) for name in step.blocks})
            for step in block
            if step.id not in remove
        ]

    # Parsed anew, since a group may have lost its last step.
    changed = parse_plan([*(step.model_dump() for step in without(plan.steps)), *add])
    gone = steps.keys() - {step.id for step in changed.walk()}
    message = "It depends on {}. Change or remove it too."
    if issues := [
        Issue(step_id=step.id, code="still_needed", message=message.format(name))
        for step in changed.walk()
        for name in needs(step)
        if name in gone
    ]:
        raise PlanError(issues)
    return changed


def optimise(plan: Plan, tools: Mapping[str, Tool]) -> Plan:
    """Merge top-level steps that make the same read-only call after the same dependencies."""
    # Merging one of these would shorten a `${deps}` list.
    pinned = {
        name
        for step in walk(plan.steps)
        if any(root == "deps" for root, _ in references(step))
        for name in step.depends_on
    }
    merged: dict[str, str] = {}
    first: dict[str, str] = {}
    for listed in in_order(plan.steps):
        step = redirect(listed, merged)
        if isinstance(step, ToolStep) and tools[step.tool].effect == "read":
            call = digest(step.model_dump(exclude={"id", "description"}))
            if first.setdefault(call, step.id) != step.id and step.id not in pinned:
                merged[step.id] = first[call]
    # The last step gives a ready plan its answer, so the twin that is kept takes that place.
    last = [merged.get(step.id, step.id) for step in plan.steps[-1:]]
    kept = [redirect(step, merged) for step in plan.steps if step.id not in merged]
    return Plan(steps=sorted(kept, key=lambda step: step.id in last))
