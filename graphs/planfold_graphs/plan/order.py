"""The order in which a plan's steps may happen."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, pairwise
from typing import Literal

from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import needs

# A step's start and end are apart, since other steps happen inside a loop or a group.
Moment = tuple[str, Literal["start", "end"]]


def moments(steps: Iterable[Step]) -> dict[Moment, list[Moment]]:
    """For each moment, the moments that come before it."""
    every = list(walk(steps))
    before: dict[Moment, list[Moment]] = {}
    for step in every:
        before[step.id, "start"] = []
        before[step.id, "end"] = [(step.id, "start")]
    for step in every:
        before[step.id, "start"] += [(id_, "end") for id_ in needs(step) if (id_, "end") in before]
        for child in step.children:
            before[child.id, "start"].append((step.id, "start"))
            before[step.id, "end"].append((child.id, "end"))
        if step.kind == "sequence":
            for earlier, later in pairwise(step.children):
                before[later.id, "start"].append((earlier.id, "end"))
    return before


def find_cycle(steps: Iterable[Step]) -> list[str]:
    """Ids around a cycle, each waiting for the next and the first again at the end; or []."""
    try:
        TopologicalSorter(moments(steps)).prepare()
    except CycleError as error:
        path = [id_ for id_, _ in groupby(id_ for id_, _ in reversed(error.args[1]))]
        return path if len(path) > 1 else path * 2
    return []


def levels(steps: Iterable[Step]) -> dict[str, int]:
    """For each step, the length of the longest chain of working steps that it waits for."""
    steps = list(steps)
    working = {step.id for step in walk(steps) if not step.blocks}
    before = moments(steps)
    level: dict[Moment, int] = {}
    for moment in TopologicalSorter(before).static_order():
        is_work = moment[1] == "end" and moment[0] in working
        level[moment] = max((level[earlier] for earlier in before[moment]), default=0) + is_work
    return {id_: value for (id_, edge), value in level.items() if edge == "start"}


def in_order(steps: list[Step]) -> Iterator[Step]:
    """`steps`, each after those that it depends on."""
    level = levels(steps)
    return iter(sorted(steps, key=lambda step: level[step.id]))
