"""A course's results, as a table."""

from collections import Counter
from statistics import mean
from typing import NamedTuple

from benchmarks.race.billing import PARTS

OURS = ("planfold", "planfold-early", "recipe")
FORMATS = {"calls": ".2f", "tokens": ",.0f", "warm": ",.0f", "cold": ",.0f", "seconds": ".2f"}


class Lap(NamedTuple):
    calls: int
    tokens: Counter
    # The cost with the task before it in the cache, and with an empty cache.
    warm: Counter
    cold: Counter
    seconds: float

    def total(self, measure):
        value = getattr(self, measure)
        return value.total() if isinstance(value, Counter) else value


def average(laps, measure):
    return mean(lap.total(measure) for lap in laps)


def report(course, results, *, has_seconds, has_profile):
    measures = [measure for measure in FORMATS if has_seconds or measure != "seconds"]
    ours = results["planfold"]
    print(f"\n{course}: means of {len(ours)} tasks (and the tasks in which a peer beats planfold)")
    _row("", [f"{m} cost" if m in ("warm", "cold") else m for m in measures])
    for name, laps in results.items():
        cells = []
        for m in measures:
            wins = sum(a.total(m) < b.total(m) for a, b in zip(laps, ours, strict=True))
            cells.append(f"{average(laps, m):{FORMATS[m]}}" + f" ({wins})" * (name not in OURS))
        _row(name, cells)
    if has_profile:
        print("  tokens / warm cost, by part")
        _row("", PARTS)
        for name, laps in results.items():
            _row(name, [_part(laps, part) for part in PARTS])


def _part(laps, part):
    return " / ".join(f"{mean(getattr(p, m)[part] for p in laps):,.0f}" for m in ("tokens", "warm"))


def _row(name, cells):
    print(f"  {name:14}{''.join(f'{cell:>16}' for cell in cells)}", flush=True)
