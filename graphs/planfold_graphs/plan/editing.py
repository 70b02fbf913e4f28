"""Changing a plan by hand: adding, removing and merging steps."""

from collections.abc import Mapping
from typing import Any

from planfold_graphs.errors import Issue, PlanError
from planfold_graphs.plan.model import Plan, Step, ToolStep, walk
from planfold_graphs.plan.order import in_order
from planfold_graphs.plan.references import needs, redirect, references
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.schemas import suggest
from planfold_graphs.tool import Tool
from planfold_graphs.values import digest


def add_step(plan: Plan, step: Any) -> Plan:
    return parse_plan([*plan.steps, step])


def remove_step(plan: Plan, step_id: str) -> Plan:
    """`plan` without a step. Refused while other steps depend on it or on a step inside it."""
    steps = {step.id: step for step in walk(plan.steps)}
    if step_id not in steps:
        message = f"There is no step {step_id}.{suggest(step_id, steps)}"
        raise PlanError([Issue(code="unknown_step", message=message)])
    gone = {step.id for step in walk([steps[step_id]])}
    users = [id_ for id_, step in steps.items() if id_ not in gone and gone & {*needs(step)}]
    if users:
        message = f"It depends on {step_id}. Change or remove it first."
        raise PlanError([Issue(step_id=id_, code="still_needed", message=message) for id_ in users])

    def without(block: list[Step]) -> list[Step]:
        return [
            step.model_copy(update={name: without(getattr(step, name)) for name in step.blocks})
            for step in block
            if step.id != step_id
        ]

    return parse_plan(Plan.model_construct(steps=without(plan.steps)).model_dump())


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
