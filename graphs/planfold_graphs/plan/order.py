"""The order in which a plan's steps may happen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, pairwise
from typing import Literal

from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import needs

# A step's start and end are apart, since other steps happen inside a loop or a group.
Moment = tuple[str, Literal["start", "end"]]
_MOST_CYCLES = 20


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


def cycles(steps: Iterable[Step], ignored: Collection[str]) -> Iterator[list[str]]:
    """The ids around each separate cycle, each waiting for the next, and the first again."""
    before, left_out = moments(steps), {*ignored}
    for _ in range(_MOST_CYCLES):
        try:
            TopologicalSorter({m: e for m, e in before.items() if m[0] not in left_out}).prepare()
            return
        except CycleError as error:
            path = [id_ for id_, _ in groupby(id_ for id_, _ in reversed(error.args[1]))]
        left_out.update(path)
        yield path if len(path) > 1 else path * 2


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


def waiting_for(step_id: str, steps: Iterable[Step]) -> list[Step]:
    """The steps that cannot start until this one has ended."""
    every = {step.id: step for step in walk(steps)}
    after = defaultdict(list)
    for moment, earlier in moments(every.values()).items():
        for one in earlier:
            after[one].append(moment)
    later: set[Moment] = set()
    edge = after[step_id, "end"]
    while edge:
        later.update(edge)
        edge = list({moment for one in edge for moment in after[one]} - later)
    return [step for id_, step in every.items() if (id_, "start") in later]
