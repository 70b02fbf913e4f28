"""The steps that worked in a run, as a plan that does the same again with no planner.

A run's last plan is not that yet. A repair or a revision ran after earlier steps without saying
so, may have copied their results as literals, and does not show what a person edited.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from planfold_graphs.basics.values import to_text
from planfold_graphs.contract.run import Run, is_top_level, outermost
from planfold_graphs.errors import RequestError
from planfold_graphs.plan.complexity import tools_of
from planfold_graphs.plan.editing import edited
from planfold_graphs.plan.model import (
    ConditionStep,
    GroupStep,
    LoopStep,
    Plan,
    Step,
    ToolStep,
    walk,
)
from planfold_graphs.plan.references import escape, needs, redirect, references
from planfold_graphs.plan.revision import finished_steps, with_fresh_ids, with_repair
from planfold_graphs.recipes.origins import Origins
from planfold_graphs.recipes.parameters import changed
from planfold_graphs.recipes.places import Place, parts, path_text, with_reference
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.tools.tool import Tool


def steps_that_worked(
    run: Run, entries: Iterable[Entry], tools: Mapping[str, Tool], given: Collection[Any] = ()
) -> list[Step]:
    """`given` are the values that came from the caller, and so from no step's result."""
    origins = Origins(entries)
    planned = run.plan.steps if run.plan else []
    # A step that waits for a branch that was not taken belongs to the plan as that branch does.
    sound = {*origins.completed, *(step.id for step in planned if run.steps[step.id].ended_well)}
    steps = list(finished_steps(planned, sound.__contains__))
    own = {*run.steps, *(step.id for step in walk(planned))}
    if run.thread_id and (earlier := {n for step in walk(steps) for n in needs(step)} - own):
        message = f"The run uses {min(earlier)}, a step of an earlier run of its thread."
        raise RequestError(f"{message} Add that step to the run's plan, and save it as `plan`.")
    steps = _self_contained(steps)
    if not any(step.id in origins.completed for step in steps):
        raise RequestError(f"No step of the run {run.id} completed, so there is nothing to save.")
    _check_writes(run, steps, origins)
    sources = [step.id for step in walk(steps, into_loops=False) if step.id in origins.completed]
    outputs = {id_: run.steps[id_].output for id_ in sources}
    said = {to_text(value) for value in given}

    def as_it_ran(step: Step) -> Step:
        if isinstance(step, LoopStep):
            return _with_common_repairs(step, origins)
        if isinstance(step, ToolStep) and step.id in origins.written:
            seen = {
                id_: output
                for id_, output in outputs.items()
                if origins.completed[id_] < origins.written[step.id]
            }
            step = _relinked(step, seen, run.goal or "", said)
        if isinstance(step, ToolStep) and step.id in origins.edits:
            # The description was written for the arguments before the edit.
            args = _as_edited(step.args, *origins.edits[step.id])
            step = step.model_copy(update={"args": args, "description": None})
        return step

    steps = _repairs_in_order(changed(steps, as_it_ran), origins)
    steps = _in_order_of_effects(_without_echoes(steps, origins), origins, tools)
    return _guarded(steps, origins)


def _check_writes(run: Run, steps: list[Step], origins: Origins) -> None:
    """Refuse a run whose writes these steps would not make as the run did."""
    kept = {step.id: step for step in walk(steps, into_loops=False)}
    taken_over = {first for echo, first in origins.echoes.items() if outermost(echo) in kept}
    made = {write.tool for write in run.writes if write.outcome == "made"}
    # A loop cannot leave out the one item whose write it only restated.
    restated = {
        first
        for echo, first in origins.echoes.items()
        if not is_top_level(echo) and outermost(echo) in kept
    }
    for write in run.writes:
        path, holder, reason = write.step_id, outermost(write.step_id), None
        if write.outcome != "made":
            if holder not in kept and path.startswith(f"{holder}[") and write.tool not in made:
                reason = f"{holder} did not complete, so a recipe would leave its writes out."
        elif holder not in kept and path not in taken_over:
            reason = f"{holder} made writes and did not complete, so a recipe would leave them out."
        elif write.proposed_args is not None and not isinstance(kept.get(path), ToolStep):
            reason = f"A person edited the write of {path}, and a recipe would undo that."
        elif holder in kept and path in restated:
            reason = f"A later loop restates the write of {path}, and a recipe would make it twice."
        if reason:
            raise RequestError(f"{reason} Mend the run's plan, and save it as `plan`.")


def _self_contained(steps: list[Step]) -> list[Step]:
    """Without the steps that were passed over and wait for one that is gone."""
    while True:
        ids = {step.id for step in walk(steps)}
        kept = [s for s in steps if all(ids.issuperset(needs(inner)) for inner in walk([s]))]
        if len(kept) == len(steps):
            return kept
        steps = kept


def _without_echoes(steps: list[Step], origins: Origins) -> list[Step]:
    """In one plan, a write that a revision only restated would be made twice."""
    for echo, first in origins.echoes.items():
        kept = {step.id: step for step in walk(steps, into_loops=False)}
        if echo not in kept or outermost(first) not in kept:
            continue
        if isinstance(kept.get(first), ToolStep):
            steps = [redirect(step, {echo: first}) for step in steps]
        steps = edited(Plan(steps=steps), [echo], []).steps
    return steps


def _as_edited(template: Any, shown: Any, given: Any) -> Any:
    """What the person left alone keeps its references."""
    if given == shown:
        return template
    if all(isinstance(value, dict) for value in (template, shown, given)):
        return {
            name: _as_edited(template[name], shown.get(name), value)
            if name in template
            else escape(value)
            for name, value in given.items()
        }
    return escape(given)


