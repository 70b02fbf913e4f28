"""Fitting steps that a model wrote into a run that already has steps."""

import re
from collections.abc import Callable, Collection, Container, Iterator
from itertools import count

from planfold_graphs.plan.model import RESERVED, GroupStep, LoopStep, Step, walk
from planfold_graphs.plan.references import needs, redirect
from planfold_graphs.plan.scanning import NAME


def finished_steps(steps: list[Step], is_completed: Callable[[str], bool]) -> Iterator[Step]:
    """The completed steps, with those inside an unfinished group lifted out of it."""
    for step in steps:
        if is_completed(step.id):
            yield step
        elif not isinstance(step, LoopStep):
            yield from finished_steps(step.children, is_completed)


def without_repeats(steps: list[Step], finished: list[Step]) -> list[Step]:
    """Drop the steps that only restate a finished one, so that references reach its result."""
    done = {step.id: _work(step) for step in walk(finished, into_loops=False)}
    same = {step.id for step in steps if done.get(step.id) == _work(step)}
    # The same words mean other work once a step that they refer to is redefined.
    while True:
        kept = [step for step in steps if step.id not in same]
        redefined = {step.id for step in walk(kept)}
        fed = {s.id for s in steps for inner in walk([s]) if redefined.intersection(needs(inner))}
        if same.isdisjoint(fed):
            return kept
        same -= fed


def with_fresh_ids(steps: list[Step], taken: Collection[str]) -> list[Step]:
    """Rename the steps whose ids are taken or unusable, along with the references to them."""
    used = {*taken, *RESERVED, *(step.id for step in walk(steps))}
    names: dict[str, str] = {}
    for step in walk(steps):
        if step.id in taken or step.id in RESERVED or not re.fullmatch(NAME, step.id):
            stem = re.sub(r"\W", "_", step.id)[:80]
            stem = stem if re.fullmatch(NAME, stem) else f"s{stem}"
            names[step.id] = unused_id(stem, used)
            used.add(names[step.id])
    return [redirect(step, names, rename=True) for step in steps] if names else steps


def unused_id(stem: str, used: Container[str]) -> str:
    candidates = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
    return next(name for name in candidates if name not in used)


def with_repair(steps: list[Step], repair: list[Step], *, as_one: bool = False) -> list[Step]:
    """`steps` with a repair in the place of the step whose id its last step took over."""
    if as_one and len(repair) > 1:  # a parallel group's output has one item for each step
        stand_in: list[Step] = [
            GroupStep(id=f"{repair[-1].id}_repair", kind="sequence", steps=repair)
        ]
    else:
        stand_in = repair
    mended: list[Step] = []
    for step in steps:
        if step.id == repair[-1].id:
            mended += stand_in
            continue
        blocks = {
            name: with_repair(getattr(step, name), repair, as_one=step.kind == "parallel")
            for name in step.blocks
        }
        mended.append(step.model_copy(update=blocks) if blocks else step)
    return mended


def _work(step: Step) -> dict[str, object]:
    return step.model_dump(exclude={"description", "depends_on"})