def _relinked(step: ToolStep, seen: Mapping[str, Any], goal: str, said: Collection[str]) -> Step:
    """`step` with a reference for each argument that a model copied from one field of a result."""
    linked: Step = step
    for path, value in parts(step.args, ("args",)):
        text = to_text(value)
        if type(value) not in (str, int, float) or len(text) < 3 or text in said or text in goal:
            continue
        place = Place(step_id=step.id, path=path, found=value)
        # A word or a round number may be there by chance. An id, or a field of that name, is not.
        is_id = isinstance(value, str) and re.search(r"\d", value)
        origins = [
            f"${{{id_}{path_text(inner)}}}"
            for id_, output in seen.items()
            for inner, found in parts(output)
            if found == value and (is_id or inner[-1:] == (place.argument,))
            # Which row of a list it chose was the model's judgement.
            if all(isinstance(key, str) and '"' not in key for key in inner)
        ]
        if origins:
            linked = with_reference(linked, place, origins[0])
    return linked


def _with_common_repairs(loop: LoopStep, origins: Origins) -> Step:
    """A step of the body that worked in no iteration gives way to its repair."""
    body = loop.steps
    for step in walk(loop.steps, into_loops=False):
        here = re.compile(rf"(.*\.)?{re.escape(loop.id)}\[\d+\]\.{re.escape(step.id)}")
        repairs = [origins.repairs.get(path) for path in origins.completed if here.fullmatch(path)]
        if not repairs or None in repairs:
            continue
        if any(repair != repairs[0] for repair in repairs):
            raise RequestError(
                f"The step {step.id} of the loop {loop.id} failed every time, and each iteration "
                "had a repair of its own. Mend the run's plan, and save it as `plan`."
            )
        assert repairs[0]
        waits = _waits_of(repairs[0], step)
        body = changed(with_repair(body, repairs[0]), partial(_after, waits))
    return loop.model_copy(update={"steps": body})


def _repairs_in_order(steps: list[Step], origins: Origins) -> list[Step]:
    waits: dict[str, list[str]] = {}
    for path, repair in origins.repairs.items():
        if is_top_level(path) and path in origins.planned:
            waits |= _waits_of(repair, origins.planned[path])
    return changed(steps, partial(_after, waits))


def _waits_of(repair: list[Step], failed: Step) -> dict[str, list[str]]:
    """A repair ran after what the failed step waited for, and its last step after its others."""
    *helpers, last = repair
    waits = {step.id: needs(failed) for step in helpers}
    return {**waits, last.id: [step.id for step in helpers] or needs(failed)}


def _in_order_of_effects(
    steps: list[Step], origins: Origins, tools: Mapping[str, Tool]
) -> list[Step]:
    """Steps from outside the first plan wait for those before them, where one changes things."""
    if origins.first_plan.issuperset(step.id for step in steps):
        return steps
    ended = {s.id: max(origins.completed.get(i.id, 0) for i in walk([s])) for s in steps}
    changes = {step.id for step in steps if any(_may_change(s, tools) for s in walk([step]))}
    holder = {inner.id: step.id for step in steps for inner in walk([step])}
    ancestors: dict[str, set[str]] = defaultdict(set)
    ordered: dict[str, Step] = {}
    for step in sorted(steps, key=lambda step: ended[step.id]):
        before = ancestors[step.id]
        for id_ in {holder[name] for inner in walk([step]) for name in needs(inner)}:
            before |= {id_, *ancestors[id_]}
        waits = []
        if step.id not in origins.first_plan:
            for id_ in reversed(ordered):
                is_earlier = 0 < ended[id_] < origins.began(step)
                if is_earlier and id_ not in before and changes & {id_, step.id}:
                    waits.append(id_)
                    before |= {id_, *ancestors[id_]}
        ordered[step.id] = _after({step.id: waits[::-1]}, step)
    return [ordered[step.id] for step in steps]


def _may_change(step: Step, tools: Mapping[str, Tool]) -> bool:
    return any(tool.effect != "read" for tool in tools_of(step, tools))


def _after(waits: Mapping[str, list[str]], step: Step) -> Step:
    if not (ids := [id_ for id_ in waits.get(step.id, ()) if id_ not in needs(step)]):
        return step
    if any(root == "deps" for root, _ in references(step)):  # which must stay the list it was
        return GroupStep(id=f"{step.id}_later", kind="sequence", depends_on=ids, steps=[step])
    return step.model_copy(update={"depends_on": [*step.depends_on, *ids]})


def _guarded(steps: list[Step], origins: Origins) -> list[Step]:
    """A step that was kept from a condition that failed still runs only under that condition."""
    guarded, taken = [], {step.id for step in walk(steps)}
    for step in steps:
        for condition, is_then in _conditions_around(step.id, origins):
            guard = condition.model_copy(update={"then": [], "else_": []})
            [guard] = with_fresh_ids([guard], taken)  # type: ignore[assignment]
            taken.add(guard.id)
            step = guard.model_copy(update={"then" if is_then else "else_": [step]})
        guarded.append(step)
    return guarded


def _conditions_around(step_id: str, origins: Origins) -> Iterator[tuple[ConditionStep, bool]]:
    while holder := origins.holders.get(step_id):
        if isinstance(holder, ConditionStep):
            yield holder, any(step.id == step_id for step in holder.then)
        step_id = holder.id
